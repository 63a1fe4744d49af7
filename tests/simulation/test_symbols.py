"""What a rule sees on each base fit, read back as its k and set against a plain calculation on replayed data."""

import numpy as np
import pytest
import statsmodels.api as sm

import ridgedist
from ridgedist.fits import robust
from ridgedist.fits.interface import DataSets
from tests.assertions import assert_close
from tests.simulation import plain
from tests.simulation.models import LAWS, TRUE
from tests.simulation.test_base_fits import PRIOR

COUNT = 3


def seen(model, formulas, fit=None, **keys):
    """Each formula's mean over the replications, and their data sets."""
    own = {"fit": "f"} if fit else {}
    define = {f"seen{i}": {"k": text, "oracle": text == "sigma2"} | own for i, text in enumerate(formulas)}
    keys |= {"fits": {"f": fit}} if fit else {}
    study = plain.study({"p": 3} | model, replications=COUNT, estimators=[], define=define, **keys)
    return ridgedist.simulate(study).k_mean.values.ravel(), [ridgedist.replay(study, i) for i in range(COUNT)]


@pytest.mark.parametrize("model", [{}, {"intercept": True}, {"difference": 2}, {"redraw": False}])
def test_the_mixed_fit_has_the_s2_of_the_sample_alone(model):
    found, _ = seen(model, ["s2", "df"], PRIOR)
    assert_close(found, seen(model, ["s2", "df"])[0])


@pytest.mark.parametrize(("fit", "free"), [(None, 3), (PRIOR, 3), ({"kind": "restricted"} | TRUE, 2)])
def test_the_models_df_divides_the_rss_of_each_linear_fit(fit, free):
    (s2, df, rss), _ = seen({"df": "n - p + 2"}, ["s2", "df", "rss"], fit)
    assert_close([df, s2], [32 - free, rss / (32 - free)])
    assert_close(rss, seen({}, ["rss"], fit)[0])


@pytest.mark.parametrize("intercept", [False, True])
def test_a_familys_df_and_rss_are_those_of_pearsons_statistic(intercept):
    found, data = seen({"family": "gamma", "intercept": intercept}, ["df", "rss"], sigma2=0.3)
    gamma = sm.families.Gamma(sm.families.links.Log())
    fits = [sm.GLM(y, sm.add_constant(x) if intercept else x, gamma).fit(tol=1e-13) for x, y, _ in data]
    assert_close(found, np.mean([[fit.df_resid, fit.pearson_chi2] for fit in fits], axis=0), rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "fit", "expected"),
    [
        ({}, {"kind": "huber"}, 0.3),
        ({}, PRIOR, 0.3),
        ({"family": "gamma"}, None, 0.3),
        ({"family": "poisson"}, None, 1),
    ],
)
def test_an_oracles_sigma2_is_what_s2_estimates(model, fit, expected):
    assert_close(seen(model, ["sigma2"], fit, sigma2=0.3)[0], expected)


def test_a_robust_function_without_an_s2_gets_the_median_absolute_residual():
    found, data = seen({}, ["s2"], {"function": lambda x, y: np.ones(3), "robust": True})
    scales = [sm.robust.mad(y - x.sum(axis=1), center=0) for x, y, _ in data]
    assert_close(found, np.mean(np.square(scales)), rtol=1e-4)  # the constant has four digits


@pytest.mark.parametrize(("kind", "c"), [("huber", 0.8), ("bisquare", 3.5), ("mm", 3.5)])
def test_each_robust_kind_runs_its_own_fit_with_its_own_constant(kind, c):
    """The fits themselves are set against their definitions in tests/fits."""
    found, data = seen({"errors": LAWS["contaminated"]}, ["s2", "sum(beta)"], {"kind": kind, "c": c}, n=60)
    x, y, _ = map(np.array, zip(*data, strict=True))
    fit = getattr(robust, kind)(DataSets(x.mT, y, False), c)
    assert_close(found, [fit.s2.mean(), fit.coefficients.sum(axis=0).mean()], rtol=1e-4)


@pytest.mark.parametrize("redraw", [True, False])
def test_beta_meets_a_restriction_under_signal_to_noise(redraw):
    model = {"p": 3, "restriction": TRUE, "signal_to_noise": 7, "redraw": redraw}
    found, data = seen(model, ["sum(beta)"])
    assert_close(found, np.mean([plain.analyse(model, *each)[1][0].sum() for each in data]))


def test_one_negative_k_among_several_counts_as_negative():
    ks = {"each": "where(index == 2, -1e-3, 1)", "zero": "0 * lam"}
    define = {name: {"k": k, "shrink": "lam / (lam + k)"} for name, k in ks.items()}
    results = ridgedist.simulate(plain.study({"p": 3}, replications=9, estimators=[], define=define))
    assert results.k_negative.values.ravel().tolist() == [9, 0]


@pytest.mark.parametrize("factor", ["1", "function"])
def test_the_mean_k_leaves_out_the_replications_that_failed(factor):
    define = {"patchy": {"k": "5", "shrink": f"where(s2 > 2, {factor}, 0 / 0) * lam / (lam + k)"}}
    define["function"] = lambda spectrum: 1 + 0 * spectrum.s2
    results = ridgedist.simulate(plain.study({"p": 3}, estimators=[], define=define)).sel(estimator="patchy")
    assert 20 < results.failed < 80
    assert_close(results.k_mean, 5)


def test_a_rules_own_base_fit_overrules_the_models():
    found, _ = seen({"fit": "huber"}, ["s2"], {"kind": "bisquare"})
    assert_close(found, seen({"fit": "bisquare"}, ["s2"])[0])
