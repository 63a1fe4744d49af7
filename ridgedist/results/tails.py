"""Which entries have a heavy tail, so that their standard errors cannot be trusted or their means are infinite.

The tail index a of a loss says that it has the moments below order a. Theory gives it for a base fit. A rule on that
fit may still have a bounded loss, and the sample decides that, so that the way a rule is written does not matter.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ridgedist import spectrum
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.tree import Node
from ridgedist.measures.measure import Tail
from ridgedist.moments import COUNT, M2, M3, MEAN

_SKEW_OF_MEAN = 0.15  # beyond which 95% intervals cover too seldom
_SKEW_OF_LOSS = 3.0  # a quadratic form in normal variables has at most the square root of 8
_FEW_REPLICATIONS = 100  # too few to show that a loss is bounded
_INDEX_BY_SAMPLE = 2.0  # where only the sample shows a heavy tail


class Theory(NamedTuple):
    """What is known of each entry before any draw. The arrays broadcast to (cell, estimator)."""

    error_moments: np.ndarray  # infinite for a robust estimator
    residual_df: np.ndarray  # |n - p|; infinite where X'X cannot come near a singular matrix
    unbounded_near_singular: np.ndarray  # by `is_unbounded_near_singular`

    def indices(self, tail: Tail) -> tuple[np.ndarray, np.ndarray]:
        """The tail index that the errors give a measure, and the one that few degrees of freedom give it."""
        by_errors = np.where(Tail.ERRORS in tail, self.error_moments / 2, np.inf)
        return by_errors, np.where(Tail.FEW_DF in tail, (self.residual_df + 1) / 2, np.inf)

    def allows_infinite_mse(self) -> bool:
        by_errors, by_df = self.indices(Tail.ERRORS | Tail.FEW_DF)
        return bool(((by_errors <= 1) | ((by_df <= 1) & self.unbounded_near_singular)).any())


class Tails(NamedTuple):
    """Each is (cell, estimator)."""

    heavy: np.ndarray
    infinite: np.ndarray
    tail_index: np.ndarray  # infinite unless the tail is heavy


def tails_of(summary: np.ndarray, theory: Theory, tail: Tail) -> Tails:
    """Of the measure with these summaries (cell, estimator, field)."""
    count, mean, m2, m3 = (summary[..., field] for field in (COUNT, MEAN, M2, M3))
    by_errors, by_df = theory.indices(tail)
    with np.errstate(all="ignore"):
        varies = (count > 1) & ~(m2 <= 1e-24 * count * mean**2)  # by more than rounding
        skew_of_mean = np.nan_to_num(m3 / m2 / np.sqrt(m2), nan=np.inf)  # NaN comes from overflow
        # Of the runs of OLS with 2, 3, and 4 or 5 degrees of freedom, 99% are more skewed than these limits.
        least = np.select([by_df <= 1.5, by_df <= 2], [0.1, 0.07], 0.05)
        is_skewed = (skew_of_mean > least) & (skew_of_mean * np.sqrt(count) > _SKEW_OF_LOSS)
    is_dominated = varies & (skew_of_mean > _SKEW_OF_MEAN) & bool(tail)  # by a few replications
    is_short = count < _FEW_REPLICATIONS
    heavy = is_dominated | (varies & ((by_errors <= 2) | (is_skewed & (count < _replications_needed(by_df)))))

    infinite = varies & (by_errors <= 1) & (is_dominated | is_short)
    proved = (count > 0) & (by_df <= 1) & theory.unbounded_near_singular
    for cell in np.flatnonzero(proved.any(axis=1)):
        # A search or a function cannot be examined, but one that gives a closed form's numbers has its tail too.
        infinite[cell] |= np.isclose(mean[cell, :, None], mean[cell, proved[cell]], rtol=1e-6, atol=0).any(axis=1)

    index = np.minimum(by_errors, by_df)
    index = np.where((index > 1) & (index <= 3), index, _INDEX_BY_SAMPLE)
    return Tails(heavy | infinite, infinite, np.where(heavy, index, np.inf))


def _replications_needed(index: np.ndarray) -> np.ndarray:
    """Before the standard error of a skewed loss can be trusted, at the tail index that few degrees of freedom give.

    Up to 3 degrees of freedom 1 / min(lam) has no variance, and up to 5 no third moment. The runs that look calm
    are those that missed the large losses. Below these counts their 95% intervals for OLS cover under 93% of the time.
    """
    return np.select([index <= 2, index <= 2.5, index <= 3], [np.inf, 16_000, 4000], 0)


@lru_cache(maxsize=8192)
def is_unbounded_near_singular(shrink: Node | None) -> bool:
    """Whether a closed-form rule, like OLS, keeps a share of alpha along an eigenvalue that tends to 0."""
    if shrink is None or shrink.inputs & {"search", "call", *spectrum.ORACLE_NAMES}:
        return False
    lam = np.array([[9.0], [5.0], [3.0], [2.0], [1.0], [1e-24]])
    p = len(lam)
    data = {
        spectrum.LAM: lam,
        spectrum.ALPHA: 0.5 + lam**-0.5,
        spectrum.RSS: np.full((1, 1), 3.0),
        spectrum.DF: np.full((1, 1), 3.0),
        spectrum.VECTORS: (np.eye(p) - 2 / p).reshape(-1, 1),
        spectrum.ORIGIN: np.zeros((p, 1)),
    }
    return bool(abs(evaluate([shrink], data | spectrum.sizes(p + 3, p, p, False))[0][-1, 0]) > 1e-3)
