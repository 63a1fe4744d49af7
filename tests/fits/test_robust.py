"""Robust fits against R's values, statsmodels and their defining equations."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
import statsmodels.api as sm
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ridgedist.fits.interface import DataSets, Failure
from ridgedist.fits.robust import bisquare, huber, mm
from tests.assertions import assert_below, assert_close
from tests.fits.samples import (
    assert_same_bits_alone,
    assert_same_fits,
    centred_products,
    coefficients,
    design,
    predictors,
    products,
    real,
)

STACK_LOSS = sm.datasets.stackloss.load_pandas()  # Brownlee (1965)


def contaminated(batch, n, p, intercept=True, df=2, seed=0):
    rng = np.random.default_rng(seed)
    x, beta = predictors(rng, batch, p, n), np.ones(p)
    seeds = rng.integers(2**63, size=batch, dtype=np.uint64)
    return DataSets(x, beta @ x + rng.standard_t(df, (batch, n)), intercept, seeds=seeds, true_beta=beta[:, None])


def test_the_stack_loss_values_of_r():
    data = real(STACK_LOSS.exog, STACK_LOSS.endog)
    fit = huber(data, 1.345)
    expected = [-41.026485, 0.82938577, 0.92605942, -0.12784632, 2.440489, 6.6952969]
    assert_close([*coefficients(fit, data), *fit.dispersion, *fit.s2], expected)
    fit = bisquare(data, 4.685)
    assert_close(
        [*coefficients(fit, data), *fit.dispersion], [-42.285322, 0.92755899, 0.6507112, -0.11233312, 2.2818533]
    )


@pytest.mark.parametrize(("n", "intercept"), [(40, True), (61, False)])
@pytest.mark.parametrize(
    ("fitter", "norm", "c"),
    [
        (huber, sm.robust.norms.HuberT, 1.345),
        (huber, sm.robust.norms.HuberT, 2),
        (bisquare, sm.robust.norms.TukeyBiweight, 4.685),
    ],
)
def test_fits_agree_with_statsmodels(fitter, norm, c, n, intercept):
    data = contaminated(6, n, 3, intercept)
    fits = (fitter(replace(data, true_beta=None), c), 1e-7), (fitter(data, c), 1e-5)
    for i, y in enumerate(data.y):
        x = design(data, i)
        model = sm.RLM(y, x, norm(c)).fit(
            maxiter=500, tol=1e-12, conv="coefs", scale_est=lambda _, residuals: np.median(abs(residuals)) / 0.6745
        )
        u = model.resid / model.scale
        a2 = model.scale**2 * (norm(c).psi(u) ** 2).sum() / (n - x.shape[1]) / norm(c).psi_deriv(u).mean() ** 2
        for fit, rtol in fits:
            assert_close(coefficients(fit, data, i), model.params, rtol, rtol)
            assert_close([fit.dispersion[i], fit.s2[i]], [model.scale, a2], rtol)
            assert_close(products(fit, i), centred_products(data, i, np.ones(n)))


def most_lie_on_a_line(x, y):
    dx, dy = x - x[:, None], y - y[:, None]
    on_line = dx[:, :, None] * dy[:, None, :] == dy[:, :, None] * dx[:, None, :]
    return (on_line.sum(axis=2)[dx != 0] > len(y) / 2).any()


@settings(max_examples=60)
@example(6, 4, True)
@given(st.integers(6, 150), st.integers(0, 99), st.booleans())
def test_the_scale_is_the_exact_median_also_with_ties(n, seed, is_rounded):
    data = contaminated(8, n, 1, df=1, seed=seed)
    if is_rounded:
        data = replace(data, x=data.x.round(), y=data.y.round())
    fit = huber(replace(data, true_beta=None))
    for i in np.flatnonzero(fit.failure == Failure.NOT_CONVERGED):  # only where the scale creeps to 0
        assert most_lie_on_a_line(data.x[i, 0], data.y[i])
    residuals = data.y - fit.intercept[:, None] - fit.coefficients.T * data.x[:, 0]
    exists = fit.failure == Failure.NONE
    assert_close(fit.dispersion[exists], np.median(abs(residuals), axis=1)[exists] / 0.6745, 1e-8)


@pytest.mark.parametrize("fitter", [huber, bisquare])
def test_small_samples_with_cauchy_errors_converge(fitter):
    assert_below(np.mean(fitter(contaminated(5000, 20, 4, df=1)).failure != Failure.NONE), 0.002)


@pytest.mark.parametrize(("batch", "n"), [(120, 100), (2, 5000)])
def test_mm_resists_30_per_cent_of_bad_leverage_points_and_huber_does_not(batch, n):
    data = contaminated(batch, n, 4, df=1000)
    data.x[:, 0, : n * 3 // 10] += 10
    data.y[:, : n * 3 // 10] -= 30
    assert_below(((mm(data).coefficients - 1) ** 2).sum(axis=0), 1)
    assert_below(4, ((huber(data).coefficients - 1) ** 2).sum(axis=0))


def m_scale(residuals, p):
    def excess(s):
        return (1 - np.maximum(1 - (residuals / (1.548 * s)) ** 2, 0) ** 3).sum() - (len(residuals) - p) / 2

    return scipy.optimize.brentq(excess, 1e-6, 1e6, xtol=1e-14)


def test_mm_is_the_bisquare_fit_at_the_least_m_scale():
    data = replace(contaminated(3, 25, 1, intercept=False), true_beta=None)
    fit = mm(data, 4.0)
    for i, (x, y) in enumerate(zip(data.x[:, 0], data.y, strict=True)):
        slopes = np.linspace(-2, 4, 301)
        near = slopes[np.argmin([m_scale(y - b * x, 1) for b in slopes])]
        best = scipy.optimize.minimize_scalar(lambda b, x=x, y=y: m_scale(y - b * x, 1), (near - 0.02, near + 0.02))
        b = best.x
        for _ in range(300):
            weights = np.maximum(1 - ((y - b * x) / (4 * best.fun)) ** 2, 0) ** 2
            b = weights * x @ y / (weights * x @ x)
        assert_close([fit.coefficients[0, i], fit.dispersion[i]], [b, best.fun])


@pytest.mark.parametrize("n", [200, 20_000])
def test_mm_copes_with_a_dummy_for_one_row(n):
    data = contaminated(2, n, 2)
    data.x[:, 1] = np.arange(n) == 77
    fit = mm(data)
    assert_close(fit.intercept + fit.coefficients[0] * data.x[:, 0, 77] + fit.coefficients[1], data.y[:, 77], 1e-5)


@pytest.mark.parametrize("fitter", [huber, bisquare, mm])
def test_case_weights_equal_repeated_rows(fitter):
    data, counts = replace(contaminated(3, 45, 2), true_beta=None), np.random.default_rng(0).integers(0, 4, 45)
    repeated = replace(data, x=data.x.repeat(counts, axis=2), y=data.y.repeat(counts, axis=1))
    assert_same_fits(fitter(replace(data, weights=counts.astype(float))), fitter(repeated), 1e-7)


@pytest.mark.parametrize("fitter", [huber, bisquare, mm])
@pytest.mark.parametrize(("size", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e8)])
def test_the_units_of_y_do_not_matter(fitter, size, shift):
    data = replace(contaminated(5, 50, 2), true_beta=None)
    assert_close(fitter(replace(data, y=data.y * size + shift)).coefficients / size, fitter(data).coefficients, 1e-6)


@pytest.mark.parametrize("fitter", [huber, bisquare, mm])
def test_failures_have_their_cause_and_touch_no_other_data_set(fitter):
    data = contaminated(9, 30, 2)
    data.y[1], data.y[2, 3:], data.y[3, 3:] = 0, 5, (1 + data.x[3].sum(axis=0))[3:]
    data.y[4, 0], data.x[5, 0], data.y[6, 0] = np.nan, data.x[5, 1], 1e15
    fit = assert_same_bits_alone(fitter, data)
    assert fit.failure.tolist() == [0, *[Failure.ZERO_SCALE] * 3, *[Failure.UNDEFINED] * 2, 0, 0, 0]
