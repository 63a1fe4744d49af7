"""The leave-one-out sum of squares of ridge regression, without refitting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ridgedist.estimators.search import Criterion
from ridgedist.kernels.layout import aligned, padded
from ridgedist.spectrum import Rows

_PIECE = 50_000  # numbers of X that are worked on at once, so that they stay in cache
_KEPT = 2**23  # an X up to this size is rotated once; a larger one anew in each pass, to save memory

AddPress = Callable[..., None]  # `add_press`, or the kernel that does its work in a simulation


class RotatedRows(NamedTuple):
    """Some rows of some data sets. With a fixed X, all but the residuals have one set, which serves them all."""

    z: np.ndarray  # (set, p, row): the rows in the eigenbasis
    residuals: np.ndarray  # (set, row), of least squares
    gaps: np.ndarray  # (set, row): 1 less the leverage under least squares


@dataclass(frozen=True)
class WeightedRows(Rows):
    """Rows that were centred with case weights, and then multiplied by the weights' square roots."""

    shares: np.ndarray  # (batch, n): each row's weight over their sum, which is its leverage on an intercept


def _sum_of_squared_errors(w: np.ndarray, v: np.ndarray, rows: RotatedRows) -> np.ndarray:
    """(set, point): the sum over rows of ((e + w'z) / (1 - h + v'z^2))^2, for w and v (set, point, p)."""
    errors = (w @ rows.z + rows.residuals[:, None]) / (v @ rows.z**2 + rows.gaps[:, None])
    return np.vecdot(errors, errors)


def add_press(k: np.ndarray, lam: np.ndarray, alpha: np.ndarray, rows: RotatedRows, out: np.ndarray) -> None:
    """Add these rows' part of PRESS to `out`, which is (set, point) as k is. `lam` and `alpha` are (set, p).

    Left out, a row has the error (e + z'(g alpha)) / (1 - h + z^2'(g / lam)), where g = k / (lam + k),
    z is the row in the eigenbasis, and e and h are its residual and leverage under least squares.
    """
    g = k[..., None] / (lam[:, None] + k[..., None])
    out += _sum_of_squared_errors(g * alpha[:, None], g / lam[:, None], rows)


def press(rows: Rows, lam: np.ndarray, alpha: np.ndarray, intercept: bool, add: AddPress) -> Criterion:
    """PRESS as a function of k. `lam` and `alpha` are (p, batch)."""
    lam, alpha = lam.T.copy(), alpha.T.copy()
    kept = list(_pieces(rows, lam, alpha, intercept)) if rows.x.size <= _KEPT else None

    def criterion(k: np.ndarray) -> np.ndarray:
        k = k.T.copy()
        total = np.zeros(k.shape)
        for sets, rotated in kept or _pieces(rows, lam, alpha, intercept):
            add(k[sets], lam[sets], alpha[sets], rotated, total[sets])
        return np.ascontiguousarray(total.T)

    return criterion


def press_of_estimates(
    rows: Rows, lam: np.ndarray, alpha: np.ndarray, intercept: bool, shrink: np.ndarray, estimates: np.ndarray
) -> np.ndarray:
    """PRESS on one data set for each row of `estimates`, whose factors `shrink` are held fixed.

    It is NaN for an estimate that does not exist without some row. `lam` and `alpha` are (p,).
    Where least squares fits every row exactly, its own is the limit of ridge regression's as k goes to 0.
    """
    total = np.zeros(len(shrink))
    w, v = alpha - estimates, (1 - shrink) / lam
    if _fits_exactly(rows, intercept):
        is_unshrunk = (shrink == 1).all(axis=1)
        w[is_unshrunk], v[is_unshrunk] = alpha / lam, lam**-2.0
    with np.errstate(all="ignore"):
        for _, rotated in _pieces(rows, lam[None], alpha[None], intercept):
            total += _sum_of_squared_errors(w[None], v[None], rotated)[0]
    return np.where(np.isfinite(total), total, np.nan)


def _fits_exactly(rows: Rows, intercept: bool) -> bool:
    return rows.axes.shape[2] + intercept >= rows.x.shape[1]


def _pieces(rows: Rows, lam: np.ndarray, alpha: np.ndarray, intercept: bool) -> Iterator[tuple[slice, RotatedRows]]:
    """Some data sets at a time, with some of their rows. Rows of zeros fill the last tile."""
    batch, n, p = rows.x.shape
    is_fixed = not rows.x.strides[0] and not rows.axes.strides[0]
    length = min(n, padded(min(_PIECE // p + 1, 1024)))
    count = max(1, _PIECE // (padded(length) * p))
    for first in range(0, batch, count):
        sets = slice(first, first + count)
        own = slice(0, 1) if is_fixed else sets
        axes = np.ascontiguousarray(rows.axes[own].copy(order="K").mT)  # a compact copy is quicker to transpose
        for start in range(0, n, length):
            x, y = rows.x[own, start : start + length], rows.y[sets, start : start + length]
            z = aligned(len(x), lam.shape[1], padded(x.shape[1]))
            columns = np.empty((len(x), p, z.shape[2]))
            columns[..., : x.shape[1]], columns[..., x.shape[1] :] = x.mT, 0
            squares = np.square(np.matmul(axes, columns, out=z), out=columns[:, : lam.shape[1]])
            residuals = (-alpha[sets, None] @ z)[:, 0]
            residuals[:, : y.shape[1]] += y
            level: float | np.ndarray = intercept / n
            if intercept and isinstance(rows, WeightedRows):
                level = np.pad(rows.shares[own, start : start + length], [(0, 0), (0, z.shape[2] - x.shape[1])])
            gaps = 1 - level - ((1 / lam[own, None]) @ squares)[:, 0]
            # At a leverage of 1 both are 0, and their rounding errors would decide the ratio at small k.
            alone = gaps < 1e-10
            if _fits_exactly(rows, intercept):
                alone[:, : x.shape[1]] = True
            if alone.any():
                residuals, gaps = np.where(alone, 0, residuals), np.where(alone, 0, gaps)
            yield sets, RotatedRows(z, residuals, gaps)
