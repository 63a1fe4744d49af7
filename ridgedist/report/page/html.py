"""`ridgedist report`: one HTML file that needs no other, and no network."""

import os
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ridgedist.errors import InputError
from ridgedist.formula.latex import mathml
from ridgedist.measures.builtin import ASKED_AS
from ridgedist.report import escape
from ridgedist.report.files import write
from ridgedist.report.notes import conditions, criterion_name
from ridgedist.report.page import methods
from ridgedist.report.plots.curves import against_factor, against_k, sweeps
from ridgedist.report.plots.figures import encode, style
from ridgedist.report.plots.overview import dots, nested_loop, winners
from ridgedist.report.ranks import Standings, ranking_grid, standings, times
from ridgedist.report.selection import Names, Where, selected
from ridgedist.report.summary import cautions, scope
from ridgedist.report.tables.blocks import blocks, measure_title
from ridgedist.report.tables.render import render
from ridgedist.report.view import Results, View, symbol
from ridgedist.wording import counted

_MOST_ENTRIES = 30_000  # of one measure; a browser is slow with more
_MOST_RANKED = 12  # among the findings
_MOST_OPEN = 1000  # entries; a longer table starts folded
_PANELS = 8


def html(
    results: Results,
    out: str | os.PathLike[str] | None = None,
    *,
    title: str | None = None,
    where: Where = None,
    estimators: Names = None,
) -> str:
    """The report: findings, plots, tables, formulas and methods. With `out`, it is also written there."""
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the name of a report must end in .html")
    view = selected(results, where, estimators)
    found = standings(view)
    if title is None:
        title = (
            Path(results).resolve().stem if isinstance(results, str | os.PathLike) else "A study of ridge estimators"
        )
    with style():
        plots = [
            (caption, figure.get_figwidth(), b64encode(encode(figure, "svg", dpi=200)).decode())
            for caption, figure in _plots(view)
        ]
    is_long = len(found.places) > _MOST_RANKED
    toml, needs = methods.experiment_file(view)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["plain"] = escape.plain
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(
        title=title,
        scope=scope(view),
        findings=list(_findings(view, found)),
        cautions=cautions(view),
        ranking=render(ranking_grid(view, found, _MOST_RANKED), "html") if len(found.places) > 1 else "",
        whole_ranking=render(ranking_grid(view, found), "html") if is_long else "",
        plots=plots,
        is_short=view.cells * len(view.estimators) <= _MOST_OPEN,
        tables=[_table(view, measure) for measure in _measures(view)],
        rules=list(methods.rules(view)),
        methods=methods.paragraphs(view),
        toml=toml,
        needs=needs,
        has_other_fits=any(view.along_estimators("fit", "")) or bool({"family", "fit"} & view.settings.keys()),
        has_oracles=view.oracle.any(),
        symbols={name: mathml(name) for name in ("alpha", "beta", "s2", "true_alpha", "sigma2")},
    )
    if out is not None:
        write(out, page)
    return page


def _measures(view: View) -> list[str]:
    """Those with one number for each entry, the criterion first."""
    names = dict.fromkeys([view.criterion, "mse", "ratio", "k_mean", *ASKED_AS])
    return [name for name in names if name in view.dataset and view[name].ndim == 2]


def _findings(view: View, found: Standings) -> Iterator[str]:
    study = view.experiment
    if not view.dataset.attrs.get("complete", True):
        yield "The study is unfinished, so everything here may change."
    if study and (view.left_out or view.cells < len(study["models"]) * np.prod(list(map(len, study["grid"].values())))):
        yield "This report is on a part of the study. The methods describe the whole."
    if view.criterion != "mse":
        reason = "Some MSEs are infinite, by theory. " if view.has_infinite_mse else ""
        yield f"{reason}Best, tied and rank are judged by the {criterion_name(view)}."
    if len(found.places) < 2:
        yield from conditions(view)  # else the ranking's notes give them
        yield "There is nothing to rank: that takes two estimators with results in the same cell."
        return
    names = [view.estimators[place] for place in found.places]
    equals = [names[i] for i in np.flatnonzero(found.columns["best_or_tied"] == found.cells)]
    if len(equals) > 1:
        yield (
            f"The study cannot tell {len(equals):,} estimators apart, as each is the best or tied in every cell: "
            f"{', '.join(equals[:20])}{' and others' if len(equals) > 20 else ''}."
        )
    else:
        yield from _leaders(names, found, criterion_name(view))
    if (baseline := view.dataset.attrs.get("baseline")) in names[1:] and baseline not in equals:
        pair = [found.places[0], view.estimators.index(baseline)]
        values = view[view.criterion][:, pair][view.takes_part[:, pair].all(axis=1)]
        if len(values) and values[:, 1].all():
            low, middle, high = (f"{ratio:.3g}" for ratio in np.quantile(values[:, 0] / values[:, 1], [0, 0.5, 1]))
            span = low if low == high else f"from {low} to {high}"
            median = "" if low == high else f", with a median of {middle}"
            yield (
                f"In the {counted(len(values), 'cell')} where both are compared, the {criterion_name(view)} "
                f"of {names[0]} is {span} times that of {baseline}{median}."
            )


def _leaders(names: list[str], found: Standings, criterion: str) -> Iterator[str]:
    columns, tied = found.columns, found.columns["best_or_tied"]
    level = [name for name, rank in zip(names, columns["mean_rank"], strict=True) if rank == columns["mean_rank"][0]]
    yield (
        f"{names[0]} has the lowest mean rank, {columns['mean_rank'][0]:.2f} among {len(names):,} estimators"
        + (f", level with {', '.join(level[1:4])}" if len(level) > 1 else "")
        + f". It is the best, or tied with the best, in {tied[0]:,} of {counted(found.cells, 'cell')}."
    )
    if tied[most := tied.argmax()] > tied[0]:
        yield f"{names[most]} is the best or tied most often, in {counted(tied[most], 'cell')}."
    if found.cells > 1 and np.isfinite(worst := columns["worst_ratio"][safest := columns["worst_ratio"].argmin()]):
        yield f"{names[safest]} has the mildest worst case: at most {times(worst)} times the best {criterion}."


def _plots(view: View) -> Iterator[tuple[str, Figure]]:
    criterion = view.criterion
    if not np.isfinite(view[criterion]).any():
        return
    if view.cells == 1:
        yield (
            "The estimators in order. Ties rest on a test of differences, not on these intervals.",
            dots(view, criterion),
        )
    else:
        if len(view.estimators) > 1:
            yield "Who wins where.", winners(view)
        yield (
            "Every cell, from left to right. The steps underneath give each factor's value.",
            nested_loop(view, criterion),
        )
    for measure in (criterion, "ratio", "mse_exact") if sweeps(view) else ():
        if measure in view.dataset and np.isfinite(view[measure]).any():
            caption = f"{measure_title(view, measure)} against a fixed k. The other estimators are level lines."
            yield caption, against_k(view, measure, _PANELS)
    for name in ("rho", "n", "sigma2"):
        if len(view.factors.get(name, ())) > 1:
            caption = (
                f"{measure_title(view, criterion)} against {symbol(name)}. "
                "An interval may be too narrow to see, and panels have their own scales."
            )
            yield caption, against_factor(view, name, criterion, _PANELS)


def _table(view: View, measure: str) -> tuple[str, list[str], str]:
    """Its title, its notes, and its blocks."""
    part = view
    for name, values in reversed(view.factors.items()):
        if (entries := part.cells * len(view.estimators)) > _MOST_ENTRIES:
            part = part.narrowed(**{name: list(range(max(1, len(values) * _MOST_ENTRIES // entries)))})
    grids = blocks(part, measure, symbols=True)
    notes = list(grids[-1].notes)
    if part.cells < view.cells:
        notes.append(f"These are {part.cells:,} of {view.cells:,} cells. The command ridgedist table gives them all.")
    bare = [replace(grid, notes=()) for grid in grids]
    return measure_title(view, measure), notes, render(bare, "html")
