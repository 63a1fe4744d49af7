"""The grid, and the cells that it makes with each model."""

import logging
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from ridgedist.errors import InputError, at
from ridgedist.experiment import wide
from ridgedist.experiment.keys import convert, table
from ridgedist.experiment.model_keys import MAX_NARROW_P
from ridgedist.experiment.models import Resolved
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.tree import Node, symbol
from ridgedist.models.design import Cell as Cell
from ridgedist.models.design import CellKey as CellKey
from ridgedist.models.design import Design
from ridgedist.models.errors import Contaminated
from ridgedist.models.model import Model
from ridgedist.models.predictors import Given, Outliers, outlying_rows

log = logging.getLogger("ridgedist")

_LEAST_NOISE = 1e-9
_FARTHEST_MEAN = 1e5  # standard deviations. Cross products then keep six digits of the spread
MAX_CELLS = 200_000
MAX_N = 10**9
MAX_ROWS = 10**7  # n, where rows are drawn
MAX_HELD = 2 * 10**8  # n p, where X is held

Grid = dict[str, tuple[Any, ...]]

_FACTORS = {
    "n": (Annotated[int, Meta(ge=2, le=MAX_N)], f"whole numbers from 2 to {MAX_N:,}"),
    "rho": (Annotated[float, Meta(ge=0, lt=1)], "numbers in [0, 1)"),
    "sigma2": (Annotated[float, Meta(gt=0)], "numbers above 0"),
}


def resolve_grid(written: Any, models: Sequence[Resolved]) -> Grid:
    """Each factor's values, in ascending order."""
    with at("grid"):
        given = dict(table(written, _FACTORS))
    files = {each.model.predictors.rows for each in models if isinstance(each.model.predictors, Given)}
    if len(files) > 1:
        raise InputError(f"models: given X of {min(files)} and {max(files)} rows cannot share one n. Split the study")
    if all(isinstance(each.model.predictors, Given) for each in models):
        given.setdefault("n", list(files))
    grid = {}
    for key, (kind, wanted) in _FACTORS.items():
        with at(f"grid.{key}"):
            if key != "n" and key not in given:
                continue
            listed = given.get(key, [])
            values = sorted(
                convert(value, kind, wanted) for value in (listed if isinstance(listed, list) else [listed])
            )
            # So that .sel(rho=0.8) finds what np.arange(0.7, 1, 0.1) makes.
            values = values if key == "n" else [float(f"{value:.15g}") for value in values]
            if not values:
                raise InputError(f"it is missing or empty. Under [grid], give {wanted}")
            if repeated := [a for a, b in zip(values, values[1:], strict=False) if a == b]:  # noqa: RUF007
                raise InputError(f"{repeated[0]} is listed twice. Remove one")
            if key == "rho" and values[-1] > 1 - 1e-10:
                raise InputError(f"{values[-1]} is 1 but for rounding. Stay at or below 0.9999999999")
            grid[key] = tuple(values)
    cells = len(models) * int(np.prod([len(values) for values in grid.values()], dtype=object))
    if cells > MAX_CELLS:
        raise InputError(f"grid: it makes {cells:,} cells, and the limit is {MAX_CELLS:,}. Split the study")
    return grid


def describe(cell: CellKey, grid: Grid) -> str:
    return ", ".join(f"{key}={value}" for key, value in zip(("model", *grid), cell, strict=True))


def designs(name: str, resolved: Resolved, grid: Grid, seed: int) -> list[tuple[Design, list[Cell]]]:
    """A model's cells, checked, and grouped by the design that they share."""
    model = resolved.model
    formulas = {key: getattr(model, key) for key in ("error_variance", "x_scale", "signal_to_noise")}
    used = {name for formula in formulas.values() if formula for name in formula.inputs}
    for factor in ("rho", "sigma2"):
        if factor not in grid and (factor in used or (factor == "rho" and model.predictors.uses_rho)):
            raise InputError(f"it uses {factor}, which the grid lacks. Add {factor} under [grid]")
    cells = list(product([name], *grid.values()))
    variance, x_scale, signal_to_noise = (_values(key, node, model, cells, grid) for key, node in formulas.items())
    if not model.standardise:
        variance = variance * model.errors.natural_variance
    beta_scale = np.ones(len(cells))
    if model.signal_to_noise:
        beta_scale = np.sqrt(signal_to_noise * (1 if model.family else variance)) / x_scale
    largest = np.abs(model.coefficients).max() if isinstance(model.coefficients, tuple) else 1
    signal = x_scale * (beta_scale if model.signal_to_noise else largest)
    for i in np.flatnonzero(np.sqrt(variance) < _LEAST_NOISE * signal)[:1]:
        raise InputError(
            f"at {describe(cells[i], grid)} the errors are under {_LEAST_NOISE:g} of x_scale times beta, "
            "so rounding would swamp the loss. Raise the error variance"
        )
    numbers = variance.tolist(), x_scale.tolist(), beta_scale.tolist()
    groups: dict[tuple[int, float], list[Cell]] = {}
    for cell in map(Cell, cells, *numbers):
        groups.setdefault((cell.key[1], cell.key[2] if model.predictors.uses_rho else 0.0), []).append(cell)
    found = [(Design(model, n, rho, seed), members) for (n, rho), members in groups.items()]
    found.sort(key=lambda pair: pair[0].rho)  # neighbours then share their covariance's factor
    for design in {design.n: design for design, _ in found}.values():
        with at(f"cell n={design.n}, p={model.p}"):
            if isinstance(model.predictors, Given):
                _check_file(design, model.predictors.x, resolved.columns)
            if design.is_wide:
                wide.check_design(design)
            else:
                _check_size(design)
            _check_formulas(design)
            _say_if_no_row_is_outlying(name, design)
    return found


def _values(key: str, formula: Node | None, model: Model, cells: list[CellKey], grid: Grid) -> np.ndarray:
    """A model's formula in each of its cells."""
    if formula is None:
        return np.ones(len(cells))
    columns = {factor: np.array([[cell[i] for cell in cells]], float) for i, factor in enumerate(grid, 1)}
    given = {symbol(name): value for name, value in (columns | {"p": np.full((1, 1), float(model.p))}).items()}
    values = np.broadcast_to(evaluate([formula], given)[0][0], len(cells))
    for i in np.flatnonzero(~((values >= 1e-100) & (values <= 1e100)))[:1]:
        raise InputError(f"{key}: it is {values[i]:g} at {describe(cells[i], grid)}. It must be from 1e-100 to 1e100")
    return values


def _say_if_no_row_is_outlying(name: str, design: Design) -> None:
    for key, law in (("x_outliers", design.model.x_outliers), ("errors", design.model.errors)):
        if isinstance(law, Outliers | Contaminated) and law.fraction and not outlying_rows(law.fraction, design.n):
            message = "models.%s: %s: a fraction of %g rounds to no rows at n = %d, so those cells have no outliers."
            log.warning(message, name, key, law.fraction, design.n)


def _check_size(design: Design) -> None:
    model, n = design.model, design.n
    if model.p > MAX_NARROW_P:
        raise InputError(f"with more rows than predictors, p may be {MAX_NARROW_P} at most. Lower p, or n")
    if model.redraw and n < model.p + model.intercept + 1:
        raise InputError(f"a redrawn X needs more rows than its {model.p} columns, whatever is restricted")
    if n > MAX_ROWS and not (design.has_wishart_products and design.has_normal_errors):
        raise InputError(f"this model draws every row, so n may be {MAX_ROWS:,} at most")
    if not model.redraw and n * model.p > MAX_HELD:
        raise InputError(f"a fixed X may hold {MAX_HELD:,} numbers at most. Lower n, or set redraw = true")
    if (model.fit or not design.is_linear_in_errors) and n * model.p > MAX_HELD:
        raise InputError(f"this model's fit needs all of X, so n p may be {MAX_HELD:,} at most")
    if model.redraw and model.predictors.has_mean and not (model.intercept or design.order):
        root = np.linalg.cholesky(model.predictors.covariance_at(model.drawn_columns, design.rho))
        if np.linalg.norm(np.linalg.solve(root, model.predictors.means(model.drawn_columns))) > _FARTHEST_MEAN:
            raise InputError(
                f"predictors: the mean is over {_FARTHEST_MEAN:,.0f} standard deviations from 0, so rounding would "
                "swamp X'X. Set intercept = true or redraw = false, or move the mean"
            )


def _check_formulas(design: Design) -> None:
    if design.has_residuals and design.df is not None and not 0 < design.df < np.inf:
        raise InputError(f"df is {design.df:g}, but must be above 0. Raise n, or change df")
    if design.model.smooth is not None:
        for i in np.flatnonzero(~np.isfinite(design.smooth()))[:1]:
            raise InputError(
                f"smooth is not finite at u = {(i + 0.5) / design.n:g}. It must be, at each u = (i - 0.5)/n"
            )


def _check_file(design: Design, x: np.ndarray, names: Sequence[str]) -> None:
    model = design.model
    if len(x) != design.n:
        raise InputError(f"the file has {len(x)} rows, so the grid's n must be {len(x)}. For other n, split the study")
    loses_level = model.intercept or model.shrunk_intercept or design.order
    for j in np.flatnonzero(np.ptp(x, axis=0) == 0).tolist():
        is_lost = loses_level or x[0, j] == 0
        if (is_lost and (model.scale != "none" or not design.is_wide)) or (j == 0 and design.law.strength):
            raise InputError(f"column {names[j]!r} is constant. Leave it out of `columns`, and set intercept = true")
    if design.is_wide:
        return
    if loses_level:
        x = x - x.mean(axis=0)
    for j in np.flatnonzero(np.abs(np.diag(np.linalg.qr(x / np.linalg.norm(x, axis=0), mode="r"))) < 1e-12).tolist():
        raise InputError(f"column {names[j]!r} is a combination of those before it. Leave it out of `columns`")
