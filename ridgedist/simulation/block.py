"""The whole pipeline on one block of replications: data, base fits, rules and measures."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby, repeat
from typing import NamedTuple

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.definition import Estimator
from ridgedist.estimators.prepare import pool, prepare
from ridgedist.fits.kinds import BaseFit, Problem
from ridgedist.formula.tree import Node
from ridgedist.kernels.layout import LANES, aligned, keep_freed_memory, padded
from ridgedist.kernels.machine import Machine
from ridgedist.kernels.search import add_press
from ridgedist.measures.measure import TEST_ERROR, VARIANCES
from ridgedist.models.design import Cell, Design
from ridgedist.models.rows import Drawn, reduced
from ridgedist.models.streams import PILOT
from ridgedist.simulation.analysis import Analysis
from ridgedist.simulation.differenced import coefficient_variances
from ridgedist.simulation.draws import Draws
from ridgedist.simulation.groups import FitGroup, plan, wanted_by
from ridgedist.simulation.inputs import cell_values
from ridgedist.simulation.prediction import from_errors
from ridgedist.simulation.refits import Values, refit_values, without_gaps
from ridgedist.simulation.wide import WideSpectra

_PILOT_REPLICATIONS = 4096
_VALUES_AT_ONCE = 2**19

Errors = dict[str, tuple[int, str]]  # by estimator, the place and text of its function's first error


class Measured(NamedTuple):
    """The measures of one cell on some replications."""

    values: np.ndarray  # (row, replication): for each measure, a row for each estimator and component
    first_rows: list[int]  # where each measure's rows begin. Those of the loss are followed by each estimator's k
    errors: Errors


class Block:
    def __init__(self, design: Design, number: int, stop: int, analysis: Analysis) -> None:
        """The first `stop` replications of block `number`."""
        keep_freed_memory()
        self.design, self.number, self._plan = design, number, plan(analysis, design)
        if self._plan.groups:
            self._draws = Draws(design, number, stop, self._plan.wanted)

    def measure(self, cells: Sequence[Cell], part: slice, skip: int = 0) -> Iterator[Measured]:
        """For each cell, the measures on a part of the block that starts at a multiple of LANES.

        Its first `skip` replications are not wanted, so users' functions, which may be slow, are not called on them.
        """
        # Cells that differ only in a sigma2 which their model does not use are computed once.
        alike = [list(same) for _, same in groupby(cells, lambda cell: cell[1:])]
        groups = self._plan.groups
        measure: Callable[[Sequence[Cell], slice], list[Measured]] = self._all_cells_at_once
        if self.design.is_wide or groups[1:] or groups[0].preparing or groups[0].derived or not groups[0].by_shortcut:
            measure = partial(self._one_by_one, skip=skip)
        step = max(1, _VALUES_AT_ONCE // (self._plan.first_rows[-1] * (part.stop - part.start)))
        for start in range(0, len(alike), step):
            some = alike[start : start + step]
            for same, measured in zip(some, measure([same[0] for same in some], part), strict=True):
                yield from repeat(measured, len(same))

    def _all_cells_at_once(self, cells: Sequence[Cell], part: slice) -> list[Measured]:
        """Closed forms on a shortcut's spectra: one pass of the machine serves all the cells."""
        numbers = [cell_values(cell) for cell in cells]
        table = np.array([list(each.values()) for each in numbers]).T[..., None, None]
        out, _ = self._draws.machine(part).run(
            {}, self._plan.groups[0].outputs, dict(zip(numbers[0], table, strict=True))
        )
        return [Measured(values, self._plan.first_rows[:-1], {}) for values in out]

    def _one_by_one(self, cells: Sequence[Cell], part: slice, skip: int) -> list[Measured]:
        groups, (*first_rows, rows) = self._plan.groups, self._plan.first_rows
        count = part.stop - part.start
        if not all(group.by_shortcut for group in groups):
            # The eigensolver's rounding depends on a tile's other replications, so a chunk's end must not cut one.
            size = min(LANES, self.design.slab) if self._plan.wanted.rows else LANES
            part = slice(part.start, -(-part.stop // size) * size)
        blank = np.nan if self.design.is_wide else None  # for the estimators that do not apply
        wholes = [Measured(aligned(rows, padded(part.stop - part.start), value=blank), first_rows, {}) for _ in cells]
        if not groups:
            return wholes
        for piece, cell, drawn, problem in _problems(self._draws, groups, self._plan.wanted.rows, cells, part):
            whole, offset, size = wholes[cells.index(cell)], piece.start - part.start, piece.stop - piece.start
            wanted = slice(max(skip - offset, 0), max(count - offset, 0))
            known: Values = {}
            for group in groups:
                values, errors = self._evaluate(group, cell, piece, drawn, problem, known, wanted)
                if group.rows is None:
                    known = {spectrum.BASELINE_LOSS: values[:, :size]}
                else:
                    whole.values[group.rows, offset : offset + size] = values[:, :size]
                for name, (place, text) in errors.items():
                    whole.errors.setdefault(name, (offset + place, text))
        return wholes

    def _evaluate(
        self,
        group: FitGroup,
        cell: Cell,
        part: slice,
        drawn: Drawn | None,
        problem: Problem | None,
        known: Values,
        wanted: slice,
    ) -> tuple[np.ndarray, Errors]:
        design, numbers, has_failed = self.design, {}, None
        if design.is_wide:
            return self._evaluate_wide(group, cell, part, drawn, known, wanted)
        if group.by_shortcut:
            machine, numbers = self._draws.machine(part), cell_values(cell)
        else:
            assert problem is not None
            problem.wanted = wanted
            inputs = refit_values(design, cell, group.base, problem, drawn, group.inputs)
            if "call" in group.inputs:
                has_failed = problem.fitted(group.base).failure > 0
                inputs = without_gaps(inputs, has_failed)
            machine = _machine(design, inputs, part.stop - part.start)
        errors: Errors = {}
        if group.preparing:
            evaluate = machine.evaluator(numbers)
            rows = None
            if group.rules_need_rows and drawn is not None:
                rows = _reduced_rows(design, group.base, drawn, *evaluate([spectrum.VECTORS, spectrum.ORIGIN], {}))
            pooled = _pooled(design, cell, group.base, group.by_shortcut, group.pooling) if group.pooling else {}
            prepared = prepare(group.preparing, evaluate, rows, pooled, add_press, wanted)
            known = known | prepared.values
            errors = {name: at for name, at in prepared.errors.items() if has_failed is None or not has_failed[at[0]]}
        if variances := [node for node in group.derived if node.value == VARIANCES]:
            assert drawn is not None
            needed = [spectrum.LAM, spectrum.VECTORS, *(node.args[0] for node in variances)]
            lam, vectors, *shrinks = machine.evaluator(numbers)(needed, known)
            known = known | dict(
                zip(variances, coefficient_variances(design, drawn, lam, vectors, shrinks), strict=True)
            )
        if test_errors := [node for node in group.derived if node.value == TEST_ERROR]:
            fitted = None if problem is None or group.base.is_linear else problem.fitted(group.base)
            arguments = machine.evaluator(numbers)([node.args[0] for node in test_errors], known)
            known = known | {
                node: from_errors(self._draws, cell, part, argument, drawn, fitted)[None]
                for node, argument in zip(test_errors, arguments, strict=True)
            }
        return machine.run(numbers, group.outputs, known)[0][0], errors

    def _evaluate_wide(
        self, group: FitGroup, cell: Cell, part: slice, drawn: Drawn | None, known: Values, wanted: slice
    ) -> tuple[np.ndarray, Errors]:
        spectra = WideSpectra(self._draws, cell, part, drawn, group.inputs)
        pooled = _pooled(self.design, cell, group.base, True, group.pooling) if group.pooling else {}
        prepared = spectra.prepare(group.preparing, pooled, wanted)
        known = known | prepared.values
        known |= {node: spectra.derive(node, known) for node in group.derived}
        return np.concatenate(spectra(group.outputs, known)), prepared.errors


def _problems(
    draws: Draws, groups: Sequence[FitGroup], needs_rows: bool, cells: Sequence[Cell], part: slice
) -> Iterator[tuple[slice, Cell, Drawn | None, Problem | None]]:
    """Each cell on each piece of a part, with its data if they are needed, and what any further base fits take."""
    has_refits = not all(group.by_shortcut for group in groups)
    needs_regression = any(group.needs_regression for group in groups)
    for piece in draws.design.slabs(part) if needs_rows else [part]:
        for cell, drawn in zip(cells, draws.data(cells, piece) if needs_rows else repeat(None), strict=False):
            yield piece, cell, drawn, draws.problem(cell, piece, drawn, needs_regression) if has_refits else None


def _machine(design: Design, inputs: Values, batch: int) -> Machine:
    return Machine(inputs, {}, len(inputs[spectrum.LAM]), design.model.p, batch)


def _reduced_rows(
    design: Design, base: BaseFit, drawn: Drawn, vectors: np.ndarray, origin: np.ndarray
) -> spectrum.Rows:
    """The regression whose spectrum this is. The y of a family other than the normal is left as it was drawn."""
    x, y, predictors = drawn.x, drawn.y, design.model.p
    axes = vectors.reshape(-1, predictors, len(y)).T
    if len(x) == 1 and (axes == axes[:1]).all():
        axes = axes[:1]
    if (basis := base.free_directions(predictors)) is not None:
        y = y - (x @ origin.T[..., None])[..., 0]
        x, axes = x @ basis, basis.T @ axes
    x = reduced(design, x)
    if design.model.family is None:
        y = reduced(design, y[..., None])[..., 0]
    return spectrum.Rows(
        np.broadcast_to(x, (len(y), *x.shape[1:])), y, np.broadcast_to(axes, (len(y), *axes.shape[1:]))
    )


@lru_cache(maxsize=256)
def _pooled(
    design: Design, cell: Cell, base: BaseFit, by_shortcut: bool, estimators: tuple[Estimator, ...]
) -> dict[Node, np.ndarray]:
    """A k for the whole cell, tuned on separate replications to avoid optimistic bias."""
    draws, group, part = _pilot(design, base, by_shortcut, estimators)
    if design.is_wide:
        return pool(estimators, WideSpectra(draws, cell, part, None, group.inputs - {"vectors"}))
    if by_shortcut:
        return pool(estimators, draws.machine(part).evaluator(cell_values(cell)))
    pieces = []
    for piece, _, drawn, problem in _problems(draws, [group], group.needs_rows(design), [cell], part):
        assert problem is not None
        values = refit_values(design, cell, base, problem, drawn, group.inputs)
        if not base.is_linear:  # the loss of each replication then stands for its risk
            values |= {spectrum.MEAN_ALPHA: values[spectrum.ALPHA], spectrum.VAR_ALPHA: 0 * values[spectrum.ALPHA]}
        size = piece.stop - piece.start
        pieces.append({node: np.broadcast_to(value, (len(value), size)) for node, value in values.items()})
    inputs = {node: np.hstack([piece[node] for piece in pieces]) for node in pieces[0]}
    has_fit = np.isfinite(inputs[spectrum.ALPHA] + inputs[spectrum.TRUE_ALPHA]).all(axis=0)
    inputs[spectrum.LAM][:, ~has_fit] = np.nan
    inputs[spectrum.P] = inputs[spectrum.P][:, :1]
    return pool(estimators, _machine(design, inputs, part.stop).evaluator({}))


@lru_cache(maxsize=2)
def _pilot(
    design: Design, base: BaseFit, by_shortcut: bool, estimators: tuple[Estimator, ...]
) -> tuple[Draws, FitGroup, slice]:
    size = min(_PILOT_REPLICATIONS, max(design.block, 256))
    group = FitGroup(base, by_shortcut, (), tuple(each.estimate for each in estimators))
    return Draws(design, PILOT, size, wanted_by([group], design)._replace(rows=False)), group, slice(0, size)
