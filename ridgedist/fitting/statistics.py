"""Standard errors, tests and measures of fit, each with the estimator's k taken as fixed."""

from functools import cache, partial

import numpy as np

from ridgedist import inference, transforms
from ridgedist.estimators.press import press_of_estimates
from ridgedist.fitting.base_fits import BaseFits
from ridgedist.fitting.estimates import Estimates, Shrunk
from ridgedist.fitting.problems import best_intercept
from ridgedist.fitting.regression import Regression
from ridgedist.fitting.validation import Loss, squared_error
from ridgedist.formula.tree import Axis, Node, number, symbol

_SHRINK = symbol("shrink", Axis.EIGEN)
_BY_PREDICTOR = ("coef_se", "t", "p_value")
_BY_ESTIMATOR = ("base_s2", "intercept_se", "effective_df", "plugin_mse", "r2", "gcv", "loo")


def statistics(estimates: Estimates, fits: BaseFits, test: inference.Test, loss: Loss) -> dict[str, np.ndarray]:
    """By the names that they have in the result. They are NaN where an estimator has none."""
    found: dict[str, np.ndarray] = {name: np.full(estimates.coef.shape, np.nan) for name in _BY_PREDICTOR}
    found |= {name: np.full(len(estimates.k), np.nan) for name in _BY_ESTIMATOR}
    family, regression = fits.convention.family, fits.regression
    with np.errstate(all="ignore"):
        for group in estimates.groups:
            own = _of_shrinkage(group, estimates.coef[group.places], test, bool(family and family.s2 == number(1)))
            for name, values in (own | _of_least_squares(group) if group.base.is_least_squares else own).items():
                found[name][group.places] = values
        left = np.flatnonzero(np.isnan(found["r2"]) & np.isfinite(estimates.intercept))
        totals = np.full(len(estimates.k), np.nan)
        for i in left:
            totals[i] = _total_loss(regression, loss, regression.data.x @ estimates.coef[i] + estimates.intercept[i])
        if family:
            zeros = np.zeros(regression.n)
            level = best_intercept(family, regression.data, zeros) if regression.intercept else 0.0
            null = _total_loss(regression, loss, zeros + level)
            found["r2"] = 1 - totals / np.float64(null or np.nan)
            if family.deviance_formula:
                found |= {"deviance": totals, "null_deviance": np.array(null)}
        elif len(left):
            found["r2"][left] = 1 - totals[left] / (regression.total_squares() or np.nan)
    return found


def prediction_loss(fits: BaseFits, dispersion: float) -> Loss:
    """Of y and eta: the deviance in a family that has one, and otherwise the squared error of the mean."""
    family = fits.convention.family
    if family is None:
        return squared_error
    if family.deviance_formula is None:
        return lambda y, eta: squared_error(y, family.mean(eta))
    deviance = partial(family.deviance, dispersion=dispersion)
    return lambda y, eta: deviance(y, family.mean(eta))


def _total_loss(regression: Regression, loss: Loss, eta: np.ndarray) -> float:
    y, weights = regression.data.y, regression.data.weights
    if regression.differenced:
        order = slice(None) if regression.order is None else regression.order
        y, eta = (transforms.difference(each[order], regression.difference) for each in (y, eta))
    return float(np.sum(loss(y, eta) * (1 if weights is None else weights)))


@cache
def _formulas(test: inference.Test, s2_is_known: bool) -> tuple[Node, ...]:
    return *inference.reference(_SHRINK, test, s2_is_known), inference.relative_variances(_SHRINK)


def _of_shrinkage(group: Shrunk, coef: np.ndarray, test: inference.Test, s2_is_known: bool) -> dict[str, np.ndarray]:
    base, shrink, regression = group.base, group.shrink, group.base.regression
    formulas = _formulas(test, s2_is_known)
    s2, df, variances = (each.T for each in base.evaluator(with_vectors=False)(formulas, {_SHRINK: shrink.T}))
    if base.covariance is not None:
        variances = shrink**2 * base.covariance.diagonal()
    found = {
        "base_s2": np.array(base.s2),
        "effective_df": shrink.sum(axis=1),
        "plugin_mse": base.s2 * variances.sum(axis=1) + ((base.alpha - group.alpha) ** 2).sum(axis=1),
    }
    s2 = np.where((s2 > 0) | (base.df > 0), s2, np.nan)
    if not np.isfinite(s2).any():
        return found
    # This is `inference.standard_errors` as a product of matrices, which also takes a full covariance.
    to_coef = base.vectors / regression.x_scale[:, None]
    means = regression.x_centre + (0 if base.level.means is None else base.level.means * regression.x_scale)
    linear = np.vstack([to_coef, means @ to_coef])
    if base.covariance is None:
        variance = variances @ (linear**2).T
    else:
        variance = np.array([np.vecdot((linear * f) @ base.covariance, linear * f) for f in shrink])
    errors = np.sqrt(s2 * variance[:, :-1])
    t = np.where(
        variance[:, :-1] > 1e-24 * variances.max(axis=1)[:, None] / regression.x_scale**2, coef / errors, np.nan
    )
    return found | {
        "coef_se": errors,
        "intercept_se": np.sqrt(s2[:, 0] * (1 / base.level.weight + variance[:, -1])) * regression.intercept,
        "t": t,
        "p_value": inference.p_values(t, df.item()),
    }


def _of_least_squares(group: Shrunk) -> dict[str, np.ndarray]:
    base, regression = group.base, group.base.regression
    rss = base.rss + (base.alpha - group.alpha) ** 2 @ base.lam
    weight = regression.n if regression.differenced else regression.total_weight
    press = np.zeros(len(rss))
    for span in regression.spans():  # a block of rows at a time, so that X is not copied
        rows = base.rows(*span)
        press += press_of_estimates(rows, base.lam, base.alpha, regression.intercept, group.shrink, group.alpha)
    return {
        "r2": 1 - rss / (regression.total_squares() or np.nan),
        "gcv": rss / weight / (1 - (regression.intercept + group.shrink.sum(axis=1)) / regression.n) ** 2,
        "loo": press / weight,
    }
