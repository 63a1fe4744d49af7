"""Separation, against a linear programme. Run this file by itself to compare 20,000 data sets."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize

from ridgedist.fits.interface import Failure
from ridgedist.fits.likelihood import maximise, separating_columns, separating_direction
from ridgedist.models.families import resolve_family
from tests.assertions import assert_below
from tests.fits.samples import bits, design, real, simulated

LOGISTIC, POISSON = resolve_family("logistic"), resolve_family("poisson")

# The family, link, n, p, whether there is an intercept, whether X is rounded so that rows tie, and eta's level.
CASES = [
    ("logistic", "logit", 20, 3, True, False, 0),
    ("logistic", "logit", 25, 5, False, False, 0),
    ("logistic", "logit", 22, 3, True, True, 0),
    ("logistic", "probit", 30, 3, True, True, 0),
    ("logistic", "cloglog", 25, 3, True, False, -0.5),
    ("poisson", "log", 14, 3, True, True, -1.5),
]


def is_separated(x, sides):
    """Whether some direction moves a row towards its side, none away from it, and no row that has no side."""
    towards, still = sides[:, None] * x, x[sides == 0]
    best = scipy.optimize.linprog(-towards.sum(axis=0), -towards, 0 * sides, still, np.zeros(len(still)), (-1, 1))
    return -best.fun > 1e-7


def verdicts(case, count):
    """The linear programme's, and the failures from the truth and from no start, where X has full rank."""
    name, link, n, p, intercept, is_rounded, level = case
    family = resolve_family(name, link)
    data = simulated(family, count, n, p, intercept, size=1.3)
    x = data.x.round() if is_rounded else data.x
    data = replace(data, x=x, y=family.draw(bits(1), level + data.true_beta[:, 0] @ x, 1), true_intercept=level)
    sides = 2 * data.y - 1 if name == "logistic" else -1.0 * (data.y == 0)
    kept = [i for i in range(count) if np.linalg.matrix_rank(design(data, i)) == p + intercept]
    failures = [maximise(family, each).failure[kept] for each in (data, replace(data, true_beta=None))]
    return np.array([is_separated(design(data, i), sides[i]) for i in kept]), failures


@pytest.mark.parametrize("case", CASES)
def test_detection_agrees_with_a_linear_programme(case):
    expected, failures = verdicts(case, 200)
    assert 0.05 < expected.mean() < 0.5
    for failure in failures:
        assert failure.tolist() == np.where(expected, Failure.SEPARATED, Failure.NONE).tolist()


def test_data_that_overlap_by_a_hair_have_a_fit():
    x = [[-3], [-2], [-1], [1e-5], [-1e-5], [1], [2], [3]]
    assert maximise(LOGISTIC, real(x, [0, 0, 0, 0, 1, 1, 1, 1])).failure == Failure.NONE


def test_the_columns_that_separate_are_named():
    rng = np.random.default_rng(0)
    x, coin = rng.standard_normal((300, 6)) * [1e6, 1, 1e-6, 1, 1, 1], rng.integers(0, 2, 300)
    x[:, 4] = np.arange(300) < 9
    assert separating_columns(LOGISTIC, real(x, x[:, 2] > 0)) == [2]
    assert separating_columns(LOGISTIC, real(x, x[:, 1] + x[:, 5] > 1)) == [1, 5]
    assert separating_columns(LOGISTIC, real(x, np.maximum(coin, x[:, 4]))) == [4]
    assert separating_columns(POISSON, real(x, rng.poisson(3, 300) * (1 - x[:, 4]))) == [4]
    assert separating_columns(LOGISTIC, real(x, np.ones(300))) == []

    direction = separating_direction(LOGISTIC, real(x, np.maximum(coin, x[:, 4])))[:, 0] * x.std(axis=0)
    assert_below(abs(np.delete(direction, 4)), 1e-6 * direction[4])
    assert np.isnan(separating_direction(LOGISTIC, real(x, coin))).all()


if __name__ == "__main__":
    for case in CASES:
        expected, failures = verdicts(case, 4000)
        wrong = [int((failure != np.where(expected, Failure.SEPARATED, Failure.NONE)).sum()) for failure in failures]
        print(f"{case}: {expected.mean():.1%} of {len(expected)} are separated, and {wrong} verdicts differ")
