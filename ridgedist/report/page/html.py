"""`ridgedist report`: one HTML file that needs no other, and no network."""

import os
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ridgedist.errors import InputError
from ridgedist.formula.latex import mathml
from ridgedist.report import escape, worst
from ridgedist.report.baseline import ratio_measure
from ridgedist.report.files import write
from ridgedist.report.page import evidence, methods
from ridgedist.report.plots.curves import against_factor, against_k, sweeps
from ridgedist.report.plots.figures import encode, style
from ridgedist.report.plots.overview import dots, nested_loop, winners
from ridgedist.report.plots.worst import worst_figure
from ridgedist.report.ranks import ranking_grid, standings
from ridgedist.report.selection import Names, Where, selected
from ridgedist.report.summary import cautions, easy_beta, scope, statements, stored_measures
from ridgedist.report.tables.blocks import blocks, measure_title
from ridgedist.report.tables.render import render
from ridgedist.report.view import Results, View, symbol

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
    baseline: str | None = None,
    worst_case: Results | None = None,
) -> str:
    """The report: findings, plots, tables, formulas and methods. With `out`, it is also written there.

    `worst_case` is the study's, as a folder or a Dataset. Ratios are to `baseline`, if that is given.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: the name of a report must end in .html")
    view = selected(results, where, estimators, baseline)
    worst_found = None if worst_case is None else worst.of_study(worst_case, view)
    found = standings(view)
    if title is None:
        title = (
            Path(results).resolve().stem if isinstance(results, str | os.PathLike) else "A study of ridge estimators"
        )
    with style():
        plots = [_image(caption, figure) for caption, figure in _plots(view)]
        worst_section = None if worst_found is None else _worst_section(worst_found)
    rules = list(methods.rules(view))
    is_long = len(found.places) > _MOST_RANKED
    toml, needs = methods.experiment_file(view)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["plain"] = escape.plain
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(
        title=title,
        scope=scope(view),
        findings=list(statements(view, found)),
        cautions=[*cautions(view), *([] if worst_section else easy_beta(view)), *evidence.unconfirmed(rules)],
        worst=worst_section,
        audit=evidence.audit_of(view),
        ranking=render(ranking_grid(view, found, _MOST_RANKED), "html") if len(found.places) > 1 else "",
        whole_ranking=render(ranking_grid(view, found), "html") if is_long else "",
        plots=plots,
        is_short=view.cells * len(view.estimators) <= _MOST_OPEN,
        tables=[_table(view, measure) for measure in _measures(view)],
        rules=rules,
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


def _image(caption: str, figure: Figure) -> tuple[str, float, str]:
    return caption, figure.get_figwidth(), b64encode(encode(figure, "svg", dpi=200)).decode()


def _worst_section(found: xr.Dataset) -> dict[str, Any]:
    caption = "Each estimator's worst ratio to the baseline, over the directions of beta and the study's designs."
    return {
        "verdict": worst.verdict(found),
        "table": render(worst.table_of(found, "html"), "html"),
        "plot": _image(caption, worst_figure(found)),
    }


def _measures(view: View) -> list[str]:
    """The criterion comes first. Bias is left to its sum of squares."""
    names = dict.fromkeys([view.criterion, "mse", ratio_measure(view), "k_mean", *stored_measures(view)])
    return [name for name in names if name in view.dataset and name != "bias"]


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
    for measure in (criterion, ratio_measure(view), "mse_exact") if sweeps(view) else ():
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
        if (entries := part[measure].size) > _MOST_ENTRIES:
            part = part.narrowed(**{name: list(range(max(1, len(values) * _MOST_ENTRIES // entries)))})
    grids = blocks(part, measure, symbols=True)
    notes = list(grids[-1].notes)
    if part.cells < view.cells:
        notes.append(f"These are {part.cells:,} of {view.cells:,} cells. The command ridgedist table gives them all.")
    bare = [replace(grid, notes=()) for grid in grids]
    return measure_title(view, measure), notes, render(bare, "html")
