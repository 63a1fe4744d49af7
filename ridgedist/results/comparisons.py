"""Comparisons within each cell: ratios to the baseline, the best estimator, and those tied with it.

Paired errors come from a measure's sums over interleaved batches. Sums, unlike cross products, also serve an
estimator that is added later. Arrays are (cell, estimator, ...).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ridgedist.distributions import student_quantile
from ridgedist.measures.builtin import CRITERIA, MEASURES
from ridgedist.moments import BATCHED, BATCHES, COUNT, WIDE

ROUNDING = 1e-10  # values this close, relatively, are one value computed in two ways

_LEVEL = 0.05
_CAPPED_SHARE = 16  # one batch in so many is capped: 4 of 64, at the fifth largest


def takes_part(results: Mapping[str, np.ndarray], criterion: str, oracle: np.ndarray) -> np.ndarray:
    """Which entries may be best or tied, from the result variables.

    A failure of its own lets a rule skip the hard data sets. A negative k puts a pole in the loss, so that its mean
    is infinite however calm the sample looks. That does no harm to a median or a geometric mean.
    """
    own_failures = results["failed"] > results.get("no_base_fit", 0)
    has_pole = (results["k_negative"] > 0) & bool(MEASURES[CRITERIA[criterion]].tail)
    return (results["replications"] > 1) & np.isfinite(results[criterion]) & ~own_failures & ~has_pole & ~oracle


def pairing_groups(done: np.ndarray, failed: np.ndarray, no_base_fit: np.ndarray, fits: Sequence[str]) -> np.ndarray:
    """Labels (cell, estimator, 3), which are equal for the entries of a cell that cover the same replications.

    Those are the entries with the same count and either no failure, or only the failures of one base fit.
    """
    fit_numbers = 1 + np.unique(fits, return_inverse=True)[1]
    on_its_own = -1 - np.arange(len(fits))
    cause = np.select([failed == 0, failed == no_base_fit], [0, fit_numbers], on_its_own)
    return np.stack([done, failed, cause], axis=-1)


def ratios(summary: np.ndarray, mse: np.ndarray, groups: np.ndarray, baseline: int) -> tuple[np.ndarray, np.ndarray]:
    """Each MSE over the baseline's, and its standard error where the two are paired and finite."""
    sums, count = summary[..., -BATCHES:], summary[..., COUNT]
    batches = np.minimum(count, BATCHES)
    with np.errstate(all="ignore"):
        ratio = mse / mse[:, [baseline]]
        deviations = sums - ratio[..., None] * sums[:, [baseline]]
        squares = np.einsum("ceb,ceb->ce", deviations, deviations)
        error = np.sqrt(squares * batches / (batches - 1)) / count / mse[:, [baseline]]
    is_known = (groups == groups[:, [baseline]]).all(axis=-1) & np.isfinite(mse) & np.isfinite(mse[:, [baseline]])
    return ratio, np.where(is_known, error, np.nan)


def ties(
    summary: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    eligible: np.ndarray,
    groups: np.ndarray,
    tail_index: np.ndarray | None,
) -> np.ndarray:
    """The eligible entry of least value, and those that a one-sided t test with Bonferroni's allowance cannot reject.

    `values` and `errors` are the criterion and its standard error, and `summary` is its measure's. The test is paired
    where the two entries are in one of the `groups` and the summary has batch sums. `tail_index` is None for a
    criterion that no single replication can dominate.
    """
    best = np.arange(len(values))[:, None], np.where(eligible, values, np.inf).argmin(axis=1)[:, None]
    rivals, batches = eligible.sum(axis=1) - 1, np.minimum(summary[best][:, 0, COUNT], BATCHES)
    critical = np.array(list(map(_critical_value, rivals.tolist(), batches.tolist())))[:, None]
    with np.errstate(all="ignore"):
        if summary.shape[-1] in (WIDE, BATCHED):
            gap, error = _gaps_by_batch(summary, groups, best, is_capped=tail_index is not None)
        else:
            gap, error = values - values[best], np.hypot(errors, errors[best])
        if tail_index is not None:
            # The best may owe its lead to large losses that it has not met yet. For a Pareto loss of index a against
            # a constant, a / (a - 1) times the error keeps the test's level. The rival's own noise needs no allowance.
            error = error + np.minimum(error, errors[best]) / (tail_index[best] - 1)
        return eligible & (~(gap > critical * error) | (values <= values[best] * (1 + ROUNDING)))


def _gaps_by_batch(
    summary: np.ndarray, groups: np.ndarray, best: tuple[np.ndarray, np.ndarray], is_capped: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's mean less the best's, and the standard error of that gap.

    Capping the largest differences can only favour the rival, and keeps one huge loss from hiding a gap in its error.
    """
    count, done = summary[..., COUNT], groups[..., 0]
    # Failures are spread evenly over the batches, on average.
    sizes = (done[..., None] + BATCHES - 1 - np.arange(BATCHES)) // BATCHES * (count / np.maximum(done, 1))[..., None]
    means = np.where(sizes > 0, summary[..., -BATCHES:] / sizes, 0)
    is_paired = (groups == groups[best]).all(axis=-1)
    mean_of_best, variance_of_best = _mean_and_variance(means[best], sizes[best])
    differences = means - np.where(is_paired[..., None], means[best], mean_of_best[..., None])
    if is_capped:
        ordered = np.sort(np.where(sizes > 0, differences, -np.inf), axis=-1)
        place = BATCHES - 1 - np.minimum(done, BATCHES) // _CAPPED_SHARE
        differences = np.minimum(differences, np.take_along_axis(ordered, place[..., None], axis=-1))
    gap, variance = _mean_and_variance(differences, sizes)
    return gap, np.sqrt(variance + np.where(is_paired, 0, variance_of_best))


def _mean_and_variance(means: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the means of batches of these sizes to the whole's mean, and its variance."""
    count, batches = sizes.sum(axis=-1), np.count_nonzero(sizes, axis=-1)
    mean = np.einsum("ceb,ceb->ce", means, sizes) / count
    deviations = (means - mean[..., None]) * sizes
    return mean, np.einsum("ceb,ceb->ce", deviations, deviations) * batches / (batches - 1) / count**2


def _critical_value(rivals: int, batches: float) -> float:
    return student_quantile(1 - _LEVEL / max(rivals, 1), max(batches - 1, 1))
