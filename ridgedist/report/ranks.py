"""Rank the estimators over the grid."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ridgedist.report.selection import Names, Where, selected
from ridgedist.report.tables.render import Cell, Grid, Number
from ridgedist.report.view import Results, View
from ridgedist.wording import counted

_COLUMNS = {
    "wins": "cells in which it is the best",
    "best_or_tied": "cells in which it is the best, or tied with the best",
    "in_doubt": "further cells in which it is that only because an undetermined entry with a lower mse is left out",
    "mean_rank": "mean of its ranks by mse",
    "median_ratio": "median of its mse over the cell's least",
    "worst_ratio": "largest ratio of its mse to the cell's least",
    "undetermined": "cells in which it has a heavy tail",
    "failed": "cells in which it failed at least once",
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

    Nor does one gain by being flagged: a heavy-tailed entry counts at the mse that was seen, which is
    usually too low, but never ahead of the cell's best. An entry with failures comes last.
    """
    places = np.flatnonzero(view.computed.any(axis=0) & ~view.oracle)
    cells = np.flatnonzero(view.computed[:, places].all(axis=1))
    if not (len(places) and len(cells)):
        return Standings(places[:0], 0, dict.fromkeys(_COLUMNS, np.zeros(0)), np.zeros(0, bool))

    def part(values: np.ndarray) -> np.ndarray:
        return values[np.ix_(cells, places)]

    failed, heavy, sound = part(view.flag("failed")), part(view.flag("heavy_tail")), part(view.sound)
    mse = np.where(failed | np.isnan(part(view["mse"])), np.inf, part(view["mse"]))
    least = np.where(sound | ~sound.any(axis=1, keepdims=True), mse, np.inf).min(axis=1, keepdims=True)
    behind = np.where(heavy & sound.any(axis=1, keepdims=True), np.maximum(mse, np.nextafter(least, np.inf)), mse)
    with np.errstate(all="ignore"):
        ratio = np.where(failed, np.inf, np.where(behind == least, 1, behind / least))
    ordered, tied, doubted = np.sort(ratio.T), part(view.flag("tied_with_best")), view.doubted[cells, None]
    columns = {
        "wins": (part(view.best) & ~doubted).sum(axis=0),
        "best_or_tied": (tied & ~doubted).sum(axis=0),
        "in_doubt": (tied & doubted).sum(axis=0),
        "mean_rank": np.where(failed, len(places), _ranks(behind)).mean(axis=0),
        "median_ratio": ordered[:, (len(cells) - 1) // 2] / 2 + ordered[:, len(cells) // 2] / 2,
        "worst_ratio": ordered[:, -1],
        "undetermined": heavy.sum(axis=0),
        "failed": failed.sum(axis=0),
    }
    order = np.lexsort((columns["worst_ratio"], columns["mean_rank"]))
    if not view.knows_best:
        del columns["wins"]
    worst_is_heavy = (heavy & ~failed)[ratio.argmax(axis=0), np.arange(len(places))]
    return Standings(places[order], len(cells), {k: v[order] for k, v in columns.items()}, worst_is_heavy[order])


def leaders(view: View, count: int) -> View:
    """The baseline, the first in rank, and the user's own."""
    ranked = standings(view).places.tolist() or list(range(len(view.estimators)))
    return view.narrowed(estimator=list(dict.fromkeys([*view.baseline, *ranked[:count], *own_rules(view, ranked)])))


def own_rules(view: View, ranked: list[int]) -> list[int]:
    """The first few of the user's own definitions. A study is about them, so they are shown however they rank."""
    return [place for place in ranked if view.estimators[place] in view.experiment.get("define", ())][:_MOST_OWN]


def _ranks(values: np.ndarray) -> np.ndarray:
    """Along each row, from 1. Equal values share the mean of their ranks."""
    order = values.argsort(axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    is_new = np.ones(values.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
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
        {"cells": found.cells},
    )


def times(ratio: float) -> str:
    """A ratio to three digits. That of an entry with failures is not known."""
    if not np.isfinite(ratio):
        return "-"
    return f"{ratio:{'.2f' if ratio < 9.995 else '.1f' if ratio < 99.95 else ',.0f' if ratio < 1e6 else '.1e'}}"


def ranking_grid(view: View, found: Standings, most: int | None = None) -> Grid:
    """It fits 80 columns, so the median ratio is left to CSV and to `ranking`."""
    unseen = [
        "median_ratio",
        *(name for name in ("in_doubt", "undetermined", "failed") if not found.columns[name].any()),
    ]
    names = [name for name in found.columns if name not in unseen]
    rows: list[list[Cell]] = []
    ranked = found.places.tolist()
    first = ranked[:most]
    further = [place for place in own_rules(view, ranked) if place not in first]
    for i, place in [*enumerate(first), *((ranked.index(place), place) for place in further)]:
        row: dict[str, Cell] = {name: found.columns[name][i].item() for name in names}
        row["mean_rank"] = Number(f"{row['mean_rank']:.2f}")
        row["worst_ratio"] = Number(times(found.columns["worst_ratio"][i]), marks="?" * int(found.worst_is_heavy[i]))
        rows.append([view.estimators[place], *row.values()])
    title = f"Ranking over {counted(found.cells, 'cell')}"
    if found.cells < view.cells:
        title += f" of {view.cells:,} (those with results for every estimator)"
    if len(rows) < len(found.places):
        title += f": the first {len(first)} of {len(ranked):,} estimators" + ", and yours" * bool(further)
    notes = {
        "The worst ratio is an estimator's MSE over the best's, in the cell where that is largest.": True,
        "An undetermined entry (?) has a heavy tail: it ranks by the MSE seen, but behind the best.": (
            "undetermined" in names
        ),
        "A best or a tie is in doubt, and counted apart, where an undetermined MSE is lower.": "in_doubt" in names,
        "An entry with failures ranks last.": "failed" in names,
        "Oracles are left out.": view.oracle.any(),
        "Ranks and ratios are among the estimators shown; wins and ties are against all of the study's.": view.left_out,
        "The study is unfinished.": view.unfinished.any(),
    }
    note = " ".join(text for text, applies in notes.items() if applies)
    return Grid(["estimator", *(name.replace("_", " ") for name in names)], rows, title, [note])
