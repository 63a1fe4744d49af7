"""The exact median of one data set's rows, with case weights. It counts rather than sorts, and a good guess helps."""

from typing import Any

import numpy as np

from ridgedist.kernels.jit import step
from ridgedist.kernels.lanes import across, greatest_across, least_across, splat_strip, strip
from ridgedist.kernels.normal_equations import CASES, SPARE
from ridgedist.kernels.rowwise import STRIP
from ridgedist.kernels.vectors import larger, smaller


@step
def median(table: Any, length: int, n: float, guess: float) -> float:
    """That of the variable SPARE, whose case weights add up to n. NaN counts as the largest of all."""
    low, high = -np.inf, np.inf  # values that are known to enclose it
    under, through = 0.0, n  # the weight of the values below `low`, and of those up to `high`
    pivot, passes, one_row = guess, 0, n / length
    while True:
        counts, below, above = splat_strip(0.0), splat_strip(-np.inf), splat_strip(np.inf)
        for row in range(0, length, STRIP):
            rows = strip(table, row)
            is_below = rows[SPARE] <= pivot
            counts = np.where(is_below, counts + rows[CASES], counts)
            below = np.where(is_below, larger(rows[SPARE], below), below)
            above = np.where(is_below, above, smaller(rows[SPARE], above))
        count, before, after = across(counts), greatest_across(below), least_across(above)
        if abs(count - 0.5 * n) <= 1e-13 * n:
            return 0.5 * (before + after)
        if count > 0.5 * n:
            high, through, pivot = before, count, before
        else:
            low, under, pivot = after, count, after
        if not low < high:
            return pivot
        passes += 1
        if high - low < np.inf:
            # Interpolate, but halve now and then, in case the values are far from evenly spread.
            share = (0.5 * n - under - 0.5 * one_row) / (through - under - one_row) if passes < 6 or passes % 2 else 0.5
            pivot = low + (high - low) * share
        else:
            # This suits absolute residuals. The steps grow until the median is enclosed.
            excess = (0.5 * n - count) / n
            pivot += (abs(pivot) if pivot else 1.0) * (2.3 * excess - np.sign(excess) / length) * passes * passes
        if not low <= pivot < high:
            pivot = low if low > -np.inf else np.nextafter(high, low)
