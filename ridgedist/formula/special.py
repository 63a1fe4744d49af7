"""Special functions for a family's formulas. Each is itself a formula, good to about 14 digits.

A call stays one node, of kind "special", until `calculus.expanded` writes it out. So its derivative can be exact.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ridgedist.formula.parse import ELEMENTWISE, parse
from ridgedist.formula.tree import Node, number, symbol

X = symbol("x")


class Special(NamedTuple):
    value: Node  # in X
    slope: Node | None = None  # None if the value's own derivative will do


def _caller(name: str) -> Callable[[Node], Node]:
    return lambda x: Node("special", name, (x,), x.axis)


_NAMES = ("log1p", "pnorm", "dnorm", "lgamma", "digamma", "digamma_less_log", "trigamma")
FUNCTIONS = ELEMENTWISE | {name: _caller(name) for name in _NAMES}

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510}

# (x + 5) exp(x^2 / 2) pnorm(-x) in powers of (x - 5) / (x + 5), interpolated at Chebyshev's points.
_NORMAL_TAIL = (
    *(0.7691930497500614, -0.6653825028900797, 0.49530561597030376, -0.31353315666969156, 0.16502036615836624),
    *(-0.06911863873979271, 0.02079506697189401, -0.0029933764507055435, -0.0007978706547228447),
    *(0.0005448973747335278, -5.9370425184640665e-05, -4.975736456267914e-05, 1.6667443487531622e-05),
    *(3.969592524488876e-06, -2.7467631253715456e-06, -3.211861445464395e-07, 4.1034190241121615e-07),
    *(2.8641636383635213e-08, -5.261433231973988e-08, -2.1071993517860977e-09, 4.0220618974194424e-09),
)


def _formula(text: str, **parts: Node) -> Node:
    return parse(text, {"x": X, **parts}, FUNCTIONS)


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    if len(coefficients) == 1:
        return number(coefficients[0])
    return _polynomial(x * x, coefficients[::2]) + _polynomial(x * x, coefficients[1::2]) * x


def _gamma_function(text: str, coefficient: Callable[[int], float]) -> Node:
    """Stirling's series at x + 8, where r = 1 / (x + 8), and the recurrence back to x, which must be positive.

    The recurrence's eight terms are taken in pairs: a, b, c and d are the products (x + i) (x + 7 - i).
    """
    r = number(1) / (X + 8)
    series = _polynomial(r * r, [value * coefficient(order) for order, value in _BERNOULLI.items()])
    pairs = {name: (X + i) * (X + (7 - i)) for i, name in enumerate("abcd")}
    return _formula(text, r=r, series=series, **pairs)


_RECIPROCALS = "(2*x + 7) * (1/a + 1/b + 1/c + 1/d)"
_TAIL = _formula(
    "exp(-0.5 * abs(x)^2) * series * (1 / (abs(x) + 5))",
    series=_polynomial(_formula("1 - 10 * (1 / (abs(x) + 5))"), _NORMAL_TAIL),
)

SPECIAL = {
    "log1p": Special(
        _formula("log(1 + x) + where(abs(x) < 1, (x - ((1 + x) - 1)) / (1 + x), 0)"), _formula("1 / (1 + x)")
    ),
    "pnorm": Special(_formula("where(x < 0, tail, 1 - tail)", tail=_TAIL), _formula("dnorm(x)")),
    "dnorm": Special(_formula("exp(-0.5 * abs(x)^2) * (2 * pi)^-0.5"), _formula("-x * dnorm(x)")),
    "lgamma": Special(
        _gamma_function(
            f"(x + 7.5) * log(x + 8) - x + {math.log(2 * math.pi) / 2 - 8} + r * series - log(a * b * c * d)",
            lambda order: 1 / (order * (order - 1)),
        ),
        _formula("digamma(x)"),
    ),
    "digamma": Special(
        _gamma_function(f"log(x + 8) - r * (0.5 + r * series) - {_RECIPROCALS}", lambda order: 1 / order),
        _formula("trigamma(x)"),
    ),
    # digamma(x) - log(x), which keeps its digits where x is large.
    "digamma_less_log": Special(
        _gamma_function(f"log1p(8 / x) - r * (0.5 + r * series) - {_RECIPROCALS}", lambda order: 1 / order),
        _formula("trigamma(x) - 1 / x"),
    ),
    "trigamma": Special(
        _gamma_function(
            "r * (1 + r * (0.5 + r * series))"
            " + (2*x + 7)^2 * ((1/a)^2 + (1/b)^2 + (1/c)^2 + (1/d)^2) - 2 * (1/a + 1/b + 1/c + 1/d)",
            lambda order: 1,
        )
    ),
}
