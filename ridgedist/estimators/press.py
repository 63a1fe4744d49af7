"""The leave-one-out sum of squares of ridge regression, without refitting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ridgedist.estimators.search import Criterion
from ridgedist.kernels.layout import aligned, padded
from ridgedist.spectrum import Rows

_PIECE = 50_000  # numbers of X that are worked on at once, so that they stay in cache
_KEPT = 2**23  # an X up to this size is rotated once; a larger one anew in each pass, to save memory

Piece = tuple[slice, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Ratios = Callable[..., None]  # `add_ratios`, or the kernel that does its work in a simulation


@dataclass(frozen=True)
class WeightedRows(Rows):
    """Rows that were centred with case weights, and then multiplied by the weights' square roots."""

    shares: np.ndarray  # (batch, n): each row's weight over their sum, which is its leverage on an intercept


def add_ratios(
    w: np.ndarray, a: np.ndarray, b: np.ndarray, v: np.ndarray, c: np.ndarray, d: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out` (set, point) the sum over rows of ((w'a + b) / (v'c + d))^2.

    w and v are (point, p, set), a and c (set, p, row), b and d (set, row). One a, c and d may serve all sets.
    """
    ratios = (w.transpose(2, 0, 1).copy() @ a + b[:, None]) / (v.transpose(2, 0, 1).copy() @ c + d[:, None])
    out += np.vecdot(ratios, ratios)


def press(rows: Rows, lam: np.ndarray, alpha: np.ndarray, intercept: bool, add: Ratios) -> Criterion:
    """PRESS as a function of k. `lam` and `alpha` are (p, batch).

    Left out, a row has the error (e + z'(g alpha)) / (1 - h + z^2'(g / lam)), where g = k / (lam + k),
    z is the row in the eigenbasis, and e and h are its residual and leverage under least squares.
    """
    inverse = 1 / lam
    kept = list(_pieces(rows, inverse, alpha, intercept)) if rows.x.size <= _KEPT else None

    def criterion(k: np.ndarray) -> np.ndarray:
        total = np.zeros(k.shape[::-1])
        for sets, z, residuals, squares, gaps in kept or _pieces(rows, inverse, alpha, intercept):
            g = np.add(lam[:, sets], k[:, None, sets], order="C")
            np.divide(k[:, None, sets], g, out=g)
            w = np.multiply(g, alpha[:, sets], order="C")
            add(w, z, residuals, np.multiply(g, inverse[:, sets], out=g), squares, gaps, total[sets])
        return np.ascontiguousarray(total.T)

    return criterion


def press_of_estimates(
    rows: Rows, lam: np.ndarray, alpha: np.ndarray, intercept: bool, shrink: np.ndarray, estimates: np.ndarray
) -> np.ndarray:
    """PRESS on one data set for each row of `estimates`, whose factors `shrink` are held fixed.

    It is NaN for an estimate that does not exist without some row. `lam` and `alpha` are (p,).
    Where least squares fits every row exactly, its own is the limit of ridge regression's as k goes to 0.
    """
    total = np.zeros((1, len(shrink)))
    w, v = (alpha - estimates)[..., None], ((1 - shrink) / lam)[..., None]
    if _fits_exactly(rows, intercept):
        is_unshrunk = (shrink == 1).all(axis=1)
        w[is_unshrunk], v[is_unshrunk] = (alpha / lam)[:, None], (lam**-2.0)[:, None]
    with np.errstate(all="ignore"):
        for _, z, residuals, squares, gaps in _pieces(rows, 1 / lam[:, None], alpha[:, None], intercept):
            add_ratios(w, z, residuals, v, squares, gaps, total)
    return np.where(np.isfinite(total[0]), total[0], np.nan)


def _fits_exactly(rows: Rows, intercept: bool) -> bool:
    return rows.axes.shape[2] + intercept >= rows.x.shape[1]


def _pieces(rows: Rows, inverse: np.ndarray, alpha: np.ndarray, intercept: bool) -> Iterator[Piece]:
    """Some data sets, and for some of their rows z, e, z^2 and 1 - h. Rows of zeros fill the last tile."""
    batch, n, p = rows.x.shape
    is_fixed = not rows.x.strides[0] and not rows.axes.strides[0]
    length = min(n, padded(min(_PIECE // p + 1, 1024)))
    count = max(1, _PIECE // (padded(length) * p))
    for first in range(0, batch, count):
        sets = slice(first, first + count)
        own = slice(0, 1) if is_fixed else sets
        axes = np.ascontiguousarray(rows.axes[own].mT)
        for start in range(0, n, length):
            x, y = rows.x[own, start : start + length], rows.y[sets, start : start + length]
            z, squares = aligned(2, len(x), len(alpha), padded(x.shape[1]))
            columns = squares if len(alpha) == p else aligned(len(x), p, z.shape[2])
            columns[..., : x.shape[1]], columns[..., x.shape[1] :] = x.mT, 0
            np.square(np.matmul(axes, columns, out=z), out=squares)
            residuals = (-alpha[:, sets].T.copy()[:, None] @ z)[:, 0]
            residuals[:, : y.shape[1]] += y
            level: float | np.ndarray = intercept / n
            if intercept and isinstance(rows, WeightedRows):
                level = np.pad(rows.shares[own, start : start + length], [(0, 0), (0, z.shape[2] - x.shape[1])])
            gaps = 1 - level - (inverse[:, own].T.copy()[:, None] @ squares)[:, 0]
            # At a leverage of 1 both are 0, and their rounding errors would decide the ratio at small k.
            alone = gaps < 1e-10
            if _fits_exactly(rows, intercept):
                alone[:, : x.shape[1]] = True
            if alone.any():
                residuals, gaps = np.where(alone, 0, residuals), np.where(alone, 0, gaps)
            yield sets, z, residuals, squares, gaps
