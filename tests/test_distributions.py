"""The normal and Student distributions agree with SciPy's and with closed forms."""

import math

import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgedist.distributions import normal_cdf, student_cdf, student_quantile
from tests.assertions import assert_close

DFS = [0.3, 1, 2, 2.5, 5, 63, 199, 201, 1e4, 9e6, 1e7, 1e12, math.inf]


@pytest.mark.parametrize("df", DFS)
def test_the_t_distribution_at_every_df(df):
    points = [-8, -3, -1.7, -0.01, 0, 0.5, 2, 40]
    assert_close([student_cdf(t, df) for t in points], scipy.stats.t.cdf(points, df), rtol=1e-8)
    levels = [1e-6, 0.025, 0.5, 0.6, 0.95, 0.99999]
    assert_close([student_quantile(level, df) for level in levels], scipy.stats.t.ppf(levels, df), 1e-8, 1e-14)


def test_closed_forms_and_far_tails():
    assert_close(student_quantile(0.99, 1), math.tan(0.49 * math.pi), rtol=1e-12)
    assert_close(student_cdf(-1e30, 1), 1e-30 / math.pi, rtol=1e-12)
    assert_close(normal_cdf(-30), scipy.stats.norm.cdf(-30), rtol=1e-11)
    assert (student_cdf(-math.inf, 3), student_cdf(math.inf, 3)) == (0, 1)
    assert math.isnan(student_cdf(math.nan, 3)) and math.isnan(student_quantile(0.9, 0))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(1e-9, 0.999), st.floats(0.5, 1e5))
def test_the_quantile_inverts_the_distribution(level, df):
    assert_close(student_cdf(student_quantile(level, df), df), level, rtol=1e-9)
