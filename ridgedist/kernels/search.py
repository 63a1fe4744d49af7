"""The inner loop of the search for the least leave-one-out error. Here the lanes hold rows of one data set."""

from typing import Any

import numpy as np
from numba import float64

from ridgedist.kernels.jit import inlined, kernel
from ridgedist.kernels.lanes import across, entries, splat, strip, tile
from ridgedist.kernels.layout import LANES, padded
from ridgedist.kernels.rowwise import STRIP


def add_press(k: np.ndarray, lam: np.ndarray, alpha: np.ndarray, rows: tuple[np.ndarray, ...], out: np.ndarray) -> None:
    """As `estimators.press.add_press`, for whole tiles of rows. No bit depends on the other sets or points."""
    _add_press(k, lam, alpha, *rows, out, np.zeros((2 * lam.shape[1] + 1, padded(k.shape[1]))))


@inlined
def _two_errors(w: Any, v: Any, p: int, z: Any, residual: Any, gap: Any) -> tuple[Any, Any]:
    """The rows' errors at the first two points of the weights. Two share the loads, which limit the speed."""
    first, second, first_gap, second_gap = residual, residual, gap, gap
    for j in range(p):
        square = z[j] * z[j]
        first += w[j, 0] * z[j]
        second += w[j, 1] * z[j]
        first_gap += v[j, 0] * square
        second_gap += v[j, 1] * square
    return first / first_gap, second / second_gap


_MATRIX, _STACK = float64[:, ::1], float64[:, :, ::1]


@kernel(*[_MATRIX] * 3, _STACK, *[_MATRIX] * 4)
def _add_press(
    k: np.ndarray,
    lam: np.ndarray,
    alpha: np.ndarray,
    z: np.ndarray,
    residuals: np.ndarray,
    gaps: np.ndarray,
    out: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Scratch: weights (2 p + 1, points in whole tiles), for z, for its squares, and then k."""
    (sets, points), p = k.shape, lam.shape[1]
    w, v, own_k = weights[:p], weights[p:], weights[2 * p]
    for each in range(sets):
        own = each if len(z) > 1 else 0
        for point in range(points):
            own_k[point] = k[each, point]
        for j in range(p):
            inverse = 1 / lam[each, j]
            for point in range(0, points, STRIP):
                at = strip(weights, point)[2 * p]
                share = at / (lam[each, j] + at)
                strip(w, point)[j], strip(v, point)[j] = share * alpha[each, j], share * inverse
        for point in range(0, points, 2):
            first_total, second_total = splat(0.0), splat(0.0)
            for start in range(0, residuals.shape[1], LANES):
                first, second = _two_errors(
                    entries(w, point),
                    entries(v, point),
                    p,
                    tile(z[own], start),
                    tile(residuals, start)[each],
                    tile(gaps, start)[own],
                )
                first_total += first * first
                second_total += second * second
            out[each, point] += across(first_total)
            if point + 1 < points:
                out[each, point + 1] += across(second_total)
