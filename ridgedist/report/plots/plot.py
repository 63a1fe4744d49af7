"""`ridgedist plot`."""

import os

import numpy as np
from matplotlib.figure import Figure

from ridgedist.errors import InputError, unknown
from ridgedist.report import worst
from ridgedist.report.baseline import ratio_measure
from ridgedist.report.plots.curves import against_factor, against_k, sweeps
from ridgedist.report.plots.figures import DPI, image_format, save, style
from ridgedist.report.plots.overview import dots, nested_loop, winners
from ridgedist.report.plots.worst import worst_figure
from ridgedist.report.selection import Names, Where, about, coordinate, selected
from ridgedist.report.tables.blocks import check_measure
from ridgedist.report.view import Results, View
from ridgedist.worstcase.folder import is_worst_case

_KINDS = ("lines", "nested", "winners")


def plot(
    results: Results,
    kind: str = "lines",
    *,
    x: str | None = None,
    measure: str | None = None,
    where: Where = None,
    estimators: Names = None,
    baseline: str | None = None,
    out: str | os.PathLike[str] | None = None,
    dpi: int = DPI,
) -> Figure:
    """A matplotlib figure, which with `out` is also saved as PDF, SVG or PNG.

    The measure is the study's criterion unless given. Of one with a value for each coefficient, `where` picks one.
    "lines" is the measure against `x`: a factor, a model's setting such as p, or "k".
    "nested" is a nested-loop plot of every cell, and "winners" a map of each cell's best estimator.
    A single cell, with no k to plot against, gives a dot for each estimator. With `baseline`, the plot
    shows ratios to that estimator. The results may also be a worst case, which has one figure.
    """
    if kind not in _KINDS:
        raise unknown("kind of plot", kind, _KINDS)
    if x is not None and kind != "lines":
        raise InputError(f"a plot of the kind {kind!r} shows every factor. Leave out x")
    if not 30 <= dpi <= 1200:
        raise InputError(f"dpi: expected a number from 30 to 1200, not {dpi!r}")
    if out is not None:
        image_format(out)
    if is_worst_case(results):
        if kind != "lines" or x or measure or baseline:
            raise InputError("a worst case has one figure. Leave out kind, x, measure and baseline")
        with style():
            figure = worst_figure(worst.selected(results, where, estimators))
    else:
        view = selected(results, where, estimators, baseline)
        with about(results), style():
            figure = _figure(view, kind, x, measure or (ratio_measure(view) if baseline else view.criterion))
    if out is not None:
        save(figure, out, dpi)
    return figure


def _figure(view: View, kind: str, x: str | None, measure: str) -> Figure:
    if kind == "winners" and measure != view.criterion:
        raise InputError(f"winners are judged by {view.criterion}. Leave out the measure")
    check_measure(view, measure)
    if view[measure].ndim > 2:
        if view.dataset.sizes["coefficient"] > 1:
            other = "plot squared_bias" if measure == "bias" else "make a table"
            raise InputError(
                f"{measure} has a value for each coefficient. Select one, as with --where coefficient=1, or {other}"
            )
        view = view.narrowed(coefficient=0)
    if not np.isfinite(view[measure]).any():
        cause = "has been computed yet" if not view.computed.any() else f"has a finite value of {measure}"
        raise InputError(f"there is nothing to plot: none of these entries {cause}. Select others")
    if kind == "winners" and len(view.estimators) < 2:
        raise InputError("a map of winners takes two estimators or more. Select more, or another kind of plot")
    x = x or _default_x(view)
    if kind == "winners":
        return winners(view)
    if kind == "nested" or x is None:
        return nested_loop(view, measure) if view.cells > 1 else dots(view, measure)
    if x.strip().lower() == "k":
        return against_k(view, measure)
    return against_factor(view, coordinate(view, x), measure)


def _default_x(view: View) -> str | None:
    varying = (name for name in ("rho", "n", "sigma2", "model") if len(view.factors.get(name, ())) > 1)
    # Fixed k's with names of their own are rivals, whose names a curve would hide.
    is_swept = any("(" in view.estimators[members[-1]] for members in sweeps(view).values())
    return "k" if is_swept else next(varying, None)
