"""A study's results as a Dataset of Dask arrays, in which each part of the grid has its own graph.

A part is one design's cells, which share their draws. In a large grid of quick cells it is several designs', and
with a function of X and y it is one cell.
Its graph is that of `graph.py`, and then a task that finishes the summaries into the result variables.
"""

import math
import operator
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import Alias, Task, TaskRef
from msgspec import structs

from ridgedist.execution.chunk import Chunk, Chunks, Outcome
from ridgedist.execution.envelope import sealed
from ridgedist.execution.graph import Key, build_graph, cell_range
from ridgedist.execution.plan import CellGroup, Planner, next_check
from ridgedist.experiment.cells import Cell, CellKey
from ridgedist.experiment.load import Experiment
from ridgedist.kernels.layout import pieces
from ridgedist.models.design import Design
from ridgedist.results.dataset import criterion_of, to_dataset
from ridgedist.results.ledger import Ledger
from ridgedist.results.manifest import Manifest, describe

_TASK_SECONDS = 0.1  # by the guess
_MOST_TASKS = 20_000  # about. The whole graph is built at once, so a long study gets longer tasks
_SMALL_GRID = 250  # parts, beyond which quick designs share one

Designs = list[tuple[Design, list[Cell]]]
Study = tuple[Experiment, Manifest]


def lazy_dataset(experiment: Experiment) -> xr.Dataset:
    manifest = describe(experiment)
    empty = to_dataset(manifest, Ledger(), complete=True)  # it has every name, shape, type and attribute
    labels = {"model": tuple(manifest.models), **manifest.grid}
    builder = _Builder(experiment, manifest)
    steps = _part_shape(experiment, labels, builder.seconds)
    name = f"results-{builder.token}"
    for index, designs in _parts(experiment, labels, steps).items():
        part = [
            values[i * step : (i + 1) * step] for values, i, step in zip(labels.values(), index, steps, strict=True)
        ]
        builder.tasks[name, *index] = Alias(
            (name, *index), builder.add_part(designs, dict(zip(labels, part, strict=True)))
        )
    chunks = da.core.normalize_chunks(steps, tuple(map(len, labels.values())))
    parts = da.Array(builder.tasks, name, chunks, meta=np.empty((0,) * len(steps), object))

    lazy = empty.copy()
    for key, variable in empty.data_vars.items():
        if variable.dims[: len(labels)] == tuple(labels):
            lazy[key] = variable.variable.copy(
                data=parts.map_blocks(
                    operator.itemgetter(key),
                    name=f"{key}-{builder.token}",
                    new_axis=list(range(len(labels), variable.ndim)),
                    chunks=(*chunks, *((size,) for size in variable.shape[len(labels) :])),
                    meta=np.empty((0,) * variable.ndim, variable.dtype),
                )
            )
    return lazy


def _part_shape(experiment: Experiment, labels: dict[str, tuple[Any, ...]], seconds: float) -> tuple[int, ...]:
    """How many labels of each dimension a part has."""
    count = math.prod(len(values) for name, values in labels.items() if name != "sigma2")
    together = max(1, int(min(count / _SMALL_GRID, _TASK_SECONDS * count / seconds)))
    steps = {"model": 1, "sigma2": len(labels.get("sigma2", ()))}
    if any(function.takes_rows for each in experiment.estimators for function in each.functions):
        return (1,) * len(labels)  # the calls are the cost, and cells share none
    for name in reversed(labels):
        if name not in steps:
            steps[name] = min(together, len(labels[name]))
            together //= steps[name]
    return tuple(steps[name] for name in labels)


def _parts(
    experiment: Experiment, labels: dict[str, tuple[Any, ...]], steps: tuple[int, ...]
) -> dict[tuple[int, ...], Designs]:
    """The designs and cells of each part, by its place among the parts."""
    places = [
        {label: i // step for i, label in enumerate(values)}
        for values, step in zip(labels.values(), steps, strict=True)
    ]
    parts: dict[tuple[int, ...], Designs] = {}
    for design, cells in experiment.designs:
        members: dict[tuple[int, ...], list[Cell]] = {}
        for cell in cells:
            members.setdefault(tuple(map(operator.getitem, places, cell.key)), []).append(cell)
        for index, some in members.items():
            parts.setdefault(index, []).append((design, some))
    return parts


class _Builder:
    def __init__(self, experiment: Experiment, manifest: Manifest) -> None:
        self.token = uuid.uuid4().hex
        self.tasks: dict[Any, Any] = {}
        self._experiment = experiment
        self._planner = Planner(replace(experiment, precision=None), Ledger())
        guessed = (group.cost for each in experiment.designs for group in self._planner.groups(*each))
        self.seconds = sum(guessed) * experiment.replications
        self._task_seconds = max(_TASK_SECONDS, self.seconds / _MOST_TASKS)
        self._groups_made = 0
        # What all parts need travels once. As a second input, it also keeps Dask from fusing away a chunk's name.
        manifest = structs.replace(manifest, criterion=criterion_of(manifest))  # the whole grid decides it
        study = replace(experiment, models={}, designs=[], define={}, criterion=manifest.criterion), manifest
        self._study = self._add((f"study-{self.token}",), partial(tuple, study))

    def _add(self, key: Key, function: Any, *inputs: Key) -> Key:
        self.tasks[key] = sealed(Task(key, function, *map(TaskRef, inputs)), key)
        return key

    def add_part(self, designs: Designs, labels: dict[str, tuple[Any, ...]]) -> Key:
        """Add its tasks, and give the key of its variables."""
        groups = dict(enumerate((g for each in designs for g in self._planner.groups(*each)), self._groups_made))
        first_group, self._groups_made = self._groups_made, self._groups_made + len(groups)
        numbers = {_member(group, cell): number for number, group in groups.items() for cell in group.cells}
        cells = cell_range(designs[0][1][0].key, designs[-1][1][-1].key, self._experiment.grid)
        previous: tuple[Key, ...] = ()
        for start, stop in self._stages():
            graph = build_graph(self._chunk_lists(groups, start, stop), self._experiment.grid, self.token)
            for key, task in graph.tasks.items():
                if previous and isinstance(task.func, Chunks):
                    self._add(key, partial(_run_if_wanted, task.func), *previous)
                else:
                    self.tasks[key] = sealed(task, key)
            key = f"check-{self.token}", cells, f"replications 0-{stop}", first_group
            advance: Any = partial(_advance, designs, numbers)
            if stop == self._experiment.replications:
                key, advance = (f"finish-{self.token}", *key[1:]), partial(_finish, advance, labels)
            previous = (self._add(key, advance, self._study, graph.output, *previous),)
        return previous[0]

    def _stages(self) -> Iterator[tuple[int, int]]:
        """The replications between one check of the precision and the next. Without `precision`, all of them."""
        start, cap = 0, self._experiment.replications
        while start < cap:
            stop = min(cap, next_check(start + 1)) if self._experiment.precision else cap
            yield start, stop
            start = stop

    def _chunk_lists(self, groups: dict[int, CellGroup], start: int, stop: int) -> list[list[Chunk]]:
        lists: list[list[Chunk]] = []
        room = 0.0  # the seconds that the last task has left for whole groups
        for number, group in groups.items():
            group.goal = stop  # of this stage
            seconds = (stop - start) * group.cost
            if seconds <= room:
                lists[-1].append(group.chunk(number, start, stop))
                room -= seconds
                continue
            unit = group.analysis.unit(group.design) if group.analysis.calls_functions else group.design.block
            size = unit * max(1, round(self._task_seconds / (unit * group.cost)))
            lists += [[group.chunk(number, *piece)] for piece in pieces(start, stop, size)]
            room = self._task_seconds - seconds
        return lists


def _member(group: CellGroup, cell: Cell) -> tuple[CellKey, str]:
    """What tells a group of one stage from the others, whichever of its cells are still running."""
    return cell.key, group.analysis.estimators[0].name


@dataclass(frozen=True)
class _Progress:
    """A part's state after a stage."""

    ledger: Ledger
    unfinished: frozenset[CellKey]


def _run_if_wanted(task: Chunks, progress: _Progress) -> list[Outcome]:
    """A chunk task of a later stage, for only the cells that have not reached the precision."""
    chunks = (
        replace(chunk, cells=tuple(cell for cell in chunk.cells if cell.key in progress.unfinished))
        for chunk in task.chunks
    )
    return Chunks(tuple(chunk for chunk in chunks if chunk.cells))()


def _advance(
    designs: Designs,
    numbers: dict[tuple[CellKey, str], int],
    study: Study,
    outcomes: list[Outcome],
    before: _Progress | None = None,
) -> _Progress:
    """Add a stage's outcomes as the driver would, and see which cells go on."""
    if before and not before.unfinished:
        return before
    experiment, ledger = study[0], Ledger()
    for record in before.ledger if before else ():  # a copy, as Dask may run a task twice
        ledger.put(*record)
    planner, by_number = Planner(experiment, ledger), {outcome.group: outcome for outcome in outcomes}
    for group in [group for each in designs for group in planner.groups(*each)]:
        group.add(by_number[numbers[_member(group, group.cells[0])]])
        for record in group.records():
            ledger.put(*record)
    later = [group for each in designs for group in planner.groups(*each)] if experiment.precision else []
    return _Progress(ledger, frozenset(cell.key for group in later for cell in group.cells))


def _finish(advance: Any, labels: dict[str, tuple[Any, ...]], study: Study, *inputs: Any) -> dict[Any, np.ndarray]:
    """The last stage, and then the part's share of each variable."""
    manifest, (model,) = study[1], labels["model"]
    # Every model stays, since together they decide such things as the length of `coefficient`.
    own = structs.replace(manifest, grid={name: labels[name] for name in manifest.grid})
    results = to_dataset(own, advance(study, *inputs).ledger, complete=True)
    place = list(manifest.models).index(model)
    found = {name: results.variables[name].values[place : place + 1].copy() for name in results.data_vars}
    # Another part may be the one that allows an infinite MSE.
    return {"sample_mse": found["mse"], "sample_mse_se": found["mse_se"]} | found
