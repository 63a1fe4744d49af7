"""Draw the normal rows of X, one data set after another.

Most of the cost of a data set is its normals. NumPy's method gives them one by one, so here LANES SFC64 generators run
side by side, and Box and Muller's transformation, which has no branch, makes normals of their words.
"""

import math
from typing import Any

import numpy as np
from numba import float64, int64, uint64

from ridgedist.kernels.jit import inlined, kernel, step
from ridgedist.kernels.lanes import entries, splat, splat_strip, strip, tile
from ridgedist.kernels.layout import LANES, aligned
from ridgedist.kernels.rowwise import STRIP
from ridgedist.kernels.variates import next_word

_PAIRS = 2 * LANES  # normals that one step gives
# Taylor's series in the square of the angle, highest power first. They are exact to rounding up to pi / 4.
_SINE, _COSINE = (np.array([(-1) ** i / math.factorial(2 * i + odd) for i in reversed(range(8))]) for odd in (1, 0))


def draw_predictors(bits: np.ndarray, root: np.ndarray, out: np.ndarray) -> None:
    """Fill out (data set, column, row) with rows of mean 0 and covariance root root'. `root` is lower triangular."""
    states = np.random.SFC64(bits).random_raw(4 * LANES)
    _draw(states, root, out, aligned(-(-out[0].size // _PAIRS) * _PAIRS))


@step
def _fill_uniform(states: np.ndarray, out: Any, count: int) -> None:
    """In (0, 1]. LLVM runs the loop over the generators in vectors."""
    for start in range(0, count, LANES):
        values = entries(out, start)
        for i in range(LANES):
            state = states[i], states[LANES + i], states[2 * LANES + i], states[3 * LANES + i]
            word, state = next_word(state)
            states[i], states[LANES + i], states[2 * LANES + i], states[3 * LANES + i] = state
            values[i] = (float(int64(word >> uint64(11))) + 1) * 2.0**-53


@inlined
def _series(coefficients: np.ndarray, square: Any) -> Any:
    value = splat(coefficients[0])
    for i in range(1, len(coefficients)):
        value = value * square + coefficients[i]
    return value


@step
def _to_normals(values: Any, count: int) -> None:
    for start in range(0, count, _PAIRS):
        first, second = tile(values, start), tile(values, start + LANES)
        angle = (second[0] - 0.5) * (math.pi / 2)  # a quarter of the whole, which is then doubled twice
        sine, cosine = angle * _series(_SINE, angle * angle), _series(_COSINE, angle * angle)
        for _ in range(2):
            sine, cosine = 2.0 * sine * cosine, 1.0 - 2.0 * sine * sine
        radius = np.sqrt(-2.0 * np.log(first[0]))
        first[0], second[0] = radius * cosine, radius * sine


@kernel(uint64[::1], float64[:, ::1], float64[:, :, ::1], float64[::1])
def _draw(states: np.ndarray, root: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
    sets, p, n = out.shape
    normals, count = entries(scratch, 0), len(scratch)
    for each in range(sets):
        _fill_uniform(states, normals, count)
        _to_normals(normals, count)
        for j in range(p):
            column, weights = entries(out[each, j], 0), entries(root[j], 0)
            for start in range(0, n - LANES + 1, LANES):
                rows = splat(0.0)
                for k in range(j + 1):
                    rows += weights[k] * tile(normals, k * n + start)[0]
                tile(column, start)[0] = rows
            for start in range(n - n % LANES, n if n >= STRIP else 0, STRIP):
                first, few = min(start, n - STRIP), splat_strip(0.0)  # the last strip may overlap the one before
                for k in range(j + 1):
                    few += weights[k] * strip(normals, k * n + first)[0]
                strip(column, first)[0] = few
            for i in range(n if n < STRIP else 0):
                column[i] = 0.0
                for k in range(j + 1):
                    column[i] += weights[k] * normals[k * n + i]
