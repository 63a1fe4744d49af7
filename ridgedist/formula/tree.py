"""Formulas as trees. Equal subtrees are equal nodes, so each is evaluated once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Iterable, Mapping
from enum import StrEnum
from hashlib import blake2b
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ridgedist.errors import InputError
from ridgedist.formula.primitives import Op, apply


class Axis(StrEnum):
    """What a value runs along, besides the replications."""

    NONE = "a single number"
    EIGEN = "one value per eigenvalue"
    PREDICTOR = "one value per predictor"
    BOTH = "one value per eigenvalue and predictor"


_NODES: WeakValueDictionary[tuple, Node] = WeakValueDictionary()
_NODES_LOCK = threading.Lock()


class Node:
    """An immutable formula. Equal trees are one object, so that looking one up is quick. `digest` names it for good.

    | kind     | value            | meaning                                              |
    | number   | float            |                                                      |
    | symbol   | str              | an input                                             |
    | map      | Op               | element by element                                   |
    | fold     | Op               | along the argument's axis, to a single number        |
    | quantile | float            | of the argument, interpolated as R's default does    |
    | combine  |                  | a matrix (BOTH) times a vector (EIGEN)               |
    | cumsum   |                  | running sums along the argument's axis               |
    | trace    |                  | sum((lam / (lam + k))^2) for each k; args are lam, k |
    | search   | bool             | the k that minimises the argument; True pools a cell |
    | call     | str              | what the function with this fingerprint returns      |
    | derived  | str              | a measure of the argument that no formula can give   |

    A search with a second argument takes the minimum that lies downhill from that k.
    The last three kinds are worked out beforehand, and evaluators take them as inputs.
    """

    __slots__ = ("__weakref__", "args", "axis", "depth", "digest", "inputs", "kind", "value")
    kind: str
    value: Any
    args: tuple[Node, ...]
    axis: Axis
    depth: int
    digest: str
    inputs: frozenset[str]  # the names of all symbols below, and "search" or "call" if there is one

    def __new__(cls, kind: str, value: Any, args: tuple[Node, ...] = (), axis: Axis = Axis.NONE) -> Node:
        label = value.name if isinstance(value, Op) else value
        key = kind, repr(label), args, axis
        if (node := _NODES.get(key)) is not None:
            return node
        node = super().__new__(cls)
        node.kind, node.value, node.args, node.axis = kind, value, args, axis
        node.depth = 1 + max((arg.depth for arg in args), default=0)
        text = f"{kind} {label!r} {axis.name} {' '.join(arg.digest for arg in args)}"
        node.digest = blake2b(text.encode(), digest_size=12).hexdigest()
        own = [value] if kind == "symbol" else [kind] if kind in ("search", "call") else []
        node.inputs = frozenset(own).union(*(arg.inputs for arg in args))
        with _NODES_LOCK:
            return _NODES.setdefault(key, node)

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.kind, self.value, self.args, self.axis)

    def __repr__(self) -> str:
        return f"Node({self.kind}, {self.value!r})"

    def __add__(self, other: Node | float) -> Node:
        return mapped(Op.ADD, self, other)

    def __sub__(self, other: Node | float) -> Node:
        return mapped(Op.SUBTRACT, self, other)

    def __mul__(self, other: Node | float) -> Node:
        return mapped(Op.MULTIPLY, self, other)

    def __truediv__(self, other: Node | float) -> Node:
        if isinstance(other, Node) and other.is_map(Op.ADD) and self in other.args:
            return mapped(Op.SHARE, self, other.args[other.args[0] == self])
        return mapped(Op.DIVIDE, self, other)

    def __pow__(self, other: Node | float) -> Node:
        power = _node(other)
        if power.kind == "number":
            # The general power is twenty times dearer than these.
            if power.value in (-0.5, -1, -2, -3, -4):
                return number(1) / self**-power.value
            if power.value == 0.5:
                return mapped(Op.SQRT, self)
            if power.value in (1, 2, 3, 4):
                return self if power.value == 1 else self ** (power.value - 1) * self
        return mapped(Op.POWER, self, power)

    def is_map(self, op: Op) -> bool:
        return self.kind == "map" and self.value == op


def number(value: float) -> Node:
    return Node("number", float(value))


def symbol(name: str, axis: Axis = Axis.NONE) -> Node:
    return Node("symbol", name, axis=axis)


def _node(value: Node | float) -> Node:
    return value if isinstance(value, Node) else number(value)


def mapped(op: Op, *operands: Node | float) -> Node:
    """`op` element by element, with constants folded."""
    args = tuple(map(_node, operands))
    if all(arg.kind == "number" for arg in args):
        with np.errstate(all="ignore"):
            return number(apply(op, *(np.float64(arg.value) for arg in args)))
    axes = {arg.axis for arg in args} - {Axis.NONE}
    if len(axes) > 1:
        raise InputError(
            f"it mixes {Axis.EIGEN} (lam, alpha) with {Axis.PREDICTOR} (beta, vif). "
            "Reduce one of them first, with sum, max or the like"
        )
    return Node("map", op, args, axes.pop() if axes else Axis.NONE)


def total(values: Node) -> Node:
    return Node("fold", Op.ADD, (values,))


def combine(matrix: Node, vector: Node) -> Node:
    return Node("combine", None, (matrix, vector), Axis.PREDICTOR)


def ordered(
    roots: Iterable[Node], given: Container[Node] = (), args: Callable[[Node], Iterable[Node]] | None = None
) -> list[Node]:
    """Every node once, each after its arguments, leaving out the `given` ones and what only they need."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in found and node not in given:
            for arg in args(node) if args else node.args:
                visit(arg)
            found[node] = None

    for root in roots:
        visit(root)
    return list(found)


def quantile_position(level: float, length: int) -> tuple[int, float]:
    """The order statistic at or below a quantile, and the weight of the next one."""
    below, weight = divmod(round(level * (length - 1), 12), 1)
    return int(below), weight


def substituted(root: Node, values: Mapping[Node, Node]) -> Node:
    """The formula with these symbols replaced."""
    names = {each.value for each in values}
    if not root.inputs & names:
        return root
    new = dict(values)
    for node in ordered([root], values):
        args = tuple(new[arg] for arg in node.args)
        new[node] = Node(node.kind, node.value, args, node.axis) if node.inputs & names else node
    return new[root]
