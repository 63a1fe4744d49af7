"""Build rows that have given cross products, one data set after another. Here the lanes hold rows."""

from typing import Any

import numpy as np
from numba import float64, int64

from ridgedist.kernels.jit import kernel, step
from ridgedist.kernels.lanes import across, entries, splat, tile
from ridgedist.kernels.layout import LANES
from ridgedist.kernels.variates import BITS, fill_normal


@step
def _dot(table: Any, length: int, first: int, second: int) -> float:
    total = splat(0.0)
    for start in range(0, length, LANES):
        total += tile(table, start)[first] * tile(table, start)[second]
    return across(total)


@step
def _combine(table: Any, length: int, weights: Any, count: int, target: int, other: int, weight: float) -> None:
    """Set the column `target` to the first `count` columns times `weights`, plus `weight` times the column `other`."""
    for start in range(0, length, LANES):
        rows = tile(table, start)
        total = weight * rows[other]
        for j in range(count):
            total += weights[j] * rows[j]
        rows[target] = total


@step
def _add(table: Any, length: int, target: int, other: int, weight: float) -> None:
    for start in range(0, length, LANES):
        rows = tile(table, start)
        rows[target] += weight * rows[other]


@step
def _copy(source: Any, target: Any, n: int) -> None:
    for start in range(0, n - LANES + 1, LANES):
        tile(target, start)[0] = tile(source, start)[0]
    for i in range(n - n % LANES, n):
        target[i] = source[i]


@step
def _orthonormalise(table: Any, length: int, size: int, passes: int, weights: Any) -> None:
    """By Gram and Schmidt's method. A second pass restores the digits that nearly square normals lose."""
    for j in range(size):
        for _ in range(passes if j else 0):
            for k in range(j):
                weights[k] = -_dot(table, length, j, k)
            _combine(table, length, weights, j, j, j, 1.0)
        _combine(table, length, weights, 0, j, j, 1 / np.sqrt(_dot(table, length, j, j)))


_MATRIX, _STACK = float64[:, ::1], float64[:, :, ::1]


@kernel(BITS, int64, _STACK, _MATRIX, int64, int64, _MATRIX, _STACK, _MATRIX, _MATRIX, float64[::1])
def build_rows(
    bits: np.ndarray,
    skipped: int,
    factors: np.ndarray,
    root: np.ndarray,
    is_centred: int,
    has_errors: int,
    errors: np.ndarray,
    x: np.ndarray,
    table: np.ndarray,
    vectors: np.ndarray,
    normals: np.ndarray,
) -> None:
    """Give [z | e] the cross products of each factor, in a random orthonormal frame, and make X = z root' of it.

    factors (set, q + 1, q + 1) are lower triangular. z has further independent columns if q is below p.
    errors (set, row) are filled in, unless it `has_errors`: the frame is then reflected so that it gives them.
    x is (set, p, row). Scratch: table (p + 3, rows in whole tiles) of zeros; vectors (2, p + 1); normals (n (p + 1)).
    """
    sets, p, n = x.shape
    size, length = factors.shape[1], table.shape[1]
    q, ones, mirror = size - 1, p + 1, p + 2
    cells, drawn, weights, means = (
        entries(table, 0),
        entries(normals, 0),
        entries(vectors[0], 0),
        entries(vectors[1], 0),
    )
    for i in range(n):
        cells[ones, i] = 1.0
    for each in range(-skipped, sets):
        fill_normal(bits, normals)
        if each < 0:
            continue
        for j in range(p + 1):
            for i in range(n):
                cells[j, i] = drawn[i * (p + 1) + j]
        # The means of normal columns are independent of what centring leaves, so they are put back at the end.
        for j in range(size if is_centred else 0):
            means[j] = _dot(cells, length, j, ones) / n
            _add(cells, length, j, ones, -means[j])
        _orthonormalise(cells, length, size, 2 if n < 2 * size else 1, weights)
        for j in range(q, -1, -1):
            _combine(cells, length, entries(factors[each, j], 0), j + 1, j, j, 0.0)
        if has_errors:
            _copy(entries(errors[each], 0), entries(table[mirror], 0), n)
            if is_centred:
                _add(cells, length, mirror, ones, -_dot(cells, length, mirror, ones) / n)
            _add(cells, length, mirror, q, -1.0)
            scale = -2 / _dot(cells, length, mirror, mirror)
            for j in range(q):
                _add(cells, length, j, mirror, scale * _dot(cells, length, j, mirror))
        for j in range(size if is_centred else 0):
            _add(cells, length, j, ones, means[j])
        if not has_errors:
            _copy(entries(table[q], 0), entries(errors[each], 0), n)
        for j in range(q, p):  # the further columns take the errors' place
            _combine(cells, length, weights, 0, j, j + 1, 1.0)
        for j in range(p):
            columns = p
            while columns > 1 and root[j, columns - 1] == 0:  # as a rule it is triangular
                columns -= 1
            _combine(cells, length, entries(root[j], 0), columns, mirror, mirror, 0.0)
            _copy(entries(table[mirror], 0), entries(x[each, j], 0), n)
