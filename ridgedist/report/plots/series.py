"""What the plots share: which estimators stand out, the axis of values, titles and the legend."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from ridgedist.report.plots.figures import COLOURS, folded_label, label, looks
from ridgedist.report.ranks import own_rules, standings
from ridgedist.report.tables.blocks import errors_of, heavy_in, measure_title
from ridgedist.report.view import View, described, written
from ridgedist.wording import counted

WIDTH = 7.0  # inches: a page's line
Z = 1.96

_OTHERS: dict[str, Any] = {"color": "#c8c8c8", "linewidth": 0.4}
_ORACLES: dict[str, Any] = {"color": "#777777", "linewidth": 0.7, "linestyle": ":"}
_ARROW: dict[str, Any] = {"marker": r"$\uparrow$", "markersize": 7, "markeredgewidth": 0.3, "linestyle": "none"}
_MOST_VECTOR_POINTS = 20_000
_OFF_SCALE = 100  # times the largest value that is trusted


@dataclass(frozen=True)
class Series:
    """A measure as plots take it. Arrays are (cell, estimator), or a part of that."""

    values: np.ndarray  # NaN unless finite
    half: np.ndarray  # of the 95% interval; NaN where there is none to trust
    doubtful: np.ndarray

    @classmethod
    def of(cls, view: View, measure: str) -> "Series":
        values = np.where(np.isfinite(view[measure]), view[measure], np.nan)
        doubtful = (heavy_in(view, measure) | view.own_failures) & ~np.isnan(values)
        return cls(values, np.where(doubtful, np.nan, Z * errors_of(view, measure)), doubtful)

    def __getitem__(self, places: Any) -> "Series":
        return Series(self.values[places], self.half[places], self.doubtful[places])


@dataclass(frozen=True)
class Cast:
    """The estimators that have a look of their own, those that are grey, and those with nothing to draw."""

    looks: dict[int, dict[str, Any]]
    others: list[int]
    oracles: list[int]
    absent: list[int]


def cast(view: View, measure: str, among: list[int] | None = None, taken: int = 0) -> Cast:
    """All if they are few, else the baseline, the user's and the first in rank. `taken` curves come on top."""
    among = list(range(len(view.estimators))) if among is None else among
    has_values = np.isfinite(view[measure]).any(axis=0)
    most, named = max(len(COLOURS) - taken, 1), among
    if len(among) > most:
        allowed = set(among)
        ranked = [i for i in standings(view).places.tolist() if i in allowed]
        named = [
            i
            for i in dict.fromkeys([*view.baseline, *own_rules(view, ranked), *ranked, *among])
            if i in allowed and has_values[i]
        ]
    styles = looks(view.experiment, view.estimators)
    chosen = {place: styles[place] for place in named[:most] if has_values[place]}
    rest = [i for i in among if i not in chosen and has_values[i]]
    others, oracles = ([i for i in rest if view.oracle[i] == kind] for kind in (False, True))
    return Cast(chosen, others, oracles, [i for i in among if not has_values[i]])


def draw_rest(axes: Axes, x: np.ndarray, values: np.ndarray, shown: Cast) -> None:
    """The grey lines. `values` is (point, estimator)."""
    if len(x) == 1:
        x, values = x + np.array([-0.1, 0.1]), values.repeat(2, axis=0)
    for places, style in ((shown.others, _OTHERS), (shown.oracles, _ORACLES)):
        if places:
            lines = np.stack(np.broadcast_arrays(x, values[:, places].T), axis=-1)
            is_many = lines.size > 2 * _MOST_VECTOR_POINTS
            axes.add_collection(LineCollection(list(lines), zorder=1, rasterized=is_many, **style), autolim=False)


def draw_line(axes: Axes, x: np.ndarray, line: Series, style: dict[str, Any], among: int = 1) -> None:
    """With its 95% interval. A doubtful point is hollow, and has none. Scale the axis first."""
    low, high, has = line.values - line.half, line.values + line.half, np.pad(np.isfinite(line.half), 1)
    if has.any():
        axes.fill_between(x, low, high, color=style["color"], alpha=min(0.15, 0.6 / among), linewidth=0)
    if (alone := has[1:-1] & ~has[:-2] & ~has[2:]).any():  # a band needs two points
        axes.vlines(x[alone], low[alone], high[alone], color=style["color"], alpha=0.4, linewidth=3)
    axes.plot(x, line.values, **style, markersize=3.5 if len(x) < 25 else 2)
    draw_doubts(axes, x, line, style | {"markersize": 4.5})


def draw_doubts(axes: Axes, x: np.ndarray, line: Series, style: dict[str, Any]) -> None:
    """Hollow markers, and an arrow at the top for each value that is off the scale."""
    top = axes.get_ylim()[1]
    hollow: dict[str, Any] = style | {"linestyle": "none", "markerfacecolor": "white"}
    if line.doubtful.any():
        axes.plot(x[line.doubtful], line.values[line.doubtful], **hollow)
    if (above := line.values > top).any():
        axes.plot(x[above], [top] * above.sum(), color=style["color"], clip_on=False, in_layout=False, **_ARROW)


def scale_values(axes: Axes, series: Series, named: list[int], which: str = "y") -> None:
    """Logarithmic where the range is wide. A huge doubtful value goes off the top, and flattens no other.

    Of the estimators that are not `named`, only the least value must be in sight: it may be the cell's best.
    """
    own, axis = series[..., named], axes.yaxis if which == "y" else axes.xaxis
    if np.isnan(own.values).all():
        own = series
    if not (seen := ~np.isnan(own.values)).any():
        axis.set_major_locator(NullLocator())
        return
    if (trusted := np.max(own.values, where=seen & ~own.doubtful, initial=0)) > 0:
        seen &= own.values / _OFF_SCALE <= trusted
    values, half = own.values[seen], np.nan_to_num(own.half[seen])
    low, high = np.nanmin(series.values), (values + half).max()
    least = np.min(values, where=values > 0, initial=np.inf)
    if low == 0 and 30 * least < high < 1e280:  # such as mean k's, among which is the 0 of OLS
        least = max(least, high / 1e12)
        getattr(axes, f"set_{which}scale")("symlog", linthresh=least, linscale=np.log10(high / least) / 6)
        axes.set(**{f"{which}lim": (-least / 4, high * (high / least) ** 0.05)})
        axis.set_major_locator(FixedLocator([0, *log_ticks(least, high)]))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(tick_names())
    elif low > 0 and high > 5 * low:
        high = min(high, 1e280)  # room for the margin
        margin = min(high**0.05 / low**0.05, 10)
        axes.set(**{f"{which}scale": "log", f"{which}lim": (low / margin, high * margin)})
        axis.set_major_locator(FixedLocator(log_ticks(low / margin, high * margin)))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(tick_names())
    else:
        low = min(low, (values - half).min())
        margin = max(0.06 * (high - low), 1e-9 * abs(high)) if high > low else 0.1 * abs(high) or 1
        axes.set(**{f"{which}lim": (low - margin, high + margin)})
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(tick_names(noise=1e-9 * margin))
    axis.grid(color="#ececec", linewidth=0.5)
    axes.set_axisbelow(True)


def log_ticks(low: float, high: float) -> list[float]:
    """Round values, as many as a small panel has room for."""
    powers = range(math.floor(math.log10(low)), min(math.ceil(math.log10(high)), 307) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = [value for power in powers for step in steps if low <= (value := step * 10.0**power) <= high]
        if len(ticks) < 6:
            break
    return ticks[:: math.ceil(len(ticks) / 6) or 1]


def tick_names(noise: float = 0) -> FuncFormatter:
    """Plain numbers, which matplotlib draws much faster than powers of ten. One within `noise` of 0 is 0."""

    def name(value: float, _: object) -> str:
        digits, _, power = f"{value if abs(value) > noise else 0:.10g}".partition("e")
        if abs(value) >= 1e6 and not power:
            digits, _, power = f"{value:.9e}".partition("e")
            digits = digits.rstrip("0").rstrip(".")
        return f"{digits}e{int(power)}" if power else digits

    return FuncFormatter(name)


def level_names(view: View, factor: str) -> list[str]:
    """A factor's values. The models of one sweep go by what differs: p=4 for six(p=4)."""
    names = list(map(written, view.factors[factor]))
    stems = {name.partition("(")[0] for name in names}
    if len(names) > len(stems) == 1 and all("(" in name and name.endswith(")") for name in names):
        return [name.partition("(")[2][:-1] for name in names]
    return names


def add_title(figure: Figure, view: View, text: str, measure: str | None = None) -> None:
    """Under it stand the factors that do not vary. The figure grows by its height."""
    held = described({name: values[0] for name, values in view.factors.items() if len(values) == 1}, symbols=True)
    remarks = {
        "infinite values are not drawn": measure and np.isinf(view[measure]).any(),
        "unfinished": view.unfinished.any(),
        "one draw of each fixed X": view.models_with_one_x,
        "where the base fit exists": view.no_base_fit.any(),
    }
    held = ", ".join(filter(None, [held, *(remark for remark, applies in remarks.items() if applies)]))
    title = "\n".join(folded_label(line, int(11.5 * figure.get_figwidth()), 2) for line in (text, held) if line)
    figure.suptitle(title)
    figure.set_figheight(figure.get_figheight() + 0.17 * (title.count("\n") + 1))


def axis_name(view: View, measure: str) -> str:
    return label("MSE ratio" if measure == "ratio" else measure_title(view, measure))


def estimator_name(view: View, place: int) -> str:
    return label(view.estimators[place] + (" (oracle)" if view.oracle[place] else ""), 36)


def key(text: str, **style: Any) -> Line2D:
    """An entry of a legend that stands for no estimator."""
    style = {"linestyle": "none", "color": "#555555", "markersize": 5, **style}
    return Line2D([], [], label=text, **style)


def entries(view: View, shown: Cast, doubtful: np.ndarray) -> list[Line2D]:
    """The legend's lines. `doubtful` covers the points that are marked."""
    lines = [Line2D([], [], label=estimator_name(view, i), **style) for i, style in shown.looks.items()]
    for places, noun, style in ((shown.others, "other", _OTHERS), (shown.oracles, "oracle", _ORACLES)):
        if places:
            lines.append(key(counted(len(places), noun), **{"linestyle": "-", **style, "linewidth": 1}))
    if doubtful.any():
        lines.append(key("heavy tail or failures", marker="o", markerfacecolor="white"))
    if shown.absent:
        lines.append(key(label("no finite value: " + ", ".join(view.estimators[i] for i in shown.absent), 36)))
    return lines


def add_legend(figure: Figure, handles: list[Any]) -> None:
    """Under the plot. The figure grows by its height."""
    if any(line.get_marker() == _ARROW["marker"] for axes in figure.axes for line in axes.lines):
        handles = [*handles, key("off the scale", **_ARROW)]
    width, height = figure.get_size_inches()
    sizes = [0.62 + 0.075 * len(handle.get_label()) for handle in handles]

    def fits(rows: int) -> bool:  # a legend fills column by column
        return sum(map(max, np.array_split(sizes, math.ceil(len(sizes) / rows)))) <= width

    if handles:
        rows = next((rows for rows in range(1, len(sizes)) if fits(rows)), len(sizes))
        figure.set_size_inches(width, height + 0.19 * rows)
        figure.legend(
            handles=handles, loc="outside lower center", ncols=math.ceil(len(sizes) / rows), columnspacing=1.4
        )
