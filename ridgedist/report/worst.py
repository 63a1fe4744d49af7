"""A worst case as a table, and in a sentence."""

import json
from itertools import groupby, product
from typing import Any

import numpy as np
import xarray as xr

from ridgedist.errors import InputError, some, unknown
from ridgedist.report import escape
from ridgedist.report.ranks import times
from ridgedist.report.selection import Names, Spellings, Where, about, conditions_of, estimator_places, places_of
from ridgedist.report.summary import as_argument
from ridgedist.report.tables.blocks import Digits
from ridgedist.report.tables.grid import Cell, Grid, Number
from ridgedist.report.tables.render import render, text_width, wrapped
from ridgedist.report.view import Results, View, described, symbol, written
from ridgedist.wording import counted
from ridgedist.worstcase.folder import read_summary
from ridgedist.worstcase.summary import STANDARD_ERRORS

_FACTORS = ("model", "n", "rho")
_MOST_PRINTED = 100
_MOST_LISTED = 4
_MARKS = {
    "still_rising": ("+", "The worst point has the strongest signal tried, so a stronger one may be worse still."),
    "heavy_tail": ("?", "Its loss, or the baseline's, has a heavy tail, so the standard error cannot be trusted."),
    "k_negative": ("k", "The ridge parameter was negative at some point, so the MSE may be infinite there."),
    "own_failures": ("f", "Failed in some replications at some point. Those are left out."),
    "left_out": ("o", "Some points are omitted, as the rule is undefined or too few replications have a base fit."),
}


def selected(source: Results, where: Where = None, estimators: Names = None) -> xr.Dataset:
    """With every factor as a dimension, whatever slice it came as."""
    found = read_summary(source)
    dims = [name for name in (*_FACTORS, "estimator") if name in found.coords]
    found = found.expand_dims([name for name in dims if name not in found.dims]).transpose(*dims, ...)
    with about(source):
        for key, wanted in conditions_of(where):
            if (name := Spellings(dims).find(key)) is None:
                raise unknown("factor", key, dims)
            found = found.isel({name: places_of(name, found[name].values.tolist(), wanted)})
        if estimators is not None and len(estimators):
            found = found.isel(estimator=estimator_places(found.estimator.values.tolist(), estimators))
    return found


def of_study(source: Results, view: View) -> xr.Dataset:
    """The part that the view has too. A worst case of other definitions under the same names is refused."""
    found = selected(source)
    theirs = json.loads(found.attrs["experiment"])
    for group in ("define", "models", "fits"):
        for name, table in view.experiment.get(group, {}).items():
            if theirs.get(group, {}).get(name, table) != table:
                raise InputError(f"the worst case has another {group}.{name} than the study. Run both from one file")
    for name, values in (view.factors | {"estimator": view.estimators}).items():
        if name in found.dims:
            found = found.isel({name: np.isin(found[name], values)})
    if not found.worst_ratio.size:
        raise InputError("the worst case has none of these cells and estimators. Run it on the same experiment")
    return found


def by_design(found: xr.Dataset, name: str) -> np.ndarray:
    """(design, estimator, ...), where a design is a model at one n and rho."""
    values = found[name].values
    return values.reshape(-1, *values.shape[found.worst_ratio.ndim - 1 :])


def at_worst(found: xr.Dataset, name: str) -> np.ndarray:
    """A variable of each estimator, in the design where its ratio is worst."""
    places = _worst_designs(found)
    return by_design(found, name)[places, np.arange(len(places))]


def _worst_designs(found: xr.Dataset) -> np.ndarray:
    ratios = by_design(found, "worst_ratio")
    return np.where(np.isnan(ratios), -np.inf, ratios).argmax(axis=0)


def rivals(found: xr.Dataset) -> list[int]:
    """The estimators but the baseline, the mildest worst case first."""
    names = found.estimator.values.tolist()
    order = np.argsort(at_worst(found, "worst_ratio"), kind="stable").tolist()
    if not (places := [i for i in order if names[i] != found.attrs["baseline"]]):
        raise InputError("the baseline has no worst case of its own. Select another estimator")
    return places


def ratio_name(found: xr.Dataset) -> str:
    criterion = found.attrs["criterion"]
    return f"{'MSE' if criterion == 'mse' else criterion.replace('_', ' ')} over that of {found.attrs['baseline']}"


def verdict(found: xr.Dataset) -> str:
    names, order, baseline = found.estimator.values.tolist(), rivals(found), found.attrs["baseline"]
    loses, ratios = np.asarray(by_design(found, "loses").any(axis=0)), at_worst(found, "worst_ratio")
    losers = [i for i in order if loses[i]]
    sentences = []
    if losers:
        worst = f"{times(ratios[losers[-1]])} times" if np.isfinite(ratios[losers[-1]]) else "an infinite factor"
        sentences.append(
            f"Worse than {baseline} somewhere, by over {STANDARD_ERRORS} standard errors: {len(losers):,} of "
            f"{counted(len(order), 'estimator')}, and {names[losers[-1]]} by up to {worst}."
        )
    is_doubtful = np.isnan(ratios) | (at_worst(found, "heavy_tail") & (ratios > 1))
    is_doubtful |= by_design(found, "k_negative").any(axis=0) | by_design(found, "own_failures").any(axis=0)
    is_doubtful |= by_design(found, "left_out").any(axis=(0, 2))
    if safe := [names[i] for i in order if not loses[i] and not is_doubtful[i]]:
        sentences.append(f"Never found to be worse than {baseline}: {some(safe, most=20)}.")
    if undecided := [names[i] for i in order if not loses[i] and is_doubtful[i]]:
        causes = "a heavy tail, a negative k, failures or points left out"
        sentences.append(f"Undecided, through {causes}: {some(undecided, most=20)}.")
    return " ".join(sentences)


def _winning_range(found: xr.Dataset, designs: slice, estimator: int) -> str:
    """The signals at which it wins in each of these designs that has a ratio. A point left out is no win."""
    beats, highest, left_out = (
        by_design(found, name)[designs, estimator] for name in ("beats_baseline", "highest_ratio", "left_out")
    )
    has_ratio = ~np.isnan(highest)
    is_tried = (has_ratio | left_out) & has_ratio.any(axis=1, keepdims=True)
    if not is_tried.any():
        return ""
    shown = is_tried.any(axis=0)
    wins, signals = (beats | ~is_tried).all(axis=0)[shown], found.signal_to_noise.values[shown]
    runs = [
        [signal for _, signal in run] for won, run in groupby(zip(wins, signals, strict=True), lambda x: x[0]) if won
    ]
    if wins.all() and len(signals) > 1 and not left_out.any():
        return "all"
    return ", ".join(f"{run[0]:g} to {run[-1]:g}" if len(run) > 1 else f"{run[0]:g}" for run in runs) or "none"


def table_of(found: xr.Dataset, format: str, digits: Digits | None = None, top: int | None = None) -> Grid:
    """A row for each estimator, at its worst over the designs. CSV has a row for each design too."""
    order = rivals(found)[:top]
    if format == "csv":
        return _tidy(found if top is None else found.isel(estimator=order))
    digits, symbols = digits or Digits(), format != "text"
    factors = {str(name): found[name].values.tolist() for name in found.worst_ratio.dims[:-1]}
    indices = np.unravel_index(_worst_designs(found), found.worst_ratio.shape[:-1])
    places = {name: [values[i] for i in at] for (name, values), at in zip(factors.items(), indices, strict=True)}
    if "worst_sigma2" in found:
        places["sigma2"] = at_worst(found, "worst_sigma2").tolist()
    ratio, error, direction, signal = (
        at_worst(found, f"worst_{name}").tolist() for name in ("ratio", "ratio_se", "direction", "signal_to_noise")
    )
    located = [i for i in order if direction[i]]
    held = {
        name: values[located[0]] for name, values in places.items() if len({written(values[i]) for i in located}) == 1
    }
    along = [text.removeprefix("eigenvector ") for text in direction]
    varying = {name: values for name, values in (places | {"eigenvector": along}).items() if name not in held}
    flags = {name: at_worst(found, name) for name in _MARKS}
    flags |= {name: np.asarray(by_design(found, name).any(axis=0)) for name in ("k_negative", "own_failures")}
    regret = np.fmax.reduce(by_design(found, "regret"), axis=0)
    flags["left_out"] = np.asarray(by_design(found, "left_out").any(axis=(0, 2)))
    rows: list[list[Cell]] = []
    for i in order:
        marks = "".join(mark for name, (mark, _) in _MARKS.items() if flags[name][i])
        rows.append(
            [
                found.estimator.values[i].item(),
                Number(*digits.of(ratio[i], error[i]), marks),
                *(_place(values[i]) if direction[i] else None for values in varying.values()),
                signal[i],
                Number(times(regret[i])),
                _winning_range(found, slice(None), i),
            ]
        )
    header = ["estimator", "worst ratio", *(symbol(name) if symbols else name for name in varying), "SNR", "regret"]
    title = f"Worst {ratio_name(found)}" + (" (standard error)" if digits.errors else "")
    notes = [f"Every worst point has {described(held, symbols)}."] if held else []
    notes += [f"({mark}) {meaning}" for name, (mark, meaning) in _MARKS.items() if flags[name][order].any()]
    notes += [*_without_ratio(found, order, symbols), *_method(found)]
    return Grid([*header, "wins at SNR"], rows, title, notes, may_stack=digits.errors)


def _without_ratio(found: xr.Dataset, order: list[int], symbols: bool) -> list[str]:
    """A note on the designs of which the table says nothing."""
    factors = {str(name): found[name].values.tolist() for name in found.worst_ratio.dims[:-1]}
    names, listed = found.estimator.values.tolist(), []
    for values, ratios in zip(product(*factors.values()), by_design(found, "worst_ratio"), strict=True):
        if absent := [names[i] for i in order if np.isnan(ratios[i])]:
            listed.append(f"{some(absent)} at {described(dict(zip(factors, values, strict=True)), symbols)}")
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = [f"and {counted(len(listed) - _MOST_LISTED, 'more design')}, which the CSV gives"]
    return [f"With no ratio at any point, and so not in this table: {'; '.join(listed)}."] if listed else []


def _place(value: Any) -> Cell:
    return value if isinstance(value, str) else Number(written(value))


def _method(found: xr.Dataset) -> list[str]:
    signals = found.signal_to_noise.values
    attrs, models = found.attrs, json.loads(found.attrs["experiment"])["models"].values()
    notes = [
        f"The search tried up to {counted(attrs['directions'], 'direction')} of beta and signal-to-noise ratios (SNR) "
        f"from {signals[0]:g} to {signals[-1]:g}, on {counted(attrs['search_replications'], 'replication')}. Each "
        f"ratio here is from {attrs['confirmation_replications']:,} fresh ones. Beta lies along the eigenvector named, "
        "and the first has the largest eigenvalue.",
        "Regret is the greatest ratio, anywhere, to the fixed k that is best there. An estimator wins where it beats "
        f"{attrs['baseline']} by {STANDARD_ERRORS} standard errors in every direction, model, n and rho.",
    ]
    if attrs["is_wide"]:
        notes.append(
            "Where X has too few rows for its columns, four of the directions have a part that X cannot see: "
            "random beta, equal beta, x1 alone and x1 - x2."
        )
    if attrs["criterion"] != "mse":
        notes.append("The errors are unpaired, and so err on the large side.")
    if any(model.get("family", "normal") != "normal" for model in models):
        notes.append("In a family other than the normal, SNR is the variance of the linear predictor.")
    if found.no_base_fit.any():
        notes.append("Ratios are conditional on a base fit. A point counts only if clearly over half have one.")
    if any(model.get("redraw") is False for model in models):
        notes.append("A fixed X is the study's own, and the results hold for that X.")
    return notes


def _tidy(found: xr.Dataset) -> Grid:
    frame = found.drop_dims("signal_to_noise").to_dataframe(dim_order=list(found.worst_ratio.dims)).reset_index()
    places = list(np.ndindex(by_design(found, "worst_ratio").shape))
    frame["beats_baseline_at"] = [_winning_range(found, slice(design, design + 1), i) for design, i in places]
    frame["points_left_out"] = by_design(found, "left_out").any(axis=2).ravel()
    return Grid(list(frame), list(zip(*(frame[name].tolist() for name in frame), strict=True)))


def after_search(found: xr.Dataset, folder: str) -> str:
    width, name = text_width(), as_argument(folder)
    lines = [wrapped(verdict(found), width)]
    if len(rivals(found)) > _MOST_PRINTED:
        lines.append(f"These are the mildest {_MOST_PRINTED}. For all: ridgedist table {name}")
    lines.append(f"Stored in {escape.plain(folder)}.")
    lines.append(f"Next: ridgedist plot {name}, or ridgedist report STORE --worst-case {name}")
    return "\n\n".join([render(table_of(found, "text", top=_MOST_PRINTED), width=width), "\n".join(lines)])
