"""One replication at a time, straight from the definitions, with dense matrices and none of the engine's code."""

from functools import cache

import numpy as np
from scipy.linalg import null_space, toeplitz
from scipy.sparse import eye_array

from ridgedist.transforms import optimal_weights
from tests.assertions import assert_below

DEFINE = {"fixed": {"k": 2.0}, "signed": {"k": "HKB * exp(sum(alpha) / (1 + sum(abs(alpha))))"}}
ESTIMATORS = ["OLS", "HKB", "LW", "fixed", "signed"]


def study(model, n=30, rho=0.8, sigma2=2.0, replications=100, **keys):
    return {
        "seed": 1,
        "replications": replications,
        "estimators": ESTIMATORS,
        "define": DEFINE,
        "grid": {"n": n, "rho": rho, "sigma2": sigma2},
        "models": {"m": model},
    } | keys


def signed(vectors):
    last = len(vectors) - 1 - (np.abs(vectors[::-1]) > 1e-10).argmax(axis=0)
    return vectors * np.sign(vectors[last, np.arange(len(last))])


def predictors(model, n, rho, rng):
    p, kind = model["p"], model.get("predictors", "mcdonald-galarneau")
    z, mean = rng.standard_normal((n, p + 1)), 0
    if kind == "mcdonald-galarneau":
        x = np.sqrt(1 - rho**2) * z[:, :p] + rho * z[:, p:]
    elif kind == "mcdonald-galarneau-last":
        x = np.sqrt(1 - rho**2) * z[:, :p] + rho * z[:, p - 1 : p]
    elif kind == "equicorrelated":
        x = np.sqrt(1 - rho) * z[:, :p] + np.sqrt(rho) * z[:, p:]
    elif kind == "toeplitz":
        x = z[:, :p]
        for j in range(1, p):
            x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    else:
        values, vectors = np.linalg.eigh(kind["covariance"])
        x, mean = z[:, :p] * np.sqrt(values) @ vectors.T, np.array(kind.get("mean", 0))
    if outliers := model.get("x_outliers"):
        x[rng.permutation(n)[: round(outliers["fraction"] * n)]] *= outliers["scale"]
    return x, mean


def errors(law, first, rng):
    n = len(first)
    e = rng.standard_normal(n)
    match law["kind"]:
        case "t":
            return rng.standard_t(law["df"], n) * np.sqrt(1 - 2 / law["df"])
        case "skewed":
            shape = 4 / law["skewness"] ** 2
            return np.sign(law["skewness"]) * (rng.gamma(shape, size=n) - shape) / np.sqrt(shape)
        case "ar1":
            for i in range(1, n):
                e[i] = law["phi"] * e[i - 1] + np.sqrt(1 - law["phi"] ** 2) * e[i]
        case "contaminated":
            rows = rng.permutation(n)[: round(law["fraction"] * n)]
            e[rows] = law["shift"] + law["scale"] * e[rows]
        case "heteroscedastic":
            e *= np.sqrt(1 - law["strength"] + law["strength"] * first**2)
    return e


def smooth(model, n):
    u = (np.arange(n) + 0.5) / n
    doppler = np.sqrt(u * (1 - u)) * np.sin(2.1 * np.pi / (u + 0.05))
    return {None: 0 * u, "doppler": doppler, "9 * sin(9 * u)": 9 * np.sin(9 * u)}[model.get("smooth")]


def draw(model, n, rho, sigma2, rng, fixed=None):
    """X, y and beta. `fixed` is an X to keep, already scaled."""
    p, intercept = model["p"], model.get("intercept", False)
    if fixed is None:
        x, mean = predictors(model, n, rho, rng)
        kind = model.get("predictors")
        first = x[:, 0] / np.sqrt(kind["covariance"][0][0] if isinstance(kind, dict) else 1)
        x = x + mean
        if scale := model.get("scale"):
            x = x - x.mean(axis=0) * intercept
            x = x / np.sqrt((x**2).sum(axis=0) / {"unit-length": 1, "unit-sd": n - 1, "unit-sd-n": n}[scale])
        x = x * model.get("x_scale", 1)
    else:
        x, first = fixed, (fixed[:, 0] - fixed[:, 0].mean()) / fixed[:, 0].std()
    beta = model.get("coefficients", "equal")
    if beta == "random":
        beta = rng.standard_normal(p)
        beta /= np.linalg.norm(beta)
    elif "eigenvector" in beta:
        centred = x - x.mean(axis=0) * intercept
        beta = signed(np.linalg.eigh(centred.T @ centred)[1])[:, -1 if "largest" in beta else 0]
    else:
        beta = np.array({"equal": [p**-0.5] * p, "ones": [1.0] * p}[beta] if isinstance(beta, str) else beta)
    e = errors(model.get("errors", {"kind": "normal"}), first, rng)
    return x, x @ beta + smooth(model, n) + np.sqrt(sigma2) * e, beta


def transform(model, n):
    """The matrix that centres or differences. A large identity is sparse, to save time."""
    return _transform(n, model.get("difference"), model.get("intercept", False))


@cache
def _transform(n, order, intercept):
    if n > 1000:
        assert not (order or intercept)
        return eye_array(n)
    if order:
        weights = np.zeros(n)
        weights[: order + 1] = optimal_weights(order)
        return toeplitz(np.eye(n - order)[0] * weights[0], weights)
    return np.eye(n) - intercept / n


def restriction(model, beta):
    """A basis of the free directions, and the shortest solution."""
    if "restriction" not in model:
        return np.eye(len(beta)), 0 * beta
    matrix = model["restriction"]["R"]
    basis, inverse = _null_space_and_inverse(tuple(map(tuple, matrix)))
    return basis, inverse @ model["restriction"].get("r", np.dot(matrix, beta))


@cache
def _null_space_and_inverse(matrix):
    return null_space(np.array(matrix, float)), np.linalg.pinv(matrix)


def analyse(model, x, y, beta):
    """Each estimator's k and coefficients."""
    d, (basis, origin) = transform(model, len(x)), restriction(model, beta)
    columns, response, p = d @ x @ basis, d @ (y - x @ origin), basis.shape[1]
    u, singular, turn = np.linalg.svd(columns, full_matrices=False)
    lam, vectors = singular**2, signed(basis @ turn.T)
    fitted = turn.T @ (u.T @ response / singular)
    alpha = vectors.T @ basis @ fitted
    s2 = ((response - columns @ fitted) ** 2).sum() / ((d * d).sum() - ((u.T @ d) ** 2).sum())
    hkb = p * s2 / (alpha @ alpha)
    ks = np.array([0, hkb, p * s2 / (lam @ alpha**2), 2, hkb * np.exp(alpha.sum() / (1 + abs(alpha).sum()))])
    return ks, origin + (lam / (lam + ks[:, None]) * alpha) @ vectors.T


def losses(model, data):
    """(replication, estimator)."""
    return np.array([((analyse(model, x, y, beta)[1] - beta) ** 2).sum(axis=1) for x, y, beta in data])


def assert_agrees(results, sample):
    """Within 4 combined standard errors: a true engine fails one comparison in 16,000."""
    error = np.sqrt(results.mse_se.values.ravel() ** 2 + sample.var(axis=0, ddof=1) / len(sample))
    assert_below(abs(results.mse.values.ravel() - sample.mean(axis=0)), 4 * error)
