"""Arrays that let a user's function run on many replications at once, and never mix them.

A function's right value for a replication is what it returns when given that one alone. No comparison of a few
results can show that a batch gives the same, since the difference may be rare. So the function gets arrays that know
which of their axes counts the replications, and allow only operations that keep those apart. Any other operation
raises `NotSeparable`, and the caller then runs the replications one at a time.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, wraps
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin


class NotSeparable(BaseException):
    """It is no Exception, so that a function's own handlers let it pass."""


class Trace:
    """What has happened in one call of a function."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.following = np.ones(size, bool)  # the replications for which each `if` went as it would for them alone
        self.depends_on_data = False  # whether other data might have led to other operations
        self.refused = ""  # the first operation that was not allowed
        self.constants: list[Any] = []  # the plain operands, which must not depend on the batch

    def refuse(self, operation: str) -> NoReturn:
        self.refused = self.refused or operation
        raise NotSeparable

    def plain(self, value: Any, axis: int | None = None) -> Any:
        """Note an operand that is not traced. Where it meets the replications' `axis`, it must be the same for all."""
        if value is None or isinstance(value, int | float | str | type):
            self.constants.append(value)
            return value
        noted = np.array(value)
        if axis is not None and noted.ndim >= -axis and noted.shape[axis] != 1:
            whole, noted = noted, noted.take([0], axis)
            if whole.shape[axis] != self.size or not np.array_equal(whole, np.broadcast_to(noted, whole.shape)):
                self.refuse("an array of its own with a value for each replication")
        self.constants.append((noted.shape, hash(noted.tobytes())))
        return value


def _refusing_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    """One replication can cause an error, such as a singular matrix. The function must not handle it for them all."""

    @wraps(method)
    def guarded(array: "Traced", *args: Any, **options: Any) -> Any:
        try:
            return method(array, *args, **options)
        except Exception as error:
            array._trace.depends_on_data = True
            array._trace.refuse(f"an operation that fails on a batch ({type(error).__name__})")

    return guarded


class Traced(NDArrayOperatorsMixin):
    """`axis` counts from the end. `is_scalar` marks a reduction over all axes: one number for a replication."""

    __slots__ = ("_axis", "_is_scalar", "_trace", "_value")

    def __init__(self, value: np.ndarray, axis: int, trace: Trace, is_scalar: bool = False) -> None:
        self._value, self._axis, self._trace, self._is_scalar = value, axis, trace, is_scalar

    @_refusing_errors
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and not options:
            return _matmul(self._trace, *inputs)
        if method in ("reduce", "accumulate") and inputs[0] is self:
            along = _reduce if method == "reduce" else _along
            return along(getattr(ufunc, method), self, options.pop("axis", 0), options)
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            self._trace.refuse(f"{ufunc.__name__}.{method}")
        (out,) = options.pop("out", [None])
        if out is None and "where" not in options:
            return _elementwise(self._trace, ufunc, *inputs, **options)
        if isinstance(out, Traced) and not out._is_scalar:
            _elementwise(self._trace, ufunc, *inputs, out=out, **options)
            return out
        if out is not inputs[0] or options or (isinstance(out, np.ndarray) and out.base is not None):
            self._trace.refuse(f"{ufunc.__name__} with `out` or `where`")
        result = _elementwise(self._trace, ufunc, *inputs)  # as in `total = np.zeros(..)` and then `total += ..`
        if isinstance(out, np.ndarray):
            np.copyto(out, result._value)
            result._value = out
        return result

    @_refusing_errors
    def __array_function__(self, function: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
        if function in _WITH_AXIS:
            named = _signature(function).bind(*args, **options).arguments
            array = named.pop(next(iter(named)))
            if array is self:
                axis = named.pop("axis", _signature(function).parameters["axis"].default)
                return _WITH_AXIS[function](function, self, axis, named)
        elif function in _OTHERS:
            return _OTHERS[function](self._trace, *args, **options)
        return self._trace.refuse(function.__name__)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(getattr(np, name), self)
        if name in ("shape", "ndim", "dtype") and not self._is_scalar:
            return getattr(self._value, name)
        if name == "astype":
            return partial(_elementwise, self._trace, np.ndarray.astype, self)
        if name == "transpose":
            return partial(_transpose, self._trace, self)
        if name == "T":
            return _transpose(self._trace, self)
        return self._trace.refuse("a conversion to a plain array" if name.startswith("__array") else f".{name}")

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        """As for most replications. The caller runs the function again on the others."""
        trace = self._trace
        if self._value.size != trace.size:
            trace.refuse("`if` on an array")
        truth = self._value.ravel().astype(bool)
        answer = bool(truth[trace.following].mean() >= 0.5)
        trace.following &= truth == answer
        trace.depends_on_data = True
        return answer

    @_refusing_errors
    def __getitem__(self, index: Any) -> "Traced":
        if _picks_a_row_for_each(self, index):
            return Traced(self._value[index[0]._value, index[1]], -1, self._trace)
        axis = _axis_after_indexing(self, index)
        return Traced(self._value[index], axis, self._trace)

    @_refusing_errors
    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, Traced) and index.dtype == bool and index.shape == self.shape and np.isscalar(value):
            _elementwise(self._trace, _put, self, value, index)
        else:
            _axis_after_indexing(self, index)
            if isinstance(index, list | np.ndarray):
                self._trace.refuse("an assignment to a list of rows")
            _elementwise(self._trace, _put, self[index], value, True)

    def _convert(self, *_: Any, **__: Any) -> NoReturn:
        self._trace.refuse("a conversion to a plain number or array")

    __array__ = __float__ = __int__ = __index__ = __complex__ = __round__ = __repr__ = __format__ = _convert
    __reduce_ex__ = _convert


def columns(result: Any, trace: Trace) -> np.ndarray:
    """What a function returned, as (number, replication)."""
    if isinstance(result, Traced):
        return np.moveaxis(result._value, result._axis, -1).reshape(-1, trace.size)
    values = np.atleast_1d(trace.plain(result, -1))
    return np.broadcast_to(values, (*values.shape[:-1], trace.size)).reshape(-1, trace.size)


def _put(target: np.ndarray, value: Any, where: Any) -> np.ndarray:
    np.copyto(target, value, "unsafe", where)
    return target


def _unwrapped(trace: Trace, operands: Sequence[Any]) -> tuple[list[Any], int]:
    """Operands that broadcast together, and the one axis on which their replications meet."""
    axes = {each._axis for each in operands if isinstance(each, Traced)}
    if len(axes) != 1:
        trace.refuse("arrays whose replications are on different axes")
    (axis,) = axes
    return [each._value if isinstance(each, Traced) else trace.plain(each, axis) for each in operands], axis


def _elementwise(trace: Trace, function: Callable[..., Any], *args: Any, **options: Any) -> Traced:
    operands = [*args, *options.values()]
    values, axis = _unwrapped(trace, operands)
    is_scalar = all(each._is_scalar for each in operands if isinstance(each, Traced))
    if is_scalar and any(np.ndim(each) for each in operands if not isinstance(each, Traced)):
        trace.refuse("a reduction without an axis, and then an array of its own")
    result = function(*values[: len(args)], **dict(zip(options, values[len(args) :], strict=True)))
    return Traced(result, axis, trace, is_scalar)


def _where(trace: Trace, *args: Any) -> Traced:
    if len(args) != 3:
        trace.refuse("where with one argument")
    return _elementwise(trace, np.where, *args)


def _like(function: Callable[..., Any], trace: Trace, array: Any, *args: Any, **options: Any) -> Traced:
    if options.keys() & {"shape", "out"} or not isinstance(array, Traced):
        trace.refuse(function.__name__)
    return _elementwise(trace, function, array, *args, **options)


def _other_axes(array: Traced, axis: Any, name: str) -> list[int]:
    """The axes that an operation works along, counted from the end. The replications' is refused."""
    ndim = array.ndim
    axes = [] if axis is None else [each - ndim for each in normalize_axis_tuple(axis, ndim)]
    if axis is None or array._axis in axes:
        array._trace.refuse(f"{name} along the replications")
    return axes


def _along(function: Callable[..., Any], array: Traced, axis: Any, options: dict[str, Any]) -> Traced:
    """An operation, such as a sort, that keeps every axis."""
    _other_axes(array, axis, function.__name__)
    if "out" in options:
        array._trace.refuse(f"{function.__name__} with `out`")
    options = {name: array._trace.plain(value) for name, value in options.items()}
    return Traced(function(array._value, axis=axis, **options), array._axis, array._trace)


def _reduce(function: Callable[..., Any], array: Traced, axis: Any, options: dict[str, Any]) -> Traced:
    trace = array._trace
    if array._is_scalar and axis is None:
        array = Traced(array._value, -1, trace)
    is_whole = axis is None or len(normalize_axis_tuple(axis, array.ndim)) == array.ndim
    if is_whole and options.keys() <= {"q", "ddof"} and np.isscalar(options.get("q", 0)):
        # As in `s.lam.max()`, which for one replication is the largest of its own eigenvalues.
        result = _along(function, Traced(columns(array, trace), -1, trace), 0, options)
        return Traced(result._value, -1, trace, is_scalar=True)
    result = _along(function, array, axis, options)
    if not options.get("keepdims"):
        result._axis += sum(each > array._axis for each in _other_axes(array, axis, function.__name__))
    return result


def _axis_after_indexing(array: Traced, index: Any) -> int:
    """Only an index that takes every replication is allowed."""
    trace, parts = array._trace, list(index) if isinstance(index, tuple) else [index]
    if isinstance(index, list | np.ndarray) and np.ndim(trace.plain(index)) == 1 and array._axis != -array.ndim:
        return array._axis
    if not all(each is None or each is ... or type(each) in (int, slice, np.int64) for each in parts):
        trace.refuse("indexing by an array")
    trace.plain(repr(parts))
    missing = [slice(None)] * (array.ndim - sum(each is not None and each is not ... for each in parts))
    place = parts.index(...) if ... in parts else len(parts)
    parts[place : place + 1] = missing
    own = [i for i, each in enumerate(parts) if each is not None][array._axis]
    if parts[own] != slice(None):
        trace.refuse("indexing of the replications")
    return -sum(each is None or isinstance(each, slice) for each in parts[own:])


def _picks_a_row_for_each(array: Traced, index: Any) -> bool:
    """As `values[rows, np.arange(batch)]` does."""
    if not (isinstance(index, tuple) and len(index) == array.ndim == 2 and array._axis == -1):
        return False
    rows, places = index
    if not (isinstance(rows, Traced) and isinstance(places, np.ndarray)):
        return False
    return rows._axis == -1 and rows.dtype.kind == "i" and np.array_equal(places, np.arange(array._trace.size))


def _transpose(trace: Trace, array: Traced, *order: Any) -> Traced:
    axes = order[0] if len(order) == 1 else order
    axes = normalize_axis_tuple(axes or range(array.ndim)[::-1], array.ndim)
    return Traced(array._value.transpose(axes), axes.index(array._axis + array.ndim) - array.ndim, trace)


def _rearrange(function: Callable[..., Any], trace: Trace, array: Traced, *args: Any, **options: Any) -> Traced:
    """An operation that only moves or adds axes. A dummy array shows where the replications' goes."""
    dummy = np.empty([0 if axis == array._axis else 1 for axis in range(-array.ndim, 0)])
    shape = function(dummy, *args, **options).shape
    return Traced(function(array._value, *args, **options), shape.index(0) - len(shape), trace)


def _concatenate(trace: Trace, arrays: Sequence[Any], axis: int = 0) -> Traced:
    values, own = _unwrapped(trace, list(arrays))
    for each in arrays:
        if isinstance(each, Traced):
            _other_axes(each, axis, "concatenate")
    return Traced(np.concatenate(values, axis), own, trace)


def _stack(trace: Trace, arrays: Sequence[Any], axis: int = 0) -> Traced:
    return _concatenate(trace, [np.expand_dims(each, axis) for each in arrays], axis)


def _vstack(trace: Trace, arrays: Sequence[Any]) -> Traced:
    return _concatenate(trace, [each[None] if np.ndim(each) == 1 else each for each in arrays])


def _take_along_axis(trace: Trace, arr: Any, indices: Any, axis: int = -1) -> Traced:
    _other_axes(arr if isinstance(arr, Traced) else indices, axis, "take_along_axis")
    return _elementwise(trace, np.take_along_axis, arr, indices, axis)


def _einsum(trace: Trace, subscripts: Any, *operands: Any, optimize: Any = False) -> Traced:
    if not isinstance(subscripts, str) or "->" not in subscripts or "." in subscripts:
        trace.refuse("einsum without `->`, or with `...`")
    given, _, output = subscripts.replace(" ", "").partition("->")
    pairs = list(zip(given.split(","), operands, strict=True))
    own = [letters[each._axis] for letters, each in pairs if isinstance(each, Traced) and each.ndim]
    if len(set(own)) != 1 or given.count(own[0]) != len(own) or own[0] not in output:
        trace.refuse("einsum over the replications")
    values = [each._value if isinstance(each, Traced) else trace.plain(each) for each in operands]
    return Traced(np.einsum(subscripts, *values), output.index(own[0]) - len(output), trace)


def _matmul(trace: Trace, a: Any, b: Any) -> Traced:
    if max(np.ndim(a), np.ndim(b)) > 2:
        return _on_matrices(np.matmul, trace, a, b)
    return _dot(trace, a, b)


def _dot(trace: Trace, a: Any, b: Any) -> Traced:
    """By einsum, as the bits that BLAS gives depend on the size of the batch."""
    if not {np.ndim(a), np.ndim(b)} <= {1, 2}:
        trace.refuse("dot")
    left, right = "ij"[-np.ndim(a) :], "jk"[: np.ndim(b)]
    return _einsum(trace, f"{left},{right}->{left[:-1]}{right[1:]}", a, b)


def _on_matrices(function: Callable[..., Any], trace: Trace, *operands: Any) -> Traced:
    """Linear algebra on stacks that have a matrix for each replication."""
    values, axis = _unwrapped(trace, operands)
    if axis >= -2 or min(map(np.ndim, operands)) < 2:
        trace.refuse(f"{function.__name__} across the replications")
    result = function(*values)
    return Traced(result, axis + max(map(np.ndim, values)) - result.ndim, trace)


_signature = cache(inspect.signature)
_REDUCTIONS = (
    *(np.sum, np.prod, np.mean, np.std, np.var, np.min, np.max, np.amin, np.amax, np.ptp, np.any, np.all),
    *(np.argmin, np.argmax, np.median, np.quantile, np.percentile, np.count_nonzero, np.average, np.linalg.norm),
    *(np.nansum, np.nanprod, np.nanmean, np.nanstd, np.nanvar, np.nanmin, np.nanmax, np.nanmedian, np.nanquantile),
    *(np.nanargmin, np.nanargmax),
)
_WITH_AXIS: dict[Any, Callable[..., Traced]] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys((np.cumsum, np.cumprod, np.sort, np.argsort, np.partition, np.diff, np.flip, np.roll), _along),
}
_OTHERS: dict[Any, Callable[..., Any]] = {
    **{each: partial(_like, each) for each in (np.zeros_like, np.ones_like, np.full_like, np.empty_like, np.copy)},
    **{each: partial(_like, each) for each in (np.clip, np.round, np.nan_to_num, np.isclose, np.real)},
    **{each: partial(_rearrange, each) for each in (np.moveaxis, np.swapaxes, np.expand_dims)},
    **{each: partial(_on_matrices, each) for each in (np.linalg.solve, np.linalg.inv, np.linalg.det)},
    np.linalg.eigvalsh: partial(_on_matrices, np.linalg.eigvalsh),
    np.shape: lambda _, array: array.shape,
    np.ndim: lambda _, array: array.ndim,
    np.where: _where,
    np.transpose: _transpose,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.vstack: _vstack,
    np.take_along_axis: _take_along_axis,
    np.einsum: _einsum,
    np.dot: _dot,
}
_METHODS = {
    *("sum", "prod", "mean", "std", "var", "min", "max", "any", "all", "argmin", "argmax", "cumsum", "cumprod"),
    *("argsort", "clip", "round", "copy", "dot", "swapaxes"),
}
