"""One block of replications of a design, and any formula's value on it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.definition import Estimator
from ridgedist.estimators.prepare import Prepared, pool, prepare
from ridgedist.experiment.cells import Cell
from ridgedist.formula.tree import Node, ordered
from ridgedist.kernels.layout import padded
from ridgedist.kernels.machine import Machine
from ridgedist.kernels.search import add_ratios
from ridgedist.models.design import PILOT, Design
from ridgedist.shortcuts.fixed import Fixed
from ridgedist.shortcuts.redrawn import General, Wishart
from ridgedist.shortcuts.sample import Route, Wanted, reduced, slabs
from ridgedist.simulation.analysis import Analysis
from ridgedist.simulation.inputs import cell_values, meanings, sample_values

_PILOT_REPLICATIONS = 4096
_VALUES_AT_ONCE = 2**19


@lru_cache(maxsize=4)
def route(design: Design) -> Route:
    """The fastest way to draw a design. It depends on the model alone."""
    if not design.model.redraw:
        return Fixed(design)
    return Wishart(design) if design.is_wishart else General(design)


class Needs(NamedTuple):
    """What some formulas need beyond the spectrum."""

    wanted: Wanted
    preparing: tuple[Estimator, ...]  # those with a search or a function
    rows: bool
    pooling: tuple[Estimator, ...]


def needs(outputs: Sequence[Node], estimators: Sequence[Estimator]) -> Needs:
    inputs = frozenset().union(*(node.inputs for node in outputs))
    preparing = tuple(each for each in estimators if each.inputs & {"search", "call"})
    rows = any(each.needs_rows for each in preparing)
    pooling = tuple(
        each for each in preparing if any(node.kind == "search" and node.value for node in ordered([each.estimate]))
    )
    wanted = Wanted(
        rows or bool(inputs & {"vectors", "call"}),
        bool(inputs & {"mean_alpha", "var_alpha"}),
        bool(inputs & {"df", "call"}),
    )
    return Needs(wanted, preparing, rows, pooling)


_needs = lru_cache(maxsize=64)(needs)


class Measured(NamedTuple):
    """The measures of one cell on some replications."""

    values: np.ndarray  # (row, replication): for each measure, a row for each estimator and component
    first_rows: list[int]  # where each measure's rows begin. Those of the loss are followed by each estimator's k
    errors: dict[str, tuple[int, str]]  # by estimator, the place and text of its function's first error


class Block:
    def __init__(self, design: Design, number: int, stop: int, analysis: Analysis | Needs) -> None:
        """The first `stop` replications of block `number`."""
        self.design, self.source, self.number = design, route(design), number
        if isinstance(analysis, Analysis):
            self.outputs = analysis.outputs(design.is_false)
        self.needs = analysis if isinstance(analysis, Needs) else _needs(self.outputs[0], analysis.evaluated)
        self.sample = self.source.sample(number, padded(stop), self.needs.wanted)
        self._values = sample_values(design, self.sample)

    def machine(self, part: slice) -> Machine:
        values = {node: _cut(value, part) for node, value in self._values.items()}
        sizes = self.design.p, self.design.model.p, part.stop - part.start
        return Machine(values, meanings(tuple(self.sample.responses)), *sizes)

    def beta(self, part: slice) -> np.ndarray:
        """(predictors, batch or 1)."""
        if self.sample.beta is not None:
            return _cut(self.sample.beta, part)
        assert self.sample.vectors is not None
        return (_cut(self.sample.vectors, part) * self.sample.truth[:, None]).sum(axis=0)

    def data(self, cells: Sequence[Cell], part: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """X (batch or 1, n, predictors) and y (batch, n) of a part of one slab, in each cell."""
        x, errors = self.source.rows(self.sample, self.number, part)
        signal, smooth = (x @ self.beta(part).T[..., None])[..., 0], self.design.smooth()
        for cell in cells:
            y = cell.x_scale * signal + smooth + cell.error_variance**0.5 * errors
            yield x if cell.x_scale == 1 else cell.x_scale * x, y

    def measure(self, cells: Sequence[Cell], part: slice, skip: int = 0) -> Iterator[Measured]:
        """For each cell, the measures on a part of the block that starts at a multiple of LANES.

        Its first `skip` replications are not wanted, so users' functions, which may be slow, are not called on them.
        """
        outputs, firsts = self.outputs
        for values, offsets, errors in self.evaluate(outputs, cells, part, skip):
            yield Measured(values, [offsets[first] for first in firsts], errors)

    def evaluate(
        self, outputs: tuple[Node, ...], cells: Sequence[Cell], part: slice, skip: int = 0
    ) -> Iterator[tuple[np.ndarray, tuple[int, ...], dict[str, tuple[int, str]]]]:
        """For each cell, what `Machine.run` gives on a part of the block, and the functions' errors there."""
        machine = self.machine(part)
        step = max(1, _VALUES_AT_ONCE // (len(outputs) * (part.stop - part.start)))
        for start in range(0, len(cells), step):
            some = cells[start : start + step]
            if self.needs.preparing:
                for cell, found in zip(some, self._prepare(machine, some, part, skip), strict=True):
                    (values,), offsets = machine.run(cell_values(cell), outputs, found.values)
                    yield values, offsets, found.errors
            else:  # one sweep serves several cells
                numbers = [cell_values(cell) for cell in some]
                table = np.array([list(each.values()) for each in numbers]).T[..., None, None]
                out, offsets = machine.run({}, outputs, dict(zip(numbers[0], table, strict=True)))
                yield from ((values, offsets, {}) for values in out)

    def _prepare(self, machine: Machine, cells: Sequence[Cell], part: slice, skip: int) -> list[Prepared]:
        def run(machine: Machine, cell: Cell, rows: spectrum.Rows | None, skip: int) -> Prepared:
            pooled = _pooled(self.design, cell, self.needs.pooling) if self.needs.pooling else {}
            return prepare(self.needs.preparing, machine.evaluator(cell_values(cell)), rows, pooled, add_ratios, skip)

        if not self.needs.rows:
            return [run(machine, cell, None, skip) for cell in cells]
        wholes = [Prepared() for _ in cells]
        for slab in slabs(self.design, part):
            machine, skipped = self.machine(slab), slab.start - part.start
            for cell, (x, y), whole in zip(cells, self.data(cells, slab), wholes, strict=True):
                found = run(machine, cell, self._reduce(x, y, slab), max(skip - skipped, 0))
                for node, value in found.values.items():
                    values = whole.values.setdefault(node, np.empty((len(value), part.stop - part.start)))
                    values[:, skipped : skipped + len(y)] = value
                for name, (place, text) in found.errors.items():
                    whole.errors.setdefault(name, (skipped + place, text))
        return wholes

    def _reduce(self, x: np.ndarray, y: np.ndarray, part: slice) -> spectrum.Rows:
        design, basis = self.design, self.design.space.basis
        assert self.sample.vectors is not None
        axes = _cut(self.sample.vectors, part).T
        if design.model.restriction:
            y = y - (x @ design.origin(self.beta(part)).T[..., None])[..., 0]
            x, axes = x @ basis, basis.T @ axes
        x, y = reduced(design, x), reduced(design, y[..., None])[..., 0]
        return spectrum.Rows(
            np.broadcast_to(x, (len(y), *x.shape[1:])), y, np.broadcast_to(axes, (len(y), *axes.shape[1:]))
        )


@lru_cache(maxsize=256)
def _pooled(design: Design, cell: Cell, estimators: tuple[Estimator, ...]) -> dict[Node, np.ndarray]:
    """A k for the whole cell, chosen on replications of its own so that it cannot flatter itself."""
    return pool(estimators, _pilot(design, estimators).evaluator(cell_values(cell)))


@lru_cache(maxsize=2)
def _pilot(design: Design, estimators: tuple[Estimator, ...]) -> Machine:
    size = min(_PILOT_REPLICATIONS, max(design.block, 256))
    return Block(design, PILOT, size, needs([each.estimate for each in estimators], ())).machine(slice(0, size))


def _cut(values: np.ndarray, part: slice) -> np.ndarray:
    return values if values.shape[-1] == 1 else values[..., part]
