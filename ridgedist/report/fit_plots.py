"""The plots of a fit: the ridge trace, and the estimate of f(u)."""

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ridgedist.errors import InputError
from ridgedist.fitting.prediction import ridge_trace
from ridgedist.report.fits import flagged
from ridgedist.report.plots.figures import label, look, new_figure, style

_NAMED = 16  # lines in a legend
_MARKED = 150  # values of k on a trace
_POINTS = 5000
_TRACED = 1000  # predictors on a trace


def trace_plot(fit: xr.Dataset) -> Figure:
    """The scaled ridge coefficients against k, with each rule's k marked."""
    ks = dict(zip(fit.estimator.values.tolist(), fit.k.values.tolist(), strict=True))
    reasons = {name: "no single k" if np.isnan(k) else f"k = {k:g}" for name, k in ks.items() if not 0 < k < np.inf}
    reasons |= {name: "not ridge" for name, k in ks.items() if name not in reasons and not _is_on_trace(fit, name, k)}
    for name, base in zip(ks, fit.base_fit.values.tolist(), strict=True):
        if base != fit.attrs["base_fit"] and reasons.get(name) == "not ridge":
            reasons[name] = "another base fit"
    reasons |= {name: status.partition(":")[0] for name, status in flagged(fit).items()}
    marked = sorted((k, name) for name, k in ks.items() if name not in reasons)
    if len(marked) > _MARKED:
        raise InputError(f"a ridge trace can mark {_MARKED} values of k at most. Choose fewer estimators")
    lam = fit.eigenvalue.values
    ends = [lam[-1] / 50, lam[0] * 5, *(k for k, _ in marked)]
    grid = np.geomspace(min(ends) / 2, max(ends) * 2, 400)
    shown = fit
    if fit.sizes["predictor"] > _TRACED:
        sizes = np.abs(ridge_trace(fit, grid[::20]).values).max(axis=0)
        shown = fit.isel(predictor=np.sort(np.argsort(-sizes, kind="stable")[:_TRACED]))
    trace = ridge_trace(shown, grid).values
    named = set(np.argsort(-np.abs(trace).max(axis=0), kind="stable")[:_NAMED])
    with style():
        figure = new_figure(max(6.5, 2 + 0.12 * len(marked)), 4.4)
        axes = figure.add_subplot(xscale="log", xlim=grid[[0, -1]], xlabel="k", ylabel="coefficient of the scaled X")
        axes.axhline(0, color="0.6", linewidth=0.5)
        for i, j in enumerate(sorted(named)):
            axes.plot(grid, trace[:, j], label=label(shown.predictor.values[j], 30), **_line(i))
        axes.plot(grid, np.delete(trace, list(named), axis=1), color="0.8", linewidth=0.6, zorder=1)
        _mark(axes, marked)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), title="largest" if trace.shape[1] > _NAMED else None)
        groups = [
            f"{', '.join(label(name) for name in reasons if reasons[name] == reason)} ({reason})"
            for reason in dict.fromkeys(reasons.values())
        ]
        base = "" if fit.attrs["base_fit"] == "least-squares" else f" Base fit: {label(fit.attrs['base_fit'], 80)}."
        if fit.attrs["base_fit"].startswith("penalised, "):
            base += " The trace holds W as it is there, and is approximate elsewhere."
        if shown is not fit:
            base += f" Only the {_TRACED:,} largest coefficients are drawn."
        _caption(figure, f"{fit.attrs['convention']}.{base}" + (f" Not marked: {'; '.join(groups)}." if groups else ""))
    return figure


def _is_on_trace(fit: xr.Dataset, name: str, k: float) -> bool:
    """Estimators such as KL have a k, but shrink by another factor than ridge's."""
    own, ridge = (fit.coef.sel(estimator=name) * fit.x_scale).values, ridge_trace(fit, k).values[0]
    return bool(np.abs(own - ridge).max() <= 1e-10 * np.abs(ridge).max())


def _mark(axes: Axes, marked: list[tuple[float, str]]) -> None:
    """A line at each k, led to a name above the axes. Names move apart just enough not to touch."""
    low, high = np.log(axes.get_xlim())
    at = (np.log([k for k, _ in marked]) - low) / (high - low)
    steps = np.arange(len(marked)) * min(0.025, 1 / max(len(marked), 1))
    packed = at - steps
    apart = (np.maximum.accumulate(packed) + np.minimum.accumulate(packed[::-1])[::-1]) / 2
    places = np.clip(apart, 0, 1 - steps.max(initial=0)) + steps
    line: dict[str, Any] = {"color": "0.55", "linewidth": 0.5}
    for (_, name), x, place in zip(marked, at, places, strict=True):
        axes.plot([x, x, place], [0, 1, 1.07], transform=axes.transAxes, clip_on=False, zorder=0, **line)
        axes.text(
            place,
            1.08,
            label(name, 24),
            transform=axes.transAxes,
            rotation=90,
            ha="center",
            va="bottom",
            size=7,
        )


def smooth_plot(fit: xr.Dataset) -> Figure:
    """Each estimator's estimate of f(u), over the partial residuals of the unshrunk fit."""
    if "smooth" not in fit:
        raise InputError("there is no f(u) to plot. Fit with u and a difference")
    shown = fit.drop_sel(estimator=list(flagged(fit)))
    u, step = fit.observed_u.values, -(-fit.attrs["n"] // _POINTS)
    some = np.argsort(u)[::step]
    with style():
        figure = new_figure(6.5, 4)
        axes = figure.add_subplot(xlabel=label(fit.u.attrs["long_name"]), ylabel="f")
        size = np.clip(40 / len(some) ** 0.5, 1.5, 6)
        axes.plot(u[some], fit.partial_residual[some], ".", color="0.75", markersize=size, markeredgewidth=0)
        for i, (name, curve) in enumerate(zip(shown.estimator.values[:_NAMED], shown.smooth.values, strict=False)):
            axes.plot(fit.u, curve, label=label(name, 30), **_line(i))
        if count := shown.sizes["estimator"]:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), title=f"first {_NAMED}" if count > _NAMED else None)
        _caption(
            figure,
            f"Points: {label(fit.attrs['response'])} less X times the unshrunk coefficients"
            + (f", for one row in {step}" if step > 1 else "")
            + ". Lines: the same for each estimator, smoothed.",
        )
    return figure


def _line(i: int) -> dict[str, Any]:
    """With no markers, which would pass for data or for chosen values of k."""
    return look(i) | {"marker": ""}


def _caption(figure: Figure, text: str) -> None:
    lines = textwrap.fill(text, int(17 * figure.get_figwidth()), max_lines=5)
    figure.supxlabel(lines, size=7, x=0.01, ha="left")
