"""Whole studies of families and of robust and mixed fits, against batched NumPy."""

from functools import partial

import numpy as np
from scipy.special import digamma, zeta

import ridgedist
from tests.benchmarks.timing import Part

RHO = 0.9
RULES = ("OLS", "HK", "HKB", "GM")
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
        information = (x * weight[..., None]).mT @ x + 1e-9 * np.eye(len(start))  # under separation it is singular
        step = np.linalg.solve(information, x.mT @ score[..., None])[..., 0]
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


ROBUST = {"huber": huber, "bisquare": bisquare}
PRIOR_VARIANCE = 0.5


def fit_family(name, rng, x, truth):
    """Each gives the coefficients, their information matrix and s2."""
    terms, draw = FAMILIES[name]
    y = draw(rng, x @ truth)
    b = reweighted(x, y, truth, terms)
    eta = (x @ b[..., None])[..., 0]
    if name in ("gamma", "inverse-gaussian"):
        weight = np.exp(-eta) if name == "inverse-gaussian" else np.ones(1)
        s2 = (weight * (y * np.exp(-eta) - 1) ** 2).sum(axis=1) / (x.shape[1] - len(truth))
    else:
        weight, s2 = (logistic if name == "firth" else terms)(y, eta, np.full((1, 1), T), x)[1], np.ones(len(x))
    return b, (x * weight[..., None]).mT @ x, s2


def fit_robustly(name, rng, x, truth):
    n = x.shape[1]
    y = x @ truth + rng.standard_normal(x.shape[:2]) * np.where(np.arange(n) < round(n / 10), 10, 1)
    b = reweighted(x, y, truth, ROBUST[name])
    score, weight, _ = ROBUST[name](y, (x @ b[..., None])[..., 0], None, x)
    slope = weight == 1 if name == "huber" else 5 * weight - 4 * np.sqrt(weight)
    return b, x.mT @ x, (score**2).sum(axis=1) / (n - len(truth)) / slope.mean(axis=1) ** 2


def fit_mixed(name, rng, x, truth):
    """The prior is on the first coefficient."""
    y = x @ truth + rng.standard_normal(x.shape[:2])
    products, moment = x.mT @ x, x.mT @ y[..., None]
    s2 = ((y * y).sum(axis=1) - (moment * np.linalg.solve(products, moment)).sum(axis=(1, 2))) / (
        y.shape[1] - len(truth)
    )
    products[:, 0, 0] += 1 / PRIOR_VARIANCE
    moment[:, 0, 0] += (truth[0] + PRIOR_VARIANCE**0.5 * rng.standard_normal(len(x))) / PRIOR_VARIANCE
    return np.linalg.solve(products, moment)[..., 0], products, s2


def batch_size(n, p):
    return int(np.clip(400_000 // (n * p), 1, 500))


def batched(name, n, p, batches, x_scale=1):
    """The MSE of each of RULES."""
    fit = fit_family if name in FAMILIES else fit_robustly if name in ROBUST else fit_mixed
    rng, truth, losses = np.random.Generator(np.random.SFC64(0)), np.full(p, p**-0.5), []
    for _ in range(batches):
        z = rng.standard_normal((batch_size(n, p), n, p + 1))
        x = x_scale * (1 - RHO**2) ** 0.5 * z[..., :p] + x_scale * RHO * z[..., p:]
        with np.errstate(all="ignore"):
            b, information, s2 = fit(name, rng, x, truth)
        lam, vectors = np.linalg.eigh(information)
        alpha, each = (b[:, None] @ vectors)[:, 0], s2[:, None] / (b[:, None] @ vectors)[:, 0] ** 2
        ks = 0 * s2, each.min(axis=1), p / (1 / each).sum(axis=1), np.exp(np.log(each).mean(axis=1))
        losses.append([((alpha * lam / (lam + k[:, None]) - truth @ vectors) ** 2).sum(axis=1).mean() for k in ks])
    return np.mean(losses, axis=0)


def study(name, n, p, replications, x_scale=1):
    model, fits, suffix = {"p": p, "x_scale": x_scale}, {}, f"@{name}"
    if name in FAMILIES:
        model["family"], suffix = name.replace("firth", "logistic"), suffix if name == "firth" else ""
    elif name == "mixed":
        fits[name] = {"R": np.eye(p)[:1], "covariance": [[PRIOR_VARIANCE]]}
    else:
        model["errors"] = "contaminated"
    return {
        "replications": replications,
        "estimators": [rule + suffix for rule in RULES],
        "grid": {"n": n, "rho": RHO, "sigma2": DISPERSION if name in FAMILIES else 1},
        "models": {"m": model},
        "fits": fits,
    }


def cases(quick):
    shapes = [(name, n, p) for name in (*FAMILIES, *ROBUST, "mixed", "mm") for n, p in ((100, 4), (200, 8))]
    others = ((20, 1), (50, 2), (70, 6), (500, 16), (10_000, 3), (1000, 50))
    shapes += [(name, n, p) for name in ("logistic", "poisson", "huber") for n, p in others]
    shapes.append(("logistic", 15, 3))  # a fifth of these data sets are separated
    for name, n, p in shapes[:22:2] if quick else shapes:
        count = 32 if quick else max(128, int((3e5 if name == "mm" else 4e7) / (n * p * max(1, p / 8))))
        x_scale = min(1, 3 / p**0.5)  # which keeps X beta in the range that papers use
        ours = partial(ridgedist.simulate, study(name, n, p, count, x_scale))
        batches = max(1, count // batch_size(n, p) // 8)
        theirs = Part(partial(batched, name, n, p, batches, x_scale), batches * batch_size(n, p) / count)
        yield f"{name}, n = {n:,}, p = {p}: {count:,} replications", ours, "NumPy", None if name == "mm" else theirs
