"""Summarise a block of replications."""

from typing import Any

import numpy as np
from numba import float64, int64

from ridgedist.distributions import histogram
from ridgedist.kernels.jit import kernel, step
from ridgedist.kernels.lanes import across, splat, tile
from ridgedist.kernels.layout import LANES
from ridgedist.moments import BATCHED, BATCHES, COUNT, K_NEGATIVE, K_SUM, M2, M3, MEAN, NARROW, WIDE, WITH_HISTOGRAM


def summarise(values: np.ndarray, row: int, first: int, out: np.ndarray) -> None:
    """Fill the zeros in `out` with a summary of the finite values in each row from `row` on.

    values (row, batch), whose first column is replication `first`; out (entry, field).
    The width of `out` says what is kept. If it is WIDE, the entries' rows of k follow their rows of losses.
    """
    _add_moments(values, row, first, out)
    if out.shape[1] == WITH_HISTOGRAM:
        for summary, sample in zip(out, values[row:], strict=False):
            summary[NARROW:] = histogram.record_of(sample[np.isfinite(sample)])


@step
def _if_finite(value: Any, then: Any) -> Any:
    return np.where(abs(value) < np.inf, then, 0.0)


@kernel(float64[:, ::1], int64, int64, float64[:, ::1])
def _add_moments(values: np.ndarray, row: int, first: int, out: np.ndarray) -> None:
    entries, width = out.shape
    for entry in range(entries):
        count, total, k_sum, k_negative = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for start in range(0, values.shape[1], LANES):
            block = tile(values, start)
            value = block[row + entry]
            count += _if_finite(value, 1.0)
            total += _if_finite(value, value)
            if width == WIDE:
                k = block[row + entries + entry]
                k_sum += _if_finite(value, k)
                k_negative += np.where(k < 0.0, 1.0, 0.0)
            if width == WIDE or width == BATCHED:  # noqa: SIM109
                sums = tile(out, width - BATCHES + (first + start) % BATCHES)
                sums[entry] += _if_finite(value, value)
        out[entry, COUNT] = across(count)
        mean = across(total) / max(out[entry, COUNT], 1.0)
        squares, cubes = splat(0.0), splat(0.0)
        for start in range(0, values.shape[1], LANES):
            value = tile(values, start)[row + entry]
            deviation = _if_finite(value, value - mean)
            squares += deviation * deviation
            cubes += deviation * deviation * deviation
        out[entry, MEAN], out[entry, M2], out[entry, M3] = mean, across(squares), across(cubes)
        if width == WIDE:
            out[entry, K_SUM], out[entry, K_NEGATIVE] = across(k_sum), across(k_negative)
