"""Plots of the whole grid at once: the nested-loop plot, the map of winners, and one cell's dots."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ridgedist.report.notes import criterion_name
from ridgedist.report.plots import series
from ridgedist.report.plots.figures import COLOURS, folded_label, label, looks, new_figure
from ridgedist.report.plots.series import WIDTH, Series
from ridgedist.report.tables.blocks import measure_title, shows_verdict
from ridgedist.report.view import View, symbol
from ridgedist.wording import counted

_MOST_MARKED = 400  # cells that have room for a marker or a number each
_MOST_GREY = 400_000  # points; beyond that they are a grey band
_MOST_WINNERS = 24  # in the legend
_MOST_DOTS = 100


def _varying(view: View) -> list[str]:
    return [name for name, values in view.factors.items() if len(values) > 1]


def dots(view: View, measure: str = "mse") -> Figure:
    """The estimators of a single cell, from the least value down."""
    measured = Series.of(view, measure)[0]
    order = np.argsort(measured.values, kind="stable")[:_MOST_DOTS].tolist()
    part, places = measured[order], np.arange(len(order))
    figure = new_figure(5.5, 0.9 + len(order) * (0.25 if len(order) < 20 else 0.125))
    axes = figure.add_subplot(xlabel=series.axis_name(view, measure), ylim=(len(order) - 0.5, -0.5))
    series.scale_values(axes, measured, order, "x")
    axes.set_yticks(places, [series.estimator_name(view, i) for i in order])
    axes.grid(axis="y", color="#ececec", linewidth=0.5)
    axes.hlines(places, part.values - part.half, part.values + part.half, color="#555555")
    edge = axes.get_xlim()[1]
    above, tied = part.values > edge, view.flag("tied_with_best")[0, order] & shows_verdict(view, measure)
    kinds: list[tuple[str, np.ndarray, dict[str, Any]]] = [
        ("best, or tied with it", tied, {"marker": "D", "color": COLOURS[1]}),
        ("", ~tied & ~part.doubtful & ~above, {"marker": "o", "color": COLOURS[0]}),
        ("heavy tail or failures", part.doubtful & ~above, {"marker": "o", "color": COLOURS[0], "mfc": "white"}),
        ("off the scale", above, {"marker": ">", "color": COLOURS[0], "mfc": "white"}),
    ]
    for _, chosen, style in kinds:
        axes.plot(part.values[chosen].clip(max=edge), places[chosen], ls="", clip_on=False, in_layout=False, **style)
    title = measure_title(view, measure) + (", with 95% intervals" if f"{measure}_se" in view.dataset else "")
    more = f": the least {len(order)} of {len(view.estimators):,}" if len(order) < len(view.estimators) else ""
    series.add_title(figure, view, title + more, measure)
    series.add_legend(figure, [series.key(text, **style) for text, chosen, style in kinds if text and chosen.any()])
    return figure


def nested_loop(view: View, measure: str = "mse") -> Figure:
    """Every cell along one axis, over steps that show each factor's value (Rücker and Schwarzer, 2014)."""
    factors, shown = _varying(view), series.cast(view, measure)
    figure = new_figure(WIDTH, 3.5 + 0.36 * len(factors))
    axes, below = figure.subplots(2, sharex=True, height_ratios=[3.2, 0.36 * len(factors)])
    measured, named, is_marked = Series.of(view, measure), list(shown.looks), view.cells <= _MOST_MARKED
    if not is_marked:  # there is no room to mark a doubt
        measured = replace(measured, values=np.where(measured.doubtful, np.nan, measured.values))
    series.scale_values(axes, measured, named)
    steps, middles = np.arange(view.cells + 1).repeat(2)[1:-1], np.arange(view.cells) + 0.5
    if view.cells * len(shown.others) <= _MOST_GREY:
        series.draw_rest(axes, steps, measured.values.repeat(2, axis=0), shown)
    else:
        low, high = (each.reduce(measured.values[:, shown.others], axis=1).repeat(2) for each in (np.fmin, np.fmax))
        axes.fill_between(steps, low, high, color="#dddddd", linewidth=0, rasterized=True)
    for i, style in shown.looks.items():
        # Dashes would break up the short steps, so markers tell the lines apart in grey print.
        style |= {"linestyle": "-" if is_marked else "none", "linewidth": 0.7}
        marks = style | {"linestyle": "none", "markersize": 2.6 if view.cells > 40 else 4, "markeredgewidth": 0.5}
        if is_marked:
            risers = 1 if view.cells <= 40 else 0.45
            axes.plot(steps, measured.values[:, i].repeat(2), color=style["color"], linewidth=0.7, alpha=risers)
            axes.plot(middles, measured.values[:, i], **marks)
            series.draw_doubts(axes, middles, measured[:, i], marks)
        else:  # each line would be a solid band that hid those before it
            marks |= {"markersize": 1.3, "markeredgewidth": 0}
            axes.plot(middles, measured.values[:, i], **marks, rasterized=True)
    axes.set(ylabel=series.axis_name(view, measure), xlim=(0, view.cells), xticks=[])
    series.add_title(figure, view, f"{measure_title(view, measure)} in {counted(view.cells, 'cell')}", measure)

    below.set(ylim=(-len(factors), 0))
    below.set_axis_off()
    for row, name in enumerate(factors):
        levels = series.level_names(view, name)
        level = np.unravel_index(np.arange(view.cells), view.shape)[list(view.factors).index(name)]
        height = 0.42 * level / (len(levels) - 1) - row - 0.95
        below.plot(steps, height.repeat(2), color="#555555", linewidth=0.7, rasterized=not is_marked)
        below.text(0, -row - 0.44, label(f"{symbol(name)}: {', '.join(levels)}", 100), fontsize=7.5, va="bottom")
    handles = series.entries(view, shown, measured.doubtful[:, named] & is_marked)
    if not is_marked and measured.doubtful.any():
        handles.append(series.key(f"not drawn: {measured.doubtful.sum():,} with a heavy tail or failures"))
    series.add_legend(figure, handles)
    return figure


def winners(view: View) -> Figure:
    """Each cell has the colour and the number of its best estimator."""
    leader = np.where(view.takes_part, view[view.criterion], np.inf).argmin(axis=1)
    tied, decided = view.flag("tied_with_best"), np.asarray(view.takes_part.any(axis=1))
    # Ties were tested against the study's best alone, so one is claimed only where the leader is among them.
    is_tied = tied[np.arange(view.cells), leader] & (tied.sum(axis=1) > 1)
    counts = np.bincount(leader[decided], minlength=len(view.estimators))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    numbers = np.zeros(len(counts), int)
    numbers[order] = np.arange(1, len(order) + 1)
    colours = np.tile(to_rgb("#d0d0d0"), (len(counts), 1))
    styles, coloured = looks(view.experiment, view.estimators), dict[str, int]()
    for place in order[: len(COLOURS)].tolist():  # of two with the same colour, the one with fewer wins is grey
        coloured.setdefault(styles[place]["color"], place)
    for colour, place in coloured.items():
        colours[place] = to_rgb(colour)
    inks = np.where(colours @ [0.3, 0.59, 0.11] < 0.5, "white", "black")  # by brightness

    factors = _varying(view)
    down = [name for name in factors if name in ("model", "n")]
    across = [name for name in reversed(factors) if name not in down]
    if not across and down[-1:] == ["n"]:  # the names of models have more room at the side
        down, across = down[:-1], down[-1:]
    axis_of = list(view.factors).index
    cells = np.moveaxis(
        np.arange(view.cells).reshape(view.shape), list(map(axis_of, down + across)), range(len(factors))
    )
    cells = cells.reshape(math.prod(len(view.factors[name]) for name in down), -1)
    rows, columns = cells.shape

    names = {name: series.level_names(view, name) for name in factors}
    model_lines = max((_beside(name).count("\n") + 1 for name in names.get("model", ())), default=1)
    height = max(0.3 * rows, 0.13 * model_lines * len(names.get("model", ())))
    figure = new_figure(WIDTH if columns > 6 else 5.5, 0.5 + 0.3 * len(across) + min(height, 7.5))
    axes = figure.add_subplot()
    image = np.where(decided[:, None], colours[leader], 1)[cells]
    is_marked = rows <= 50 and columns <= 30
    edges: dict[str, Any] = {"edgecolors": "white", "linewidth": 0.5} if is_marked else {"rasterized": True}
    axes.pcolormesh(image, **edges)
    if is_marked:
        font: dict[str, Any] = {"ha": "center", "va": "center", "size": 7.5 if columns <= 20 else 5.5}
        for (i, j), cell in np.ndenumerate(cells):
            text = f"{numbers[leader[cell]]}{'=' if is_tied[cell] else ''}"
            text, ink = (text, inks[leader[cell]]) if decided[cell] else ("-", "black")
            axes.text(j + 0.5, i + 0.5, text, color=ink, in_layout=False, **font)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    _label_axis(axes, "y", {name: names[name] for name in down})
    _label_axis(axes, "x", {name: names[name] for name in across})
    title = "The best of the estimators shown" if view.left_out else "The best estimator in each cell"
    if view.criterion != "mse":
        title += f", by {criterion_name(view)}"
    series.add_title(figure, view, title)

    listed = (
        order[:_MOST_WINNERS].tolist() if is_marked else list(coloured.values())
    )  # with no numbers, only colours tell
    handles = [
        Patch(
            color=colours[i],
            label=(f"{numbers[i]}  " if is_marked else "")
            + f"{label(view.estimators[i], 30)}: {counted(counts[i], 'cell')}",
        )
        for i in listed
    ]
    keys = {
        f"{'and' if is_marked else 'grey:'} {counted(len(order) - len(listed), 'other')}": len(order) > len(listed),
        "=  tied with another": is_marked and is_tied.any(),
        "-  no best" if is_marked else "white: no best": not decided.all(),
    }
    series.add_legend(figure, handles + [series.key(key) for key, is_used in keys.items() if is_used])
    return figure


def _beside(name: str) -> str:
    return folded_label(name, 24, 2)


def _label_axis(axes: Axes, which: str, factors: dict[str, list[str]]) -> None:
    """The inner factor's values beside the map, and the outer one's on the far side of their blocks."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_tick_params(length=0)
    axis.set_ticks([])
    if not factors:
        return
    *outer, inner = factors
    names = [_beside(values[-1]) for values in product(*factors.values())]
    step = math.ceil(len(names) / 40)
    is_crowded = which == "x" and len(names[::step]) * (max(map(len, names)) + 1) > 12 * axes.figure.get_figwidth()  # type: ignore[union-attr]
    axis.set_ticks(np.arange(len(names))[::step] + 0.5, names[::step], rotation=90 * is_crowded)
    axis.set_label_text(symbol(inner))
    for name in outer:
        size, values = len(factors[inner]), factors[name]
        far = axes.secondary_xaxis("top") if which == "x" else axes.secondary_yaxis("right")
        step = math.ceil(len(values) / (8 if which == "x" else 30))
        texts = [_beside(value if name == "model" else f"{symbol(name)} = {value}") for value in values]
        far.set_ticks((np.arange(len(values))[::step] + 0.5) * size, texts[::step])
        far.tick_params(length=0)
        far.spines[:].set_visible(False)
        for edge in range(size, len(names), size) if step == 1 else ():
            (axes.axvline if which == "x" else axes.axhline)(edge, color="white", linewidth=3)
