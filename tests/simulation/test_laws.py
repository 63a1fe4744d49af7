"""The laws of X, beta and the errors have their exact constants, which sampling error would hide."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import ridgedist
from ridgedist.models.errors import Contaminated
from tests.assertions import assert_below, assert_close
from tests.simulation import plain
from tests.simulation.models import LAWS, NORMAL
from tests.simulation.test_designs import errors_of


@pytest.mark.parametrize(
    ("law", "variance"),
    [
        ({"kind": "ar1", "phi": 0.7}, (0.7 ** np.arange(0, 400, 2)).sum()),
        ({"kind": "skewed", "skewness": 0.5}, stats.gamma(16).var()),
        ({"kind": "t", "df": 7}, stats.t(7).var()),
        ({"kind": "laplace"}, stats.laplace.var()),
    ],
)
def test_a_law_that_is_not_standardised_has_its_textbook_variance(law, variance):
    natural, standard = (errors_of({"errors": law | {"standardise": flag}}, n=20) for flag in (False, True))
    assert_close(natural, variance**0.5 * standard, atol=1e-12)


@pytest.mark.parametrize("keys", [{}, {"redraw": False}, {"intercept": "shrunk"}, {"difference": 1}])
@pytest.mark.parametrize(("fraction", "rows"), [(0.12, 2), (0.14, 3), (0.125, 3)])
def test_every_data_set_has_the_rounded_number_of_outlying_errors(fraction, rows, keys):
    law = {"kind": "contaminated", "fraction": fraction, "scale": 1, "shift": 100}
    study = ridgedist.Experiment.load(plain.study({"p": 2, "errors": law} | keys, n=20))
    data = (ridgedist.replay(study, i) for i in range(25))
    assert {(y - x @ beta > 50).sum() for x, y, beta in data} == {rows}


@pytest.mark.parametrize("keys", [{}, {"redraw": False}, {"errors": "laplace"}])
def test_every_data_set_has_the_rounded_number_of_outlying_rows_of_x(keys):
    study = ridgedist.Experiment.load(
        plain.study({"p": 4, "x_outliers": {"fraction": 0.14, "scale": 1e4}} | keys, n=20)
    )
    assert {(abs(ridgedist.replay(study, i).X).max(axis=1) > 20).sum() for i in range(25)} == {3}


def test_the_second_moment_of_contaminated_errors_over_every_choice_of_rows():
    w, moments = np.random.default_rng(0).normal(1, 1, 6), []
    for rows in combinations(range(6), 2):
        is_outlier = np.isin(np.arange(6), rows)
        moments.append((w @ (5 * is_outlier)) ** 2 + w**2 @ np.where(is_outlier, 9, 1))
    assert_close(Contaminated(fraction=1 / 3, scale=3, shift=5).quadratic(w, None), np.mean(moments))


def test_the_exact_risk_of_heteroscedastic_errors_with_outliers_in_x():
    model = {"p": 2, "errors": LAWS["heteroscedastic"], "x_outliers": {"fraction": 0.2, "scale": 4}}
    study = plain.study(model, replications=3, estimators=["OLS"], define={}, measures=["mse_exact"])
    xs = [ridgedist.replay(study, i).X for i in range(3)]
    risks = [2.0 * (np.linalg.pinv(x) ** 2 @ (0.2 + 0.8 * x[:, 0] ** 2 / (0.8 + 0.2 * 16))).sum() for x in xs]
    assert_close(ridgedist.simulate(study).mse_exact, np.mean(risks))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("scale", ["none", "unit-length", "unit-sd"])
def test_signal_to_noise_is_met_by_scaled_predictors_that_have_a_mean(scale, intercept):
    model = {"predictors": NORMAL, "scale": scale, "intercept": intercept, "signal_to_noise": 5}
    x, _, beta = ridgedist.replay(plain.study(model, n=20_000))
    assert_below(abs((x @ beta).var() / (5 * 2.0) - 1), 4 * np.sqrt(2 / 20_000))


def test_rows_built_for_an_intercept_keep_their_random_means():
    study = ridgedist.Experiment.load(plain.study({"p": 2, "intercept": True, "coefficients": [0, 0]}, n=10))
    found = np.array([(x[:, 1].mean(), y.mean()) for x, y, _ in (ridgedist.replay(study, i) for i in range(200))])
    for values, variance in zip(found.T, (1 / 10, 2.0 / 10), strict=True):
        assert stats.kstest(values, stats.norm(scale=variance**0.5).cdf).pvalue > 1e-4
