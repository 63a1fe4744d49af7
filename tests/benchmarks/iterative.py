"""Drawing y and fitting it, for families and robust losses, against batched NumPy. X is drawn beforehand."""

from functools import partial

import numpy as np
from scipy.special import digamma, zeta

from ridgedist.fits import robust
from ridgedist.fits.interface import DataSets
from ridgedist.fits.likelihood import maximise
from ridgedist.models.families import resolve_family

DISPERSION = 0.05


def expit(eta):
    return 1 / (1 + np.exp(-eta))


def total(values):
    return values.sum(axis=1, keepdims=True)


# Each gives the rows' scores and weights, and the next value of t = 1 / sigma2.
def logistic(y, eta, t, x):
    mu = expit(eta)
    return y - mu, mu * (1 - mu), t


def firth(y, eta, t, x):
    mu = expit(eta)
    weight = mu * (1 - mu)
    leverage = weight * (x @ np.linalg.inv((x * weight[..., None]).mT @ x) * x).sum(axis=2)
    return y - mu + leverage * (0.5 - mu), weight * (1 + leverage), t


def poisson(y, eta, t, x):
    mu = np.exp(eta)
    return y - mu, mu, t


def gamma(y, eta, t, x):
    ratio = y * np.exp(-eta)
    return ratio - 1, ratio, t


def inverse_gaussian(y, eta, t, x):
    inverse = np.exp(-eta)
    return (y * inverse - 1) * inverse, inverse, t


def negative_binomial(y, eta, t, x):
    mu = np.exp(eta)
    score = total(digamma(y + t) - digamma(t) - np.log1p(mu / t) + (mu - y) / (mu + t))
    slope = total(zeta(2, y + t) - zeta(2, t) + 1 / t - 2 / (mu + t) + (y + t) / (mu + t) ** 2)
    share = t / (mu + t)
    return (y - mu) * share, mu * share, np.minimum(np.clip(t + score / abs(slope), t / 3, t * 3), 1e6)


def beta(y, eta, t, x):
    mu = expit(eta)
    a, b, rate = mu * t, (1 - mu) * t, mu * (1 - mu) * t
    from_b, bend_a, bend_b = np.log1p(-y) - digamma(b), zeta(2, a), zeta(2, b)
    residual = np.log(y) - digamma(a) - from_b
    step = total(mu * residual + from_b + digamma(t)) / total(mu**2 * bend_a + (1 - mu) ** 2 * bend_b - zeta(2, t))
    return rate * residual, rate**2 * (bend_a + bend_b), np.maximum(t + step, t / 3)


def scaled_residuals(y, eta, c):
    return abs(y - eta) / (c / 0.6745 * np.median(abs(y - eta), axis=1, keepdims=True))


def huber(y, eta, t, x):
    weight = np.minimum(1, 1 / scaled_residuals(y, eta, 1.345))
    return weight * (y - eta), weight, t


def bisquare(y, eta, t, x):
    weight = np.maximum(0, 1 - scaled_residuals(y, eta, 4.685) ** 2) ** 2
    return weight * (y - eta), weight, t


def reweighted(x, y, start, terms):
    """It drops the data sets that have converged, and stops sooner than ridgedist does."""
    b, active, t = np.tile(start, (len(x), 1)), np.arange(len(x)), np.full((len(x), 1), 1 / DISPERSION)
    for _ in range(50):
        score, weight, t = terms(y, (x @ b[active, :, None])[..., 0], t, x)
        step = np.linalg.solve((x * weight[..., None]).mT @ x, x.mT @ score[..., None])[..., 0]
        b[active] += step
        moving = abs(step).max(axis=1) > 1e-4
        if not moving.any():
            break
        if moving.mean() < 0.7:
            active, x, y, t = active[moving], x[moving], y[moving], t[moving]
    return b


T = 1 / DISPERSION
FAMILIES = {
    "logistic": (logistic, lambda rng, eta: rng.random(eta.shape) < expit(eta)),
    "firth": (firth, lambda rng, eta: rng.random(eta.shape) < expit(eta)),
    "poisson": (poisson, lambda rng, eta: rng.poisson(np.exp(eta))),
    "negative-binomial": (negative_binomial, lambda rng, eta: rng.negative_binomial(T, T / (T + np.exp(eta)))),
    "gamma": (gamma, lambda rng, eta: rng.gamma(T, np.exp(eta) / T)),
    "inverse-gaussian": (inverse_gaussian, lambda rng, eta: rng.wald(np.exp(eta), T)),
    "beta": (beta, lambda rng, eta: rng.beta(T * expit(eta), T * expit(-eta)).clip(1e-300, 1 - 1e-16)),
}


def cases(quick):
    rng, batch = np.random.Generator(np.random.SFC64(0)), 8 if quick else 500
    bits = np.random.SFC64(1).state["state"]["state"]
    for n, p in [(100, 4)] if quick else [(100, 4), (200, 8)]:
        z, truth = rng.standard_normal((batch, p + 1, n)), np.full(p, p**-0.5)
        x, size = 0.19**0.5 * z[:, :p] + 0.9 * z[:, p:], f"{batch} data sets of {n} by {p}"
        eta, by_row = truth @ x, x.mT.copy()
        data = partial(DataSets, x, intercept=False, true_beta=truth[:, None], true_dispersion=DISPERSION)
        for name, (terms, draw) in FAMILIES.items():

            def ours(name=name, eta=eta, data=data, family=resolve_family(name.replace("firth", "logistic"))):  # noqa: B008
                return maximise(family, data(family.draw(bits, eta, DISPERSION)), firth=name == "firth")

            def theirs(terms=terms, draw=draw, eta=eta, by_row=by_row, truth=truth):
                return reweighted(by_row, draw(rng, eta), truth, terms)

            yield f"{name}: draw and fit {size}", ours, "batched NumPy", theirs
        y = eta + rng.standard_normal(eta.shape) * np.where(np.arange(n) < n // 10, 10, 1)
        for name, terms in {"huber": huber, "bisquare": bisquare, "mm": None}.items():
            theirs = terms and partial(reweighted, by_row, y, truth, terms)
            yield f"{name}: fit {size}", partial(getattr(robust, name), data(y)), "batched NumPy", theirs
