"""What comes before the spectrum: scaling, differencing and restrictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ridgedist.errors import InputError
from ridgedist.wording import counted

Scale = Literal["none", "unit-length", "unit-sd", "unit-sd-n"]
MAX_ORDER = 200


def column_length(scale: Scale, n: int) -> float:
    """The length that a scale other than "none" gives to each column of n rows."""
    return {"unit-length": 1, "unit-sd": n - 1, "unit-sd-n": n}[scale] ** 0.5


@cache
def optimal_weights(order: int) -> tuple[float, ...]:
    """The differencing weights d_0..d_m whose autocorrelation is -1/(2m) at every lag (Yatchew 2003)."""
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"the order of differencing must be from 1 to {MAX_ORDER}, not {order}")
    # The spectral density over |1 - z|^2 is positive, so its cepstrum gives the factor whose roots lie
    # inside the unit circle. Expanding the roots themselves loses every digit by order 60.
    lags = np.arange(order)
    covariances = (order - lags) * (order - lags + 1) / (4 * order)
    size = 2**17
    density = 2 * np.fft.rfft(covariances, size).real - covariances[0]
    cepstrum = np.fft.irfft(np.log(density))[: size // 2]
    cepstrum[0] /= 2
    factor = np.fft.irfft(np.exp(np.fft.rfft(cepstrum, size)))[:order]
    return _normalised(np.convolve(factor, [1, -1]))


def difference_weights(difference: int | Sequence[float]) -> tuple[float, ...]:
    """The optimal weights of an order, or the user's own, checked against Roozbeh's eq. 2 and re-centred."""
    if isinstance(difference, int | np.integer):
        return optimal_weights(int(difference))
    weights = _floats(difference)
    if weights.ndim != 1 or not 2 <= len(weights) <= MAX_ORDER + 1 or not np.isfinite(weights).all():
        raise InputError(f"give an order, or from 2 to {MAX_ORDER + 1} finite weights")
    rounding = 1e-4 * len(weights)  # weights are published to four places
    if abs(weights.sum()) > rounding:
        raise InputError(f"the weights must sum to 0, but sum to {weights.sum():.4g}")
    if abs(weights @ weights - 1) > 2 * rounding:
        raise InputError(
            f"the squares of the weights must sum to 1, but sum to {weights @ weights:.4g}. "
            "Divide the weights by the square root of that"
        )
    return _normalised(weights)


def _normalised(weights: np.ndarray) -> tuple[float, ...]:
    centred = weights - weights.mean()
    return tuple((centred / np.linalg.norm(centred)).tolist())


def difference(rows: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """D times `rows`, along the first axis. Row i of D is the weights on rows i..i+m."""
    return np.lib.stride_tricks.sliding_window_view(rows, len(weights), axis=0) @ np.asarray(weights)


def centre_or_difference(columns: np.ndarray, centre: bool, weights: Sequence[float]) -> np.ndarray:
    """Columns (..., row, any) as they enter least squares. Differencing removes their means by itself."""
    if len(weights) > 1:
        return np.moveaxis(difference(np.moveaxis(columns, -2, 0), weights), 0, -2)
    return columns - columns.mean(axis=-2, keepdims=True) if centre else columns


def difference_transposed(rows: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    """D' times `rows`, along the first axis."""
    order = len(weights) - 1
    return difference(np.pad(rows, [(order, order)] + [(0, 0)] * (rows.ndim - 1)), weights[::-1])


def check_rows(n: int, free: int, intercept: bool, order: int, dropped: int = 0) -> None:
    """Least squares and its s2 need a row more than the free coefficients, the intercept and differencing take."""
    needed = free + (order or intercept) + 1
    if n < needed:
        also = f" and difference of order {order}" if order else " and an intercept" if intercept else ""
        after = f" after dropping {dropped}" if dropped else ""
        raise InputError(
            f"n = {n}{after} is too small: {counted(free, 'free coefficient')}{also} take at least {needed} rows. "
            "Use more rows, or fewer predictors"
        )


@dataclass(frozen=True)
class Subspace:
    """The solutions of R beta = r, as `origin + basis @ g`.

    `basis` is orthonormal and `origin` is at right angles to it. The last non-zero row of `basis` is zero but
    for a positive last entry, so a vector g has the sign of `basis @ g`.
    """

    basis: np.ndarray
    origin: np.ndarray


def restriction_arrays(p: int, matrix: ArrayLike, target: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """R and r as arrays, checked against p coefficients. Without r, it is 0."""
    rows = _floats(matrix)
    if rows.ndim != 2 or not len(rows) or rows.shape[1] != p:
        raise InputError(f"R must be a list of rows with {p} numbers each, one for each coefficient")
    values = np.zeros(len(rows)) if target is None else _floats(target)
    if values.shape != (len(rows),):
        raise InputError(f"r must be a list with one number for each of the {len(rows)} rows of R")
    if not (np.isfinite(rows).all() and np.isfinite(values).all()):
        raise InputError("R and r must be finite")
    return rows, values


def check_covariance(covariance: Sequence[Sequence[float]]) -> None:
    p = len(covariance)
    if any(len(row) != p for row in covariance):
        raise InputError(f"covariance must be square: it has {p} rows, so each needs {p} numbers")
    matrix = np.array(covariance)
    if not (np.diag(matrix) > 0).all():
        raise InputError("covariance must be symmetric positive definite, but a variance is not above 0")
    correlation = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    if len(uneven := np.argwhere(np.abs(correlation - correlation.T) > 1e-9)):
        i, j = uneven[0] + 1
        raise InputError(f"covariance must be symmetric, but row {i}, column {j} differs from row {j}, column {i}")
    if (least := np.linalg.eigvalsh(correlation)[0]) < 1e-13:
        raise InputError(f"covariance must be positive definite, but its correlations have the eigenvalue {least:.3g}")


def _floats(values: ArrayLike) -> np.ndarray:
    """What is ragged, or not numbers, comes out with no axes, so that a check of its shape refuses it."""
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        return np.array(np.nan)


def subspace(p: int, matrix: ArrayLike | None, target: ArrayLike | None = None) -> Subspace:
    """Solve the restriction `matrix @ beta = target` on p coefficients. Redundant rows are accepted."""
    if matrix is None:
        return Subspace(np.eye(p), np.zeros(p))
    rows, values = restriction_arrays(p, matrix, target)
    lengths = np.linalg.norm(rows, axis=1)
    lengths[lengths == 0] = 1
    rows, values = rows / lengths[:, None], values / lengths
    u, singular, vt = np.linalg.svd(rows, full_matrices=len(rows) < p)
    rank = int((singular > 1e-12).sum())
    origin = vt[:rank].T @ (u[:, :rank].T @ values / singular[:rank])
    slack = 1e-9 * np.abs(rows) @ np.abs(origin) + 1e-13 * np.linalg.norm(origin)
    if (np.abs(rows @ origin - values) > slack).any():
        raise InputError("the rows of R beta = r are inconsistent: no beta meets them all. Correct or drop one")
    if rank == p:
        raise InputError(f"R has rank {p}, which leaves no coefficient free to estimate. Drop a row")
    basis = vt[rank:].T
    basis[np.linalg.norm(basis, axis=1) < 1e-12] = 0
    last = basis[np.flatnonzero(basis.any(axis=1))[-1]]
    turn = np.linalg.qr(last[:, None], mode="complete")[0][:, ::-1]
    return Subspace(basis @ turn * np.sign(last @ turn[:, -1]), origin)
