"""The two draws of simplex.toml that no key of a model describes."""

import numpy as np


def predictors(rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
    """McDonald-Galarneau columns, standardised, and then scaled so that X beta has a standard deviation of 1."""
    z = rng.standard_normal((n, p + 1))
    x = np.sqrt(1 - rho**2) * z[:, :p] + rho * z[:, p:]
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    return x / (x.sum(axis=1) / np.sqrt(p)).std(ddof=1)


def response(rng: np.random.Generator, mu: np.ndarray, sigma2: float) -> np.ndarray:
    """The simplex law. Its deviance is sigma2 times a chi-square, which leaves a choice between two roots."""
    v = mu * (1 - mu)
    t = sigma2 * v**2 * rng.chisquare(1, len(mu))
    lower, upper = ((2 * mu + t + sign * np.sqrt(t * (4 * v + t))) / (2 * (1 + t)) for sign in (-1, 1))
    h_lower, h_upper = (mu + y * (1 - 2 * mu) for y in (lower, upper))
    return np.where(rng.random(len(mu)) * (h_lower + h_upper) < h_lower, upper, lower)
