"""Ratios, ties, tail indices and counts against their formulas, where a test of coverage would miss a small slip."""

import numpy as np
import pytest
from scipy import stats

from ridgedist.measures.builtin import MEASURES
from ridgedist.measures.measure import Tail
from ridgedist.moments import BATCHES, COUNT, M2, M3, MEAN, NARROW, SUMS, WIDE
from ridgedist.results.comparisons import pairing_groups, ratios, ties
from ridgedist.results.tails import Theory, tails_of
from tests.assertions import assert_close


def summarised(losses):
    """The summary (1, estimator, field) of losses (estimator, replication)."""
    summary, deviations = np.zeros((1, len(losses), WIDE)), losses - losses.mean(axis=1, keepdims=True)
    summary[..., COUNT], summary[..., MEAN] = losses.shape[1], losses.mean(axis=1)
    summary[..., M2], summary[..., M3] = (deviations**2).sum(axis=1), (deviations**3).sum(axis=1)
    summary[..., SUMS:] = np.transpose([losses[:, i::BATCHES].sum(axis=1) for i in range(BATCHES)])
    return summary


@pytest.mark.parametrize("count", [5, 64])
def test_with_one_loss_in_each_batch_the_ratios_error_is_the_delta_methods(count):
    losses = np.random.default_rng(0).gamma(3, size=(2, count))
    summary, (base, other) = summarised(losses), losses
    ratio, error = ratios(summary, summary[..., MEAN], np.zeros((1, 2, 3)), 0)
    assert_close(ratio[0], [1, other.mean() / base.mean()])
    assert_close(error[0], [0, stats.sem(other - ratio[0, 1] * base) / base.mean()])


@pytest.mark.parametrize("count", [6, 64])
@pytest.mark.parametrize("rivals", [1, 4])
@pytest.mark.parametrize("is_paired", [True, False])
def test_a_rival_is_tied_up_to_the_critical_value_of_a_t_test(is_paired, rivals, count):
    best, other = np.random.default_rng(0).gamma(9, size=(2, count))
    error = stats.sem(other - best) if is_paired else np.hypot(stats.sem(other), stats.sem(best))
    limit, shape = stats.t.isf(0.05 / rivals, count - 1) * error, (1, 1 + rivals)
    groups = pairing_groups(np.full(shape, count), np.zeros(shape), np.zeros(shape), [""] * (1 + rivals))
    groups[0, 1:, 2] = 0 if is_paired else -1
    for share, expected in ((0.995, True), (1.005, False)):
        losses = np.array([best, *[other - other.mean() + best.mean() + share * limit] * rivals])
        summary = summarised(losses)
        found = ties(summary, summary[..., MEAN], stats.sem(losses, axis=1)[None], np.ones(shape, bool), groups, None)
        assert found[0].tolist() == [True] + [expected] * rivals


@pytest.mark.parametrize(
    ("moments", "residual_df", "index"),
    [(3, 50, 1.5), (5, 50, 2.5), (np.inf, 2, 1.5), (np.inf, 4, 2.5), (5, 3, 2), (3, 4, 1.5), (np.inf, 50, 2)],
)
def test_the_tail_index_is_the_least_that_theory_gives_and_otherwise_2(moments, residual_df, index):
    losses = np.append(np.ones(999), 1e3)[None]
    theory = Theory(np.array(moments), np.array(residual_df), np.array(True))
    tails = tails_of(summarised(losses), theory, Tail.ERRORS | Tail.FEW_DF)
    assert tails.heavy and not tails.infinite and tails.tail_index == index


def test_a_count_of_failures_survives_being_kept_as_a_mean():
    counts, summary = np.arange(50), np.zeros((50, 1, 1, NARROW))
    summary[:, 0, 0, COUNT], summary[:, 0, 0, MEAN] = 49, counts / 49  # 1 / 49 * 49 is just under 1
    assert MEASURES["separated"].finish(summary, np.ones((50, 1)))["separated"].ravel().tolist() == counts.tolist()
