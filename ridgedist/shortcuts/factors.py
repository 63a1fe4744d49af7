"""Apply a restriction to a batch of triangular factors (d, d, batch) of cross products."""

import numpy as np

from ridgedist.kernels.eigen import cholesky


def refactor(factors: np.ndarray, basis: np.ndarray, outside: np.ndarray | None) -> np.ndarray:
    """From the factor of [X | rest] to that of [X basis | X outside | rest]. `outside` is (predictors, batch)."""
    x, rest = np.split(factors, [len(basis)])
    parts = [np.tensordot(basis.T, x, 1), rest]
    if outside is not None:
        parts.insert(1, (outside[:, None] * x).sum(axis=0, keepdims=True))
    rows = np.concatenate(parts)
    products = np.ascontiguousarray(np.einsum("ikb,jkb->ijb", rows, rows))
    cholesky(products)
    return products
