"""Rank the estimators over the grid."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ridgedist.report import notes as note
from ridgedist.report.selection import Names, Where, selected
from ridgedist.report.tables.blocks import heavy_in
from ridgedist.report.tables.grid import Cell, Grid, Number
from ridgedist.report.view import Results, View
from ridgedist.results.comparisons import ROUNDING
from ridgedist.wording import counted

_COLUMNS = {
    "wins": "cells in which it is the best",
    "best_or_tied": "cells in which it is the best, or tied with the best",
    "mean_rank": "mean of its ranks by the criterion",
    "median_ratio": "median of its criterion over the cell's best",
    "worst_ratio": "largest ratio of its criterion to the cell's best",
    "failed": "cells in which it had failures of its own",
}
_MOST_OWN = 3


@dataclass(frozen=True)
class Standings:
    places: np.ndarray  # of the ranked estimators in the view, the first in rank first
    cells: int
    columns: dict[str, np.ndarray]  # in that order
    worst_is_heavy: np.ndarray


def standings(view: View) -> Standings:
    """Over the cells that have results for every estimator, so that none gains by missing the hard ones.

    Nor does one gain by not being compared: an entry with a negative k counts at the value that was seen, but never
    ahead of the cell's best. An entry that does not apply, or has failures of its own, comes last.
    """
    places = np.flatnonzero(view.computed.any(axis=0) & ~view.oracle)
    cells = np.flatnonzero((view.computed | view.not_applicable)[:, places].all(axis=1))
    if not (len(places) and len(cells)):
        return Standings(places[:0], 0, dict.fromkeys(_COLUMNS, np.zeros(0)), np.zeros(0, bool))

    def part(values: np.ndarray) -> np.ndarray:
        return values[np.ix_(cells, places)]

    failed, takes_part = part(view.own_failures), part(view.takes_part)
    is_last = failed | part(view.not_applicable) | np.isnan(part(view[view.criterion]))
    values, has_best = np.where(is_last, np.inf, part(view[view.criterion])), takes_part.any(axis=1, keepdims=True)
    least = np.where(takes_part | ~has_best, values, np.inf).min(axis=1, keepdims=True)
    values = np.where(~takes_part & has_best, np.maximum(values, least * (1 + 2 * ROUNDING)), values)
    with np.errstate(all="ignore"):
        ratio = np.where(np.isinf(values), np.inf, np.where(values == least, 1, values / least))
    ordered = np.sort(ratio.T)
    columns = {
        "wins": part(view.best).sum(axis=0),
        "best_or_tied": part(view.flag("tied_with_best")).sum(axis=0),
        "mean_rank": np.where(is_last, len(places), _ranks(values)).mean(axis=0),
        "median_ratio": ordered[:, (len(cells) - 1) // 2] / 2 + ordered[:, len(cells) // 2] / 2,
        "worst_ratio": ordered[:, -1],
        "failed": failed.sum(axis=0),
    }
    order = np.lexsort((columns["worst_ratio"], columns["mean_rank"]))
    if not view.knows_best:
        del columns["wins"]
    heavy = part(heavy_in(view, view.criterion))
    worst_is_heavy = (heavy & np.isfinite(ratio))[ratio.argmax(axis=0), np.arange(len(places))]
    return Standings(places[order], len(cells), {k: v[order] for k, v in columns.items()}, worst_is_heavy[order])


def leaders(view: View, count: int) -> View:
    """The baseline, the first in rank, and the user's own."""
    ranked = standings(view).places.tolist() or list(range(len(view.estimators)))
    return view.narrowed(estimator=list(dict.fromkeys([*view.baseline, *ranked[:count], *own_rules(view, ranked)])))


def own_rules(view: View, ranked: list[int]) -> list[int]:
    """The first few of the user's own definitions. A study is about them, so they are shown however they rank."""
    return [place for place in ranked if view.estimators[place] in view.experiment.get("define", ())][:_MOST_OWN]


def _ranks(values: np.ndarray) -> np.ndarray:
    """Along each row, from 1. Values that are equal but for rounding share the mean of their ranks."""
    order = values.argsort(axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    is_new = np.ones(values.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] > ordered[:, :-1] * (1 + ROUNDING)
    starts = np.flatnonzero(is_new)
    sizes = np.diff(starts, append=values.size)
    shared = np.repeat(starts % values.shape[1] + (sizes + 1) / 2, sizes)
    np.put_along_axis(ordered, order, shared.reshape(values.shape), axis=1)
    return ordered


def ranking(results: Results, *, where: Where = None, estimators: Names = None) -> xr.Dataset:
    """Each estimator's wins, mean rank and worst ratio over the grid, the lowest mean rank first."""
    view = selected(results, where, estimators)
    found = standings(view)
    return xr.Dataset(
        {name: ("estimator", values, {"long_name": _COLUMNS[name]}) for name, values in found.columns.items()},
        {"estimator": np.array(view.estimators)[found.places]},
        {"cells": found.cells, "criterion": view.criterion},
    )


def times(ratio: float) -> str:
    """A ratio to three digits. That of an entry with failures, or with an infinite MSE, is a dash."""
    if not np.isfinite(ratio):
        return "-"
    return f"{ratio:{'.2f' if ratio < 9.995 else '.1f' if ratio < 99.95 else ',.0f' if ratio < 1e6 else '.1e'}}"


def ranking_grid(view: View, found: Standings, most: int | None = None) -> Grid:
    """It fits 80 columns, so the median ratio is left to CSV and to `ranking`."""
    unseen = ("median_ratio",) if found.columns["failed"].any() else ("median_ratio", "failed")
    names = [name for name in found.columns if name not in unseen]
    rows: list[list[Cell]] = []
    ranked = found.places.tolist()
    first = ranked[:most]
    further = [place for place in own_rules(view, ranked) if place not in first]
    for i, place in [*enumerate(first), *((ranked.index(place), place) for place in further)]:
        row: dict[str, Cell] = {name: found.columns[name][i].item() for name in names}
        row["mean_rank"] = Number(f"{row['mean_rank']:.2f}")
        row["worst_ratio"] = Number(
            times(found.columns["worst_ratio"][i]), marks="?" if found.worst_is_heavy[i] else ""
        )
        rows.append([view.estimators[place], *row.values()])
    title = "Ranking" if view.criterion == "mse" else f"Ranking by {note.criterion_name(view)}"
    title += f" over {counted(found.cells, 'cell')}"
    if found.cells < view.cells:
        title += f" of {view.cells:,} (those with results for every estimator)"
    if len(rows) < len(found.places):
        title += f": the first {len(first)} of {len(ranked):,} estimators" + (", and yours" if further else "")
    notes = {
        f"The worst ratio is an estimator's {note.criterion_name(view)} over the best's, where that is largest.": True,
        "One with a ? rests on a heavy tail.": found.worst_is_heavy.any(),
        "An entry with a negative k ranks behind the best.": (view.flag("k_negative") & ~view.takes_part).any(),
        "An entry with failures of its own ranks last.": "failed" in names,
        "An entry ranks last where its rule does not exist.": view.not_applicable.any(),
        "Some MSEs are infinite, by theory.": view.has_infinite_mse,
        "Oracles are left out.": view.oracle.any(),
        "Ranks and ratios are among the estimators shown; wins and ties are against all of the study's.": view.left_out,
        "The study is unfinished.": view.unfinished.any(),
    }
    text = " ".join(text for text, applies in notes.items() if applies)
    return Grid(["estimator", *(name.replace("_", " ") for name in names)], rows, title, [text, *note.conditions(view)])
