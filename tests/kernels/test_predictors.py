"""The rows that the general route draws are normal, with the covariance that was asked for."""

import numpy as np
import pytest
from scipy import stats

from ridgedist.kernels.predictors import draw_predictors
from tests.assertions import assert_below, assert_close


def drawn(count, n, root):
    x = np.full((count, len(root), n), np.nan)
    draw_predictors(np.random.SFC64(7).state["state"]["state"], root, x)
    return x


@pytest.mark.parametrize("n", [3, 8, 21, 32, 100])
def test_every_entry_is_normal_and_independent_once_the_root_is_undone(n):
    root = np.linalg.cholesky([[4, 1, 0.5], [1, 1, 0.3], [0.5, 0.3, 2]])
    z = np.linalg.solve(root, drawn(4000, n, root)).reshape(4000, -1)
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-4
    for values in (z, z**2):  # Box and Muller's pairs share a radius, which a fault would show in the squares
        correlations = np.corrcoef(values.T)[np.triu_indices(3 * n, 1)]
        assert_below(abs(correlations), 5.5 / 4000**0.5)  # 45,000 of them pass in 998 of 1,000 runs


def test_the_tails_and_a_shorter_batch():
    z = drawn(4000, 1000, np.eye(1))
    expected = 2 * stats.norm.sf(4) * z.size
    assert_below(abs((abs(z) > 4).sum() - expected), 4 * expected**0.5)
    assert_close(drawn(3, 1000, np.eye(1)), z[:3], rtol=0)
