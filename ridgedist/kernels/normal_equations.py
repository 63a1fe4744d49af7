"""The linear algebra of one weighted least-squares step, on one data set. Lanes hold its rows.

`table` is a strip view of (variable, row): first the VARIABLES, and from X on the design's q columns. Its `length`
rows are whole strips, as the first row is repeated at the end with a case weight of 0. `gram` is a view of a matrix
whose upper triangle holds X'WX, and whose column q holds the gradient.
"""

from functools import cache
from typing import Any

from ridgedist.formula.tree import Node, symbol, total
from ridgedist.kernels.jit import inlined, step
from ridgedist.kernels.lanes import across, call_rowwise, entries, splat_strip, strip
from ridgedist.kernels.rowwise import STRIP, compile_formulas

# `move` is the last change in eta. `spare` holds what a median is taken of, or each row's x'(X'WX)^-1 x.
VARIABLES = ("y", "cases", "eta", "move", "score", "weight", "curvature", "spare")
Y, CASES, ETA, MOVE, SCORE, WEIGHT, CURVATURE, SPARE, X = range(len(VARIABLES) + 1)

_ROWS_AT_ONCE = 64 * STRIP  # a block of the cross products then finds its columns in cache
_UNROLLED = 9  # the most columns whose cross products are written out, sum by sum
_SINGULAR = 1e-13  # a pivot that is less than this share of its diagonal element is only rounding


@step
def load(source: Any, n: int, target: Any) -> None:
    """Copy n numbers, and fill the last strip with the first of them."""
    whole = n - n % STRIP
    for i in range(0, whole, STRIP):
        strip(target, i)[0] = strip(source, i)[0]
    if whole < n:
        strip(target, whole)[0] = source[0]
        strip(target, max(n - STRIP, 0))[0] = strip(source, n - STRIP)[0] if whole else splat_strip(source[0])
        for i in range(0 if whole else n):
            target[i] = source[i]


def _columns(q: int) -> list[str]:
    return [f"x{j}" for j in range(q)]


def _added(terms: list[Node]) -> Node:
    """In runs of four, which the CPU can work on side by side."""
    if len(terms) <= 4:
        return sum(terms[1:], terms[0])
    return _added(terms[: len(terms) // 2]) + _added(terms[len(terms) // 2 :])


@cache
def prediction(q: int) -> int:
    """The address of a row function that sets eta and its move. Its numbers are the coefficients."""
    coefficients = [f"b{j}" for j in range(q)]
    eta = _added([symbol(x) * symbol(b) for x, b in zip(_columns(q), coefficients, strict=True)])
    return compile_formulas({"eta": eta, "move": eta - symbol("eta")}, [*VARIABLES, *_columns(q)], coefficients)


def gram_shape(q: int) -> tuple[int, int]:
    """With room for blocks of three that run two places over, in whole strips."""
    return q + 2, (q + 2) // STRIP * STRIP + STRIP


@cache
def unrolled_products(q: int, weight: int) -> int:
    """The address of a row function that does the work of `cross_products` with no waste, or 0 if q is too large."""
    if q > _UNROLLED:
        return 0
    x, w = [symbol(name) for name in _columns(q)], symbol(VARIABLES[weight])
    right = [*(column * w for column in x), symbol("score") * symbol("cases")]
    sums = {f"{i},{j}": total(x[i] * right[j]) for j in range(q + 1) for i in range(min(j + 1, q))}
    places = [f"{i},{j}" for i in range(q) for j in range(gram_shape(q)[1])]
    return compile_formulas(sums, [*VARIABLES, *_columns(q)], places)


@inlined
def _operands(column: int, q: int, weight: int) -> tuple[int, int]:
    """The two variables whose product is a column of W X. After the last comes the score."""
    return (X + column, weight) if column < q else (SCORE, CASES)


@step
def cross_products(table: Any, length: int, q: int, weight: int, gram: Any, unrolled: int) -> None:
    """X'WX and X' score, in blocks of 3 by 3 that stay in registers. `weight` is a variable with the cases in it."""
    if unrolled:
        call_rowwise(unrolled, table, length, gram)
        return
    start = 0
    while start < length:
        stop = min(start + _ROWS_AT_ONCE, length)
        for j in range(0, q + 1, 3):
            (u, wu), (v, wv), (w, ww) = (
                _operands(j, q, weight),
                _operands(j + 1, q, weight),
                _operands(j + 2, q, weight),
            )
            for i in range(0, min(j + 1, q), 3):
                au = av = aw = bu = bv = bw = cu = cv = cw = splat_strip(0.0)
                for row in range(start, stop, STRIP):
                    rows = strip(table, row)
                    a, b, c = rows[X + i], rows[X + i + 1], rows[X + i + 2]
                    left, middle, right = rows[u] * rows[wu], rows[v] * rows[wv], rows[w] * rows[ww]
                    au, av, aw = au + a * left, av + a * middle, aw + a * right
                    bu, bv, bw = bu + b * left, bv + b * middle, bw + b * right
                    cu, cv, cw = cu + c * left, cv + c * middle, cw + c * right
                _put(entries(gram, j), i, start, au, av, aw)
                _put(entries(gram, j), i + 1, start, bu, bv, bw)
                _put(entries(gram, j), i + 2, start, cu, cv, cw)
        start = stop


@inlined
def _put(block: Any, i: int, start: int, u: Any, v: Any, w: Any) -> None:
    first, second, third = across(u), across(v), across(w)
    if start:
        first, second, third = first + block[i, 0], second + block[i, 1], third + block[i, 2]
    block[i, 0], block[i, 1], block[i, 2] = first, second, third


@step
def eliminate(gram: Any, q: int, inverses: Any) -> bool:
    """Gaussian elimination, to D L' and the `inverses` of D. It tells whether the matrix was positive definite.

    If not, each failed pivot has an inverse of 0, which is right for a matrix that is only singular.
    """
    is_definite = True
    for j in range(q):
        inverses[j] = gram[j, j]
    for j in range(q):
        if gram[j, j] > _SINGULAR * abs(inverses[j]):
            inverses[j] = 1 / gram[j, j]
        else:
            inverses[j], is_definite = 0.0, False
        inverse = inverses[j]
        for start in range((j + 1) // STRIP * STRIP, q + 1, STRIP):
            columns = strip(gram, start)
            pivot_row = columns[j] * inverse
            for i in range(j + 1, min(start + STRIP, q)):
                columns[i] -= pivot_row * gram[j, i]
    return is_definite


@step
def back_substitute(gram: Any, q: int, inverses: Any, solution: Any) -> float:
    """Solve the eliminated equations. It gives the solution times the gradient, which is Newton's decrement."""
    decrement = 0.0
    for j in range(q - 1, -1, -1):
        value = gram[j, q]
        decrement += value * value * inverses[j]
        for i in range(q - 1, j, -1):
            value -= gram[j, i] * solution[i]
        solution[j] = value * inverses[j]
    return decrement


@step
def leverages(table: Any, length: int, q: int, gram: Any, inverses: Any, solved: Any) -> None:
    """Set SPARE to x'(X'WX)^-1 x, from the eliminated matrix. `solved` is scratch space for q strips."""
    for row in range(0, length, STRIP):
        rows, leverage = strip(table, row), splat_strip(0.0)
        for j in range(q):
            value = rows[X + j]
            for i in range(j):
                value -= solved[i] * gram[i, j]
            solved[j] = value * inverses[j]
            leverage += value * solved[j]
        rows[SPARE] = leverage
