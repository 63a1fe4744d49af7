"""No two replications share their draws, also where a new slab or block begins."""

import numpy as np
import pytest

import ridgedist
from tests.assertions import assert_below, assert_close
from tests.simulation import plain
from tests.simulation.models import LAWS, OUTLIERS


def replays(model, n):
    """The first two replications of a slab, of the next slab, and of the next block."""
    study = ridgedist.Experiment.load(plain.study({"p": 2} | model, n=n, estimators=["OLS"], define={}))
    design = study.designs[0][0]
    return [ridgedist.replay(study, first + i) for first in sorted({0, design.slab, design.block}) for i in (0, 1)]


def assert_distinct(values):
    assert_below(1e-11, np.diff(np.sort(np.ravel(values))))


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"errors": LAWS["t"]},
        {"errors": "laplace"},
        {"errors": "laplace", "x_outliers": OUTLIERS},
        {"errors": lambda rng, n: rng.random(n)},
        {"errors": LAWS["ar1"], "difference": 1},
        {"intercept": "shrunk"},
        {"predictors": lambda rng, n, p: rng.random((n, p))},
    ],
)
@pytest.mark.parametrize("redraw", [True, False])
def test_errors_predictors_and_random_coefficients(model, redraw):
    data = replays(model | {"redraw": redraw, "coefficients": "random"}, n=20)
    assert_distinct([y - x @ beta for x, y, beta in data])
    if "intercept" not in model:  # a single random slope is 1 or -1
        assert_distinct([each.beta for each in data])
    if redraw:
        assert_distinct([each.X[:, 0] for each in data])


def test_a_familys_response():
    assert_distinct([each.y for each in replays({"family": "gamma", "redraw": False}, n=20)])


def test_a_users_response_is_given_the_mean_and_the_dispersion_and_new_draws():
    family = {"link": "log", "score": "y - mu", "weight": "mu", "dispersion": "mean((y - mu)^2 / mu)"}
    family["draw"] = lambda rng, mu, eta, sigma2: mu + eta + sigma2 + 1e-3 * rng.random(len(mu))
    noise = np.array([y - np.exp(x @ beta) - x @ beta - 2.0 for x, y, beta in replays({"family": family}, n=20)])
    assert_below(abs(noise - 5e-4), 5e-4)
    assert_distinct(1e3 * noise)


def test_the_errors_of_a_stochastic_restriction():
    # So tight a prior is the whole estimate, so its loss is the squared length of the prior's errors.
    fits = {"tight": {"kind": "mixed", "R": np.eye(2), "covariance": 1e-14 * np.eye(2)}}
    study = plain.study({"p": 2}, estimators=["OLS@tight"], define={}, fits=fits)
    block = ridgedist.Experiment.load(study).designs[0][0].block
    one, two = (ridgedist.simulate(study, replications=count * block) for count in (1, 2))
    assert_below(abs(two.mse - 2 * 2.0 * 1e-14), 4 * two.mse_se)
    assert_close(two.mse_se, 2 * 2.0 * 1e-14 / np.sqrt(2 * block), rtol=0.05)
    assert_below(1e-3 * two.mse_se, abs(one.mse - two.mse))


def test_the_best_fixed_k_is_not_tuned_on_the_studys_own_replications():
    # The best k by this criterion is the geometric mean of lam, over the replications that it was tuned on.
    pooled = {"minimize": "(log(k) - log(sum(lam)))^2", "pooled": True, "oracle": True}
    define = {"pooled": pooled, "own": "log(sum(lam))"}
    study = plain.study({"p": 1}, n=5, replications=4096, estimators=[], define=define)
    tuned, own = ridgedist.simulate(study).k_mean.values.ravel()
    assert_below(1e-4, abs(np.log(tuned) - own))
    assert_below(abs(np.log(tuned) - own), 4 * np.sqrt(2 * 0.49 / 4096))  # 0.49 is the variance of log chi-square(5)
