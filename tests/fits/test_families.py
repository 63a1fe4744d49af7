"""Each family's draws, and what a user's table of formulas may say."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.stats

from ridgedist import InputError
from ridgedist.models.families import FAMILIES, resolve_family
from tests.assertions import assert_below, assert_close
from tests.fits.samples import bits

LAWS = {
    "normal": lambda mu, d: scipy.stats.norm(mu, d**0.5),
    "logistic": lambda mu, d: scipy.stats.bernoulli(mu),
    "poisson": lambda mu, d: scipy.stats.poisson(mu),
    "negative-binomial": lambda mu, d: scipy.stats.nbinom(1 / d, 1 / (1 + d * mu)),
    "gamma": lambda mu, d: scipy.stats.gamma(1 / d, scale=mu * d),
    "inverse-gaussian": lambda mu, d: scipy.stats.invgauss(mu * d, scale=1 / d),
    "beta": lambda mu, d: scipy.stats.beta(mu / d, (1 - mu) / d),
}


@pytest.mark.parametrize(
    ("name", "etas", "dispersion"),
    [
        ("normal", [-1, 3], 2),
        ("logistic", [-4, 0, 1], 1),
        ("poisson", [-4, 0, 2, 4.15, 4.17, 7, 25], 1),
        *[("negative-binomial", [-1, 2, 6], dispersion) for dispersion in (0.01, 1, 4)],
        *[("gamma", [-3, 2], dispersion) for dispersion in (0.01, 1, 5)],
        *[("inverse-gaussian", [-2, 0, 9], dispersion) for dispersion in (0.01, 3)],
        *[("beta", [-2, 0, 0.5], dispersion) for dispersion in (0.002, 0.2, 1)],
    ],
)
def test_draws_follow_their_law(name, etas, dispersion):
    family, count = resolve_family(name), 40_000
    y = family.draw(bits(), np.tile(np.array(etas, float), (count, 1)), dispersion)
    family.check_response(y)
    for column, mu in zip(y.T, family.mean(np.array(etas, float)), strict=True):
        law = LAWS[name](mu, dispersion)
        assert_close(family.variance(mu, dispersion), law.var())
        points = np.unique(np.quantile(column, np.linspace(0.001, 0.999, 60), method="lower"))
        expected, found = law.cdf(points), np.searchsorted(np.sort(column), points, "right") / count
        assert_below(abs(found - expected), 4.5 * np.sqrt(expected * (1 - expected) / count) + 1 / count)
    assert_below(abs(scipy.stats.spearmanr(y[:, 0], y[:, 1]).statistic), 4.5 / count**0.5)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_shorter_batch_gives_the_first_draws_of_a_longer_one(name):
    family, eta = resolve_family(name), np.random.default_rng(0).normal(1, 3, (20, 37))
    stream = bits()
    longer = family.draw(stream, eta, 0.5)
    for batch in (1, 7, 19):
        assert_close(family.draw(bits(), eta[:batch], 0.5), longer[:batch], 0)
    assert (family.draw(stream, eta, 0.5) != longer).any()


@pytest.mark.parametrize("name", ["poisson", "negative-binomial", "gamma", "inverse-gaussian"])
def test_an_impossible_mean_is_named_and_never_drawn_from(name):
    family = resolve_family(name, "identity")
    assert np.isnan(family.draw(bits(), np.array([[2, -1, 0, np.nan]]), 0.5)).tolist() == [[False, True, True, True]]
    family.check_means(np.array([1e-9, 1e9]))
    with pytest.raises(InputError, match=rf"identity link gives a mean of -1, but those of the {name} family lie in"):
        family.check_means(np.array([2, -1]))
    with pytest.raises(InputError, match="overflow"):
        resolve_family(name).check_means(resolve_family(name).mean(np.array([0, 800])))


@pytest.mark.parametrize(
    ("name", "good", "bad", "interval"),
    [
        ("logistic", [0, 1], 2, "[0, 1]"),
        ("poisson", [0, 9], -1, "[0, inf)"),
        ("gamma", [1e-9], 0, "(0, inf)"),
        ("beta", [0.5], 1, "(0, 1)"),
        ("normal", [-1], np.nan, "(-inf, inf)"),
    ],
)
def test_a_response_outside_the_range_is_named(name, good, bad, interval):
    resolve_family(name).check_response(np.array(good))
    with pytest.raises(InputError) as refusal:
        resolve_family(name).check_response(np.array([*good, bad]))
    assert f"needs a response in {interval}" in str(refusal.value)


def test_a_dispersion_of_zero_is_refused():
    with pytest.raises(InputError, match="must be above 0"):
        resolve_family("gamma").draw(bits(), np.zeros((1, 3)), 0)


def test_families_are_plain_values():
    families = [resolve_family(name) for name in FAMILIES]
    assert {pickle.loads(pickle.dumps(family)) for family in families} == set(families)
    assert [family.name for family in families if not family.uses_dispersion] == ["logistic", "poisson"]
    assert resolve_family("inverse-gaussian", "1/mu^2") == resolve_family("inverse-gaussian", "inverse-square")


def test_reading_a_family_does_not_import_the_compiler():
    script = (
        "from ridgedist.models.families import *; resolve_family('beta'); import sys; print('llvmlite' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


COUNTS = {"score": "y - mu", "weight": "mu", "link": "log"}


def test_what_a_users_family_leaves_out_is_unknown():
    family = resolve_family(COUNTS)
    assert str(family.range) == "[0, inf)"
    assert np.isnan([family.variance(np.ones(3), 1), family.deviance(np.ones(3), np.ones(3), 1)]).all()


@pytest.mark.parametrize(
    ("value", "link", "message"),
    [
        ("poison", None, "Did you mean 'poisson'?"),
        ("binomial", None, "Did you mean 'logistic'?"),
        (3, None, "unknown family 3"),
        ("poisson", "logit", "the poisson family has no logit link. Choose from: log, identity, sqrt"),
        ("logistic", "probt", "Did you mean 'probit'?"),
        (COUNTS, "sqrt", "has the log link, but the sqrt link is asked for"),
        ({"score": "y - mu"}, None, "needs a formula for `weight`"),
        ({"score": "y - mu", "wieght": "mu"}, None, "Did you mean 'weight'?"),
        (COUNTS | {"dispersoin": "1"}, None, "Did you mean 'dispersion'?"),
        (COUNTS | {"score": "y - mew"}, None, "score: unknown name 'mew'"),
        (COUNTS | {"score": "y -"}, None, "score: cannot read the formula"),
        (COUNTS | {"score": "mu"}, None, "score: it must depend on y"),
        (COUNTS | {"weight": ["mu"]}, None, "weight: expected a number or a formula"),
        (COUNTS | {"weight": "a", "a": "b", "b": "a"}, None, "in a circle: weight -> a -> b -> a"),
        (COUNTS | {"mu": "exp(eta)"}, None, "mu already has a meaning"),
        (COUNTS | {"dispersion": "y - mu"}, None, "dispersion: this must be one number"),
        (COUNTS | {"dispersion": "median(abs(y - median(y)))"}, None, "one median"),
        (COUNTS | {"dispersion": 1, "dispersion_score": "sigma2 - y"}, None, "not both"),
        (COUNTS | {"dispersion_score": "y - mu"}, None, "it must depend on sigma2"),
        (COUNTS | {"variance": "y"}, None, "in mu, sigma2 only"),
        (COUNTS | {"range": [0, 1]}, None, "range: expected an interval in quotes"),
        (COUNTS | {f"a{i}": 1 for i in range(100)}, None, "100 formulas at most"),
    ],
)
def test_a_bad_family_is_explained(value, link, message):
    with pytest.raises(InputError) as refusal:
        resolve_family(value, link)
    assert message in str(refusal.value)
