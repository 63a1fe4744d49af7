"""The middle of a sample of values that are not negative, in a fixed space, for its median.

A record is one row of FIELDS numbers. A sample of up to BINS values is kept as it is, sorted. A longer one is kept as
counts in a window of bins around its median, with the count below the window. All samples share one grid of bins, which
is even in the logarithm, so joining two records adds their counts where their windows overlap. Counts are exact, so the
median does not depend on how the sample was cut up.
"""

import math

import numpy as np

BINS = 1024
SIZE, BELOW, FIRST, STOP, DATA = range(5)  # the window holds the bins from FIRST up to STOP
FIELDS = DATA + BINS

_BIN_WIDTH = 0.0049  # in the logarithm: any point of a bin is within 0.5% of every other
_SMALLEST = np.finfo(float).tiny  # its bin also holds 0
_Z = 1.959964


def _bins(values: np.ndarray) -> np.ndarray:
    return np.floor(np.log(np.maximum(values, _SMALLEST)) / _BIN_WIDTH).astype(np.int64)


def record_of(values: np.ndarray) -> np.ndarray:
    """Of finite values."""
    if len(values) > BINS:
        bins, middle = _bins(values), len(values) // 2
        first = int(np.partition(bins, middle)[middle]) - BINS // 2
        return _counted(bins, first, first + BINS)
    record = np.zeros(FIELDS)
    record[SIZE] = len(values)
    record[DATA : DATA + len(values)] = np.sort(values)
    return record


def _counted(bins: np.ndarray, first: int, stop: int) -> np.ndarray:
    counts = np.bincount(np.clip(bins, first - 1, stop) - (first - 1), minlength=stop - first + 2)
    record = np.zeros(FIELDS)
    record[:DATA] = len(bins), counts[0], first, stop
    record[DATA : DATA + stop - first] = counts[1:-1]
    return record


def _values(record: np.ndarray) -> np.ndarray:
    return record[DATA : DATA + int(record[SIZE])]


def _in_window(record: np.ndarray, first: int, stop: int) -> np.ndarray:
    """The record as counts, in a window that lies within its own."""
    if record[SIZE] <= BINS:
        return _counted(_bins(_values(record)), first, stop)
    start = DATA + first - int(record[FIRST])
    narrowed = np.zeros(FIELDS)
    narrowed[:DATA] = record[SIZE], record[BELOW] + record[DATA:start].sum(), first, stop
    narrowed[DATA : DATA + stop - first] = record[start : start + stop - first]
    return narrowed


def _join_two(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    windows = [(int(each[FIRST]), int(each[STOP])) for each in (a, b) if each[SIZE] > BINS]
    if not windows:
        return record_of(np.concatenate([_values(a), _values(b)]))
    first = max(first for first, _ in windows)
    stop = max(first, min(stop for _, stop in windows))
    record = _in_window(a, first, stop) + _in_window(b, first, stop)
    record[FIRST], record[STOP] = first, stop
    return record


def join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The records (..., field) of two samples taken together."""
    joined = np.empty(first.shape)
    for place in np.ndindex(first.shape[:-1]):
        joined[place] = _join_two(first[place], second[place])
    return joined


def _at_ranks(record: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The order statistics at these whole ranks, counted from 0. NaN for one outside the window."""
    if record[SIZE] <= BINS:
        return _values(record)[ranks]
    edges = record[BELOW] + np.concatenate([[0], np.cumsum(record[DATA:])])
    places = np.clip(np.searchsorted(edges, ranks, side="right") - 1, 0, BINS - 1)
    share = (ranks + 0.5 - edges[places]) / np.maximum(record[DATA + places], 1)
    is_inside = (edges[0] <= ranks) & (ranks < edges[-1])
    values = np.exp((record[FIRST] + places + np.where(is_inside, share, np.nan)) * _BIN_WIDTH)
    return np.where(values < 2 * _SMALLEST, 0, values)


def median(record: np.ndarray) -> tuple[float, float]:
    """The median and its standard error, from the order statistics that bound its 95% interval.

    Both are NaN if the medians of parts of the sample were over 12 times apart, so that the window lost the whole's.
    """
    size = int(record[SIZE])
    if not size:
        return math.nan, math.nan
    outer = max(0, round((size - 1 - _Z * math.sqrt(size)) / 2))
    low, left, right, high = _at_ranks(record, np.array([outer, (size - 1) // 2, size // 2, size - 1 - outer]))
    if size == 1:
        return left, math.nan
    # The median's rank among the sample has a standard deviation of sqrt(size) / 2.
    return left / 2 + right / 2, (high - low) / (size - 1 - 2 * outer) * math.sqrt(size) / 2
