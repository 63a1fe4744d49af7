"""Data sets for the tests, and running estimators on them as a simulation or a fit does."""

from typing import NamedTuple

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.catalogue import select
from ridgedist.estimators.prepare import pool, prepare
from ridgedist.estimators.press import add_press
from ridgedist.formula.evaluate import evaluator


class Result(NamedTuple):
    k: np.ndarray  # (batch,), from the first row
    coef: np.ndarray  # (batch, p)
    error: tuple[int, str] | None


def regressions(seed, batch, n, p, rho=0.9, sigma=1.0):
    """x (batch, n, p), y (batch, n) and the true beta."""
    random = np.random.default_rng(seed)
    z = random.standard_normal((batch, n, p + 1))
    x, beta = (1 - rho**2) ** 0.5 * z[..., 1:] + rho * z[..., :1], random.standard_normal(p)
    return x, x @ beta + sigma * random.standard_normal((batch, n)), beta


def reduce(x, y, intercept=False, df=None, beta=None, sigma2=1.0):
    """The values that formulas see, and the rows."""
    batch, n, p = x.shape
    if intercept:
        x, y = x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True)
    u, lam, axes = spectrum.decompose(x)
    rank = np.linalg.matrix_rank(x[0])
    u, lam, axes = u[..., :rank], lam[:, :rank], axes[..., :rank]
    scores, spare = u.mT @ y[..., None], n - rank - intercept
    values = spectrum.sizes(n, rank, p, intercept) | {
        spectrum.LAM: lam.T,
        spectrum.ALPHA: (scores[..., 0] / lam**0.5).T,
        spectrum.RSS: ((y - (u @ scores)[..., 0]) ** 2).sum(axis=1)[None] * (spare > 0),
        spectrum.DF: np.full((1, 1), float(df or spare)),
        spectrum.VECTORS: axes.T.reshape(-1, batch),
        spectrum.ORIGIN: np.zeros((p, 1)),
    }
    if beta is not None:
        values |= dict.fromkeys((spectrum.TRUE_ALPHA, spectrum.MEAN_ALPHA), (axes.mT @ beta).T)
        values |= {spectrum.SIGMA2: np.full((1, 1), sigma2), spectrum.VAR_ALPHA: sigma2 / lam.T}
    return values, spectrum.Rows(x, y, axes)


def apply(estimators, values, rows=None, ratios=add_press):
    evaluate = evaluator(values)
    prepared = prepare(estimators, evaluate, rows, pool(estimators, evaluate), ratios)
    results = {}
    for each in estimators:
        k, coef = evaluate([each.k, spectrum.coefficients(each.estimate)], prepared.values)
        results[each.name] = Result(np.broadcast_to(k[0], coef.shape[1]), coef.T, prepared.errors.get(each.name))
    return results


def run(names, define, x, y, **settings):
    return apply(select(names, define, x.shape[-1]), *reduce(x, y, **settings))
