"""Turn formulas over the rows of one data set into a machine-code function, which a kernel calls by its address.

So a user's family is as fast as a built-in one, and the loop that fits them all is compiled only once. This takes a
few hundredths of a second, as it goes straight to LLVM, and so nothing is kept on disk.
"""

import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from llvmlite import binding, ir

from ridgedist.formula.primitives import Op, apply
from ridgedist.formula.tree import Node, ordered
from ridgedist.kernels.vectors import FOLDS, INT, Vector, spread

STRIP = 8  # rows that are worked on at once

_REGISTERS = 24  # the most folds in one pass
_POINTER = ir.DoubleType().as_pointer()
_VECTOR = ir.VectorType(ir.DoubleType(), STRIP)
# The table (variable, row), its stride, the number of rows (a positive multiple of STRIP), and the single numbers.
ROW_FUNCTION = ir.FunctionType(ir.VoidType(), [_POINTER, INT, INT, _POINTER])
_FOLDS = {
    Op.ADD: (FOLDS["sum"], 0.0),
    Op.MINIMUM: (FOLDS["min"], float("inf")),
    Op.MAXIMUM: (FOLDS["max"], -float("inf")),
}

_lock = threading.Lock()
_engines: list[Any] = []  # each owns the memory of its function


def compile_formulas(outputs: Mapping[str, Node], variables: Sequence[str], numbers: Sequence[str]) -> int:
    """The address of a ROW_FUNCTION that sets each named variable or number to the value of its formula.

    The formulas' symbols are among those names too. A fold runs over the rows, and min and max pass over NaN.
    """
    with _lock:
        return _compile(tuple(outputs.items()), tuple(variables), tuple(numbers))


@cache
def _compile(outputs: tuple[tuple[str, Node], ...], variables: tuple[str, ...], numbers: tuple[str, ...]) -> int:
    module = ir.Module()
    function = ir.Function(module, ROW_FUNCTION, "formulas")
    _Writer(function, variables, numbers).write(dict(outputs))
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(function.name)


class _Writer:
    """Writes passes over the rows, each with the folds whose arguments need no later one."""

    def __init__(self, function: Any, variables: Sequence[str], numbers: Sequence[str]) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.table, self.stride, self.length, self.first_number = function.args
        self.variables, self.numbers = variables, numbers
        self.known: dict[Node, Vector] = {}  # what is the same in every row

    def write(self, outputs: Mapping[str, Node]) -> None:
        nodes = ordered(outputs.values())
        stores = {name: node for name, node in outputs.items() if name in self.variables}
        while True:
            ready = set(self.known)  # what needs no fold that is yet to be done
            for node in nodes:
                if node not in ready and node.kind != "fold" and ready.issuperset(node.args):
                    ready.add(node)
                    if node.value not in self.variables and all(arg in self.known for arg in node.args):
                        self.known[node] = self._value(node, self.known, None)
            folds = [node for node in nodes if node.kind == "fold" and node not in ready and node.args[0] in ready]
            due = {name: stores.pop(name) for name in list(stores) if stores[name] in ready}
            if not folds and not due:
                break
            self._pass(folds[:_REGISTERS], due)
        for name, node in outputs.items():
            if name in self.numbers:
                self.builder.store(self.builder.extract_element(self.known[node].value, INT(0)), self._number(name))
        self.builder.ret_void()

    def _pass(self, folds: list[Node], stores: Mapping[str, Node]) -> None:
        builder = self.builder
        before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        row, partials = builder.phi(INT), [builder.phi(_VECTOR) for _ in folds]
        values = dict(self.known)
        for node in ordered([*(fold.args[0] for fold in folds), *stores.values()], self.known):
            values[node] = self._value(node, values, row)
        for name, node in stores.items():
            builder.store(values[node].value, self._strip(name, row), align=8)
        totals = []
        for fold, partial in zip(folds, partials, strict=True):
            combine, first = _FOLDS[fold.value]
            totals.append(combine(values[fold.args[0]], Vector(builder, partial)))
            partial.add_incoming(_VECTOR(first), before)
            partial.add_incoming(totals[-1].value, loop)
        next_row = builder.add(row, INT(STRIP))
        row.add_incoming(INT(0), before)
        row.add_incoming(next_row, loop)
        builder.cbranch(builder.icmp_signed("<", next_row, self.length), loop, after)
        builder.position_at_end(after)
        for fold, total in zip(folds, totals, strict=True):
            self.known[fold] = spread(builder, total.reduced(_FOLDS[fold.value][0]), STRIP)

    def _value(self, node: Node, values: Mapping[Node, Vector], row: Any) -> Vector:
        if node.kind == "number":
            return Vector(self.builder, _VECTOR(node.value))
        if node.kind == "map":
            return apply(node.value, *(values[arg] for arg in node.args))
        if node.value in self.variables:
            return Vector(self.builder, self.builder.load(self._strip(node.value, row), align=8))
        return spread(self.builder, self.builder.load(self._number(node.value)), STRIP)

    def _strip(self, name: str, row: Any) -> Any:
        offset = self.builder.add(self.builder.mul(self.stride, INT(self.variables.index(name))), row)
        return self.builder.bitcast(self.builder.gep(self.table, [offset]), _VECTOR.as_pointer())

    def _number(self, name: str) -> Any:
        return self.builder.gep(self.first_number, [INT(self.numbers.index(name))])
