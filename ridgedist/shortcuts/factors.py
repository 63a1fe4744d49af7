"""From a batch of triangular factors (d, d, batch) of cross products to their spectra."""

import numpy as np

from ridgedist import spectrum
from ridgedist.kernels.eigen import cholesky, decompose, solve
from ridgedist.kernels.layout import LANES, aligned, padded

# X'X squares the condition number. Past this, min(lam) would keep under seven digits, so the SVD takes over.
_WORST_CONDITION = 1e9


def spectra(factors: np.ndarray, p: int, responses: int, *vectors: np.ndarray) -> np.ndarray:
    """The eigenvalues of the first p rows, the next `responses` rows' coordinates, and `vectors` rotated.

    Each of `vectors` is (count, p, batch or 1). The result is (1 + responses + counts, p, batch).
    """
    batch = factors.shape[-1]
    width = batch if any(group.shape[-1] > 1 for group in vectors) else LANES
    carried = np.empty((sum(map(len, vectors)), p, width))
    row = 0
    for group in vectors:
        carried[row : row + len(group)] = group
        row += len(group)
    columns = 1 + responses + len(carried)
    out = aligned(columns, p, batch)
    decompose(
        factors,
        responses,
        carried,
        out,
        aligned(p, p, LANES),
        aligned(p, columns, LANES),
        aligned(2 * p, LANES),
    )

    is_sound = out[0, -1] * _WORST_CONDITION > out[0, 0]
    if not is_sound.all():
        doubtful = np.flatnonzero(~is_sound)
        rows = factors[: p + responses, :p, doubtful].T
        u, lam, axes = spectrum.decompose(rows[..., :p])
        rotated = axes.mT @ carried[..., doubtful % width].T
        out[..., doubtful] = np.concatenate([lam[..., None], u.mT @ rows[..., p:], rotated], axis=-1).T
    return out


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
