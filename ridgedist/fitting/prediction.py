"""What follows from a fit: predictions for new rows, and the ridge trace."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ridgedist.errors import InputError, at, unknown
from ridgedist.fitting.data import columns, predictor_arrays, table_factor
from ridgedist.fitting.estimates import OK
from ridgedist.fitting.factors import Coding
from ridgedist.tabular import Table


def predict(fit: xr.Dataset, X: Any, u: Any = None, *, scale: str = "response") -> xr.DataArray:
    """Each estimator's prediction for each row of X, or NaN where its `status` is not "ok".

    A DataFrame's columns are found by name, and an array's by position. A fit with u needs u here too.
    In a family, `scale` is "response" for the mean, or "link" for the linear predictor.
    """
    if scale not in ("response", "link"):
        raise unknown("scale", scale, ("response", "link"))
    eta = _linear_predictor(fit, X, u)
    return eta if scale == "link" else means(fit, eta)


def means(fit: xr.Dataset, eta: xr.DataArray) -> xr.DataArray:
    """Linear predictors on the scale of the response."""
    link = fit.attrs.get("link", "identity")
    if link == "identity":
        return eta
    from ridgedist.models.families import resolve_family

    any_family = resolve_family({"score": "y - mu", "weight": 1}, link)  # the mean depends only on the link
    return eta.copy(data=any_family.mean(eta.values))


def _linear_predictor(fit: xr.Dataset, X: Any, u: Any) -> xr.DataArray:
    names, coding = _columns(fit)
    rows = X.index if isinstance(X, pd.DataFrame) else None
    if rows is not None:
        found = list(map(str, X.columns))
        places, absent = pd.Index(found).get_indexer_non_unique(pd.Index(names))
        for j in absent.tolist():
            raise unknown("column", names[j], found)
        X = X.iloc[:, places]
    else:
        if np.ndim(X) == 1 and len(names) > 1:
            X = [X]
        if coding and (X := pd.DataFrame(X)).shape[1] == len(names):
            X = X.set_axis(names, axis=1)
    if coding and X.shape[1] == len(names):
        numbers, factors, _ = predictor_arrays(X, list(coding.levels))
        return _predict(fit, coding.apply(numbers, factors, X.index), u, rows)
    if coding or (x := columns(X, "X")[0]).shape[1] != len(names):
        raise InputError(f"X must have {len(names)} columns, as the fit's had, and its shape is {np.shape(X)}")
    return _predict(fit, x, u, rows)


def _columns(fit: xr.Dataset) -> tuple[list[str], Coding | None]:
    """The columns that new rows must have, and how to code them if any is a factor."""
    if "factors" not in fit.attrs:
        return fit.predictor.values.tolist(), None
    coding = Coding.from_json(fit.attrs["factors"])
    return list(coding.columns), coding


def _predict(fit: xr.Dataset, x: np.ndarray, u: Any, rows: pd.Index | None) -> xr.DataArray:
    if fit.attrs["difference"] and "smooth" not in fit:
        raise InputError("differencing removed f(u), and without u it was not estimated. Fit again with u")
    if (u is None) == ("smooth" in fit):
        raise InputError("give u for the new rows if the fit had one, and only then")
    values = xr.DataArray(x, dims=("row", "predictor"), coords={} if rows is None else {"row": rows.values})
    fitted = xr.dot(values, fit.coef, dim="predictor", optimize=True) + fit.intercept
    if u is not None:
        fitted += _smooth_at(fit, columns(u if np.ndim(u) else [u], "u")[0], len(x))
    return fitted.where(fit.status == OK).drop_attrs().rename("prediction")


def predict_table(fit: xr.Dataset, table: Table) -> xr.DataArray:
    """Linear predictors for the rows of a file that has the fit's columns, labelled by their row numbers."""
    names, coding = _columns(fit)
    factors = {name: table_factor(table, name) for name in (coding.levels if coding else ())}
    x = table.numbers([name for name in names if name not in factors])
    u = table.numbers([fit.u.attrs["long_name"]]) if "smooth" in fit else None
    with at(table.path):
        rows = pd.Index(table.rows)
        return _predict(fit, coding.apply(x, factors, rows) if coding else x, u, rows)


def _smooth_at(fit: xr.Dataset, u: np.ndarray, rows: int) -> xr.DataArray:
    if u.shape != (rows, 1):
        raise InputError(f"u must hold one number for each of the {rows} rows of X")
    knots = fit.u.values
    for value in u[(u < knots[0]) | (u > knots[-1])]:
        raise InputError(
            f"{fit.u.attrs['long_name']} = {value:g} is outside the data, which run from {knots[0]:g} to "
            f"{knots[-1]:g}. Nothing is known of f there: leave that row out"
        )
    return xr.apply_ufunc(
        lambda curve: np.interp(u[:, 0], knots, curve),
        fit.smooth,
        input_core_dims=[["u"]],
        output_core_dims=[["row"]],
        vectorize=True,
    )


def ridge_trace(fit: xr.Dataset, k: ArrayLike) -> xr.DataArray:
    """The ridge coefficients of the scaled X at each k. Divide by `fit.x_scale` for the data's units."""
    ks = xr.DataArray(np.ravel(k), coords={"k": np.ravel(k)})
    alpha = fit.alpha * fit.eigenvalue / (ks + fit.eigenvalue)
    trace = xr.dot(alpha, fit.eigenvector, dim="component") + fit.origin
    return trace.drop_attrs().rename("scaled_coef")
