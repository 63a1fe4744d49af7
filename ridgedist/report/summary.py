"""What a study found, in a few sentences and at the end of a run."""

import shlex
from collections.abc import Iterator

import numpy as np
import xarray as xr

from ridgedist.measures.builtin import ASKED_AS
from ridgedist.measures.failures import FAILURE_COUNTS
from ridgedist.report import escape
from ridgedist.report.notes import conditions, criterion_name
from ridgedist.report.ranks import Standings, ranking_grid, standings, times
from ridgedist.report.selection import Names, Where, selected
from ridgedist.report.tables.blocks import blocks
from ridgedist.report.tables.render import displayed, render, text_width, wrapped
from ridgedist.report.view import Results, View, view_of
from ridgedist.wording import counted

_MOST_LINES, _MOST_ENTRIES = 80, 1000  # of a table that a run prints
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
        ("A test that does not hold its size", view.flag("exceeds_size")),
        ("Not applicable", view.not_applicable),
        ("Capped short of the precision", view.flag("capped")),
        ("Unfinished", view.unfinished),
        ("Not asked for by any run", ~view.computed & ~view.unfinished & ~view.not_applicable),
    ]
    found = [f"{kind}: {_whose(view, flags)}." for kind, flags in kinds if flags.any()]
    found += _failures_by_cause(view)
    cells = f"of {counted(view.cells, 'cell')}"
    if empty := np.count_nonzero(view.computed.any(axis=1) & ~(view.whole or view).takes_part.any(axis=1)):
        found.append(f"In {empty:,} {cells} there is no best: no entry can be compared.")
    if tied := np.count_nonzero(view.flag("tied_with_best").sum(axis=1) > 1):
        found.append(f"In {tied:,} {cells} the best has ties, whose order may be chance.")
    return found


def _failures_by_cause(view: View) -> list[str]:
    """Rules on one base fit share its failures, so each base fit is counted once in each cell."""
    fits, found = view.along_estimators("fit", ""), []
    for fit in dict.fromkeys(fits.tolist()) if {"separated", "not_converged"} <= set(view.dataset) else ():
        total, separated, not_converged, done = (
            int(np.nan_to_num(values[:, fits == fit]).max(axis=1).sum())
            for values in (
                view.no_base_fit,
                view["separated"],
                view["not_converged"],
                view["replications"] + view["failed"],
            )
        )
        causes = {
            "separation": separated,
            "no convergence": not_converged,
            "another cause": total - separated - not_converged,
        }
        if total:
            listed = ", ".join(f"{cause} in {count:,}" for cause, count in causes.items() if count)
            whose = f"The base fit {fit}" if fit else "The model's own base fit"
            found.append(f"{whose} is missing in {total:,} of {counted(done, 'replication')}: {listed}.")
    return found


def _whose(view: View, flags: np.ndarray) -> str:
    counts = flags.sum(axis=0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    names = [f"{view.estimators[i]} {counts[i]:,}" for i in order[:3]]
    more = ", ..." if len(order) > 3 else ""
    return f"{counts.sum():,} of {counted(flags.size, 'entry', 'entries')} ({', '.join(names)}{more})"


def statements(view: View, found: Standings) -> Iterator[str]:
    """Who leads, and by how much."""
    study = view.experiment
    if not view.dataset.attrs.get("complete", True):
        yield "The study is unfinished, so everything here may change."
    if study and (view.left_out or view.cells < len(study["models"]) * np.prod(list(map(len, study["grid"].values())))):
        yield "These findings are on a part of the study."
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
        yield f"{names[safest]} falls least behind: at most {times(worst)} times the best {criterion} of a cell."


def easy_beta(view: View, experiment: str = "FILE") -> list[str]:
    """One line, if the study has put beta only where shrinking costs nothing."""
    if not view.favours_shrinkage or len(view.estimators) + view.left_out < 2:
        return []
    return [
        f"Every beta lies along the largest eigenvector, which favours shrinking: try ridgedist worst-case {experiment}"
    ]


def findings(results: Results, *, where: Where = None, estimators: Names = None) -> str:
    """What a study found and what to beware of, a sentence to a line. A notebook shows it as a list."""
    view = selected(results, where, estimators)
    lines = dict.fromkeys([*statements(view, standings(view)), *cautions(view), *conditions(view), *easy_beta(view)])
    items = "".join(f"<li>{escape.html(line)}</li>" for line in lines)
    return displayed("\n".join(map(escape.plain, lines)), lambda: f"<ul>{items}</ul>")


def as_argument(path: str) -> str:
    """A path as it must be typed in a command."""
    return escape.plain(shlex.quote(f"./{path}" if path.startswith("-") else path))


def after_run(results: xr.Dataset, store: str, experiment: str = "FILE") -> str:
    """A short table of every entry's criterion, or else the findings. Then the ranking, and what to do next."""
    view, width, name = view_of(results), text_width(), as_argument(store)
    found, table = standings(view), _short_table(view, width)
    parts = [table] if table else []
    if len(found.places) > (_MOST_RANKED if table and view.cells == 1 else 1):  # one cell's table is its ranking
        parts.append(render(ranking_grid(view, found, _MOST_RANKED), width=width))
    remarks = [] if table else list(statements(view, found))
    remarks += cautions(view) or ["No entry is flagged, and none failed."]
    lines = [wrapped(line, width) for line in remarks] + easy_beta(view, as_argument(experiment))
    lines.append(f"Stored in {escape.plain(store)}: {scope(view)}.")
    if further := [measure for measure in stored_measures(view) if measure != view.criterion]:
        lines.append(wrapped(f"Also stored, for the option --measure of table and plot: {', '.join(further)}.", width))
    if not table:
        top = " --top 5" if len(found.places) > _MOST_RANKED else ""
        lines.append(f"The table is too long to print here. For it: ridgedist table {name}{top}")
    lines.append(f"Next: ridgedist report {name}")
    return "\n\n".join([*parts, "\n".join(lines)])


def stored_measures(view: View) -> list[str]:
    """The MSE, and those that the study asked for."""
    counts, own = {measure.name for measure in FAILURE_COUNTS}, view.experiment.get("measure", ())
    return [name for name in ("mse", *ASKED_AS, *own) if name in view.dataset and name not in counts]


def _short_table(view: View, width: int) -> str:
    if view.cells > _MOST_LINES or view.cells * len(view.estimators) > _MOST_ENTRIES:
        return ""
    text = render(blocks(view, view.criterion), width=width)
    return text if text.count("\n") < _MOST_LINES else ""
