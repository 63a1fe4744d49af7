"""What a study found, in a few sentences and at the end of a run."""

import shlex

import numpy as np
import xarray as xr

from ridgedist.measures.builtin import ASKED_AS
from ridgedist.report import escape
from ridgedist.report.notes import conditions
from ridgedist.report.ranks import ranking_grid, standings
from ridgedist.report.tables.blocks import blocks
from ridgedist.report.tables.render import render, text_width, wrapped
from ridgedist.report.view import View, view_of
from ridgedist.wording import counted

_MOST_ENTRIES, _MOST_CELLS = 1000, 200  # that a run prints
_MOST_RANKED = 10


def scope(view: View) -> str:
    """The size of the study."""
    text = f"{counted(view.cells, 'cell')}, {counted(len(view.estimators), 'estimator')}"
    done = (view["replications"] + view["failed"])[view.computed]
    if not done.size:
        return f"{text}, no replications yet"
    fewest, most = int(done.min()), int(done.max())
    return f"{text}, {f'{fewest:,} to ' if fewest < most else ''}{counted(most, 'replication')}"


def cautions(view: View) -> list[str]:
    """One sentence for each kind of result that should not be taken at face value."""
    kinds = [
        ("Infinite MSE, by theory", np.isinf(view["mse"])),
        ("Heavy tail, so that the MSE's error cannot be trusted", view.flag("heavy_tail") & ~np.isinf(view["mse"])),
        ("Negative k", view.flag("k_negative")),
        ("No base fit in some replications", view.no_base_fit > 0),
        ("Failed in some replications", view.own_failures),
        ("Not applicable", view.not_applicable),
        ("Capped short of the precision", view.flag("capped")),
        ("Unfinished", view.unfinished),
        ("Not asked for by any run", ~view.computed & ~view.unfinished & ~view.not_applicable),
    ]
    found = [f"{kind}: {_whose(view, flags)}." for kind, flags in kinds if flags.any()]
    cells = f"of {counted(view.cells, 'cell')}"
    if empty := np.count_nonzero(view.computed.any(axis=1) & ~(view.whole or view).takes_part.any(axis=1)):
        found.append(f"In {empty:,} {cells} there is no best: no entry can be compared.")
    if tied := np.count_nonzero(view.flag("tied_with_best").sum(axis=1) > 1):
        found.append(f"In {tied:,} {cells} the best has ties, whose order may be chance.")
    return found


def _whose(view: View, flags: np.ndarray) -> str:
    counts = flags.sum(axis=0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    names = [f"{view.estimators[i]} {counts[i]:,}" for i in order[:3]]
    more = ", ..." if len(order) > 3 else ""
    return f"{counts.sum():,} of {counted(flags.size, 'entry', 'entries')} ({', '.join(names)}{more})"


def after_run(results: xr.Dataset, store: str) -> str:
    """Every entry's criterion if there are few enough to read, and then one screenful."""
    view, width = view_of(results), text_width()
    is_small = view.cells <= _MOST_CELLS and view.cells * len(view.estimators) <= _MOST_ENTRIES
    parts = [render(blocks(view, view.criterion), width=width)] if is_small else []
    found = standings(view)
    if len(found.places) > (1 if view.cells > 1 else _MOST_RANKED):  # one cell's table is its ranking
        parts.append(render(ranking_grid(view, found, _MOST_RANKED), width=width))
    name = escape.plain(shlex.quote(f"./{store}" if store.startswith("-") else store))
    remarks = cautions(view) or ["No entry is flagged, and none failed."]
    if not parts:  # else their notes have said it
        remarks += conditions(view)
    lines = [wrapped(line, width) for line in remarks]
    lines.append(f"Stored in {escape.plain(store)}: {scope(view)}.")
    if further := [measure for measure in ("mse", *ASKED_AS) if measure in results and measure != view.criterion]:
        lines.append(wrapped(f"Also stored, for the option --measure of table and plot: {', '.join(further)}.", width))
    top = " --top 5" if len(found.places) > _MOST_RANKED else ""
    lines.append(f"Next: ridgedist report {name}" + ("" if is_small else f", or ridgedist table {name}{top}"))
    return "\n\n".join([*parts, "\n".join(lines)])
