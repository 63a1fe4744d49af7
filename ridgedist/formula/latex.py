"""Typeset a formula, as LaTeX or as MathML. One walk over its syntax serves both."""

import ast
from collections.abc import Collection
from dataclasses import dataclass
from html import escape

from ridgedist.formula.parse import syntax


def _mo(sign: str) -> str:
    return f"<mo>{sign}</mo>"


def _hat(letter: str) -> str:
    return f'<mover accent="true"><mi>{letter}</mi><mo stretchy="false">&#x2c6;</mo></mover>'


_ALPHA, _SIGMA, _THIN = "&#x3b1;", "&#x3c3;", '<mspace width="0.17em"></mspace>'

# Each is (LaTeX, MathML). In a form, %s stands for a part.
_SYMBOLS = {
    "lam": (r"\lambda", "<mi>&#x3bb;</mi>"),
    "alpha": (r"\hat{\alpha}", _hat(_ALPHA)),
    "beta": (r"\hat{\beta}", _hat("&#x3b2;")),
    "s2": (r"\hat{\sigma}^{2}", f"<msup>{_hat(_SIGMA)}<mn>2</mn></msup>"),
    "true_alpha": (r"\alpha", f"<mi>{_ALPHA}</mi>"),
    "sigma2": (r"\sigma^{2}", f"<msup><mi>{_SIGMA}</mi><mn>2</mn></msup>"),
    "pi": (r"\pi", "<mi>&#x3c0;</mi>"),
    "inf": (r"\infty", "<mi>&#x221e;</mi>"),
}
_FORMS: dict[object, tuple[str, str]] = {
    "number": ("%s", "<mn>%s</mn>"),
    "letter": ("%s", "<mi>%s</mi>"),
    "word": (r"\mathrm{%s}", '<mi mathvariant="normal">%s</mi>'),
    "k of": (r"k_{%s}", "<msub><mi>k</mi>%s</msub>"),
    "brackets": (r"\left(%s\right)", f"{_mo('(')}%s{_mo(')')}"),
    "call": ("%s%s", "%s%s"),
    "comma": ("%s, %s", f"%s{_mo(',')}%s"),
    "times": (r"%s \cdot %s", f"%s{_mo('&#x22c5;')}%s"),
    "sqrt": (r"\sqrt{%s}", "<msqrt>%s</msqrt>"),
    "abs": (r"\left|%s\right|", f"{_mo('|')}%s{_mo('|')}"),
    "sum": (r"\sum %s", '<mo largeop="false">&#x2211;</mo>%s'),
    "prod": (r"\prod %s", '<mo largeop="false">&#x220f;</mo>%s'),
    "where": (
        r"\left(%s \;\mathrm{if}\; %s, \;\mathrm{else}\; %s\right)",
        f"{_mo('(')}%s<mtext>&#xa0;if&#xa0;</mtext>%s<mtext>, else&#xa0;</mtext>%s{_mo(')')}",
    ),
    ast.USub: ("-%s", f"{_mo('&#x2212;')}%s"),
    ast.Mult: (r"%s \, %s", f"%s{_THIN}%s"),
    ast.Div: (r"\frac{%s}{%s}", "<mfrac>%s%s</mfrac>"),
    ast.Pow: ("{%s}^{%s}", "<msup>%s%s</msup>"),
} | {
    kind: (f"%s {latex} %s", f"%s{_mo(sign)}%s")
    for kind, latex, sign in [
        (ast.Add, "+", "+"),
        (ast.Sub, "-", "&#x2212;"),
        (ast.Lt, "<", "&lt;"),
        (ast.LtE, r"\leq", "&#x2264;"),
        (ast.Gt, ">", "&gt;"),
        (ast.GtE, r"\geq", "&#x2265;"),
        (ast.Eq, "=", "="),
        (ast.NotEq, r"\neq", "&#x2260;"),
    ]
}
_SHORT = {"minimum": "min", "maximum": "max"}

# How tightly a part binds. A large operator takes in every factor to its right.
_COMPARISON, _SUM, _OPERATOR, _PRODUCT, _FRACTION, _POWER, _ATOM = range(7)


def latex(formula: str | float, estimators: Collection[str] = ()) -> str:
    """For math mode. A name among `estimators` stands for that estimator's k."""
    return _Typesetter(False, estimators).part(syntax(str(formula)))[0]


def mathml(formula: str | float, estimators: Collection[str] = ()) -> str:
    """The content of a <math> element."""
    return _Typesetter(True, estimators).part(syntax(str(formula)))[0]


def names_in(formula: str | float) -> list[str]:
    """The names of values, without those of functions."""
    parts = list(ast.walk(syntax(str(formula))))
    functions = {part.func for part in parts if isinstance(part, ast.Call)}
    return list(dict.fromkeys(part.id for part in parts if isinstance(part, ast.Name) and part not in functions))


@dataclass(frozen=True)
class _Typesetter:
    is_mathml: bool
    estimators: Collection[str]

    def form(self, kind: object, *parts: str) -> str:
        text = _FORMS[kind][self.is_mathml] % parts
        return f"<mrow>{text}</mrow>" if self.is_mathml else text

    def word(self, name: str) -> str:
        if self.is_mathml:
            return self.form("word", escape(name))
        return self.form("word", name.encode("ascii", "namereplace").decode().replace("\\N", "").replace("_", r"\_"))

    def operand(self, node: ast.expr, least: int = _COMPARISON) -> str:
        """The part, in brackets if it binds less tightly than `least`."""
        text, binding = self.part(node)
        return text if binding >= least else self.form("brackets", text)

    def part(self, node: ast.expr) -> tuple[str, int]:
        """Its text, and how tightly that binds."""
        match node:
            case ast.Constant(value=int() | float() as value):
                return self.number(value)
            case ast.Name(id=name):
                return self.name(name)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.part(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.form(ast.USub, self.operand(operand, _OPERATOR)), _SUM
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return self.form(type(sign), self.operand(left, _SUM), self.operand(right, _OPERATOR)), _SUM
            case ast.BinOp(left, ast.Mult(), right):
                text, binding = self.part(right)
                text = text if binding >= _OPERATOR else self.form("brackets", text)
                kind = "times" if ast.unparse(right)[0].isdigit() else ast.Mult  # 2 3 would read as 23
                return self.form(
                    kind, self.operand(left, _PRODUCT), text
                ), _OPERATOR if binding == _OPERATOR else _PRODUCT
            case ast.BinOp(left, ast.Div(), right):
                return self.form(ast.Div, self.operand(left), self.operand(right)), _FRACTION
            case ast.BinOp(left, ast.Pow(), right):
                return self.form(ast.Pow, self.operand(left, _ATOM), self.operand(right)), _POWER
            case ast.Compare(left, [sign], [right]) if type(sign) in _FORMS:
                return self.form(type(sign), self.operand(left, _SUM), self.operand(right, _SUM)), _COMPARISON
            case ast.Call(func=ast.Name(id=name), args=args):
                return self.call(name, args)
        raise ValueError(f"{ast.unparse(node)!r} is not part of the formula language")

    def number(self, value: float) -> tuple[str, int]:
        digits, _, power = repr(value).removesuffix(".0").partition("e")
        if digits == "inf":
            return self.name(digits)
        if not power:
            return self.form("number", digits), _ATOM
        scale = f"10^{int(power)}"
        return self.part(syntax(scale if digits == "1" else f"{digits} * {scale}"))

    def name(self, name: str) -> tuple[str, int]:
        if name in self.estimators:
            return self.form("k of", self.word(name)), _ATOM
        if name in _SYMBOLS:
            return _SYMBOLS[name][self.is_mathml], _POWER if name.endswith("2") else _ATOM
        return self.form("letter", name) if len(name) == 1 and name.isascii() else self.word(name), _ATOM

    def call(self, name: str, args: list[ast.expr]) -> tuple[str, int]:
        if name in ("sum", "prod"):
            return self.form(name, self.operand(args[0], _OPERATOR)), _OPERATOR
        parts = [self.operand(arg) for arg in args]
        if name in ("sqrt", "abs"):
            return self.form(name, *parts), _POWER if name == "sqrt" else _ATOM
        if name == "where":
            return self.form(name, parts[1], parts[0], parts[2]), _ATOM
        inside = self.form("comma", *parts) if len(parts) > 1 else parts[0]
        return self.form("call", self.word(_SHORT.get(name, name)), self.form("brackets", inside)), _POWER
