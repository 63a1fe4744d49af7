"""Formulas over the rows of one data set, in which families and robust losses are written.

Their reductions run over the rows, and a row counts as often as its case weight says.
"""

from ridgedist.formula import special
from ridgedist.formula.parse import parse
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Node, ordered, symbol, total

Y, MU, ETA, SIGMA2, N, P = map(symbol, ("y", "mu", "eta", "sigma2", "n", "p"))
CASES = symbol("cases")  # each row's case weight. They add up to n
NAMES = {node.value: node for node in (Y, MU, ETA, SIGMA2, N, P)}

FUNCTIONS = special.FUNCTIONS | {
    "sum": lambda x: total(x * CASES),
    "mean": lambda x: total(x * CASES) / N,
    "median": lambda x: Node("quantile", 0.5, (x,)),
    "min": lambda x: Node("fold", Op.MINIMUM, (x,)),
    "max": lambda x: Node("fold", Op.MAXIMUM, (x,)),
}


def row_formula(text: str | float, **parts: Node) -> Node:
    return parse(text, NAMES | parts, FUNCTIONS)


def varies_by_row(node: Node) -> bool:
    outside_reductions = ordered([node], args=lambda part: () if part.kind in ("fold", "quantile") else part.args)
    return not {Y, MU, ETA}.isdisjoint(outside_reductions)
