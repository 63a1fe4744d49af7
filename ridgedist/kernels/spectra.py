"""From a batch of triangular factors (d, d, batch) of cross products to their spectra."""

import numpy as np

from ridgedist import spectrum
from ridgedist.kernels.eigen import cholesky, decompose
from ridgedist.kernels.layout import LANES, aligned, padded

# X'X squares the condition number. Past this, min(lam) would keep under seven digits, so the SVD takes over.
WORST_CONDITION = 1e9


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
    out, scratch = aligned(columns, p, batch), aligned(p * (p + columns + 2), LANES)
    decompose(
        factors,
        responses,
        carried,
        out,
        scratch[: p * p].reshape(p, p, LANES),
        scratch[p * p : -2 * p].reshape(p, columns, LANES),
        scratch[-2 * p :],
    )

    is_sound = out[0, -1] * WORST_CONDITION > out[0, 0]
    if not is_sound.all():
        is_finite = np.isfinite(factors[: p + responses, :p]).all(axis=(0, 1))
        out[..., ~is_finite] = np.nan
        doubtful = np.flatnonzero(~is_sound & is_finite)
        rows = factors[: p + responses, :p, doubtful].T
        u, lam, axes = spectrum.decompose(rows[..., :p])
        rotated = axes.mT @ carried[..., doubtful % width].T
        out[..., doubtful] = np.concatenate([lam[..., None], u.mT @ rows[..., p:], rotated], axis=-1).T
    return out


def spectra_of_rows(x: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
    """As `spectra`, of the cross products of x (batch, row, p). The `vectors` are the same for all."""
    batch, _, p = x.shape
    factors = np.tile(np.eye(p)[..., None], padded(batch))
    factors[..., :batch] = (x.mT @ x).T
    cholesky(factors)
    return spectra(factors, p, 0, *vectors)[..., :batch]
