"""Build rows that have given cross products, one data set after another. Here the lanes hold rows."""

from typing import Any

import numpy as np
from numba import float64, int64

from ridgedist.kernels.jit import inlined, kernel, step
from ridgedist.kernels.lanes import across, entries, splat, tile
from ridgedist.kernels.layout import LANES, aligned, padded
from ridgedist.kernels.variates import BITS, fill_normal


@inlined
def _dot(table: Any, length: int, first: int, second: int) -> float:
    total = splat(0.0)
    for start in range(0, length, LANES):
        total += tile(table, start)[first] * tile(table, start)[second]
    return across(total)


@inlined
def _weighted_sum(rows: Any, weights: Any, count: int, total: Any) -> Any:
    """`total`, plus the first `count` columns of a tile of rows times `weights`."""
    for j in range(count):
        total += weights[j] * rows[j]
    return total


@step
def _multiply(table: Any, length: int, matrix: Any, size: int, is_triangular: bool, target: int) -> None:
    """Put `matrix` times the first `size` columns in those from `target` on. A lower triangular one may work in place.

    Each tile of rows stays in cache for all the columns.
    """
    for start in range(0, length, LANES):
        rows = tile(table, start)
        for j in range(size - 1, -1, -1):
            weights = entries(matrix, j * size)
            rows[target + j] = _weighted_sum(rows, weights, j + 1 if is_triangular else size, splat(0.0))


@inlined
def _add(table: Any, length: int, target: int, other: int, weight: float) -> None:
    for start in range(0, length, LANES):
        rows = tile(table, start)
        rows[target] += weight * rows[other]


@inlined
def _copy(source: Any, target: Any, n: int) -> None:
    for start in range(0, n - LANES + 1, LANES):
        tile(target, start)[0] = tile(source, start)[0]
    for i in range(n - n % LANES, n):
        target[i] = source[i]


@step
def _orthogonalise(table: Any, length: int, size: int, passes: int, weights: Any, inverses: Any) -> None:
    """By Gram and Schmidt's method, leaving the `inverses` of the columns' squared lengths.

    A second pass restores the digits that nearly square normals lose.
    """
    inverses[0] = 1 / _dot(table, length, 0, 0)
    for j in range(1, size):
        for _ in range(passes):
            for k in range(j):
                weights[k] = -_dot(table, length, j, k) * inverses[k]
            squares = splat(0.0)
            for start in range(0, length, LANES):
                rows = tile(table, start)
                rows[j] = left = _weighted_sum(rows, weights, j, rows[j])
                squares += left * left
            inverses[j] = 1 / across(squares)


def frame_scratch(n: int, p: int) -> tuple[np.ndarray, ...]:
    """The table, vectors and normals of `build_rows`. An odd number of tiles keeps the columns apart in the cache."""
    return aligned(2 * p + 3, padded(n) | LANES, value=0), np.empty((3, p + 1)), np.empty(n * (p + 1))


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

    factors (set, q + 1, q + 1) are lower triangular, and are overwritten. If q < p, z has further independent columns.
    errors (set, row) are filled in, unless it `has_errors`: the frame is then reflected so that it gives them.
    x is (set, p, row). The rest is `frame_scratch`.
    """
    sets, p, n = x.shape
    size, length = factors.shape[1], -(-n // LANES) * LANES
    q, ones, mirror, first_x = size - 1, p + 1, p + 2, p + 3  # places in the table
    cells, drawn = entries(table, 0), entries(normals, 0)
    weights, means, inverses = entries(vectors[0], 0), entries(vectors[1], 0), entries(vectors[2], 0)
    is_triangular = True
    for j in range(p):
        for k in range(j + 1, p):
            is_triangular &= root[j, k] == 0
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
        _orthogonalise(cells, length, size, 2 if n < 2 * size else 1, weights, inverses)
        factor = entries(factors[each], 0)
        for k in range(size):  # scaling the factor is quicker than giving the columns length 1
            scale = np.sqrt(inverses[k])
            for j in range(k, size):
                factor[j, k] *= scale
        _multiply(cells, length, entries(factors[each, 0], 0), size, True, 0)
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
            _copy(entries(table[j + 1], 0), entries(table[j], 0), n)
        _multiply(cells, length, entries(root[0], 0), p, is_triangular, first_x)
        for j in range(p):
            _copy(entries(table[first_x + j], 0), entries(x[each, j], 0), n)
