"""The tables of a fit. A rule whose k is negative or undefined shows its k and its status, and no more."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ridgedist.fitting.estimates import OK
from ridgedist.report.tables.blocks import rounded
from ridgedist.report.tables.render import Cell, Grid, Number, render
from ridgedist.wording import counted

if TYPE_CHECKING:
    import xarray as xr

_MEASURES = {"effective_df": "eff. df", "plugin_mse": "plug-in MSE", "r2": "R2"}
_VALIDATION = ("cv_error", "cv_excess", "cv_excess_se")


def fit_table(fit: xr.Dataset, format: str = "text") -> str:
    """What `ridgedist fit` prints. CSV is one table, with a row for each estimator and every digit."""
    if format == "csv":
        return render(_flat(fit), format)
    return render([_rules(fit, format), _coefficients(fit), _predictors(fit), _eigenvalues(fit)], format)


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


def _rules(fit: xr.Dataset, format: str) -> Grid:
    columns: dict[str, Any] = {"estimator": fit.estimator.values, "k": fit.k.values}
    columns |= {label: _ordinary(fit, name) for name, label in _MEASURES.items()}
    for label, places in (("eff. df", 2), ("R2", 4)):
        columns[label] = [None if math.isnan(each) else Number(f"{each:z.{places}f}") for each in columns[label]]
    remarks = fit.note.where(fit.status == OK, fit.status.str.replace(":.*", "")).values.tolist()
    notes = [
        f"Convention for k: {fit.attrs['convention']}.",
        "Plug-in MSE is that of the scaled coefficients.",
    ]
    if "cv_error" in fit:
        errors, excesses, spreads = (_ordinary(fit, name).tolist() for name in _VALIDATION)
        columns["CV error"] = errors
        columns["excess (SE)"] = list(map(_excess, excesses, spreads))
        for i in np.flatnonzero((fit.cv_failed > 0) & (fit.status == OK)):
            remarks[i] = f"no fit in {counted(fit.cv_failed[i].item(), 'fold')}"
        notes.append(
            f"CV error is the mean squared error of prediction, by {fit.attrs['validation']}. The scaling and the "
            "rule are redone in every fold, and the standard error of the excess over the best is paired."
        )
    else:
        notes.append(f"There is no cross-validation: {fit.attrs['validation']}.")
    if format == "latex":  # a page has no room for another column
        notes += [f"{name}: {remark}." for name, remark in zip(columns["estimator"], remarks, strict=True) if remark]
    elif any(remarks):
        columns["note"] = remarks
    if fit.attrs["difference"]:
        notes.append("R2 describes the differenced rows, whose errors are correlated.")
    title = f"Fit of {fit.attrs['response']}: n = {fit.attrs['n']}"
    if dropped := fit.attrs["dropped"]:
        title += f" ({dropped} more dropped for missing values)"
    return _grid(columns, f"{title}, s2 = {fit.s2.item():.6g}", notes)


def _excess(value: float, error: float) -> Cell:
    if math.isnan(value):
        return None
    return Number("best") if value == 0 else Number(*rounded(value, error))


def _coefficients(fit: xr.Dataset) -> Grid:
    """The longer of the two lists, estimators or terms, runs down the page."""
    shown = fit.isel(estimator=(fit.status == OK).values)
    estimators, terms = shown.estimator.values.tolist(), fit.predictor.values.tolist()
    values, errors = shown.coef.values, shown.coef_se.values
    if fit.attrs["has_intercept"]:
        terms.insert(0, "(intercept)")
        values, errors = np.column_stack([shown.intercept, values]), np.column_stack([shown.intercept_se, errors])
    corner, down, across = "estimator", estimators, terms
    if len(terms) > len(estimators):
        corner, down, across, values, errors = "term", terms, estimators, values.T, errors.T
    rows: list[list[Cell]] = [
        [name, *(Number(*rounded(*pair)) for pair in zip(row, row_errors, strict=True))]
        for name, row, row_errors in zip(down, values.tolist(), errors.tolist(), strict=True)
    ]
    note = "Standard errors, in brackets, take k as fixed and leave out the bias."
    if fit.attrs["difference"]:
        note += " They allow for the differencing."
    return Grid([corner, *across], rows, "Coefficients, in the data's units", [note])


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
    columns |= {name: _ordinary(fit, name) for name in (*_MEASURES, "gcv", "loo")} | {"note": fit.note.values}
    shared = {name: fit.attrs[name] for name in ("convention", "n", "dropped")}
    shared |= {name: fit[name].item() for name in ("s2", "condition_number")}
    shared |= {f"vif({name})": vif for name, vif in zip(names, fit.vif.values.tolist(), strict=True)}
    shared |= {f"eigenvalue({j})": value for j, value in enumerate(fit.eigenvalue.values.tolist(), 1)}
    shared["validation"] = fit.attrs["validation"]
    columns |= {str(name): _ordinary(fit, str(name)) for name in fit.data_vars if str(name).startswith("cv_")}
    own = _grid(columns, "", [])
    return Grid([*own.header, *shared], [[*row, *shared.values()] for row in own.rows])


def _grid(columns: dict[str, Any], title: str, notes: list[str]) -> Grid:
    cells = (each.tolist() if isinstance(each, np.ndarray) else each for each in columns.values())
    return Grid(list(columns), list(zip(*cells, strict=True)), title, notes)
