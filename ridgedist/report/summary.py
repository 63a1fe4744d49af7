"""What a study found, in a few sentences and at the end of a run."""

import shlex

import numpy as np
import xarray as xr

from ridgedist.measures.builtin import ASKED_AS
from ridgedist.report import escape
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
    return f"{text}, {f'{fewest:,} to ' * (fewest < most)}{counted(most, 'replication')}"


def cautions(view: View) -> list[str]:
    """One sentence for each kind of result that should not be taken at face value."""
    kinds = [
        ("Undetermined (heavy tail)", view.flag("heavy_tail")),
        ("Negative k", view.flag("k_negative")),
        ("Failed in some replications", view.flag("failed")),
        ("Capped short of the precision", view.flag("capped")),
        ("Unfinished", view.unfinished),
        ("Not asked for by any run", ~view.computed & ~view.unfinished),
    ]
    found = [f"{kind}: {_whose(view, flags)}." for kind, flags in kinds if flags.any()]
    cells = f"of {counted(view.cells, 'cell')}"
    if empty := np.count_nonzero(view.computed.any(axis=1) & ~(view.whole or view).sound.any(axis=1)):
        found.append(f"In {empty:,} {cells} there is no best: no entry can be compared.")
    if doubted := view.doubted.sum():
        found.append(
            f"In {doubted:,} {cells} the best is in doubt: an undetermined MSE is lower. A longer run may tell."
        )
    if tied := np.count_nonzero(view.flag("tied_with_best").sum(axis=1) > 1):
        found.append(f"In {tied:,} {cells} the best has ties, whose order may be chance.")
    return found


def _whose(view: View, flags: np.ndarray) -> str:
    counts = flags.sum(axis=0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    names = [f"{view.estimators[i]} {counts[i]:,}" for i in order[:3]]
    more = ", ..." * (len(order) > 3)
    return f"{counts.sum():,} of {counted(flags.size, 'entry', 'entries')} ({', '.join(names)}{more})"


def after_run(results: xr.Dataset, store: str) -> str:
    """Every MSE if there are few enough to read, and then one screenful."""
    view, width = view_of(results), text_width()
    is_small = view.cells <= _MOST_CELLS and view.cells * len(view.estimators) <= _MOST_ENTRIES
    parts = [render(blocks(view), width=width)] if is_small else []
    found = standings(view)
    if len(found.places) > (1 if view.cells > 1 else _MOST_RANKED):  # one cell's table is its ranking
        parts.append(render(ranking_grid(view, found, _MOST_RANKED), width=width))
    name = escape.plain(shlex.quote(f"./{store}" if store.startswith("-") else store))
    lines = [wrapped(line, width) for line in cautions(view) or ["No entry is flagged, and none failed."]]
    lines.append(f"Stored in {escape.plain(store)}: {scope(view)}.")
    if further := [measure for measure in ASKED_AS if measure in results]:
        lines.append(wrapped(f"Also stored, for the option --measure of table and plot: {', '.join(further)}.", width))
    top = " --top 5" * (len(found.places) > _MOST_RANKED)
    lines.append(f"Next: ridgedist report {name}" + f", or ridgedist table {name}{top}" * (not is_small))
    return "\n\n".join([*parts, "\n".join(lines)])
