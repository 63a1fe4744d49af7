"""Summarise replications by merging them in pairs, so that a run may be cut between any two with the same bits."""

import numpy as np
from numba import float64, int64

from ridgedist.distributions import histogram
from ridgedist.kernels.jit import inlined, kernel
from ridgedist.moments import (
    BATCHED,
    BATCHES,
    COUNT,
    K_NEGATIVE,
    K_SUM,
    M2,
    M3,
    MEAN,
    NARROW,
    SUMS,
    WIDE,
    WITH_HISTOGRAM,
    joined,
)

_joined = inlined(joined)


def summarise_pairwise(values: np.ndarray, row: int, first: int, out: np.ndarray) -> None:
    """As `summarise`, with the bits that `moments.push` would give on single replications.

    The columns of `values` are one node of the merge tree: a power of two of them, from a multiple of that on.
    """
    _summarise_pairwise(values, row, first, out, np.empty((values.shape[1], SUMS)), np.empty(values.shape[1]))
    if out.shape[1] == WITH_HISTOGRAM:
        for summary, sample in zip(out, values[row:], strict=False):
            summary[NARROW:] = _histogram(sample)


def _histogram(sample: np.ndarray) -> np.ndarray:
    if len(sample) <= histogram.BINS:  # it is kept whole, so the order of its merges leaves no mark
        return histogram.record_of(sample[np.isfinite(sample)])
    return histogram.join(*map(_histogram, np.split(sample, 2)))


@kernel(float64[:, :], int64, int64, float64[:, ::1], float64[:, ::1], float64[::1])
def _summarise_pairwise(
    values: np.ndarray, row: int, first: int, out: np.ndarray, nodes: np.ndarray, sums: np.ndarray
) -> None:
    """`nodes` (replication, field) and `sums` (replication) are room to work in."""
    entries, width = out.shape
    count = values.shape[1]
    for entry in range(entries):
        for i in range(count):
            value = values[row + entry, i]
            k = values[row + entries + entry, i] if width == WIDE else 0.0
            is_finite = abs(value) < np.inf
            nodes[i, COUNT] = 1.0 if is_finite else 0.0
            nodes[i, MEAN] = sums[i] = value if is_finite else 0.0
            nodes[i, M2] = nodes[i, M3] = 0.0
            nodes[i, K_SUM] = k if is_finite else 0.0
            nodes[i, K_NEGATIVE] = 1.0 if k < 0.0 else 0.0
        size = count
        while size > 1:
            size //= 2
            for i in range(size):
                _merge_pair(nodes, i)
            if size >= BATCHES:
                for start in range(0, size, BATCHES):
                    for batch in range(BATCHES):
                        sums[start + batch] = sums[2 * start + batch] + sums[2 * start + BATCHES + batch]
        for field in range(SUMS if width == WIDE else NARROW):
            out[entry, field] = nodes[0, field]
        if width == WIDE or width == BATCHED:  # noqa: SIM109
            for i in range(min(count, BATCHES)):
                out[entry, width - BATCHES + (first + i) % BATCHES] = sums[i]


@inlined
def _merge_pair(nodes: np.ndarray, i: int) -> None:
    """Put the merge of rows 2i and 2i + 1 in row i."""
    a, b = nodes[2 * i], nodes[2 * i + 1]
    mean, m2, m3 = _joined(a[COUNT], a[MEAN], a[M2], a[M3], b[COUNT], b[MEAN], b[M2], b[M3])
    nodes[i, MEAN], nodes[i, M2], nodes[i, M3] = mean, m2, m3
    for field in (COUNT, K_SUM, K_NEGATIVE):
        nodes[i, field] = a[field] + b[field]
