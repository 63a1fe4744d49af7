"""What is kept of a run of replications, and how runs are merged in an order that no schedule can change."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ridgedist.distributions import histogram

# The last axis of a summary. M2 and M3 are sums of powers of deviations. Only the loss has those of k.
COUNT, MEAN, M2, M3, K_SUM, K_NEGATIVE, SUMS = range(7)
BATCHES = 64  # replication i adds its loss to SUMS + i % BATCHES
NARROW, WIDE = K_SUM, SUMS + BATCHES
BATCHED = NARROW + BATCHES  # the moments and the batch sums, without k. In both widths the sums come last
WITH_HISTOGRAM = NARROW + histogram.FIELDS


class Span(NamedTuple):
    """The summary of the replications from `start` up to `stop`, shaped (..., field)."""

    start: int
    stop: int
    summary: np.ndarray


def joined(count: Any, mean: Any, m2: Any, m3: Any, count_b: Any, mean_b: Any, m2_b: Any, m3_b: Any) -> tuple[Any, ...]:
    """The mean, M2 and M3 of two samples together, by Chan, Golub and LeVeque (1979) and Pebay (2008)."""
    share = count_b / np.maximum(count + count_b, 1.0)
    gap = mean_b - mean
    spread = gap * gap * count * share
    skew = gap * (spread * (1 - 2 * share) + 3 * (m2_b - share * (m2 + m2_b)))
    return mean + gap * share, m2 + m2_b + spread, m3 + m3_b + skew


def merge(first: Span, second: Span) -> Span:
    """Join neighbouring spans. Every field but the moments is a plain sum."""
    with np.errstate(all="ignore"):
        summary = first.summary + second.summary
        out = summary.T
        out[MEAN], out[M2], out[M3] = joined(*first.summary.T[: M3 + 1], *second.summary.T[: M3 + 1])
    if summary.shape[-1] == WITH_HISTOGRAM:
        summary[..., NARROW:] = histogram.join(first.summary[..., NARROW:], second.summary[..., NARROW:])
    return Span(first.start, second.stop, summary)


def tree_nodes(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The fewest nodes of the binary tree over the replications that cover a range, each as (start, stop)."""
    while start < stop:
        size = 1 << ((stop - start).bit_length() - 1)
        if start:
            size = min(size, start & -start)
        yield start, start + size
        start += size


def push(stack: list[Span], span: Span) -> None:
    """Add the next span, merging only siblings in one fixed binary tree over the replications.

    Chunks, merge tasks and the driver all do this, so the bits do not depend on where a task began or ended.
    """
    while stack:
        size = span.stop - span.start
        if stack[-1].start != span.start - size or stack[-1].start % (2 * size):
            break
        span = merge(stack.pop(), span)
    stack.append(span)


def collapse(stack: Sequence[Span]) -> Span:
    """Everything on a stack, as one span."""
    whole = stack[0]
    for span in stack[1:]:
        whole = merge(whole, span)
    return whole


def standard_error(summary: np.ndarray) -> np.ndarray:
    """Of the mean; NaN with fewer than two values."""
    count = summary[..., COUNT]
    return np.sqrt(summary[..., M2] / np.where(count > 1, count * (count - 1), np.nan))
