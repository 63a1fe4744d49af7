"""A Numba type for numbers side by side, so that a kernel reads as scalar code and runs as SIMD.

`tile(array, start)` views `array[..., start:start + LANES]`, and indexing the view gives such a value. LLVM
maps it to the widest vectors that the CPU has. A tile's lanes hold replications. A `strip` is alike, but holds
STRIP rows of one data set, and `entries` views single numbers. A view checks no index, counts none from the end,
and does not keep its array alive, so kernels take their scratch space as arguments.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from ridgedist.kernels.layout import LANES
from ridgedist.kernels.rowwise import ROW_FUNCTION, STRIP
from ridgedist.kernels.vectors import FOLDS, INT, OPERATIONS, Vector, larger, smaller, spread

intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic  # callers do not pass the typing context


class _Wide(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"{type(self).__name__}{width}")
        self.width = width


class _Lanes(_Wide):
    def can_convert_from(self, context: Any, other: types.Type) -> Any:
        return context.can_convert(other, types.float64) if isinstance(other, types.Number) else None


class _Mask(_Wide):
    pass


class _View(_Wide):
    @property
    def item(self) -> types.Type:
        return _Lanes(self.width) if self.width > 1 else types.float64


for _type, _form in (
    (_Lanes, lambda width: ir.VectorType(ir.DoubleType(), width)),
    (_Mask, lambda width: ir.VectorType(ir.IntType(1), width)),
    (_View, lambda width: ir.LiteralStructType([ir.DoubleType().as_pointer(), INT, INT])),  # and two strides
):
    register_model(_type)(lambda manager, kind, form=_form: models.PrimitiveModel(manager, kind, form(kind.width)))


@lower_cast(types.Number, _Lanes)
@lower_cast(types.IntegerLiteral, _Lanes)
def _spread(context: Any, builder: Any, source: types.Type, target: _Lanes, value: Any) -> Any:
    return spread(builder, context.cast(builder, value, source, types.float64), target.width).value


def _define(function: Any, result: type[_Wide], emit: Callable[..., Vector], *kinds: type[_Wide]) -> None:
    """Teach Numba `function` on these kinds of argument, all of one width. A plain number may stand for lanes."""
    forms: list[Any] = list(product(*([kind, types.Number] if kind is _Lanes else [kind] for kind in kinds)))
    forms = [form for form in forms if any(kind is not types.Number for kind in form)]

    def check(*args: types.Type) -> types.Type | None:
        widths = {arg.width for arg in args if isinstance(arg, _Wide)}
        fits = len(widths) == 1 and any(all(map(isinstance, args, form)) for form in forms)
        return result(*widths) if fits else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        casts = zip(args, signature.args, (kind(signature.return_type.width) for kind in kinds), strict=True)
        return emit(*(Vector(builder, context.cast(builder, *cast)) for cast in casts)).value

    typers = (lambda x: check(x), lambda x, y: check(x, y), lambda x, y, z: check(x, y, z))
    type_callable(function)(lambda context: typers[len(kinds) - 1])
    for form in forms:
        lower_builtin(function, *form)(lower)


for _name in ("add", "sub", "mul", "truediv", "iadd", "isub", "imul", "itruediv", "pow"):
    _define(getattr(operator, _name), _Lanes, getattr(operator, _name), _Lanes, _Lanes)
for _name in ("lt", "le", "gt", "eq", "ne"):
    _define(getattr(operator, _name), _Mask, getattr(operator, _name), _Lanes, _Lanes)
_function: Any
for _function in (abs, operator.neg, np.sqrt, np.log, np.exp, np.sin, np.cos):
    _define(_function, _Lanes, _function, _Lanes)
for _function in (np.copysign, np.minimum, np.maximum):
    _define(_function, _Lanes, _function, _Lanes, _Lanes)
_define(np.where, _Lanes, OPERATIONS[np.where], _Mask, _Lanes, _Lanes)
_define(smaller, _Lanes, smaller, _Lanes, _Lanes)
_define(larger, _Lanes, larger, _Lanes, _Lanes)
type_callable(np.any)(lambda context: lambda mask: types.boolean if isinstance(mask, _Mask) else None)


@lower_builtin(np.any, _Mask)
def _any(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    word = ir.IntType(signature.args[0].width)
    return builder.icmp_unsigned("!=", builder.bitcast(args[0], word), word(0))


def _splat(width: int) -> Callable[..., Any]:
    def typed(typing: Any, value: types.Type) -> Any:
        kind = _Lanes(width)
        return kind(value), lambda context, builder, signature, args: _spread(context, builder, value, kind, *args)

    return intrinsic(typed)


splat, splat_strip = _splat(LANES), _splat(STRIP)  # one number in every lane


@intrinsic
def where_negative(typing: Any, test: _Lanes, x: types.Type, y: types.Type) -> Any:
    """x where the sign bit of `test` is set, else y. Unlike a mask, `test` stays in registers across a loop."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(INT, test.width)
        return builder.select(builder.icmp_signed("<", builder.bitcast(args[0], words), words(None)), *args[1:])

    return test(test, test, test), emit


def _across(fold: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return Vector(builder, args[0]).reduced(FOLDS[fold])

    return intrinsic(lambda typing, values: (types.float64(values), emit))


across, least_across, greatest_across = _across("sum"), _across("min"), _across("max")  # of the lanes


def _viewer(width: int) -> Callable[..., Any]:
    def typed(typing: Any, array: types.Type, start: types.Type) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if isinstance(array, _View):
                return builder.insert_value(args[0], builder.gep(builder.extract_value(args[0], 0), [args[1]]), 0)
            source = context.make_array(array)(context, builder, args[0])
            strides = [builder.ashr(stride, INT(3)) for stride in cgutils.unpack_tuple(builder, source.strides)]
            return cgutils.make_anonymous_struct(
                builder, [builder.gep(source.data, [args[1]]), *[*strides, INT(1)][:2]]
            )

        return _View(width)(array, types.intp), emit

    return intrinsic(typed)


# Each takes a view, or an array of up to three axes with the last contiguous, and where to start on the last axis.
tile, strip, entries = _viewer(LANES), _viewer(STRIP), _viewer(1)


def _address(context: Any, builder: Any, signature: Any, view: Any, index: Any) -> Any:
    kind = signature.args[1]
    places = [(index, kind)]
    if isinstance(kind, types.BaseTuple):
        places = list(zip(cgutils.unpack_tuple(builder, index), signature.args[1], strict=True))
    pointer = builder.extract_value(view, 0)
    for axis, place in enumerate(places, 1):
        offset = builder.mul(context.cast(builder, *place, types.intp), builder.extract_value(view, axis))
        pointer = builder.gep(pointer, [offset])
    return builder.bitcast(pointer, context.get_value_type(signature.args[0].item).as_pointer())


type_callable(operator.getitem)(lambda context: lambda view, index: view.item if isinstance(view, _View) else None)
type_callable(operator.setitem)(
    lambda context: lambda view, index, value: types.none if isinstance(view, _View) else None
)


@lower_builtin(operator.getitem, _View, types.Integer)
@lower_builtin(operator.getitem, _View, types.BaseTuple)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, *args), align=8)


@lower_builtin(operator.setitem, _View, types.Integer, types.Any)
@lower_builtin(operator.setitem, _View, types.BaseTuple, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], signature.args[2], signature.args[0].item)
    builder.store(value, _address(context, builder, signature, *args[:2]), align=8)
    return context.get_dummy_value()


@intrinsic
def call_rowwise(typing: Any, address: types.Type, table: _View, length: types.Type, numbers: _View) -> Any:
    """Run what `rowwise.compile_formulas` made, on a view of its table and one of its numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, stride = (builder.extract_value(args[1], i) for i in (0, 1))
        function = builder.inttoptr(args[0], ROW_FUNCTION.as_pointer())
        builder.call(function, [first, stride, args[2], builder.extract_value(args[3], 0)])
        return context.get_dummy_value()

    return types.none(types.intp, table, types.intp, numbers), emit
