"""Read a formula's text into a tree. Only what is listed here is understood, so no formula can run code."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

from ridgedist.errors import InputError, unknown
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, mapped, number, symbol, total

MAX_LENGTH = 2000
MAX_DEPTH = 150  # of the tree, with the formulas that it refers to written out

Functions = Mapping[str, Callable[..., Node]]

LENGTHS = {Axis.EIGEN: symbol("p"), Axis.PREDICTOR: symbol("predictors")}
CONSTANTS = {"pi": math.pi, "inf": math.inf}


def _mean(values: Node) -> Node:
    return total(values) / LENGTHS[values.axis]


def _quantile(values: Node, level: Node) -> Node:
    if level.kind != "number" or not 0 <= level.value <= 1:
        raise InputError("the second argument of quantile must be a fixed number from 0 to 1")
    return Node("quantile", level.value, (values,))


def _variance_df(k: Node) -> Node:
    """tr(HH') of ridge regression, at one k or at each of several."""
    return Node("trace", None, (symbol("lam", Axis.EIGEN), k), k.axis)


_REDUCTIONS: dict[str, Callable[..., Node]] = {
    "sum": total,
    "prod": lambda x: Node("fold", Op.MULTIPLY, (x,)),
    "min": lambda x: Node("fold", Op.MINIMUM, (x,)),
    "max": lambda x: Node("fold", Op.MAXIMUM, (x,)),
    "mean": _mean,
    "gmean": lambda x: mapped(Op.EXP, _mean(mapped(Op.LOG, x))),
    "hmean": lambda x: LENGTHS[x.axis] / total(x**-1),
    "median": lambda x: _quantile(x, number(0.5)),
    "quantile": _quantile,
    "cumsum": lambda x: Node("cumsum", None, (x,), x.axis),
}
_ELEMENTWISE = ("sqrt", "log", "exp", "abs", "sin", "cos", "minimum", "maximum", "where")
ELEMENTWISE: dict[str, Callable[..., Node]] = {name: partial(mapped, Op[name.upper()]) for name in _ELEMENTWISE}
FUNCTIONS = _REDUCTIONS | ELEMENTWISE | {"variance_df": _variance_df}
_ARGUMENTS = {"quantile": 2, "minimum": 2, "maximum": 2, "where": 3}

_OPERATORS: dict[type, Callable[[Node, Node], Node]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Lt: partial(mapped, Op.LESS),
    ast.LtE: partial(mapped, Op.LESS_EQUAL),
    ast.Gt: lambda x, y: mapped(Op.LESS, y, x),
    ast.GtE: lambda x, y: mapped(Op.LESS_EQUAL, y, x),
    ast.Eq: partial(mapped, Op.EQUAL),
    ast.NotEq: lambda x, y: number(1) - mapped(Op.EQUAL, x, y),
}


@lru_cache(maxsize=4096)
def syntax(text: str) -> ast.expr:
    """The formula as Python's parser sees it, with `^` as power."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have {MAX_LENGTH} characters at most. Give its parts names")
    words = " ".join(line.partition("#")[0] for line in text.replace("^", "**").splitlines()).split()
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(" ".join(words), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        hint = ". Write lam for the eigenvalues" if "lambda" in text else ""
        raise InputError(f"cannot read the formula {text!r}: {getattr(error, 'msg', error)}{hint}") from None


def parse(formula: str | float, names: Mapping[str, Node], functions: Functions = FUNCTIONS) -> Node:
    """The tree of a formula in `names`, with its shapes checked."""
    if isinstance(formula, bool) or not isinstance(formula, str | int | float):
        raise InputError(f"expected a number or a formula in quotes, not {formula!r}")
    try:
        return _build(syntax(formula), names, functions, 0) if isinstance(formula, str) else _number(formula)
    except RecursionError:
        raise InputError("the formula is nested too deeply, with those it refers to. Simplify it") from None


def _number(value: float) -> Node:
    try:
        return number(value)
    except OverflowError:
        raise InputError("a number is too large") from None


def _build(part: ast.expr, names: Mapping[str, Node], functions: Functions, depth: int) -> Node:
    build = partial(_build, names=names, functions=functions, depth=depth + 1)
    node = _translate(part, names, functions, build) if depth < MAX_DEPTH else None
    if node is None or node.depth > MAX_DEPTH:
        raise InputError(f"a formula may be {MAX_DEPTH} operations deep at most, with those it refers to")
    return node


def _translate(
    part: ast.expr, names: Mapping[str, Node], functions: Functions, build: Callable[[ast.expr], Node]
) -> Node:
    match part:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return _number(value)
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.Name(id=name) if name in CONSTANTS:
            return number(CONSTANTS[name])
        case ast.Name(id=name):
            if name in functions:
                raise InputError(f"{name} is a function. Write {name}(...)")
            raise unknown("name", name, names)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return build(operand) * -1 if isinstance(sign, ast.USub) else build(operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](build(left), build(right))
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
            if name not in functions:
                raise unknown("function", name, functions)
            if functions[name] is _variance_df and "lam" not in names:
                raise InputError(f"{name} needs the eigenvalues, which only an estimator's formulas have")
            return _call(name, functions[name], [build(arg) for arg in args])
    raise InputError(
        f"{ast.unparse(part)!r} is not allowed in a formula. Use numbers, names, + - * / ^, "
        f"one comparison at a time, and the functions {', '.join(functions)}"
    )


def _call(name: str, function: Callable[..., Node], args: list[Node]) -> Node:
    if len(args) != (wanted := _ARGUMENTS.get(name, 1)):
        hint = f". For the {name}imum of two values write {name}imum(a, b)" if name in ("min", "max") else ""
        noun = "argument" if wanted == 1 else "arguments"
        raise InputError(f"{name} takes {wanted} {noun}, not {len(args)}{hint}")
    if function is _REDUCTIONS.get(name) and args[0].axis is Axis.NONE:
        raise InputError(f"{name} reduces over coefficients, but its argument is {Axis.NONE}. Leave it out")
    return function(*args)
