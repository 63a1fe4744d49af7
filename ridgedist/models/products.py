"""The cross products of rows that are really drawn."""

import numpy as np

from ridgedist.kernels.laws import Law
from ridgedist.kernels.layout import LANES, aligned
from ridgedist.kernels.rows import STATE, STRETCH, Products, Recipe, cross_products

WIDE = 48  # from this many columns on, BLAS is faster than the kernel
_ROWS_AT_ONCE = 64 * STRETCH


def draw_rows(
    bits: np.ndarray,
    law: Law,
    n: int,
    count: int,
    *,
    means: np.ndarray | tuple[()] = (),
    error_sds: np.ndarray | tuple[()] = (),
    weights: tuple[float, ...] = (1.0,),
    given: np.ndarray | None = None,
    carry_back: bool = False,
    keep: slice = slice(0, 0),
) -> Products:
    """Draw `count` data sets, and keep the rows of those in `keep`. `Recipe` describes the other arguments."""
    q, order = len(means), len(weights) - 1
    given = np.empty((0, 0)) if given is None else given
    back = q * carry_back
    shapes = ((q + 1, q + 1, count), (q + 1, given.shape[1], count), (back, back, count))
    own, with_given, carried_back = (aligned(*shape, value=0) for shape in shapes)
    kept = np.empty((keep.stop - keep.start, n, q + 1))
    products = Products(own, with_given, carried_back, kept)
    recipe = Recipe(law, n, np.asarray(means, float), np.asarray(error_sds, float), np.asarray(weights, float), given)
    scratch = aligned(3, order + STRETCH, q + 1, LANES), aligned(STATE, LANES)
    if q < WIDE:
        cross_products(bits, recipe, products, keep.start, 0, np.empty((0, 0, 0, 0)), *scratch)
        return products

    row_buffer = np.empty((1 + carry_back, LANES, min(n + order, _ROWS_AT_ONCE), q + 1))
    row_buffer[..., q] = 0  # no errors are carried back
    sums = np.empty((len(row_buffer), LANES, q + 1, q + 1))
    for start in range(0, count, LANES):
        of_tile = products._replace(with_given=np.zeros((q + 1, given.shape[1], LANES)))
        for top in range(0, n + order, _ROWS_AT_ONCE):
            cross_products(bits, recipe, of_tile, keep.start - start, top, row_buffer, *scratch)
            rows = row_buffer[:, :, : n + order - top]
            if top:
                for each in np.ndindex(sums.shape[:2]):  # one at a time, to add it while it is in cache
                    sums[each] += rows[each].T @ rows[each]
            else:
                np.matmul(rows.mT, rows, out=sums)
        lanes = np.s_[..., start : start + LANES]
        with_given[lanes] = of_tile.with_given
        for total, of_lanes in zip((own[lanes], carried_back[lanes]), sums, strict=False):
            for j in range(len(total)):
                total[j, : j + 1] = of_lanes[:, j, : j + 1].T
    return products
