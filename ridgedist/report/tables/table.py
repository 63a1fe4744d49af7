"""`ridgedist table`."""

import os
from pathlib import Path

import numpy as np

from ridgedist.errors import InputError
from ridgedist.report.files import write
from ridgedist.report.ranks import leaders, ranking_grid, standings
from ridgedist.report.selection import Names, Where, about, selected
from ridgedist.report.tables.blocks import blocks, check_measure
from ridgedist.report.tables.render import Grid, render
from ridgedist.report.view import Results, View
from ridgedist.results.variables import LONG_NAMES, setting_coordinate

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
    width: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> str:
    """A measure in every cell, or with `summary` the ranking, as text, markdown, latex, csv or html.

    The measure is the study's criterion unless given; CSV has a row for each entry, and by default every measure.
    `where` picks cells, as in {"n": [10, 20], "p": 6}. `top` keeps the baseline and that many
    estimators of the lowest mean rank. `across` is "estimators" or "cells".
    With `out`, the table is also written to that file, whose ending gives the default format.
    """
    if not (format := format or FORMAT_OF_ENDING.get(Path(out or "").suffix.lower())):
        raise InputError(f"{out}: its ending names no format. Use .txt, .md, .tex or .csv, or give the format")
    if top is not None and not (isinstance(top, int | np.integer) and top > 0):
        raise InputError(f"top: expected a number of estimators, 1 or more, not {top!r}")
    view = selected(results, where, estimators)
    if summary and measure not in (None, view.criterion):
        raise InputError(f"the summary ranks by {view.criterion}. Leave out the measure")
    with about(results):
        if summary:
            grids = [_ranking(view, format, top)]
        elif format == "csv":
            grids = [_tidy(view if top is None else leaders(view, top), measure)]
        else:
            view = view if top is None else leaders(view, top)
            grids = blocks(view, measure or view.criterion, across, symbols=format != "text")
    text = render(grids, format, width)
    if out is not None:
        write(out, text + "\n")
    return text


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
    else:
        check_measure(view, measure)
        names = [name for name in dict.fromkeys([measure, f"{measure}_se", *_CAVEATS]) if name in data]
    dims, sizes = data[names[0]].dims, data[names[0]].sizes
    settings = [setting_coordinate(key) for key, values in view.settings.items() if key == "p" or len(set(values)) > 1]
    labels = [*dims[:1], *settings, *dims[1:], *(["oracle"] if view.oracle.any() else [])]
    variables = {name: data.variables[name] for name in map(str, [*labels, *names])}
    if view.knows_best:
        variables["best"] = data.mse.variable.copy(data=view.best.reshape(data.mse.shape))
    columns = (np.ravel(each.set_dims(sizes).values).tolist() for each in variables.values())
    return Grid(list(variables), list(zip(*columns, strict=True)))
