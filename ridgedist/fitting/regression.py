"""The reduced regression: centred and scaled, then weighted or differenced, then restricted.

Its rows are made a block at a time, so that a fit needs no copy of X.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from ridgedist import transforms
from ridgedist.errors import InputError, at, unknown
from ridgedist.fitting.data import Data
from ridgedist.transforms import Scale, Subspace


@dataclass(frozen=True)
class Convention:
    """The settings that change what a k means. They are those of `fit`."""

    scale: Scale = "unit-length"
    intercept: bool = True
    df: float | str | None = None
    difference: int | Sequence[float] | None = None
    restriction: Mapping[str, Any] | None = None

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
    x_scale: np.ndarray  # the centred columns are divided by these
    magnitude: np.ndarray  # each scaled column's length before centring, which sets its rounding error
    difference: tuple[float, ...]  # the differencing weights; (1,) without differencing
    total_weight: float  # the sum of the case weights; without any, the number of rows
    space: Subspace  # of the scaled coefficients
    intercept: bool  # whether one is fitted; differencing removes it

    @property
    def n(self) -> int:
        return len(self.data.y) - len(self.difference) + 1

    @property
    def p(self) -> int:
        return self.space.basis.shape[1]

    @property
    def differenced(self) -> bool:
        return len(self.difference) > 1

    def total_squares(self) -> float:
        """The sum of squares of y, centred and differenced as in the fit."""
        y = self.data.y - self.y_centre
        if self.differenced:
            y = transforms.difference(y if self.order is None else y[self.order], self.difference)
        return y @ (y if self.data.weights is None else y * self.data.weights)

    def spans(self) -> Iterator[tuple[int, int]]:
        return spans(self.n, len(self.x_scale))

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Rows of the reduced regression, with the response as the last column."""
        span = slice(start, stop + len(self.difference) - 1)
        return self.rows_at(span if self.order is None else self.order[span])

    def rows_at(self, chosen: slice | np.ndarray) -> np.ndarray:
        """The rows that these observations give, in this order."""
        x, y = self.data.x[chosen], self.data.y[chosen]
        rows = np.empty((len(x), x.shape[1] + 1))
        np.divide(x - self.x_centre, self.x_scale, out=rows[:, :-1])
        rows[:, -1] = y - self.y_centre
        if self.data.weights is not None:
            rows *= np.sqrt(self.data.weights[chosen, None])
        if self.differenced:
            rows = transforms.difference(rows, self.difference)
        if self.p == x.shape[1]:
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
    free = _subspace(convention.restriction, np.ones(predictors)).basis.shape[1]
    transforms.check_rows(n, free, intercept, order, data.dropped)
    _check_variation(data, convention.has_level)
    total = n if data.weights is None else data.weights.sum()
    if convention.scale == "unit-sd" and total <= 1 + 1e-9:
        raise InputError(f"unit-sd divides by the sum of the weights less 1, and they sum to {total:g}. Use unit-sd-n")
    centre, lengths = _centre_and_lengths(data, convention.intercept, total)
    scaled = convention.scale != "none"
    x_scale = lengths / transforms.column_length(convention.scale, total) if scaled else np.ones(predictors)
    return Regression(
        data=data,
        order=None if data.u is None else np.argsort(data.u, kind="stable"),
        x_centre=centre,
        y_centre=float(np.average(data.y, weights=data.weights)) if convention.intercept else 0.0,
        x_scale=x_scale,
        magnitude=np.hypot(lengths, centre * total**0.5) / x_scale,
        difference=difference,
        total_weight=total,
        space=_subspace(convention.restriction, x_scale),
        intercept=intercept,
    )


def spans(n: int, width: int) -> Iterator[tuple[int, int]]:
    """The starts and stops of blocks of rows."""
    size = max(4 * width, 2**16 // width)  # a block stays in the cache
    return ((start, min(start + size, n)) for start in range(0, n, size))


def _check_variation(data: Data, level_is_free: bool) -> None:
    for j in np.flatnonzero((data.x[:8] == data.x[0]).all(axis=0)):
        if (data.x[:, j] == data.x[0, j]).all() and (level_is_free or not data.x[0, j]):
            raise InputError(
                f"column {data.names[j]!r} is constant ({data.x[0, j]:g} in every row). Leave it out"
                + (": the fit has an intercept of its own" if data.x[0, j] else "")
            )
    if data.u is not None and np.ptp(data.u) == 0:
        raise InputError(f"column {data.u_name!r} is constant, so it cannot be u. Choose one that varies")


def _centre_and_lengths(data: Data, intercept: bool, total: float) -> tuple[np.ndarray, np.ndarray]:
    n, predictors = data.x.shape
    weights = np.ones(n) if data.weights is None else data.weights
    drift, squares = np.zeros((2, predictors))
    with np.errstate(all="ignore"):
        centre = weights @ data.x / total if intercept else np.zeros(predictors)
        for start, stop in spans(n, predictors):
            block = data.x[start:stop] - centre
            if intercept:
                drift += weights[start:stop] @ block / total  # what rounding left of the mean
            squares += weights[start:stop] @ np.square(block, out=block)
        sizes = np.append(squares, max(weights @ data.y**2, 1))
    # Values of just 1e100, or a single one of 1e-100, are within the limits.
    for j in np.flatnonzero(~((sizes > 0.49e-200 * weights.min()) & (sizes < 1.01e200 * max(total, 1)))):
        name = (*data.names, data.response)[j]
        raise InputError(f"column {name!r} is beyond 1e100, or within 1e-100, in size. Change its units")
    return centre + drift, np.sqrt(squares)


def _subspace(restriction: Mapping[str, Any] | None, x_scale: np.ndarray) -> Subspace:
    """The scaled coefficients that meet a restriction in the data's units."""
    if restriction is None:
        return transforms.subspace(len(x_scale), None)
    with at("restriction"):
        if not isinstance(restriction, Mapping) or set(restriction) != {"R", "r"}:
            raise InputError('give both R and r, as in {"R": [[1, -1, 0]], "r": [0]}')
        rows, target = transforms.restriction_arrays(len(x_scale), restriction["R"], restriction["r"])
        return transforms.subspace(len(x_scale), rows / x_scale, target)
