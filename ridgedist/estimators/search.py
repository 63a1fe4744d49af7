"""Find the k in [0, inf] at which a criterion is least, for many data sets side by side.

A grid in log k finds every valley, and each valley that could hold the minimum is then narrowed down.
Each data set has its own grid and stops by its own rule, so that no bit depends on the others.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

Criterion = Callable[[np.ndarray], np.ndarray]  # k to its value, both (point, data set)

# Positions count octaves from the smallest eigenvalue. The grid is even among the eigenvalues. Outside them
# a criterion has one valley at most, so it thins out. Its ends stand for 0 and infinity.
_SPACING = 0.4  # at 1/2, two valleys of ISRM pass for one in about 1 of 70,000 spectra
_TAIL = np.array([2 / 3, 4 / 3, 2, 3, 5, 8, 14, 26, 44, 90])
_MAX_SPAN = 200
_FAR = 42  # this far from the eigenvalues, the fit is that of k = 0 or infinity
_NEAR_ZERO = 2.0**-20  # of the smallest eigenvalue. There 1 - shrink still has ten digits

_POINTS = 9  # in each step of narrowing
_AROUND = np.arange(-2, 3)[:, None]
_WINDOW = 0.5  # octaves: the width of the first step, around a guess
_SMOOTH = 2e-5  # octaves: for a smooth criterion, about 30 times the error of interpolating
_KINK = 0.01  # of the curvature. At a kink the two are alike, however short the step
_FINEST = 1e-11  # octaves: where narrowing ends at a kink


class _Valleys(NamedTuple):
    """Local minima of all the data sets. Narrowing changes the arrays in place."""

    owner: np.ndarray  # the data set
    left: np.ndarray  # the minimum lies between left and right
    right: np.ndarray
    guess: np.ndarray  # NaN if there is none, or once it has been tried
    at: np.ndarray  # the best position so far, and the value there
    height: np.ndarray
    floor: np.ndarray  # how low the valley could go; infinite once it is settled


def minimise(
    criterion: Criterion, smallest: np.ndarray, largest: np.ndarray, start: np.ndarray | float | None = None
) -> np.ndarray:
    """The best k for each data set, given its extreme eigenvalues. Ties go to 0, and then to infinity.

    With a `start`, it is the local minimum that lies downhill from that k.
    """
    with np.errstate(all="ignore"):
        unit = np.maximum(smallest, largest * 2.0**-_MAX_SPAN)
        span = np.clip(np.frexp(largest / unit)[1], 0, _MAX_SPAN)
        positions, factors = _grids(int(span.max()))
        grid = factors.take(span, axis=1)
        grid *= unit
        rows_below = None if start is None else np.clip((grid < start).sum(axis=0), 1, len(grid) - 1)
        values = np.fmin(criterion(grid), np.inf, out=grid)  # NaN never wins
        if start is not None and rows_below is not None:
            here, beyond = criterion(np.broadcast_to(start, unit.shape) * np.array([[1], [1.01]]))
            values = _only_downhill(values, rows_below, beyond < here)
        valleys = _find(values, positions, span)

        least = np.full(len(unit), np.inf)
        np.minimum.at(least, valleys.owner, valleys.height)
        waiting = np.arange(len(valleys.owner))
        while len(waiting := waiting[valleys.floor[waiting] < least[valleys.owner[waiting]]]):
            turn = _lowest_of_each(valleys, waiting, len(unit))
            _narrow(criterion, valleys, turn, unit, span)
            np.minimum.at(least, valleys.owner[turn], valleys.height[turn])

        winners = _lowest_of_each(valleys, np.arange(len(valleys.owner)), len(unit))
        at = np.full(len(unit), np.nan)
        at[valleys.owner[winners]] = valleys.at[winners]
        level = np.where(least < np.inf, np.fmax(least, least + _noise(least, at, span)), np.nan)
        return np.where(values[0] <= level, 0, np.where(values[-1] <= level, np.inf, unit * np.exp2(at)))


def minimise_without_residuals(
    criterion: Criterion, smallest: np.ndarray, largest: np.ndarray, start: np.ndarray | float | None = None
) -> np.ndarray:
    """As `minimise`, where a criterion such as GCV is 0/0 at k = 0. Its value at a small k stands for its limit."""
    least = smallest * _NEAR_ZERO
    first = None if start is None else np.maximum(start, least)
    k = minimise(lambda k: criterion(np.maximum(k, least)), smallest, largest, first)
    return np.where(k < 2 * least, 0, k)


def _only_downhill(values: np.ndarray, rows_below: np.ndarray, falls_at_start: np.ndarray) -> np.ndarray:
    """The grid's values, made infinite outside the valley of a start that has so many rows below it."""
    rows = np.arange(len(values))[:, None]
    falls = np.vstack([values[1:] < values[:-1], np.zeros_like(values[:1], bool)])  # from each row to the next
    above = np.argmax((rows >= rows_below) & ~falls, axis=0)
    below = np.where((rows < rows_below - 1) & falls, rows + 1, 0).max(axis=0)
    bottom = np.where(falls_at_start, above, below)
    least = values[bottom, np.arange(values.shape[1])]
    return np.where((abs(rows - bottom) <= 1) | (values == least), np.maximum(values, least), np.inf)


@cache
def _grids(widest: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions, and 2 to their power, with a column for each span. Short grids repeat their last point."""
    cores = [np.linspace(0, span, int(np.ceil(span / _SPACING)) + 1) for span in range(widest + 1)]
    grids = [np.concatenate([-_TAIL[::-1], core, core[-1] + _TAIL]) for core in cores]
    positions = np.stack([grid.take(range(len(grids[-1])), mode="clip") for grid in grids], axis=1)
    return positions, np.exp2(positions)


def _noise(value: np.ndarray, at: np.ndarray, span: np.ndarray) -> np.ndarray:
    """How much of a value may be rounding. Far out, where nothing is at stake, allow for cancellation too."""
    return abs(value) * np.where((at < -_FAR) | (at > span + _FAR), 1e-8, 16 * np.finfo(float).eps)


def _find(values: np.ndarray, positions: np.ndarray, span: np.ndarray) -> _Valleys:
    falls = values[1:] < values[:-1]
    lowest = np.vstack([values[:1] < np.inf, falls])
    lowest[:-1] &= ~falls
    row, owner = np.divmod(np.flatnonzero(lowest), len(span))
    rows, span = np.stack([np.maximum(row - 1, 0), row, np.minimum(row + 1, len(falls))]), span[owner]
    before, height, after = values.take(rows * values.shape[1] + owner)
    left, at, right = positions.take(rows * positions.shape[1] + span)
    before, after = before - height, after - height

    # Guess by a parabola in k to a power: 1 far below the eigenvalues, -1 far above, and log k among them.
    power = np.log(2) * np.clip((np.clip(at, 0, span) - at) / 4 + 1e-3, -1, 1)
    a, b = np.exp(power * (left - at)) - 1, np.exp(power * (right - at)) - 1
    vertex = (a * a * after - b * b * before) / (a * after - b * before) / 2
    guess = at + np.log(1 + vertex) / power
    return _Valleys(owner, left, right, guess, at, height, height - 2 * np.maximum(before, after))


def _lowest_of_each(valleys: _Valleys, among: np.ndarray, count: int) -> np.ndarray:
    """The lowest valley of each data set that has one, in the order of the data sets."""
    owner, height, none = valleys.owner[among], valleys.height[among], len(valleys.owner)
    lowest, first = np.full(count, np.inf), np.full(count, none)
    np.minimum.at(lowest, owner, height)
    np.minimum.at(first, owner, np.where(height == lowest[owner], among, none))
    return first[first < none]


def _narrow(criterion: Criterion, valleys: _Valleys, turn: np.ndarray, unit: np.ndarray, span: np.ndarray) -> None:
    """Take one step in the valleys `turn`, which belong to different data sets."""
    owner, left, right, guess, at, height, floor = (each[turn] for each in valleys)
    guessed = np.isfinite(guess)
    start = np.where(guessed, guess - _WINDOW / 2, left)
    step = np.where(guessed, _WINDOW, right - left) / (_POINTS - 1)
    values = _sample(criterion, unit, owner, start, step)

    best = values.argmin(axis=0)
    rows = np.minimum(np.maximum(best + _AROUND, 0), _POINTS - 1)
    near = values.take(rows * len(turn) + np.arange(len(turn)))
    low, rise, place = near[2], np.maximum(near[1], near[3]) - near[2], start + step * best
    noise = _noise(low, place, span[owner])
    inside = (rows[3] - rows[1] == 2) & (rise > noise)
    trusted = inside | ~guessed

    # Fifth differences show how far the values are from a quartic, be it from a kink or a wide step.
    roughness = abs(np.diff(values, 5, axis=0)).max(axis=0)
    offset, vertex, curvature = _vertex(near)
    smooth = (roughness < np.minimum(_SMOOTH / step, _KINK) * curvature) | (roughness < 2 * noise)
    smooth &= inside & (rows[4] - rows[0] == 4) & (near[0] + near[4] - 2 * low < 5 * curvature)
    settled = smooth | (trusted & ~((rise > noise) & (step > _FINEST)))

    low, place = np.where(smooth, vertex, low), np.where(smooth, place + step * offset, place)
    valleys.at[turn] = np.where((low < height) | (smooth & (low < height + rise)), place, at)
    valleys.height[turn] = np.minimum(low, height)
    valleys.floor[turn] = np.where(settled, np.inf, np.where(trusted, low - rise, floor))
    valleys.left[turn] = np.where(trusted, start + step * rows[1], left)
    valleys.right[turn] = np.where(trusted, start + step * rows[3], right)
    valleys.guess[turn] = np.nan


def _sample(
    criterion: Criterion, unit: np.ndarray, owner: np.ndarray, start: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """The criterion of some data sets at evenly spaced positions. It can only be had for all of them."""
    k, ratio = np.empty((_POINTS, len(unit))), np.ones(len(unit))
    k[0] = unit
    k[0, owner] *= np.exp2(start)
    ratio[owner] = np.exp2(step)
    for point in range(1, _POINTS):
        np.multiply(k[point - 1], ratio, out=k[point])
    values = criterion(k)
    return np.fmin(values if len(owner) == len(unit) else values[:, owner], np.inf, order="C")


def _vertex(five: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lowest point of the quartic through five values: steps from the middle, value and curvature."""
    a, b, _, d, e = five - five[2]
    third, fourth = (e - a) / 2 - (d - b), (e + a) - 4 * (d + b)
    first, second = (d - b) / 2 - third / 6, (d + b) - fourth / 12
    x = -first / second
    for _ in range(2):  # Newton's method
        x -= (first + x * (second + x * (third / 2 + x * fourth / 6))) / (second + x * third)
    return x, five[2] + x * (first + x * (second / 2 + x * (third / 6 + x * fourth / 24))), second
