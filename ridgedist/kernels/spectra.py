"""From a batch of triangular factors (d, d, batch) of cross products to their spectra."""

import numpy as np

from ridgedist import spectrum
from ridgedist.kernels.eigen import cholesky, decompose
from ridgedist.kernels.layout import LANES, aligned, padded

# X'X squares the condition number. Past this, min(lam) would keep under seven digits, so the SVD takes over.
WORST_CONDITION = 1e9
_LARGEST_IN_TILES = 450  # with a larger p, a tile leaves the cache and LAPACK is faster


def spectra(factors: np.ndarray, p: int, responses: int, *vectors: np.ndarray) -> np.ndarray:
    """The eigenvalues of the first p rows, the next `responses` rows' coordinates, and `vectors` rotated.

    Each of `vectors` is (count, p, batch or 1). The result is (1 + responses + counts, p, batch).
    """
    batch = factors.shape[-1]
    out = aligned(1 + responses + sum(map(len, vectors)), p, batch)
    if p <= _LARGEST_IN_TILES:
        _in_tiles(factors, responses, vectors, out)
    else:
        _one_by_one(factors, responses, vectors, out)

    is_sound = out[0, -1] * WORST_CONDITION > out[0, 0]
    if not is_sound.all():
        is_finite = np.isfinite(factors[: p + responses, :p]).all(axis=(0, 1))
        out[..., ~is_finite] = np.nan
        doubtful = np.flatnonzero(~is_sound & is_finite)
        rows = factors[: p + responses, :p, doubtful].T
        u, lam, axes = spectrum.decompose(rows[..., :p])
        rotated = [axes.mT @ group[..., doubtful % group.shape[-1]].T for group in vectors]
        out[..., doubtful] = np.concatenate([lam[..., None], u.mT @ rows[..., p:], *rotated], axis=-1).T
    return out


def _in_tiles(factors: np.ndarray, responses: int, vectors: tuple[np.ndarray, ...], out: np.ndarray) -> None:
    columns, p, batch = out.shape
    carried = np.empty((columns - 1 - responses, p, batch if any(each.shape[-1] > 1 for each in vectors) else LANES))
    row = 0
    for group in vectors:
        carried[row : row + len(group)] = group
        row += len(group)
    scratch = aligned(p * (p + columns + 2), LANES)
    matrix, work = scratch[: p * p].reshape(p, p, LANES), scratch[p * p : -2 * p].reshape(p, columns, LANES)
    decompose(factors, responses, carried, out, matrix, work, scratch[-2 * p :])


def _one_by_one(factors: np.ndarray, responses: int, vectors: tuple[np.ndarray, ...], out: np.ndarray) -> None:
    _, p, batch = out.shape
    for i in range(batch):
        rows = np.ascontiguousarray(factors[: p + responses, :p, i])
        if not np.isfinite(rows).all():
            out[..., i] = np.nan
            continue
        factor = rows[:p]
        lam, axes = (each[..., ::-1] for each in np.linalg.eigh(factor @ factor.T))
        axes = axes * np.copysign(1.0, axes[-1])
        with np.errstate(all="ignore"):  # the caller mends what is singular
            along = rows[p:] @ factor.T @ axes / np.sqrt(lam)
        rotated = [np.ascontiguousarray(group[..., i % group.shape[-1]]) @ axes for group in vectors]
        out[..., i] = np.vstack([lam, along, *rotated])


def spectra_of_rows(x: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
    """As `spectra`, of the cross products of x (batch, row, p). The `vectors` are the same for all."""
    batch, _, p = x.shape
    factors = np.tile(np.eye(p)[..., None], padded(batch))
    factors[..., :batch] = (x.mT @ x).T
    cholesky(factors)
    return spectra(factors, p, 0, *vectors)[..., :batch]
