"""The tables of a fit. A rule whose k is negative or undefined shows its k and its status, and no more."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ridgedist.fitting.estimates import OK
from ridgedist.report.tables.render import Cell, Grid, Number, render

if TYPE_CHECKING:
    import numpy as np
    import xarray as xr

_MEASURES = {"effective_df": "eff. df", "plugin_mse": "plug-in MSE", "r2": "R2", "gcv": "GCV", "loo": "LOO"}


def fit_table(fit: xr.Dataset, format: str = "text") -> str:
    """What `ridgedist fit` prints. CSV is one table, with a row for each estimator and every digit."""
    if format == "csv":
        return render(_flat(fit), format)
    return render([_rules(fit), _coefficients(fit), _predictors(fit), _eigenvalues(fit)], format)


def prediction_table(fit: xr.Dataset, predictions: xr.DataArray, format: str = "text") -> str:
    header = ["row", *fit.estimator.values.tolist()]
    rows = zip(predictions.row.values.tolist(), predictions.values.tolist(), strict=True)
    notes = [f"{name}: {status}, so no prediction." for name, status in flagged(fit).items()]
    title = f"Predictions of {fit.attrs['response']}"
    return render(Grid(header, [[row, *values] for row, values in rows], title, notes), format)


def flagged(fit: xr.Dataset) -> dict[str, str]:
    """The status of each estimator that gave no ordinary fit."""
    pairs = zip(fit.estimator.values.tolist(), fit.status.values.tolist(), strict=True)
    return {name: status for name, status in pairs if status != OK}


def _ordinary(fit: xr.Dataset, name: str) -> np.ndarray:
    return fit[name].where(fit.status == OK).values


def _rules(fit: xr.Dataset) -> Grid:
    columns = {"estimator": fit.estimator.values, "k": fit.k.values}
    columns |= {label: _ordinary(fit, name) for name, label in _MEASURES.items()}
    remarks = fit.note.where(fit.status == OK, fit.status.str.replace(":.*", "")).values
    if any(remarks):
        columns["note"] = remarks
    dropped = fit.attrs["dropped"]
    title = f"Fit of {fit.attrs['response']}: n = {fit.attrs['n']}"
    title += f" ({dropped} more dropped for missing values)" * bool(dropped) + f", s2 = {fit.s2.item():.6g}"
    notes = [
        f"Convention for k: {fit.attrs['convention']}.",
        "Plug-in MSE is that of the scaled coefficients. GCV and LOO (leave-one-out) are mean squared errors "
        "of prediction, with k taken as fixed.",
    ]
    if fit.attrs["difference"]:
        notes.append("R2, GCV and LOO describe the differenced rows, whose errors are correlated.")
    return _grid(columns, title, notes)


def _coefficients(fit: xr.Dataset) -> Grid:
    def cell(value: float, error: float) -> Cell:
        return Number(f"{value:.6g}", "" if math.isnan(error) else f"{error:.3g}")

    shown = fit.isel(estimator=(fit.status == OK).values)
    terms = ["(intercept)"] * fit.attrs["has_intercept"] + fit.predictor.values.tolist()
    parts = ("estimator", "intercept", "coef", "intercept_se", "coef_se")
    rows = [
        [name, *list(map(cell, [level, *coef], [level_se, *se]))[-len(terms) :]]
        for name, level, coef, level_se, se in zip(*(shown[part].values for part in parts), strict=True)
    ]
    note = "Standard errors, in brackets, take k as fixed and leave out the bias."
    note += " They allow for the differencing." * bool(fit.attrs["difference"])
    return Grid(["estimator", *terms], rows, "Coefficients, in the data's units", [note])


def _predictors(fit: xr.Dataset) -> Grid:
    return _grid({"predictor": fit.predictor.values, "VIF": fit.vif.values}, "Variance inflation factors", [])


def _eigenvalues(fit: xr.Dataset) -> Grid:
    condition = fit.condition_number.item()
    note = f"Condition number: {condition:.6g} for X, and {condition**2:.6g} for X'X."
    columns = {"component": fit.component.values + 1, "eigenvalue": fit.eigenvalue.values}
    return _grid(columns, "Eigenvalues of X'X, under the same convention", [note])


def _flat(fit: xr.Dataset) -> Grid:
    names = fit.predictor.values
    columns = {name: fit[name].values for name in ("estimator", "status", "k")}
    for level, slopes in (("intercept", "coef"), ("intercept_se", "coef_se")):
        columns[level] = _ordinary(fit, level)
        columns |= {f"{slopes}({name})": each for name, each in zip(names, _ordinary(fit, slopes).T, strict=True)}
    columns |= {name: _ordinary(fit, name) for name in _MEASURES} | {"note": fit.note.values}
    shared = {name: fit.attrs[name] for name in ("convention", "n", "dropped")}
    shared |= {name: fit[name].item() for name in ("s2", "condition_number")}
    shared |= {f"vif({name})": vif for name, vif in zip(names, fit.vif.values.tolist(), strict=True)}
    shared |= {f"eigenvalue({j})": value for j, value in enumerate(fit.eigenvalue.values.tolist(), 1)}
    own = _grid(columns, "", [])
    return Grid([*own.header, *shared], [[*row, *shared.values()] for row in own.rows])


def _grid(columns: dict[str, np.ndarray], title: str, notes: list[str]) -> Grid:
    return Grid(list(columns), list(zip(*(each.tolist() for each in columns.values()), strict=True)), title, notes)
