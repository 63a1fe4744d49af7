"""Operations on a batch of triangular factors (d, d, batch) of cross products."""

import numpy as np

from ridgedist.kernels.eigen import cholesky, solve
from ridgedist.kernels.layout import padded


def framed(normals: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Columns whose cross products have these factors, in the random frame that normals (batch, n, d) span."""
    batch, n, size = normals.shape
    upper = np.ascontiguousarray(factors.T)
    if n < 2 * size:  # cross products would lose digits
        frame, triangle = np.linalg.qr(normals)
        return frame @ (np.sign(np.diagonal(triangle, axis1=1, axis2=2))[..., None] * upper)
    own, inverse = np.tile(np.eye(size)[..., None], (2, 1, 1, padded(batch)))
    own[..., :batch] = (normals.mT @ normals).T
    cholesky(own)
    solve(own, inverse, size)
    return normals @ (np.ascontiguousarray(inverse[..., :batch].T) @ upper)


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
