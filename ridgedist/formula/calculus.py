"""Derivatives of formulas, and the rewriting that keeps them short."""

from collections.abc import Callable, Mapping

from ridgedist.formula.primitives import Op
from ridgedist.formula.special import SPECIAL, X
from ridgedist.formula.tree import Node, mapped, number, ordered

ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)


def rewritten(root: Node, rewrite: Callable[[Node], Node], given: Mapping[Node, Node] | None = None) -> Node:
    """The formula with the `given` parts replaced, and every other node rewritten after its arguments."""
    new = dict(given or {})
    for node in ordered([root], new):
        new[node] = rewrite(Node(node.kind, node.value, tuple(new[arg] for arg in node.args), node.axis))
    return new[root]


def replaced(root: Node, parts: Mapping[Node, Node]) -> Node:
    return rewritten(root, lambda node: node, parts)


def expanded(root: Node) -> Node:
    """The formula with its special functions written out in arithmetic."""

    def expand(node: Node) -> Node:
        return replaced(expanded(SPECIAL[node.value].value), {X: node.args[0]}) if node.kind == "special" else node

    return simplified(rewritten(root, expand))


def simplified(root: Node) -> Node:
    """The formula without terms of 0 and factors of 1. It takes x / x for 1, and 0 x for 0, whatever x is."""
    return rewritten(root, _simplify)


def _simplify(node: Node) -> Node:
    if node.kind != "map":
        return node
    x, y = node.args[0], node.args[-1]
    match node.value:
        case Op.ADD if ZERO in (x, y):
            return y if x == ZERO else x
        case Op.SUBTRACT if ZERO in (x, y):
            return x if y == ZERO else _simplify(y * -1)
        case Op.MULTIPLY if ZERO in (x, y):
            return ZERO
        case Op.MULTIPLY if ONE in (x, y):
            return y if x == ONE else x
        case Op.MULTIPLY if y == MINUS_ONE and x.is_map(Op.MULTIPLY) and x.args[1] == MINUS_ONE:
            return x.args[0]
        case Op.ABS if x.is_map(Op.MULTIPLY) and x.args[1] == MINUS_ONE:
            return mapped(Op.ABS, x.args[0])
        case Op.DIVIDE if x == ZERO or y == ONE:
            return x
        case Op.DIVIDE if x == y:
            return ONE
        case Op.WHERE if node.args[1] == y:
            return y
    return mapped(node.value, *node.args)


def derivative(root: Node, rates: Mapping[Node, Node]) -> Node:
    """The derivative, given those of the symbols that vary. A reduction is held fixed."""
    found = dict(rates)
    for node in ordered([root], rates):
        inner = [found[arg] for arg in node.args]
        if node.kind == "special":
            found[node] = replaced(_special_slope(node.value), {X: node.args[0]}) * inner[0]
        elif node.kind == "map":
            found[node] = _chain_rule(node, inner)
        else:
            found[node] = ZERO
    return simplified(found[root])


def _special_slope(name: str) -> Node:
    return SPECIAL[name].slope or derivative(SPECIAL[name].value, {X: ONE})


def _chain_rule(node: Node, inner: list[Node]) -> Node:
    x, y, dx, dy = node.args[0], node.args[-1], inner[0], inner[-1]
    match node.value:
        case Op.ADD | Op.SUBTRACT:
            return mapped(node.value, dx, dy)
        case Op.MULTIPLY:
            return dx * y + x * dy
        case Op.DIVIDE:
            return (dx - node * dy) / y
        case Op.SHARE:
            return (dx - node * (dx + dy)) / (x + y)
        case Op.POWER:
            return y * x ** (y - 1) * dx + node * mapped(Op.LOG, x) * dy
        case Op.MINIMUM:
            return mapped(Op.WHERE, mapped(Op.LESS, x, y), dx, dy)
        case Op.MAXIMUM:
            return mapped(Op.WHERE, mapped(Op.LESS, y, x), dx, dy)
        case Op.WHERE:
            return mapped(Op.WHERE, x, inner[1], inner[2])
        case Op.ABS:
            return mapped(Op.WHERE, mapped(Op.LESS, x, 0), dx * -1, dx)
        case Op.SQRT:
            return dx / (node * 2)
        case Op.LOG:
            return dx / x
        case Op.EXP:
            return node * dx
        case Op.SIN:
            return mapped(Op.COS, x) * dx
        case Op.COS:
            return mapped(Op.SIN, x) * dx * -1
        case Op.LESS | Op.LESS_EQUAL | Op.EQUAL:
            return ZERO
    raise ValueError(f"no formula is written with {node}")
