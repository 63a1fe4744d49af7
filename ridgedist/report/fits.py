"""The tables of a fit. A rule whose k is negative or undefined shows its k and its status, and no more."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ridgedist.errors import some
from ridgedist.fitting.estimates import OK
from ridgedist.fitting.prediction import means
from ridgedist.report.tables.blocks import rounded
from ridgedist.report.tables.grid import Cell, Grid, Number
from ridgedist.report.tables.render import render
from ridgedist.wording import counted

if TYPE_CHECKING:
    import xarray as xr

_MEASURES = {"effective_df": "eff. df", "plugin_mse": "plug-in MSE", "r2": "R2"}
_VALIDATION = ("cv_error", "cv_excess", "cv_excess_se")
_MOST_TERMS, _LARGEST_TERMS, _END_EIGENVALUES = 50, 20, 5
_CAUSES = {"undefined": "the formula has no finite value on these data"}


def fit_table(fit: xr.Dataset, format: str = "text", all_terms: bool = False) -> str:
    """What `ridgedist fit` prints. CSV is one table, with a row for each estimator and every digit.

    Of many predictors, plain text shows only those with the largest coefficients, unless `all_terms` is true.
    """
    if format == "csv":
        return render(_flat(fit), format)
    is_cut = format == "text" and not all_terms and fit.sizes["predictor"] > _MOST_TERMS
    shown = fit.isel(predictor=_largest(fit)) if is_cut else fit
    by_term = [_coefficients(shown)]
    if shown.t.notnull().any():
        by_term.append(_tests(shown))
    if shown.vif.notnull().any():
        by_term.append(_predictors(shown))
    eigenvalues = _eigenvalues(fit)
    if is_cut:
        part = f"{_LARGEST_TERMS} of {fit.sizes['predictor']:,} predictors"
        note = (
            "These have the largest coefficients on the scaled X, the largest first. "
            "For all of them, give --all-terms, --out FILE or --format csv."
        )
        by_term[0] = replace(by_term[0], notes=[*by_term[0].notes, note])
        by_term = [replace(grid, block=part) for grid in by_term]
        if len(rows := eigenvalues.rows) > 2 * _END_EIGENVALUES:
            ends = [*rows[:_END_EIGENVALUES], *rows[-_END_EIGENVALUES:]]
            eigenvalues = replace(eigenvalues, rows=ends, block=f"the first and last {_END_EIGENVALUES}")
    return render([_rules(fit, format), *by_term, eigenvalues], format)


def _largest(fit: xr.Dataset) -> np.ndarray:
    """The places of the predictors with the largest coefficients in any ordinary fit, whatever their units."""
    sizes = np.abs(np.nan_to_num(_ordinary(fit, "coef")) * fit.x_scale.values).max(axis=0)
    return np.argsort(-sizes, kind="stable")[:_LARGEST_TERMS]


def prediction_table(fit: xr.Dataset, eta: xr.DataArray, format: str = "text") -> str:
    """The means for these linear predictors, and then the linear predictors themselves if they differ."""
    names, values = fit.estimator.values.tolist(), means(fit, eta).values
    header = ["row", *names]
    if fit.attrs["link"] != "identity":
        header += [f"{name} ({fit.attrs['link']})" for name in names]
        values = np.hstack([values, eta.values])
    rows = zip(eta.row.values.tolist(), values.tolist(), strict=True)
    notes = causes(fit, "no prediction")
    title = f"Predictions of {_response(fit)}"
    return render(Grid(header, [[row, *values] for row, values in rows], title, notes), format)


def flagged(fit: xr.Dataset) -> dict[str, str]:
    """The status of each estimator that gave no ordinary fit."""
    pairs = zip(fit.estimator.values.tolist(), fit.status.values.tolist(), strict=True)
    return {name: status for name, status in pairs if status != OK}


def causes(fit: xr.Dataset, lack: str = "no ordinary fit") -> list[str]:
    """A sentence for each reason why some estimators gave no ordinary fit."""
    by_cause: dict[str, list[str]] = {}
    for name, status in flagged(fit).items():
        cause = status.removeprefix("undefined: ").removeprefix(f"{name} does not exist on these data: ")
        by_cause.setdefault(_CAUSES.get(cause, cause).rstrip("."), []).append(name)
    sentences = []
    for cause, names in by_cause.items():
        if names[1:]:
            sentences.append(f"{some(names)} give {lack}: {re.sub('^it ', 'each ', cause)}.")
        else:
            sentences.append(f"{names[0]} gives {lack}: {cause}.")
    return sentences


def _response(fit: xr.Dataset) -> str:
    name = fit.attrs["response"]
    return f"P({name} = {fit.attrs['event']})" if "event" in fit.attrs else name


def _matrix(fit: xr.Dataset) -> str:
    return "X'X" if fit.attrs["family"] == "normal" else "X'WX"


def _ordinary(fit: xr.Dataset, name: str) -> np.ndarray:
    return fit[name].where(fit.status == OK).values


def _rules(fit: xr.Dataset, format: str) -> Grid:
    columns: dict[str, Any] = {"estimator": fit.estimator.values, "k": fit.k.values}
    columns |= {label: _ordinary(fit, name) for name, label in _MEASURES.items()}
    if "deviance" in fit:
        columns["deviance"] = _ordinary(fit, "deviance")
    for label, places in (("eff. df", 2), ("R2", 4)):
        columns[label] = [None if math.isnan(each) else Number(f"{each:z.{places}f}") for each in columns[label]]
    remarks = fit.note.where(fit.status == OK, fit.status.str.replace(":.*", "")).values.tolist()
    notes = [*causes(fit), f"Convention for k: {fit.attrs['convention']}."]
    if fit.attrs["df"]:
        notes.append("Plug-in MSE is that of the scaled coefficients.")
    else:
        del columns["plug-in MSE"]
    if "deviance" in fit:
        notes.append(f"R2 is the share of the null deviance, {fit.null_deviance.item():.6g}, that is explained.")
    if "cv_error" in fit:
        loss = "deviance" if "deviance" in fit else "squared error"
        errors, excesses, spreads = (_ordinary(fit, name).tolist() for name in _VALIDATION)
        columns["CV error"] = errors
        columns["excess (SE)"] = list(map(_excess, excesses, spreads))
        for i in np.flatnonzero((fit.cv_failed > 0) & (fit.status == OK)):
            remarks[i] = f"no fit in {counted(fit.cv_failed[i].item(), 'fold')}"
        notes.append(
            f"CV error is the mean {loss} of prediction, by {fit.attrs['validation']}. The scaling and the "
            "rule are redone in every fold, and the standard error of the excess over the best is paired."
        )
    else:
        notes.append(f"There is no cross-validation: {fit.attrs['validation']}.")
    if format == "latex":  # a page has no room for another column
        for remark in dict.fromkeys(remarks):
            names = fit.estimator.values[(fit.status == OK).values & (np.array(remarks) == remark)].tolist()
            if remark and names:
                notes.append(f"{', '.join(names)}: {remark}.")
    elif any(remarks):
        columns["note"] = remarks
    if fit.attrs["difference"]:
        notes.append("R2 describes the differenced rows, whose errors are correlated.")
    title = f"Fit of {_response(fit)}"
    if fit.attrs["family"] != "normal":
        title += f", {fit.attrs['family']} family with the {fit.attrs['link']} link"
    title += f": n = {fit.attrs['n']}"
    if dropped := fit.attrs["dropped"]:
        title += f" ({dropped} more dropped for missing values)"
    if fit.s2.notnull():
        title += f", s2 = {fit.s2.item():.6g}"
    if "dispersion" in fit and not math.isclose(fit.dispersion.item(), fit.s2.item()):
        title += f", {'scale' if fit.attrs['family'] == 'normal' else 'dispersion'} = {fit.dispersion.item():.6g}"
    others = dict(zip(fit.base_fit.values.tolist(), fit.base_s2.values.tolist(), strict=True))
    others = {name: s2 for name, s2 in others.items() if name != fit.attrs["base_fit"] and s2 != 1 and s2 >= 0}
    if others:
        listed = "; ".join(f"{s2:.6g} ({name})" for name, s2 in others.items())
        notes.append(f"The s2 above is that of {fit.attrs['base_fit']}. The other base fits have {listed}.")
    return _grid(columns, title, notes)


def _excess(value: float, error: float) -> Cell:
    if math.isnan(value):
        return None
    return Number("best") if value == 0 else Number(*rounded(value, error))


def _coefficients(fit: xr.Dataset) -> Grid:
    shown = fit.isel(estimator=(fit.status == OK).values)
    terms = fit.predictor.values.tolist()
    values, errors = shown.coef.values, shown.coef_se.values
    if fit.attrs["has_intercept"]:
        terms.insert(0, "(intercept)")
        values, errors = np.column_stack([shown.intercept, values]), np.column_stack([shown.intercept_se, errors])
    cells: list[list[Cell]] = [
        [Number(*rounded(*pair)) for pair in zip(row, row_errors, strict=True)]
        for row, row_errors in zip(values.tolist(), errors.tolist(), strict=True)
    ]
    note = "Standard errors, in brackets, take k as fixed and leave out the bias."
    if fit.attrs["difference"]:
        note += " They allow for the differencing."
    if fit.attrs["test"] != "sandwich":
        note += f" They are those of the {fit.attrs['test'].title()} test."
    if not fit.attrs["df"] and np.isnan(errors).all():
        note = "With no residuals there is no s2, and so no standard error. The Cule test has an estimate of its own."
    return _by_term(shown, terms, cells, "Coefficients, in the data's units", note)


def _tests(fit: xr.Dataset) -> Grid:
    shown = fit.isel(estimator=((fit.status == OK) & fit.t.notnull().any("predictor")).values)
    cells = [
        list(map(_test, *pair)) for pair in zip(shown.t.values.tolist(), shown.p_value.values.tolist(), strict=True)
    ]
    note = "The p values, in brackets, are two-sided. They too take k as fixed and leave out the bias."
    return _by_term(shown, fit.predictor.values.tolist(), cells, "t statistics", note)


def _test(t: float, p_value: float) -> Cell:
    if math.isnan(t):
        return None
    return Number(f"{t:z.2f}", f"{p_value:.3f}" if p_value >= 0.001 else f"{p_value:.0e}")


def _by_term(shown: xr.Dataset, terms: list[str], cells: list[list[Cell]], title: str, note: str) -> Grid:
    """`cells` has a row for each estimator. The longer of the two lists, estimators or terms, runs down the page."""
    corner, down, across = "estimator", shown.estimator.values.tolist(), terms
    if len(terms) > len(down):
        corner, down, across = "term", across, down
        cells = [[row[j] for row in cells] for j in range(len(terms))]
    return Grid([corner, *across], [[name, *row] for name, row in zip(down, cells, strict=True)], title, [note])


def _predictors(fit: xr.Dataset) -> Grid:
    return _grid({"predictor": fit.predictor.values, "VIF": fit.vif.values}, "Variance inflation factors", [])


def _eigenvalues(fit: xr.Dataset) -> Grid:
    condition = fit.condition_number.item()
    root = "X" if fit.attrs["family"] == "normal" else "the weighted X"
    note = f"Condition number: {condition:.6g} for {root}, and {condition**2:.6g} for {_matrix(fit)}."
    if condition == math.inf:
        note = "X is singular, so the other eigenvalues are 0 and there are no variance inflation factors."
    if len(set(fit.base_fit.values.tolist())) > 1:
        note += f" The base fit is {fit.attrs['base_fit']}."
    columns = {"component": fit.component.values + 1, "eigenvalue": fit.eigenvalue.values}
    return _grid(columns, f"Eigenvalues of {_matrix(fit)}, under the same convention", [note])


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
    for key in ("t", "p_value"):
        columns |= {f"{key}({name})": each for name, each in zip(names, _ordinary(fit, key).T, strict=True)}
    columns |= {name: fit[name].values for name in ("base_fit", "base_s2")}
    if "deviance" in fit:
        columns["deviance"] = _ordinary(fit, "deviance")
    shared |= {name: fit[name].item() for name in ("null_deviance", "dispersion") if name in fit}
    shared |= {name: fit.attrs[name] for name in ("family", "link", "event", "test") if name in fit.attrs}
    own = _grid(columns, "", [])
    return Grid([*own.header, *shared], [[*row, *shared.values()] for row in own.rows])


def _grid(columns: dict[str, Any], title: str, notes: list[str]) -> Grid:
    cells = (each.tolist() if isinstance(each, np.ndarray) else each for each in columns.values())
    return Grid(list(columns), list(zip(*cells, strict=True)), title, notes)
