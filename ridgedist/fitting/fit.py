"""`fit`: one data set and any number of estimators, as a Dataset."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
import xarray as xr

from ridgedist import spectrum
from ridgedist.errors import unknown
from ridgedist.estimators.definition import Estimator
from ridgedist.fits.kinds import BaseFit, Penalised
from ridgedist.fitting.base_fits import BaseFits
from ridgedist.fitting.base_spectrum import BaseSpectrum
from ridgedist.fitting.choices import Tables, choose_estimators, choose_family, default_estimators, is_binary
from ridgedist.fitting.data import Data, from_arrays, make_data
from ridgedist.fitting.estimates import apply_estimators
from ridgedist.fitting.refit import refitted_errors
from ridgedist.fitting.regression import Convention
from ridgedist.fitting.smooth import smooth_term
from ridgedist.fitting.statistics import prediction_loss, statistics
from ridgedist.inference import Test
from ridgedist.transforms import Scale
from ridgedist.wording import counted

# Each variable's dimensions and long name.
VARIABLES = {
    "k": ("estimator", "ridge parameter"),
    "intercept": ("estimator", "intercept, in the data's units"),
    "coef": ("estimator predictor", "coefficient, in the data's units"),
    "intercept_se": ("estimator", "standard error of intercept, with k taken as fixed"),
    "coef_se": ("estimator predictor", "standard error of coef, with k taken as fixed"),
    "t": ("estimator predictor", "coef over coef_se"),
    "p_value": ("estimator predictor", "two-sided p value of t"),
    "base_s2": ("estimator", "s2 of the estimator's base fit"),
    "deviance": ("estimator", "deviance"),
    "null_deviance": ("", "deviance with every slope at 0"),
    "dispersion": ("", "the family's estimate of sigma2, or a robust fit's scale"),
    "effective_df": ("estimator", "effective degrees of freedom, not counting the intercept"),
    "plugin_mse": ("estimator", "MSE of the scaled coefficients, with the base fit taken as the truth"),
    "r2": ("estimator", "share of the response's sum of squares, or of the null deviance, that is explained"),
    "gcv": ("estimator", "generalised cross-validation error"),
    "loo": ("estimator", "mean squared leave-one-out error, with k taken as fixed"),
    "cv_error": ("estimator", "mean cross-validation error, with the scaling and the rule redone in each fold"),
    "cv_error_se": ("estimator", "standard error of cv_error"),
    "cv_excess": ("estimator", "cv_error less the least of them"),
    "cv_excess_se": ("estimator", "paired standard error of cv_excess"),
    "cv_failed": ("estimator", "folds in which the estimator gave no ordinary fit"),
    "s2": ("", "estimate of the error variance"),
    "condition_number": ("", "largest over smallest singular value of the scaled X"),
    "vif": ("predictor", "variance inflation factor"),
    "x_scale": ("predictor", "what each column was divided by"),
    "origin": ("predictor", "shortest scaled coefficients that meet the restriction"),
    "eigenvalue": ("component", "eigenvalue of the scaled X'X, or in a family of X'WX"),
    "eigenvector": ("predictor component", "eigenvector of the scaled X'X, or in a family of X'WX"),
    "alpha": ("component", "the base fit's coefficient in the eigenbasis"),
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
    estimators: str | Sequence[str] | None = None,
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
    family: str | Mapping[str, Any] = "normal",
    link: str | None = None,
    fits: Mapping[str, Any] | None = None,
    test: Test = "sandwich",
) -> xr.Dataset:
    """Fit y on the columns of X, an array or a DataFrame, with each estimator.

    estimators: names from the catalogue, or "all". RULE@FIT, as in "HKB@huber", shrinks another base fit.
        By default they are OLS, HKB, LW and GCV, or with too few rows for s2, OLS, Cule, REML and LOOCV.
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
    family, link: of a generalised linear model, such as "logistic" or "poisson", or a table of formulas.
    fits: further base fits, as in an experiment file: `{"prior": {"kind": "mixed", "R": ..., "r": ..., ...}}`.
    test: where the standard errors and t tests take s2 from: "sandwich", "halawa" or "cule".

    The result has `k`, `intercept` and `coef` in the data's units, and more that its long names describe.
    The coordinate `status` is "ok" for an ordinary fit, and otherwise "negative k" or "undefined".
    """
    convention = Convention(scale, intercept, df, difference, restriction, choose_family(family, link))
    given = from_arrays(X, y, u, weights, factors, drop_missing, is_binary(convention.family))
    data = make_data(given, drop_missing, convention.has_level)
    return fit_data(data, convention, estimators, define, fits, folds, test)


def fit_data(
    data: Data,
    convention: Convention,
    estimators: str | Sequence[str] | None,
    define: Tables,
    fit_tables: Tables = None,
    folds: int | str | None = None,
    test: Test = "sandwich",
) -> xr.Dataset:
    if test not in get_args(Test):
        raise unknown("test", test, get_args(Test))
    fits = BaseFits(data, convention)
    names = default_estimators(fits, bool(define)) if estimators is None else estimators
    chosen = choose_estimators(names, define, fit_tables, fits)
    estimates = apply_estimators(chosen, fits)
    base, principal = fits.principal(chosen)
    loss = prediction_loss(fits, principal.dispersion)
    validation, errors = refitted_errors(fits, chosen, folds, loss)
    values = statistics(estimates, fits, test, loss) | errors | _spectrum_variables(principal)
    values |= {"k": estimates.k, "intercept": estimates.intercept, "coef": estimates.coef}
    if base.is_robust or (convention.family and convention.family.uses_dispersion):
        values["dispersion"] = np.array(principal.dispersion)
    base_names = [_base_name(estimator, fits.base_of(estimator)) for estimator in chosen]
    coords: dict[str, Any] = {
        "estimator": np.array([estimator.name for estimator in chosen]),
        "predictor": np.array(data.names),
        "status": ("estimator", np.array(estimates.status)),
        "note": ("estimator", np.array(estimates.note)),
        "base_fit": ("estimator", np.array(base_names)),
    }
    if data.u is not None:
        knots, curves, residuals = smooth_term(principal, estimates.coef)
        coords["u"] = ("u", knots, {"long_name": data.u_name})
        values |= {"smooth": curves, "observed_u": data.u.copy(), "partial_residual": residuals}
    variables = {
        name: xr.Variable(dims.split(), values[name], {"long_name": about}, fastpath=True)
        for name, (dims, about) in VARIABLES.items()
        if name in values
    }
    own_names = (name for name, each in zip(base_names, chosen, strict=True) if fits.base_of(each) == base)
    attrs = _attributes(convention, principal)
    attrs |= {"base_fit": next(own_names, base.__struct_config__.tag), "test": test, "validation": validation}
    variables["k"].attrs["convention"] = attrs["convention"]
    return xr.Dataset(variables, coords, attrs)


def _base_name(estimator: Estimator, base: BaseFit) -> str:
    if isinstance(base, Penalised):
        return f"penalised, at the k of {estimator.name}"
    return estimator.fit or str(base.__struct_config__.tag)


def _spectrum_variables(base: BaseSpectrum) -> dict[str, Any]:
    regression = base.regression
    found: dict[str, Any] = {
        "s2": np.array(base.s2),
        "condition_number": np.array(np.inf),
        "vif": np.full(len(regression.x_scale), np.nan),
        "x_scale": regression.x_scale,
        "origin": regression.origin,
        "eigenvalue": base.lam,
        "alpha": base.alpha,
    }
    if base.has_full_rank:
        found["condition_number"] = np.array(base.lam[0] ** 0.5 / base.lam[-1] ** 0.5)
        found["vif"] = base.evaluator()([spectrum.NAMES["vif"]], {})[0][:, 0]
    if base.axes.right is None:
        return found | {"eigenvector": base.vectors}
    from ridgedist.fitting.lazy import lazy_eigenvectors

    return found | {"eigenvector": lazy_eigenvectors(base.axes, len(base.lam))}


def _attributes(convention: Convention, base: BaseSpectrum) -> dict[str, Any]:
    regression, data, family = base.regression, base.regression.data, convention.family
    attrs = {
        "convention": describe(convention, base),
        "response": data.response,
        "family": family.name if family else "normal",
        "link": family.link if family else "identity",
        "n": len(data.y),
        "dropped": data.dropped,
        "df": base.df,
        "has_intercept": int(regression.intercept),
        "difference": len(regression.difference) - 1,
    }
    if data.coding:
        attrs["factors"] = data.coding.to_json()
    if data.labels:
        attrs["event"] = data.labels[1]
    return attrs


def describe(convention: Convention, base: BaseSpectrum) -> str:
    """The convention in words, to be shown with every k."""
    regression = base.regression
    parts = [f"X {'centred' if convention.intercept else 'not centred'} and {_SCALES[convention.scale]}"]
    if regression.differenced:
        parts.append(f"differencing of order {len(regression.difference) - 1}")
    else:
        parts.append("unpenalised intercept" if regression.intercept else "no intercept")
    if restrictions := len(regression.x_scale) - regression.p:
        parts.append(counted(restrictions, "restriction"))
    if regression.data.weights is not None:
        parts.append("case weights")
    if not base.has_full_rank:
        parts.append(f"rank {len(base.lam):,}")
    if convention.family:
        parts.append("k is added to X'WX")
    elif not base.df:
        parts.append("no residuals for s2")
    elif base.is_least_squares:
        origin = "unbiased" if convention.df is None else f"df = {convention.df}"
        parts.append(f"s2 = RSS / {base.df:.10g} ({origin})")
    return "; ".join(parts).replace("\n", " ")
