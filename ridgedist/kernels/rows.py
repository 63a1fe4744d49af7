"""Draw real rows and reduce them to cross products as they come, in memory that does not grow with n."""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, typeof

from ridgedist.kernels.jit import inlined, kernel, step
from ridgedist.kernels.lanes import entries, splat, tile
from ridgedist.kernels.laws import Law
from ridgedist.kernels.layout import LANES
from ridgedist.kernels.variates import BITS, fill_gamma, fill_normal, fill_uniform

STRETCH = 16  # rows drawn between two updates of the cross products
_LAST_ERROR, _OUTLIERS, _X_OUTLIERS, _UNIFORM = range(4)
STATE = 4
_COPIED_AT_ONCE = 64  # entries of a tile, which stay in the L1 cache while each lane is read


class Recipe(NamedTuple):
    """How n rows of [Z | e] are drawn and differenced, where Z has q columns and the differences have order m."""

    law: Law
    n: int
    means: np.ndarray  # (q) of Z
    error_sds: np.ndarray  # (n, or none)
    weights: np.ndarray  # (m + 1) of the differences
    given: np.ndarray  # (n - m, g): columns that are the same in every replication


class Products(NamedTuple):
    """Cross products of the differenced rows. Of those that are square, only the lower triangle counts."""

    own: np.ndarray  # (q + 1, q + 1, batch)
    with_given: np.ndarray  # (q + 1, g, batch)
    carried_back: np.ndarray  # (q, q, batch), of D'DZ; or none
    kept: np.ndarray  # (count, n, q + 1): the undifferenced rows of some replications

    def centred(self, n: int) -> np.ndarray:
        """The products after centring, where the one given column is of ones."""
        return self.own - self.with_given * self.with_given.swapaxes(0, 1) / n


@step
def _outliers(bits: np.ndarray, state: np.ndarray, which: int, rows_left: int) -> Any:
    """1 in the lanes whose next row is an outlier. Every set of rows of the right size is equally likely."""
    memory = tile(state, 0)
    fill_uniform(bits, state[_UNIFORM])
    chosen = np.where(memory[_UNIFORM] * rows_left < memory[which], 1.0, 0.0)
    memory[which] -= chosen
    return chosen


@inlined
def _draw_row(bits: np.ndarray, law: Law, row: int, n: int, state: np.ndarray, out: np.ndarray, i: int) -> None:
    """Fill out[i] (column, LANES) with standardised predictors and then an error, of variance 1 if it has one."""
    q = out.shape[1] - 1
    values, memory = tile(out, 0), tile(state, 0)
    for j in range(q if law.t_df or law.skewness else q + 1):
        fill_normal(bits, out[i, j])
    if law.x_outliers:
        stretch = 1.0 + _outliers(bits, state, _X_OUTLIERS, n - row) * (law.x_outlier_scale - 1)
        for j in range(q):
            values[i, j] *= stretch
    if law.t_df:
        if law.t_df == 1:  # a ratio of normals is several times quicker
            fill_normal(bits, out[i, q])
            inverse = 1.0 / values[i, q]
        else:
            fill_gamma(bits, 0.5 * law.t_df, out[i, q])
            inverse = np.sqrt((0.5 * law.t_df - 1 if law.t_df > 2 else 0.5 * law.t_df) / values[i, q])
        fill_normal(bits, out[i, q])
        values[i, q] *= inverse
    elif law.skewness:
        shape = 4 / law.skewness**2
        fill_gamma(bits, shape, out[i, q])
        values[i, q] = (values[i, q] - shape) * (0.5 * law.skewness)
    elif law.phi:
        if row:
            values[i, q] = law.phi * memory[_LAST_ERROR] + np.sqrt(1 - law.phi**2) * values[i, q]
        memory[_LAST_ERROR] = values[i, q]
    elif law.strength:
        first_variance = 1 + law.x_outliers / n * (law.x_outlier_scale**2 - 1)
        values[i, q] *= np.sqrt(1 - law.strength + law.strength / first_variance * values[i, 0] * values[i, 0])
    elif law.outliers:
        chosen = _outliers(bits, state, _OUTLIERS, n - row)
        values[i, q] = np.where(chosen > 0.0, law.outlier_shift + law.outlier_scale * values[i, q], values[i, q])


@step
def _filter(rows: Any, columns: int, weights: np.ndarray, begin: int, end: int, out: Any) -> None:
    """Apply the weights to each row and the m before it, giving zeros outside begin..end. Then move on.

    Both buffers hold m earlier rows, then STRETCH new ones.
    """
    order = len(weights) - 1
    for i in range(STRETCH):
        for j in range(columns):
            value = splat(0.0)
            if begin <= i < end:
                for lag in range(order + 1):
                    value += weights[lag] * rows[i + lag, j]
            out[order + i, j] = value
    for i in range(order):
        for j in range(columns):
            rows[i, j] = rows[STRETCH + i, j]


@step
def _add_products(rows: Any, begin: int, end: int, columns: int, out: Any) -> None:
    for j in range(columns):
        for k in range(j + 1):
            value = out[j, k]
            for i in range(begin, end):
                value += rows[i, j] * rows[i, k]
            out[j, k] = value


@step
def _copy_out(rows: np.ndarray, begin: int, end: int, lanes: range, out: np.ndarray, top: int) -> None:
    """From rows (row, column, LANES) to out (replication, row, column), starting at its row `top`."""
    columns = out.shape[2]
    count = (end - begin) * columns
    for first in range(0, count, _COPIED_AT_ONCE):
        for place, lane in enumerate(lanes):
            source = entries(rows, begin * columns * LANES + lane)
            target = entries(out[place, top], 0)
            for i in range(first, min(first + _COPIED_AT_ONCE, count)):
                target[i] = source[0, i]


_VECTOR, _MATRIX, _STACK = (np.empty((1,) * axes) for axes in (1, 2, 3))
_RECIPE = typeof(Recipe(Law(), 0, _VECTOR, _VECTOR, _VECTOR, _MATRIX))
_PRODUCTS = typeof(Products(_STACK, _STACK, _STACK, _STACK))


@kernel(BITS, _RECIPE, _PRODUCTS, int64, int64, *[float64[:, :, :, ::1]] * 2, float64[:, ::1])
def cross_products(
    bits: np.ndarray,
    recipe: Recipe,
    out: Products,
    first_kept: int,
    first_row: int,
    row_buffer: np.ndarray,
    scratch: np.ndarray,
    state: np.ndarray,
) -> None:
    """Draw the rows, add their cross products to `out`, and keep those of the replications from `first_kept` on.

    If row_buffer (1 or 2, LANES, rows, q + 1) is not empty, one tile's rows from `first_row` on go there, in place of
    being added to `own` and `carried_back`. The next call goes on from the same scratch.
    Scratch: (3, m + STRETCH, q + 1, LANES); state (STATE, LANES).
    """
    law, n, means, error_sds, weights, given = recipe
    own, with_given, carried_back, kept = out
    q, order = len(means), len(weights) - 1
    drawn, filtered = scratch[0], scratch[min(order, 1)]
    raw, rows, back, memory = tile(drawn, 0), tile(filtered, 0), tile(scratch[2], 0), tile(state, 0)
    last_row = min(n + order, first_row + row_buffer.shape[2]) if len(row_buffer) else n + order
    for start in range(0, with_given.shape[2], LANES):
        against = tile(with_given, start)
        if not first_row:
            memory[_OUTLIERS], memory[_X_OUTLIERS] = law.outliers, law.x_outliers
            for i in range(order):
                for j in range(q):
                    rows[i, j] = 0.0
        for top in range(first_row, last_row, STRETCH):
            begin, end, reach = max(order - top, 0), min(STRETCH, n - top), min(STRETCH, last_row - top)
            for i in range(end):
                _draw_row(bits, law, top + i, n, state, drawn, order + i)
                for j in range(q):
                    raw[order + i, j] += means[j]
                if len(error_sds):
                    raw[order + i, q] *= error_sds[top + i]
            lanes = range(max(first_kept - start, 0), min(first_kept + len(kept) - start, LANES))
            if len(lanes):
                _copy_out(drawn, order, order + end, lanes, kept[max(start - first_kept, 0) :], top)
            if order:
                _filter(raw, q + 1, weights, begin, end, rows)
            if len(row_buffer):
                _copy_out(filtered, order, order + reach, range(LANES), row_buffer[0], top - first_row)
            else:
                _add_products(rows, order + begin, order + end, q + 1, tile(own, start))
            for j in range(q + 1):
                for k in range(given.shape[1]):
                    value = against[j, k]
                    for i in range(begin, end):
                        value += given[top + i - order, k] * rows[order + i, j]
                    against[j, k] = value
            if len(carried_back):
                _filter(rows, q, weights[::-1], 0, reach, back)
                if len(row_buffer):
                    _copy_out(scratch[2], order, order + reach, range(LANES), row_buffer[1], top - first_row)
                else:
                    _add_products(back, order, order + reach, q, tile(carried_back, start))
