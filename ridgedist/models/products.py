"""The cross products of rows that are really drawn."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ridgedist.kernels.laws import Law
from ridgedist.kernels.layout import LANES, aligned
from ridgedist.kernels.rows import STATE, STRETCH, cross_products

WIDE = 48  # from this many columns on, BLAS is faster than the kernel
_ROWS_AT_ONCE = 32 * STRETCH


class Products(NamedTuple):
    own: np.ndarray
    with_given: np.ndarray
    carried_back: np.ndarray
    kept: np.ndarray

    def centred(self, n: int) -> np.ndarray:
        """The products after centring, where the one given column is of ones."""
        return self.own - self.with_given * self.with_given.swapaxes(0, 1) / n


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
    """Run `kernels.rows.cross_products`, which describes the arrays."""
    q, order = len(means), len(weights) - 1
    given = np.empty((0, 0)) if given is None else given
    back = q * carry_back
    shapes = ((q + 1, q + 1, count), (q + 1, given.shape[1], count), (back, back, count))
    own, with_given, carried_back = (aligned(*shape, value=0) for shape in shapes)
    kept = np.empty((keep.stop - keep.start, n, q + 1))
    vectors = (np.asarray(values, dtype=float) for values in (means, error_sds, weights))
    scratch = aligned(3, order + STRETCH, q + 1, LANES), aligned(STATE, LANES)
    draw = partial(cross_products, bits, law, n, *vectors, given, own)
    if q < WIDE:
        draw(with_given, carried_back, keep.start, kept, 0, np.empty((0, 0, 0, 0)), *scratch)
        return Products(own, with_given, carried_back, kept)

    row_buffer = np.zeros((1 + carry_back, LANES, _ROWS_AT_ONCE, q + 1))
    for start in range(0, count, LANES):
        against, sums = np.zeros((q + 1, given.shape[1], LANES)), np.zeros((len(row_buffer), LANES, q + 1, q + 1))
        for top in range(0, n + order, _ROWS_AT_ONCE):
            draw(against, carried_back, keep.start - start, kept, top, row_buffer, *scratch)
            for total, rows in zip(sums, row_buffer[:, :, : n + order - top], strict=True):
                total += rows.mT @ rows
        lanes = np.s_[..., start : start + LANES]
        own[lanes], with_given[lanes], carried_back[lanes] = sums[0].T, against, sums[-1, :, :back, :back].T
    return Products(own, with_given, carried_back, kept)
