"""The figure of a worst case: each estimator's ratio against the signal, and its confirmed worst ratio."""

import json
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, NullLocator

from ridgedist.errors import InputError
from ridgedist.report.plots import series
from ridgedist.report.plots.figures import COLOURS, folded_label, label, looks, new_figure
from ridgedist.report.plots.series import WIDTH, Cast, Series
from ridgedist.report.view import described
from ridgedist.report.worst import at_worst, by_design, ratio_name, rivals
from ridgedist.wording import counted

_MOST_DOTS = 100
_MOST_OWN = 3
_GREY: dict[str, Any] = {"color": "#888888", "marker": "o"}


def worst_figure(found: xr.Dataset) -> Figure:
    study, names = json.loads(found.attrs["experiment"]), found.estimator.values.tolist()
    ratios = at_worst(found, "worst_ratio")
    order = [i for i in rivals(found) if np.isfinite(ratios[i])]
    if not order:
        raise InputError("there is nothing to plot: no estimator has a finite worst ratio")
    own = [i for i in order if names[i] in study["define"]][:_MOST_OWN]
    styles = looks(study, names)
    others = [i for i in order if i not in own]
    spread = np.linspace(0, len(others) - 1, min(len(others), len(COLOURS) - 1 - len(own))).round().astype(int)
    named = sorted({*own, *(others[place] for place in spread)}, key=order.index)  # from the mildest to the worst
    shown = Cast({i: styles[i] for i in named}, [i for i in order if i not in named], [], [])
    dotted = (
        order if len(order) <= _MOST_DOTS else [i for i in order if i in {*order[: _MOST_DOTS - len(COLOURS)], *named}]
    )

    rows = 0.4 + len(dotted) * (0.2 if len(dotted) < 20 else 0.105)
    figure = new_figure(WIDTH, 3.6 + rows)
    above, below = figure.subplots(2, height_ratios=[2.5, rows])
    _draw_curves(above, found, shown)
    _draw_dots(below, found, dotted, shown)
    held = {str(name): found[name].item() for name in found.worst_ratio.dims[:-1] if found.sizes[name] == 1}
    figure.suptitle(folded_label(": ".join(filter(None, [f"Worst {ratio_name(found)}", described(held, True)])), 80))
    above.set_title("At each signal-to-noise ratio, in the worst direction of beta and the worst design", loc="left")
    part = f" ({len(dotted)} of {len(order):,} estimators)" if len(dotted) < len(order) else ""
    below.set_title(f"At the worst point, on fresh draws, with 95% intervals{part}", loc="left")

    handles = [Line2D([], [], label=label(names[i], 36), **style) for i, style in shown.looks.items()]
    handles.append(series.key(label(found.attrs["baseline"], 36), color="black", linestyle="-", linewidth=0.8))
    if shown.others:
        handles.append(series.key(counted(len(shown.others), "other"), color="#c8c8c8", linestyle="-"))
    if _doubtful(found)[dotted].any():
        handles.append(series.key("heavy tail or failures", marker="o", markerfacecolor="white"))
    if absent := [names[i] for i in rivals(found) if i not in order]:
        handles.append(series.key(label(f"no finite value: {', '.join(absent)}", 36)))
    series.add_legend(figure, handles)
    return figure


def _doubtful(found: xr.Dataset) -> np.ndarray:
    return at_worst(found, "heavy_tail") | at_worst(found, "own_failures")


def _scale(axes: Axes, values: np.ndarray, which: str) -> None:
    """So that the baseline's 1 is in sight too."""
    values = np.append(values[np.isfinite(values)], 1)
    series.scale_values(axes, Series(values, 0 * values, values < 0), list(range(len(values))), which)
    (axes.axhline if which == "y" else axes.axvline)(1, color="black", linewidth=0.8, zorder=1.5)


def _draw_curves(axes: Axes, found: xr.Dataset, shown: Cast) -> None:
    signals, curves = found.signal_to_noise.values, np.fmax.reduce(by_design(found, "highest_ratio"), axis=0).T
    _scale(axes, curves[:, list(shown.looks)], "y")
    series.draw_rest(axes, signals, curves, shown)
    for i, style in shown.looks.items():
        axes.plot(signals, curves[:, i], **style, markersize=3.5)
    axes.set(xscale="log", xlim=(signals[0] / 1.2, signals[-1] * 1.2), xlabel="signal-to-noise ratio", ylabel="ratio")
    axes.xaxis.set_major_locator(FixedLocator(series.log_ticks(signals[0], signals[-1]) or signals))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(series.tick_names())


def _draw_dots(axes: Axes, found: xr.Dataset, order: list[int], shown: Cast) -> None:
    ratios, doubtful = at_worst(found, "worst_ratio"), _doubtful(found)
    half = np.where(doubtful, np.nan, series.Z * at_worst(found, "worst_ratio_se"))
    _scale(axes, np.r_[ratios[order], (ratios + half)[order]], "x")
    rows = np.arange(len(order))
    axes.set_yticks(rows, [label(name, 30) for name in found.estimator.values[order].tolist()])
    axes.set(ylim=(len(order) - 0.4, -0.6), xlabel="ratio")
    axes.tick_params(axis="y", labelsize=7.5 if len(order) < 20 else 6.5)
    axes.grid(axis="y", color="#ececec", linewidth=0.5)
    axes.hlines(rows, (ratios - half)[order], (ratios + half)[order], color="#555555")
    for row, i in enumerate(order):
        style: dict[str, Any] = shown.looks.get(i, _GREY) | {"linestyle": "none"}
        axes.plot(ratios[i], row, **style, markerfacecolor="white" if doubtful[i] else style["color"])
