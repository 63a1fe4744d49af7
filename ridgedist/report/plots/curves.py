"""A measure against a factor or against k, with a panel for each combination of the other factors."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from ridgedist.errors import InputError
from ridgedist.estimators.definition import formulas
from ridgedist.measures.variables import setting_coordinate
from ridgedist.report.plots import series
from ridgedist.report.plots.figures import folded_label, label, looks, new_figure
from ridgedist.report.plots.series import WIDTH, Series
from ridgedist.report.selection import coordinates
from ridgedist.report.tables.blocks import measure_title
from ridgedist.report.view import View, symbol, written

_MOST_PANELS = 36
_MOST_TICKS = 12
_SETTING = "setting"  # the dimension of a model's setting, where that is a factor
_MARGIN = 0.2  # of a panel, beyond the last k: there the level lines have their markers


def against_factor(view: View, x: str, measure: str = "mse", most: int = _MOST_PANELS) -> Figure:
    """Up to a dozen values are evenly spaced, as in papers; more are to scale."""
    factor, points = "model" if x in view.settings else x, coordinates(view)[x]
    if factor not in view.factors or len(set(points)) < len(points):
        view, factor = _unstacked(view, x), _SETTING
        points = view.factors[factor]
    is_text = isinstance(points[0], str | bool)
    order = np.arange(len(points)) if is_text else np.argsort(points)
    is_even = is_text or len(points) <= _MOST_TICKS
    places = np.arange(len(points)) if is_even else np.array(points)[order]
    texts = series.level_names(view, x) if x == "model" else list(map(written, points))
    step = math.ceil(len(points) / _MOST_TICKS)
    names = [folded_label(texts[i], 22, 2) for i in order[::step]]
    longest = max(len(line) for name in names for line in name.splitlines() or [""])

    shown = series.cast(view, measure)
    view, figure, panels = _panels(view, factor, measure, symbol(x), most)
    is_crowded = False
    measured, named = Series.of(view, measure), list(shown.looks)
    for axes, cells in panels:
        part = measured[cells[order]]
        series.scale_values(axes, part, named)
        series.draw_rest(axes, places, part.values, shown)
        for i, style in shown.looks.items():
            series.draw_line(axes, places, part[:, i], style, len(named))
        if is_even:
            is_crowded = len(names) * (longest + 1) > _room(axes)
            slant: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
            axes.set_xticks(places[::step], names, **slant)
            edge = 0.5 if is_text else 0.25
            axes.set_xlim(-edge, len(points) - 1 + edge)
        else:
            _scale_x(axes, places)
    figure.set_figheight(figure.get_figheight() + 0.05 * longest * is_crowded)
    series.add_legend(figure, series.entries(view, shown, measured.doubtful[:, named]))
    return figure


def _unstacked(view: View, x: str) -> View:
    """Models that cross the setting x with others become two factors: x, and a model for all the rest."""
    points = view.settings[x]
    levels = list(dict.fromkeys(points))
    rest = {name: values for name, values in view.settings.items() if name != x and len(set(values)) > 1}
    groups: dict[str, dict[Any, int]] = {}
    for i, point in enumerate(points):
        groups.setdefault(", ".join(f"{name}={written(values[i])}" for name, values in rest.items()), {})[point] = i
    if len(levels) < 2 or len(groups) * len(levels) != len(points) or sum(map(len, groups.values())) < len(points):
        raise InputError(f"{x} does not tell the models apart. Select models that differ in it, or use model")
    places = xr.Variable(("group", _SETTING), [[group[level] for level in levels] for group in groups.values()])

    def crossed(data: xr.Dataset) -> xr.Dataset:
        data = (
            data.drop_vars(["model", *map(setting_coordinate, view.settings)]).isel(model=places).rename(group="model")
        )
        return data.assign_coords({"model": list(groups), _SETTING: levels})

    return View(crossed(view.dataset), view.whole and View(crossed(view.whole.dataset)))


def sweeps(view: View) -> dict[str, list[int]]:
    """The groups of estimators that differ only in a fixed k, each in the order of k."""
    ks, groups = view.along_estimators("fixed_k", np.nan), dict[tuple[str, str], list[int]]()
    for i in np.argsort(ks)[: np.count_nonzero(ks < np.inf)].tolist():
        name, rest = view.estimators[i], formulas(view.definitions[i])
        shape = json.dumps({key: value for key, value in rest.items() if key != "k"}, sort_keys=True)
        stem = re.sub(r"(?<=\()k=[^,)]*(, )?|, k=[^,)]*", "", name).removesuffix("()")
        groups.setdefault((stem if stem != name else "fixed k", shape), []).append(i)
    return {
        name if name != "fixed k" or shape == "{}" else f"{view.estimators[members[0]]} and others": members
        for (name, shape), members in groups.items()
        # OLS and a single fixed k are two rivals, not a curve.
        if len(set(ks[members])) > (2 if name == "fixed k" else 1)
    }


def against_k(view: View, measure: str = "mse", most: int = _MOST_PANELS) -> Figure:
    """Estimators that choose their own k are level lines."""
    if not (curves := sweeps(view)):
        raise InputError(
            "a plot against k needs estimators with a fixed k. "
            "Add some to the experiment, such as [define.ridge] with k = [0, 0.1, 1, 10]"
        )
    ks = view.along_estimators("fixed_k", np.nan)
    swept = [i for members in curves.values() for i in members]
    shown = series.cast(view, measure, sorted({*range(len(ks))} - {*swept}), taken=len(curves))
    view, figure, panels = _panels(view, None, measure, "k", most)
    measured, named = Series.of(view, measure), [*swept, *shown.looks]
    styles = looks(view.experiment, view.estimators)
    curve_styles = {name: styles[members[-1]] for name, members in curves.items()}  # the first may be OLS
    for axes, (cell,) in panels:
        part = measured[cell]
        series.scale_values(axes, part, named)
        _scale_x(axes, ks[swept], _MARGIN * bool(shown.looks))
        series.draw_rest(axes, np.array(axes.get_xlim()), np.tile(part.values, (2, 1)), shown)
        shares = np.linspace(1 - _MARGIN, 1, len(shown.looks) + 2)[1:-1]
        spots = (axes.transAxes + axes.transData.inverted()).transform(np.c_[shares, shares])[:, :1]
        for spot, (i, style) in zip(spots, shown.looks.items(), strict=True):
            axes.axhline(part.values[i], color=style["color"], linestyle=style["linestyle"], linewidth=0.8)
            series.draw_line(axes, spot, part[[i]], style)
        for name, members in curves.items():
            series.draw_line(axes, ks[members], part[members], curve_styles[name])
    handles = [Line2D([], [], label=label(name, 36), **style) for name, style in curve_styles.items()]
    series.add_legend(figure, handles + series.entries(view, shown, measured.doubtful[:, named]))
    return figure


def _room(axes: Axes) -> float:
    """The characters that fit under a panel."""
    return 92 / axes.get_gridspec().ncols - 2  # type: ignore[union-attr]


def _scale_x(axes: Axes, points: np.ndarray, margin: float = 0) -> None:
    """Logarithmic for values that were chosen to grow by factors, with room for a 0."""
    positive, first, last = np.unique(points[points > 0]), points.min(), points.max()
    if first >= 0 and len(positive) > 2 and np.median(positive) < last / 5:
        ticks = ([0] if first == 0 else []) + series.log_ticks(positive[0], last)
        if first > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=max(0.7, np.log10(last / positive[0]) / 4))
    else:
        ticks = [value for value in MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(first, last) if value <= last]
    longest = max((len(f"{tick:g}") for tick in ticks), default=0)
    step = math.ceil(len(ticks) * (longest + 1) / (_room(axes) * (1 - margin)))
    axes.xaxis.set_major_locator(FixedLocator(ticks[:: step or 1]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(series.tick_names(noise=1e-9 * np.diff(np.unique(points)).min()))
    forward = axes.xaxis.get_transform()
    low, high = forward.transform(np.array([first, last], float))
    ends = np.array([low, high]) + (high - low) * np.array([-0.04, 0.04 + 1.08 * margin / (1 - margin)])
    axes.set_xlim(*forward.inverted().transform(ends))


def _held(view: View, along: str | None, most: int) -> View:
    """Factors are held at a middle value, and at last models are dropped, until there are few enough panels.

    Values that an unfinished study has not reached go first.
    """
    begun = np.nonzero(view.computed.any(axis=1).reshape(view.shape or 1))
    view = view.narrowed(**{name: np.unique(i) for name, i in zip(view.factors, begun, strict=False) if name != along})
    for name, values in reversed(view.factors.items()):
        if name != along and view.cells > most * len(view.factors.get(along or "", [0])):
            kept = list(range(most)) if name == "model" else [int(np.argsort(values)[len(values) // 2])]
            view = view.narrowed(**{name: kept})
    return view


def _panels(
    whole: View, along: str | None, measure: str, x: str, most: int
) -> tuple[View, Figure, Iterator[tuple[Axes, np.ndarray]]]:
    """The view that is shown, and each panel with its cells."""
    view = _held(whole, along, most)
    varying = [name for name, values in view.factors.items() if name != along and len(values) > 1]
    cells = np.arange(view.cells).reshape(view.shape)
    cells = np.moveaxis(cells, list(view.factors).index(along), -1) if along else cells[..., None]
    cells = cells.reshape(-1, cells.shape[-1])

    # In a table of panels, the last factors go across. Each column and each row is then named once.
    splits = [(math.prod(len(view.factors[name]) for name in varying[i:]), i) for i in range(1, len(varying))]
    columns, split = max([each for each in splits if each[0] <= 4 and len(cells) <= 12 * each[0]], default=(0, 0))
    columns = columns or (len(cells) if len(cells) < 4 else min(4, math.ceil(math.sqrt(len(cells)))))
    rows = math.ceil(len(cells) / columns)
    height = min((2.9, 2.2, 1.8, 1.5)[columns - 1], max(8.2 / rows, 1 if split else 1.4))
    figure = new_figure(WIDTH if columns > 1 else 5.5, 0.6 + rows * height)
    title = f"{measure_title(view, measure)} against {x}" + (
        ", with 95% intervals" if f"{measure}_se" in view.dataset else ""
    )
    if view.cells < whole.cells:
        title += f" ({view.cells:,} of {whole.cells:,} cells)"
    series.add_title(figure, view, title, measure)
    levels = {name: series.level_names(view, name) for name in varying}

    def caption(cell: int, names: list[str], width: int) -> list[str]:
        places = dict(zip(view.factors, np.unravel_index(cell, view.shape), strict=True))
        values = {name: levels[name][places[name]] for name in names}
        texts = (text if "=" in text else f"{symbol(name)} = {text}" for name, text in values.items())
        return [folded_label(text, width) for text in texts]

    def panels() -> Iterator[tuple[Axes, np.ndarray]]:
        for i, own in enumerate(cells):
            axes, is_lowest = figure.add_subplot(rows, columns, i + 1), i + columns >= len(cells)
            if i < columns or not split:
                names = caption(own[0], varying[split:], 76 // columns)
                axes.set_title(("\n" if "model" in varying[split:] else ", ").join(names), y=1)
            if split and i % columns == columns - 1:
                names = caption(own[0], varying[:split], 14)
                axes.text(1.04, 0.5, "\n".join(names), transform=axes.transAxes, va="center", size=8)
            axes.tick_params(labelbottom=is_lowest)
            axes.set(xlabel=x if is_lowest else "", ylabel="" if i % columns or rows > 3 else name)
            yield axes, own

    name = series.axis_name(view, measure)
    if rows > 3:
        figure.supylabel(name)
    return view, figure, panels()
