"""Set a published table of MSEs against results."""

import os
import warnings

import numpy as np
import xarray as xr

from ridgedist.errors import InputError
from ridgedist.report.published.draws_of_x import DRAWS, over_draws
from ridgedist.report.published.matching import match
from ridgedist.report.selection import Where, selected
from ridgedist.report.tables.blocks import rounded
from ridgedist.report.tables.grid import Cell, Grid, Number
from ridgedist.report.tables.render import render
from ridgedist.report.view import Results, written
from ridgedist.tabular import read_table
from ridgedist.wording import counted

_WITHIN = 3  # combined standard errors
_WITHIN_DRAWS = 4  # standard deviations between draws of X. Those are skewed, and one odd X moves many values


def compare(
    results: Results,
    table: str | os.PathLike[str],
    replications: int | None = None,
    *,
    where: Where = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> xr.Dataset:
    """The gap between each printed MSE and ours, along `entry`.

    Those that rounding and chance do not explain come first, and then those of the most standard errors.
    `replications` is the paper's count; by default it is taken to be ours. The attributes `within`,
    `median_gap` (in percent) and `summary` sum it up. What matches nothing is named in a warning.
    """
    found = gaps(results, table, replications, where, sheet, decimal)
    if found.attrs["notes"]:
        warnings.warn(f"{table}: {' '.join(found.attrs['notes'])}", stacklevel=2)
    return found


def gaps(
    results: Results,
    table: str | os.PathLike[str],
    replications: int | None,
    where: Where,
    sheet: str | None,
    decimal: str | None,
) -> xr.Dataset:
    if replications is not None and not replications >= 1:
        raise InputError(f"replications: expected the paper's count, 1 or more, not {replications!r}")
    view = selected(results, where)
    found = match(view, read_table(os.fspath(table), sheet, decimal))
    entries = found.cells, found.estimators
    mse, error, ours = (view[name][entries] for name in ("mse", "mse_se", "replications"))
    combined = error * np.sqrt(1 + ours / (replications or ours))
    gap = mse - found.values
    with np.errstate(all="ignore"):
        percent, errors = (np.where(gap == 0, 0, gap / scale) for scale in (abs(found.values) / 100, combined))
    within = abs(gap) <= _WITHIN * np.nan_to_num(combined) + found.units
    centre, spread = over_draws(view, *entries, replications or int(ours.max()))
    allows_for_x = np.isfinite(spread) & (spread > 0) & (found.values > 0)
    with np.errstate(all="ignore"):
        spread = spread * np.sqrt(1 + 1 / DRAWS)  # the centre is estimated too
        errors = np.where(allows_for_x, np.log(centre / found.values) / spread, errors)
        low, high = (centre * np.exp(sign * _WITHIN_DRAWS * spread) + sign * found.units for sign in (-1, 1))
    within |= allows_for_x & (low <= found.values) & (found.values <= high)
    heavy = view.flag("heavy_tail")[entries]
    variables = {
        "printed": found.values,
        "last_digit": found.units,
        "mse": mse,
        "mse_se": error,
        "combined_se": combined,
        "gap_percent": percent,
        "gap_se": errors,
        "within": within,
        "heavy_tail": heavy,
        "failed": view["failed"][entries],
    }
    if allows_for_x.any():
        variables |= {"mse_over_x": centre, "log_sd_over_x": spread}
    places = np.unravel_index(found.cells, view.shape) if view.shape else ()
    coords = {name: np.array(values)[i] for (name, values), i in zip(view.factors.items(), places, strict=True)}
    coords |= {"estimator": np.array(view.estimators)[found.estimators], "row": found.rows}

    median = float(np.median(abs(percent)))
    summary = (
        f"{within.sum():,} of {counted(len(gap), 'printed value')} lie within {_WITHIN} combined standard "
        "errors plus one unit of the last printed digit."
    )
    if doubtful := (heavy & ~within).sum():
        summary += f" Of the others, {doubtful:,} had a heavy tail, so that the error cannot be trusted."
    summary += f" The median gap is {median:.2f}%."
    if allows_for_x.any():
        summary += (
            f" X is fixed, and the paper drew another, so for {counted(allows_for_x.sum(), 'value')} the gap/SE is "
            f"from our geometric mean over {DRAWS} other draws of X, in standard deviations between draws, which are "
            f"typically {np.median(spread[allows_for_x]):.0%}. Up to {_WITHIN_DRAWS} of those count as within."
        )
    if any(view.cell(cell).get("model") in view.models_with_one_x for cell in found.cells[np.isnan(spread)]):
        summary += " Some errors leave out the variation between draws of X, which could not be simulated."
    if replications is None:
        summary += " The paper is taken to have as many replications as ours; --replications gives its own."
    attrs = {"within": int(within.sum()), "median_gap": median, "summary": summary, "notes": found.notes}
    order = np.lexsort((-abs(percent), -abs(errors), within))
    data, labels = ({name: ("entry", values[order]) for name, values in each.items()} for each in (variables, coords))
    return xr.Dataset(data, labels, attrs)


def gaps_table(found: xr.Dataset, format: str, most: int | None) -> str:
    """The `most` worst entries, then the notes and the summary. CSV has every entry, and nothing else."""
    labels = [str(name) for name in found.coords if name != "row"]
    if format == "csv":
        names = [*labels, "row", *map(str, found.data_vars)]
        return render(Grid(names, list(zip(*(found[name].values.tolist() for name in names), strict=True))), format)
    shown = {name: values.values[:most].tolist() for name, values in found.variables.items()}
    rows: list[list[Cell]] = [
        [
            *(written(shown[name][i]) for name in labels),
            Number(_as_printed(printed, shown["last_digit"][i])),
            Number(
                *rounded(shown["mse"][i], shown["mse_se"][i]),
                ("?" if shown["heavy_tail"][i] else "") + ("f" if shown["failed"][i] else ""),
            ),
            Number(f"{shown['gap_percent'][i]:+.1f}"),
            Number(f"{shown['gap_se'][i]:+.1f}"),
            "yes" if shown["within"][i] else "no",
        ]
        for i, printed in enumerate(shown["printed"])
    ]
    title = "Our MSE less the printed one, worst first"
    if len(rows) < found.sizes["entry"]:
        title += f": {len(rows):,} of {found.sizes['entry']:,} (--all lists every one)"
    marks = {
        "heavy_tail": "(?) Its loss has a heavy tail, so the standard error cannot be trusted.",
        "failed": "(f) Failed in some replications, which are left out.",
    }
    notes = [meaning for name, meaning in marks.items() if any(shown[name])]
    notes += [*found.attrs["notes"], found.attrs["summary"]]
    header = [*labels, "printed", "ours (SE)", "gap %", "gap/SE", "within"]
    return render(Grid(header, rows, title, notes, len(labels)), format)


def _as_printed(value: float, unit: float) -> str:
    """With its trailing zeros, which say how closely it is known."""
    places = round(-np.log10(unit))
    return f"{value:.{places}f}" if 0 <= places <= 12 else written(value)
