"""`fit`: one data set and any number of estimators, as a Dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ridgedist import spectrum
from ridgedist.errors import InputError
from ridgedist.estimators.catalogue import select
from ridgedist.experiment.keys import plain
from ridgedist.fitting.data import Data, from_arrays, make_data
from ridgedist.fitting.estimates import apply_estimators, statistics
from ridgedist.fitting.reduction import Reduction, reduce
from ridgedist.fitting.refit import refitted_errors
from ridgedist.fitting.regression import Convention, make_regression
from ridgedist.fitting.smooth import smooth_term
from ridgedist.transforms import Scale
from ridgedist.wording import counted

DEFAULT_ESTIMATORS = ("OLS", "HKB", "LW", "GCV")

# Each variable's dimensions and long name.
VARIABLES = {
    "k": ("estimator", "ridge parameter"),
    "intercept": ("estimator", "intercept, in the data's units"),
    "coef": ("estimator predictor", "coefficient, in the data's units"),
    "intercept_se": ("estimator", "standard error of intercept, with k taken as fixed"),
    "coef_se": ("estimator predictor", "standard error of coef, with k taken as fixed"),
    "effective_df": ("estimator", "effective degrees of freedom, not counting the intercept"),
    "plugin_mse": ("estimator", "MSE of the scaled coefficients, with least squares taken as the truth"),
    "r2": ("estimator", "share of the response's sum of squares that is explained"),
    "gcv": ("estimator", "generalised cross-validation error"),
    "loo": ("estimator", "mean squared leave-one-out error, with k taken as fixed"),
    "cv_error": ("estimator", "mean squared cross-validation error, with the scaling and the rule redone in each fold"),
    "cv_error_se": ("estimator", "standard error of cv_error"),
    "cv_excess": ("estimator", "cv_error less the least of them"),
    "cv_excess_se": ("estimator", "paired standard error of cv_excess"),
    "cv_failed": ("estimator", "folds in which the estimator gave no ordinary fit"),
    "s2": ("", "estimate of the error variance"),
    "condition_number": ("", "largest over smallest singular value of the scaled X"),
    "vif": ("predictor", "variance inflation factor"),
    "x_scale": ("predictor", "what each column was divided by"),
    "origin": ("predictor", "shortest scaled coefficients that meet the restriction"),
    "eigenvalue": ("component", "eigenvalue of the scaled X'X"),
    "eigenvector": ("predictor component", "eigenvector of the scaled X'X"),
    "alpha": ("component", "least-squares coefficient in the eigenbasis"),
    "smooth": ("estimator u", "estimate of f(u)"),
    "observed_u": ("observation", "u of each observation"),
    "partial_residual": ("observation", "y less X times the unshrunk coefficients"),
}
_SCALES = {
    "none": "unscaled",
    "unit-length": "of unit length",
    "unit-sd": "of unit standard deviation (divisor n - 1)",
    "unit-sd-n": "of unit standard deviation (divisor n)",
}


def fit(
    X: Any,
    y: Any,
    estimators: str | Sequence[str] = DEFAULT_ESTIMATORS,
    scale: Scale = "unit-length",
    intercept: bool = True,
    df: float | str | None = None,
    *,
    define: Mapping[str, Any] | None = None,
    u: Any = None,
    difference: int | Sequence[float] | None = None,
    restriction: Mapping[str, Any] | None = None,
    drop_missing: bool = False,
    weights: Any = None,
    factors: Sequence[str] = (),
    folds: int | str | None = None,
) -> xr.Dataset:
    """Fit y on the columns of X, an array or a DataFrame, with each estimator.

    estimators: names from the catalogue, or "all".
    scale: "unit-length", "unit-sd", "unit-sd-n" or "none". A k refers to the scaled X.
    intercept: whether to centre X and y, and so fit an unpenalised intercept.
    df: the divisor of `s2`, a number or a formula in n and p. By default `s2` is unbiased.
    define: further estimators, as in an experiment file: `{"mine": {"k": "2 * HKB"}}`.
    u, difference: for y = X beta + f(u) + e, the values of u, and the order or the weights of the
        differencing. Rows are sorted by u, and ties keep their order. Without u they stay as given.
    restriction: `{"R": rows, "r": values}`, for R beta = r in the data's units.
    drop_missing: leave out rows with a missing value, and count them in the attribute `dropped`.
    weights: a case weight for each row, as in weighted least squares.
    factors: the columns to code as dummies. An array's columns are named x1, x2 and so on.
    folds: of the cross-validation: a number, "loo" for leave-one-out, or 0 for none. By default it is
        leave-one-out where that is quick, and otherwise 10-fold if there are estimators to compare.

    The result has `k`, `intercept` and `coef` in the data's units, and more that its long names describe.
    The coordinate `status` is "ok" for an ordinary fit, and otherwise "negative k" or "undefined".
    """
    convention = Convention(scale, intercept, df, difference, restriction)
    data = make_data(from_arrays(X, y, u, weights, factors, drop_missing), drop_missing, convention.has_level)
    return fit_data(data, convention, estimators, define, folds)


def fit_data(
    data: Data,
    convention: Convention,
    estimators: str | Sequence[str],
    define: Mapping[str, Any] | None,
    folds: int | str | None = None,
) -> xr.Dataset:
    if not isinstance(define, Mapping | None):
        raise InputError('define: expected names with definitions, such as {"mine": {"k": "2 * HKB"}}')
    regression = make_regression(data, convention)
    chosen = select(estimators, plain(define or {}), regression.p)
    reduction = reduce(regression, convention.df)
    estimates = apply_estimators(chosen, reduction)
    validation, errors = refitted_errors(regression, convention, chosen, folds)
    (vif,) = reduction.evaluator()([spectrum.NAMES["vif"]], {})
    values = statistics(estimates, reduction) | errors
    values |= {
        "k": estimates.k,
        "intercept": estimates.intercept,
        "coef": estimates.coef,
        "s2": np.array(reduction.s2),
        "condition_number": np.array(reduction.lam[0] ** 0.5 / reduction.lam[-1] ** 0.5),
        "vif": vif[:, 0],
        "x_scale": regression.x_scale,
        "origin": regression.space.origin,
        "eigenvalue": reduction.lam,
        "eigenvector": reduction.vectors,
        "alpha": reduction.alpha,
    }
    coords: dict[str, Any] = {
        "estimator": np.array([estimator.name for estimator in chosen]),
        "predictor": np.array(data.names),
        "status": ("estimator", np.array(estimates.status)),
        "note": ("estimator", np.array(estimates.note)),
    }
    if data.u is not None:
        knots, curves, residuals = smooth_term(reduction, estimates.coef)
        coords["u"] = ("u", knots, {"long_name": data.u_name})
        values |= {"smooth": curves, "observed_u": data.u.copy(), "partial_residual": residuals}
    variables = {
        name: xr.Variable(dims.split(), values[name], {"long_name": about}, fastpath=True)
        for name, (dims, about) in VARIABLES.items()
        if name in values
    }
    words = describe(convention, reduction)
    variables["k"].attrs["convention"] = words
    attrs = {
        "convention": words,
        "response": data.response,
        "n": len(data.y),
        "dropped": data.dropped,
        "df": reduction.df,
        "has_intercept": int(regression.intercept),
        "difference": len(regression.difference) - 1,
        "validation": validation,
    }
    if data.coding:
        attrs["factors"] = data.coding.to_json()
    return xr.Dataset(variables, coords, attrs)


def describe(convention: Convention, reduction: Reduction) -> str:
    """The convention in words, to be shown with every k."""
    regression = reduction.regression
    parts = [f"X {'centred' if convention.intercept else 'not centred'} and {_SCALES[convention.scale]}"]
    if regression.differenced:
        parts.append(f"differencing of order {len(regression.difference) - 1}")
    else:
        parts.append("unpenalised intercept" if regression.intercept else "no intercept")
    if restrictions := len(regression.x_scale) - regression.p:
        parts.append(counted(restrictions, "restriction"))
    if regression.data.weights is not None:
        parts.append("case weights")
    origin = "unbiased" if convention.df is None else f"df = {convention.df}"
    return "; ".join([*parts, f"s2 = RSS / {reduction.df:.10g} ({origin})"]).replace("\n", " ")
