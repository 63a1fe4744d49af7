"""Write SIMD instructions as arithmetic: each operation on a `Vector` adds its instruction to an LLVM function.

LLVM's own exp and log make one library call for each number, so they are polynomials here, good to about one unit in
the last place. Multiplies and adds may fuse, but NaN and infinity keep their meaning.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

INT = ir.IntType(64)

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is then in the lowest bits
_LOG2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # short, so that its product with an exponent is exact
_LOG2_LOW = 1.9082149292705877e-10  # the rest of log(2)
# The series of (exp(r) - 1 - r) / r^2, shortened by Chebyshev's economisation for r up to log(2)/2 in size.
_EXP_SERIES = (
    *(0.5000000000000001, 0.1666666666666667, 0.04166666666662413, 0.008333333333326136),
    *(0.001388888891721154, 0.00019841269874817515, 2.4801521299750923e-05),
    *(2.75572554044176e-06, 2.7620086491464514e-07, 2.5105215165649368e-08),
)


def _arithmetic(instruction: str) -> Callable[[Vector, Vector | float], Vector]:
    def emit(x: Vector, y: Vector | float) -> Vector:
        return x.like(getattr(x.builder, instruction)(x.value, x.like(y).value, flags=("contract",)))

    return emit


def _comparison(sign: str) -> Callable[[Vector, Any], Any]:
    def emit(x: Vector, y: Vector | float) -> Vector:
        compare = x.builder.fcmp_unordered if sign == "!=" else x.builder.fcmp_ordered
        return x.like(compare(sign, x.value, x.like(y).value))

    return emit


@dataclass(frozen=True, eq=False)
class Vector:
    """Numbers side by side, or the truth values from comparing them. NumPy's functions in OPERATIONS accept it."""

    builder: Any
    value: Any

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __truediv__ = _arithmetic("fsub"), _arithmetic("fdiv")
    __lt__, __le__, __gt__, __eq__, __ne__ = map(_comparison, ("<", "<=", ">", "==", "!="))

    def __neg__(self) -> Vector:
        return self.like(self.builder.fneg(self.value))

    def __abs__(self) -> Vector:
        return _call("fabs", self)

    def __pow__(self, other: Vector) -> Vector:
        return _call("pow", self, other)

    def __array_ufunc__(self, function: Any, method: str, *args: Any) -> Vector:
        return OPERATIONS[function](*args)

    def __array_function__(self, function: Any, kinds: Any, args: Any, keywords: Any) -> Vector:
        return OPERATIONS[function](*args)

    def like(self, value: Any) -> Vector:
        """A number or an LLVM value, as a vector in the same function."""
        if isinstance(value, int | float):
            value = ir.VectorType(ir.DoubleType(), self.value.type.count)(float(value))
        return value if isinstance(value, Vector) else Vector(self.builder, value)

    def on_bits(self, *steps: tuple[str, int]) -> Vector:
        """Apply integer instructions, each with a constant operand, to the numbers' bits."""
        words = ir.VectorType(INT, self.value.type.count)
        bits = self.builder.bitcast(self.value, words)
        for instruction, operand in steps:
            bits = getattr(self.builder, instruction)(bits, words(operand))
        return self.like(self.builder.bitcast(bits, self.value.type))

    def reduced(self, combine: Callable[[Vector, Vector], Vector]) -> Any:
        """One LLVM number from all the lanes, by halves, so that the order is fixed."""
        value, width = self.value, self.value.type.count // 2
        while width:
            halves = (ir.VectorType(ir.IntType(32), width)(list(range(i, i + width))) for i in (0, width))
            value = combine(*(self.like(self.builder.shuffle_vector(value, value, half)) for half in halves)).value
            width //= 2
        return self.builder.extract_element(value, INT(0))


def spread(builder: Any, number: Any, width: int) -> Vector:
    """An LLVM number in every lane."""
    first = builder.insert_element(ir.VectorType(ir.DoubleType(), width)(ir.Undefined), number, INT(0))
    return Vector(builder, builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None)))


def _call(name: str, *args: Vector) -> Vector:
    builder, kind = args[0].builder, args[0].value.type
    name = f"llvm.{name}.v{kind.count}f64"
    shape = ir.FunctionType(kind, [kind] * len(args))
    function = builder.module.globals.get(name) or ir.Function(builder.module, shape, name)
    return args[0].like(builder.call(function, [arg.value for arg in args]))


def where(mask: Vector, x: Vector | float, y: Vector | float) -> Vector:
    return mask.like(mask.builder.select(mask.value, mask.like(x).value, mask.like(y).value))


def smaller(x: Any, y: Any) -> Any:
    """One instruction, which gives y if either is NaN. Kernels may call it on lanes."""
    return where(x < y, x, y)


def larger(x: Any, y: Any) -> Any:
    """One instruction, which gives y if either is NaN. Kernels may call it on lanes."""
    return where(x > y, x, y)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """From the constant term up, by Estrin's scheme, whose steps seldom wait for each other."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        terms = [terms[i] + terms[i + 1] * x if i + 1 < len(terms) else terms[i] for i in range(0, len(terms), 2)]
        x = x * x
    return terms[0]


def _exp(x: Vector) -> Vector:
    """exp(r) 2^k, with r at most log(2)/2 in size. 2^k comes in two halves, so that it may overflow or underflow."""
    x = smaller(x.like(710), larger(x.like(-746), x))
    biased = x * (1 / math.log(2)) + (_ROUNDER + 2 * 1023)  # its lowest bits are the sum of the halves' exponents
    k = biased - (_ROUNDER + 2 * 1023)
    r = (x - k * _LOG2_HIGH) - k * _LOG2_LOW
    value = 1 + (r + r * r * _polynomial(r, _EXP_SERIES))
    return value * biased.on_bits(("lshr", 1), ("shl", 52)) * biased.on_bits(("add", 1), ("lshr", 1), ("shl", 52))


def _log(x: Vector) -> Vector:
    """log(1 + f) + k log(2), with 1 + f between sqrt(1/2) and sqrt(2), by the series in s = f / (2 + f)."""
    is_subnormal = x < 2.0**-1022
    one, least = (int(np.float64(value).view(np.int64)) for value in (1, math.sqrt(0.5)))
    shifted = where(is_subnormal, x * 2.0**54, x).on_bits(("add", one - least))
    k = shifted.on_bits(("lshr", 52), ("or_", (1023 + 52) << 52)) - where(is_subnormal, 2**52 + 1077, 2**52 + 1023)
    f = shifted.on_bits(("and_", 2**52 - 1), ("add", least)) - 1
    s = f / (f + 2)
    series = s * s * _polynomial(s * s, [2 / (2 * i + 1) for i in range(1, 11)])
    half_square = 0.5 * f * f
    value = k * _LOG2_HIGH + (f - (half_square - (s * (half_square + series) + k * _LOG2_LOW)))
    return where(x > 0, where(x < math.inf, value, x), where(x == 0, -math.inf, math.nan))


OPERATIONS: dict[Any, Callable[..., Vector]] = {
    np.sqrt: partial(_call, "sqrt"),
    np.sin: partial(_call, "sin"),
    np.cos: partial(_call, "cos"),
    np.copysign: partial(_call, "copysign"),
    np.exp: _exp,
    np.log: _log,
    np.minimum: lambda x, y: where(x != x, x, smaller(x, y)),  # as in NumPy, a NaN on either side wins
    np.maximum: lambda x, y: where(x != x, x, larger(x, y)),
    np.where: where,
}
FOLDS = {"sum": operator.add, "min": smaller, "max": larger}
