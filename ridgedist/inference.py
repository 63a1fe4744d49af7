"""Standard errors and t tests of a shrunk estimate, with its factor `shrink` on alpha taken as fixed.

They are formulas on the spectrum, so that a simulation and a fit of real data use the same arithmetic.
"""

import math
from functools import cache
from typing import Literal, NamedTuple, get_args

import numpy as np

from ridgedist.distributions import student_quantile
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Node, combine, mapped, number, total
from ridgedist.spectrum import ALPHA, DF, LAM, RSS, VECTORS, N

Test = Literal["sandwich", "halawa", "cule"]
TESTS: tuple[Test, ...] = get_args(Test)
DEFAULT_TEST: Test = "sandwich"
LEVEL = 0.05  # of a simulation's two-sided tests

# The double exponential rule for an integral from 0 to infinity (Takahasi and Mori 1974).
_STEPS = np.arange(-3.75, 4.75, 1 / 8)
_NODES = np.exp(_STEPS - np.exp(-_STEPS))
_WEIGHTS = _NODES * (1 + np.exp(-_STEPS))
_VALUES_AT_ONCE = 1000


class Reference(NamedTuple):
    """What a t statistic is judged by."""

    s2: Node  # the estimate of the error variance
    df: Node  # of Student's t; infinite for the normal distribution


def reference(shrink: Node, test: Test = "sandwich", s2_is_known: bool = False) -> Reference:
    """`s2_is_known` in a family such as the logistic, where it is 1. The three tests are then the same.

    sandwich: the base fit's s2 and df.
    halawa: the shrunk fit's RSS over the base fit's df (Halawa and El Bassiouni 2000).
    cule: that RSS over n - tr(2H - HH'), and the normal distribution (Cule, Vineis and De Iorio 2011).
    """
    if s2_is_known:
        return Reference(number(1), number(math.inf))
    rss = RSS + total(LAM * (ALPHA - shrink * ALPHA) ** 2)
    if test == "halawa":
        return Reference(rss / DF, DF)
    if test == "cule":
        return Reference(rss / (N - total(shrink * 2 - shrink**2)), number(math.inf))
    return Reference(RSS / DF, DF)


def relative_variances(shrink: Node) -> Node:
    """The variance of each element of `shrink * alpha`, over the error variance."""
    return shrink**2 / LAM


def standard_errors(shrink: Node, s2: Node) -> Node:
    """Of each coefficient. For ridge, the root of the diagonal of s2 (Q + kI)^-1 Q (Q + kI)^-1, with Q = X'WX."""
    return (s2 * combine(VECTORS * VECTORS, relative_variances(shrink))) ** 0.5


def critical_value(df: Node) -> Node:
    """The |t| beyond which the test rejects at `LEVEL`. It is a formula, since df may differ between data sets.

    With u = 1 / (1 + df), (1 - u) log(t / sqrt(1 - u)) is smooth from df = 0 to infinity, so a polynomial gives it.
    """
    if df.kind == "number":
        return number(student_quantile(1 - LEVEL / 2, df.value))
    polynomial, u = _critical_polynomial(), (df + 1) ** -1
    offset, scale = polynomial.mapparms()
    x, value, rest = u * scale + offset, number(polynomial.coef[-1]), df * u
    for coefficient in polynomial.coef[-2::-1]:
        value = mapped(Op.MULTIPLY_ADD, value, x, coefficient)
    return mapped(Op.EXP, value / rest) * rest**0.5


@cache
def _critical_polynomial() -> "np.polynomial.Polynomial":
    def smooth(u: np.ndarray) -> np.ndarray:
        t = np.array([student_quantile(1 - LEVEL / 2, df) for df in (1 / u - 1).tolist()])
        return (1 - u) * np.log(t / np.sqrt(1 - u))

    domain = (0, 0.98)  # a little further, t is too large for a float
    return np.polynomial.Chebyshev.interpolate(smooth, 30, domain).convert(domain, np.polynomial.Polynomial)


def p_values(t: np.ndarray, df: float) -> np.ndarray:
    """Two-sided, for many t at once, and with their relative accuracy kept in the far tail."""
    size, found = np.abs(t).ravel(), np.full(np.size(t), np.nan)
    found[size == np.inf] = 0
    finite = np.flatnonzero(size < np.inf)
    if df == math.inf:
        found[finite] = list(map(math.erfc, (size[finite] / math.sqrt(2)).tolist()))
    elif df > 0:
        whole = _tail(np.zeros(1), df)
        for start in range(0, len(finite), _VALUES_AT_ONCE):
            some = finite[start : start + _VALUES_AT_ONCE]
            found[some] = np.minimum(_tail(np.arcsinh(size[some] / math.sqrt(df)), df) / whole, 1)
    return found.reshape(np.shape(t))


def _tail(start: np.ndarray, df: float) -> np.ndarray:
    """The integral of cosh(u)^-df from `start` on. That is Student's density, for t = sqrt(df) sinh(u)."""
    width = 1 / (df * np.tanh(start) + 2 * math.sqrt(df))
    with np.errstate(all="ignore"):
        log_cosh = np.log1p(2 * np.sinh((start[:, None] + width[:, None] * _NODES) / 2) ** 2)
        return width * (np.exp(-df * log_cosh) @ _WEIGHTS)
