"""The reduced regression: centred and scaled, then weighted or differenced, then restricted.

Its rows are made a block at a time, so that a fit needs no copy of X.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from ridgedist import transforms
from ridgedist.errors import InputError, at, unknown
from ridgedist.fitting.data import Data
from ridgedist.transforms import Scale, Subspace

if TYPE_CHECKING:
    from ridgedist.models.families import Family

SINGULAR = 1e-12  # of a column's length: above the rounding that millions of rows can gather
MAX_RANK = 5000


@dataclass(frozen=True)
class Convention:
    """The settings that change what a k means. They are those of `fit`."""

    scale: Scale = "unit-length"
    intercept: bool = True
    df: float | str | None = None
    difference: int | Sequence[float] | None = None
    restriction: Mapping[str, Any] | None = None
    family: Family | None = None  # None is the normal

    @property
    def has_level(self) -> bool:
        """Whether a constant added to y leaves the coefficients as they are."""
        return bool(self.intercept) or self.difference is not None


@dataclass(frozen=True)
class Regression:
    data: Data
    order: np.ndarray | None  # of the rows, by u
    x_centre: np.ndarray
    y_centre: float
    constant: np.ndarray  # the places of the columns that centring leaves 0, or nearly. They count as 0
    x_scale: np.ndarray  # the centred columns are divided by these
    magnitude: np.ndarray  # each scaled column's length before centring, which sets its rounding error
    difference: tuple[float, ...]  # the differencing weights; (1,) without differencing
    total_weight: float  # the sum of the case weights; without any, the number of rows
    space: Subspace | None  # of the scaled coefficients, under a restriction
    intercept: bool  # whether one is fitted; differencing removes it

    @property
    def n(self) -> int:
        return len(self.data.y) - len(self.difference) + 1

    @property
    def p(self) -> int:
        return len(self.x_scale) if self.space is None else self.space.basis.shape[1]

    @property
    def origin(self) -> np.ndarray:
        return np.zeros(len(self.x_scale)) if self.space is None else self.space.origin

    @property
    def is_wide(self) -> bool:
        """Whether there are too few rows for least squares and its s2, whatever the columns are."""
        return self.n - self.intercept <= self.p

    @property
    def differenced(self) -> bool:
        return len(self.difference) > 1

    def total_squares(self) -> float:
        """The sum of squares of y, centred and differenced as in the fit."""
        y = self.data.y - self.y_centre
        if self.differenced:
            y = transforms.difference(y if self.order is None else y[self.order], self.difference)
        return y @ (y if self.data.weights is None else y * self.data.weights)

    def under(self, restriction: Mapping[str, Any] | None) -> Regression:
        """The same rows under another restriction, or none."""
        return replace(self, space=_subspace(restriction, self.x_scale))

    def in_data_units(
        self, free: np.ndarray, level: float, means: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slopes and intercepts, for rows of `free` coefficients whose fit is `level` at the scaled X's `means`."""
        scaled = free if self.space is None else self.space.origin + free @ self.space.basis.T
        coef = scaled / self.x_scale
        if not self.intercept:
            return coef, np.where(np.isfinite(coef).all(axis=-1), 0, np.nan)
        return coef, level - coef @ (self.x_centre if means is None else self.x_centre + means * self.x_scale)

    def spans(self) -> Iterator[tuple[int, int]]:
        return spans(self.n, len(self.x_scale))

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Rows of the reduced regression, with the response as the last column."""
        span = slice(start, stop + len(self.difference) - 1)
        return self.rows_at(span if self.order is None else self.order[span])

    def x_and_y(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The same rows, with no temporary array of their whole size."""
        blocks = list(spans(stop - start, len(self.x_scale), least=1))
        if len(blocks) == 1:
            block = self.rows(start, stop)
            return block[:, :-1], block[:, -1]
        x, y = np.empty((stop - start, self.p)), np.empty(stop - start)
        for first, last in blocks:
            block = self.rows(start + first, start + last)
            x[first:last], y[first:last] = block[:, :-1], block[:, -1]
        return x, y

    def rows_at(self, chosen: slice | np.ndarray) -> np.ndarray:
        """The rows that these observations give, in this order."""
        x, y = self.data.x[chosen], self.data.y[chosen]
        rows = np.empty((len(x), x.shape[1] + 1))
        np.divide(x - self.x_centre, self.x_scale, out=rows[:, :-1])
        if len(self.constant):
            rows[:, self.constant] = 0
        rows[:, -1] = y - self.y_centre
        if self.data.weights is not None:
            rows *= np.sqrt(self.data.weights[chosen, None])
        if self.differenced:
            rows = transforms.difference(rows, self.difference)
        if self.space is None:
            return rows
        x, y = rows[:, :-1], rows[:, -1]
        return np.column_stack([x @ self.space.basis, y - x @ self.space.origin])


def make_regression(data: Data, convention: Convention) -> Regression:
    if convention.scale not in get_args(Scale):
        raise unknown("scale", convention.scale, get_args(Scale))
    if not isinstance(convention.intercept, bool | np.bool_):
        raise InputError(f"intercept must be True or False, not {convention.intercept!r}")
    difference: tuple[float, ...] = (1.0,)
    if convention.difference is not None:
        with at("difference"):
            difference = transforms.difference_weights(convention.difference)
        if data.weights is not None:
            raise InputError("differencing mixes the rows, so they cannot have weights. Leave out one of the two")
    elif data.u is not None:
        raise InputError("u needs difference, the order of the differencing that removes f(u). Try 3")
    n, predictors = data.x.shape
    order = len(difference) - 1
    intercept = bool(convention.intercept) and not order
    if min(n, predictors) > MAX_RANK:
        raise InputError(f"X has {n:,} rows and {predictors:,} columns. One of the two must be {MAX_RANK:,} at most")
    if order:
        space = _subspace(convention.restriction, np.ones(predictors))
        transforms.check_rows(n, space.basis.shape[1] if space else predictors, intercept, order, data.dropped)
    elif n <= intercept:
        transforms.check_rows(n, 0, intercept, order, data.dropped)
    if data.u is not None and np.ptp(data.u) == 0:
        raise InputError(f"column {data.u_name!r} is constant, so it cannot be u. Choose one that varies")
    if convention.family:
        _check_family(data, convention, convention.family)
    total = n if data.weights is None else data.weights.sum()
    if convention.scale == "unit-sd" and total <= 1 + 1e-9:
        raise InputError(f"unit-sd divides by the sum of the weights less 1, and they sum to {total:g}. Use unit-sd-n")
    centre, lengths, constant = _centre_and_lengths(data, convention.intercept, total)
    lengths[constant] = 1
    sizes = np.hypot(lengths, centre * total**0.5)
    sizes[constant] = 1
    scaled = convention.scale != "none"
    x_scale = lengths / transforms.column_length(convention.scale, total) if scaled else np.ones(predictors)
    return Regression(
        data=data,
        order=None if data.u is None else np.argsort(data.u, kind="stable"),
        x_centre=centre,
        y_centre=float(np.average(data.y, weights=data.weights)) if convention.intercept else 0.0,
        constant=constant,
        x_scale=x_scale,
        magnitude=sizes / x_scale,
        difference=difference,
        total_weight=total,
        space=_subspace(convention.restriction, x_scale),
        intercept=intercept,
    )


def spans(n: int, width: int, least: int | None = None) -> Iterator[tuple[int, int]]:
    """The starts and stops of blocks of rows. Unless there is only one, each has 4 rows for a column, or `least`."""
    size = max(least or 4 * width, 2**16 // width)  # a block stays in the cache
    starts = range(0, max(n - size, 0) + 1, size)
    return zip(starts, [*starts[1:], n], strict=True)


def _check_family(data: Data, convention: Convention, family: Family) -> None:
    for key in ("difference", "restriction", "df"):
        if getattr(convention, key) is not None:
            raise InputError(f"{key} applies to least squares, and not to the {family.name} family. Leave it out")
    with at(f"column {data.response!r}"):
        family.check_response(data.y)


def _centre_and_lengths(data: Data, intercept: bool, total: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each column, and the places of the columns that centring leaves with nothing but rounding."""
    n, predictors = data.x.shape
    weights = np.ones(n) if data.weights is None else data.weights
    drift, squares = np.zeros((2, predictors))
    with np.errstate(all="ignore"):
        centre = weights @ data.x / total if intercept else np.zeros(predictors)
        for start, stop in spans(n, predictors, least=1):
            block = data.x[start:stop] - centre
            if intercept:
                drift += weights[start:stop] @ block / total  # what rounding left of the mean
            squares += weights[start:stop] @ np.square(block, out=block)
        sizes = np.append(squares, max(weights @ data.y**2, 1))
        lengths = np.sqrt(squares)
        short = np.flatnonzero(~(lengths > SINGULAR * np.abs(centre) * total**0.5))
        spread = np.ptp(data.x[:, short], axis=0) if intercept else np.abs(data.x[:, short]).max(axis=0)
        constant = short[spread <= 10 * SINGULAR * np.abs(centre[short])]
    sizes[constant] = 1
    # Values of just 1e100, or a single one of 1e-100, are within the limits.
    for j in np.flatnonzero(~((sizes > 0.49e-200 * weights.min()) & (sizes < 1.01e200 * max(total, 1)))):
        name = (*data.names, data.response)[j]
        raise InputError(f"column {name!r} is beyond 1e100, or within 1e-100, in size. Change its units")
    return centre + drift, lengths, constant


def _subspace(restriction: Mapping[str, Any] | None, x_scale: np.ndarray) -> Subspace | None:
    """The scaled coefficients that meet a restriction in the data's units."""
    if restriction is None:
        return None
    with at("restriction"):
        if len(x_scale) > MAX_RANK:
            raise InputError(f"it may be on {MAX_RANK:,} predictors at most, and there are {len(x_scale):,}")
        if not isinstance(restriction, Mapping) or set(restriction) != {"R", "r"}:
            raise InputError('give both R and r, as in {"R": [[1, -1, 0]], "r": [0]}')
        rows, target = transforms.restriction_arrays(len(x_scale), restriction["R"], restriction["r"])
        return transforms.subspace(len(x_scale), rows / x_scale, target)
