"""`ridgedist table`."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ridgedist.errors import InputError
from ridgedist.measures.intervals import TRUE_ZERO
from ridgedist.measures.variables import LONG_NAMES, setting_coordinate
from ridgedist.report import worst
from ridgedist.report.baseline import ratio_measure
from ridgedist.report.files import write
from ridgedist.report.ranks import leaders, ranking_grid, standings
from ridgedist.report.selection import Names, Where, about, selected
from ridgedist.report.tables.blocks import Digits, blocks, check_measure
from ridgedist.report.tables.grid import Grid
from ridgedist.report.tables.long import long_table
from ridgedist.report.tables.render import displayed, render
from ridgedist.report.view import Results, View
from ridgedist.worstcase.folder import is_worst_case

_MOST_DECIMALS = 15
FORMAT_OF_ENDING = {"": "text", ".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv"}
_CAVEATS = (
    "replications",
    "failed",
    "no_base_fit",
    "applicable",
    "k_negative",
    "heavy_tail",
    "tied_with_best",
    "capped",
    "exceeds_size",
)


def table(
    results: Results,
    format: str | None = None,
    *,
    measure: str | None = None,
    where: Where = None,
    estimators: Names = None,
    top: int | None = None,
    summary: bool = False,
    across: str | None = None,
    baseline: str | None = None,
    decimals: int | None = None,
    errors: bool = True,
    caption: str | None = None,
    label: str | None = None,
    long: bool | None = None,
    width: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> str:
    """A measure in every cell, or with `summary` the ranking, as text, markdown, latex, csv or html.

    The measure is the study's criterion unless given; CSV has a row for each entry, and by default every measure.
    `where` picks cells, as in {"n": [10, 20], "p": 6}. `top` keeps the baseline and that many
    estimators of the lowest mean rank. `across` is "estimators" or "cells". With `baseline`, ratios are to that
    estimator, and are the default measure. `decimals` fixes the digits after the point, and `errors=False` leaves out
    the standard errors. `long` makes one LaTeX longtable in place of floats, as a caption or label does by default.
    With `out`, the table is also written to that file, whose ending gives the default format.
    The results may also be a worst case. A notebook shows a text or html table as HTML.
    """
    if not (format := format or FORMAT_OF_ENDING.get(Path(out or "").suffix.lower())):
        raise InputError(f"{out}: its ending names no format. Use .txt, .md, .tex or .csv, or give the format")
    if top is not None and not (isinstance(top, int | np.integer) and top > 0):
        raise InputError(f"top: expected a number of estimators, 1 or more, not {top!r}")
    digits = Digits(decimals, errors)
    _check_style(format, summary, digits, caption, label, long)
    if is_worst_case(results):
        if measure or summary or across or baseline:
            raise InputError("a worst case has one table. Leave out measure, summary, across and baseline")
        grids = [worst.table_of(worst.selected(results, where, estimators), format, digits, top)]
    else:
        view = selected(results, where, estimators, baseline)
        if summary and measure not in (None, view.criterion):
            raise InputError(f"the summary ranks by {view.criterion}. Leave out the measure")
        with about(results):
            shown = view if top is None or summary else leaders(view, top)
            if summary:
                grids = [_ranking(view, format, top)]
            elif format == "csv":
                grids = [_tidy(shown, measure)]
            else:
                measure = measure or (ratio_measure(view) if baseline else view.criterion)
                grids = blocks(shown, measure, across, format != "text", digits)
    if caption is not None:
        note = ["Standard errors are in parentheses."] if "(standard error)" in grids[0].title else []
        grids = [replace(grid, title=caption, notes=[*note, *grid.notes]) for grid in grids]
    text = render(grids, format, width, label or "")
    if long is None:
        long = format == "latex" and bool(caption or label) and text.count(r"\begin{table}") > 1
    if long:
        text = long_table(grids, width, label or "")
    if out is not None:
        write(out, text + "\n")
    return displayed(text, partial(render, grids, "html")) if format in ("text", "html") else text


def _check_style(
    format: str, summary: bool, digits: Digits, caption: str | None, label: str | None, long: bool | None
) -> None:
    if digits.decimals is not None and not (
        isinstance(digits.decimals, int | np.integer) and 0 <= digits.decimals <= _MOST_DECIMALS
    ):
        raise InputError(f"decimals: expected a whole number from 0 to {_MOST_DECIMALS}, not {digits.decimals!r}")
    if format == "csv" and (digits != Digits() or caption is not None):
        raise InputError("CSV has every digit and error, and no caption. Leave those options out")
    if summary and digits.decimals is not None:
        raise InputError("the summary's counts and ranks have their own digits. Leave out the decimals")
    if format != "latex" and (label is not None or long):
        raise InputError("a label and a long table are for LaTeX. Give the format latex, or a file ending in .tex")
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/+-]+", label):
        raise InputError(f"label: use only letters, digits and :._/+-, as in tab:mse, not {label!r}")


def _ranking(view: View, format: str, top: int | None) -> Grid:
    found = standings(view)
    if format != "csv":
        return ranking_grid(view, found, top)
    names = [view.estimators[place] for place in found.places]
    rows = zip(names, *(values.tolist() for values in found.columns.values()), strict=True)
    return Grid(["estimator", *found.columns], list(rows)[:top])


def _tidy(view: View, measure: str | None) -> Grid:
    data = view.dataset
    if measure is None:
        order = dict.fromkeys([*LONG_NAMES, *map(str, data.data_vars)])
        names = [name for name in order if name in data and data[name].dims == data.mse.dims]
        names = [name for name in names if name not in ("sample_mse", "sample_mse_se")]
    else:
        check_measure(view, measure)
        truth = [TRUE_ZERO] if measure == "rejection_rate" else []
        names = [name for name in dict.fromkeys([measure, f"{measure}_se", *truth, *_CAVEATS]) if name in data]
    dims, sizes = data[names[0]].dims, data[names[0]].sizes
    settings = [setting_coordinate(key) for key, values in view.settings.items() if key == "p" or len(set(values)) > 1]
    labels = [*dims[:1], *settings, *dims[1:], *(["oracle"] if view.oracle.any() else [])]
    variables = {name: data.variables[name] for name in map(str, [*labels, *names])}
    if view.knows_best:
        variables["best"] = data.mse.variable.copy(data=view.best.reshape(data.mse.shape))
    columns = (np.ravel(each.set_dims(sizes).values).tolist() for each in variables.values())
    return Grid(list(variables), list(zip(*columns, strict=True)))
