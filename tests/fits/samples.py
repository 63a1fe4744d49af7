"""Data sets for the tests of base fits, and a comparison of two fits."""

from dataclasses import replace

import numpy as np

from ridgedist.fits.interface import DataSets
from tests.assertions import assert_close

FIELDS = ("coefficients", "intercept", "factor", "s2", "failure", "dispersion")


def bits(seed=0):
    return np.random.SFC64(seed).state["state"]["state"]


def predictors(rng, batch, p, n, rho=0.7):
    z = rng.standard_normal((batch, p + 1, n))
    return np.sqrt(1 - rho**2) * z[:, :p] + rho * z[:, p:]


def simulated(family, batch, n, p, intercept=True, dispersion=0.1, size=0.5, seed=0):
    """Under a link that could give impossible means, eta stays well above 0."""
    x, beta = predictors(np.random.default_rng(seed), batch, p, n), np.full(p, size / p**0.5)
    level = 0.3 if intercept else 0.0
    if family.link_formulas.relative:
        x, beta, level = 1 + abs(x), beta / p**0.5 * 2, 10 * level
    y = family.draw(bits(seed), level + beta @ x, dispersion)
    return DataSets(x, y, intercept, true_beta=beta[:, None], true_intercept=level, true_dispersion=dispersion)


def real(x, y, intercept=True, weights=None):
    """From x (row, predictor) and y (row,)."""
    return DataSets(np.asarray(x, float).T[None], np.asarray(y, float)[None], intercept, weights)


def design(data, i):
    x = data.x[i % len(data.x)].T
    return np.column_stack([np.ones(len(x)), x]) if data.intercept else x


def coefficients(fit, data, i=0):
    return np.append(fit.intercept[i], fit.coefficients[:, i]) if data.intercept else fit.coefficients[:, i]


def centred_products(data, i, weights):
    x = data.x[i % len(data.x)].T
    x = x - np.average(x, axis=0, weights=weights) if data.intercept else x
    return x.T * weights @ x


def products(fit, i=0):
    factor = fit.factor[..., i]
    assert not np.triu(factor, 1).any()
    return factor @ factor.T


def assert_same_fits(found, expected, rtol):
    assert not expected.failure.any()
    for field in FIELDS:
        assert_close(getattr(found, field), getattr(expected, field), rtol, atol=rtol / 100)


def assert_same_bits_alone(fit, data):
    """Each data set gives the same bits alone as among the others, whether or not it has a fit."""
    together = fit(data)
    for i in range(len(data.y)):
        seeds = None if data.seeds is None else data.seeds[[i]]
        alone = fit(replace(data, x=data.x[[i]], y=data.y[[i]], seeds=seeds))
        for field in FIELDS:
            assert getattr(alone, field).tobytes() == getattr(together, field)[..., i].tobytes()
    assert np.isfinite(together.coefficients).any()
    return together
