"""What runs on a worker: chunks of replications are reduced to summaries, and those are merged."""

import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from ridgedist.execution.blas import single_thread
from ridgedist.experiment.cells import Cell, CellKey
from ridgedist.kernels.layout import LANES, pieces
from ridgedist.kernels.pairwise import summarise_pairwise
from ridgedist.kernels.summary import summarise
from ridgedist.models.design import Design
from ridgedist.moments import Span, push, tree_nodes
from ridgedist.shortcuts.choice import shortcut_for
from ridgedist.simulation.analysis import Analysis, Pace, pace
from ridgedist.simulation.block import Block

# Threads that run chunks smaller than this spend more on handing over the GIL than they gain, so they take turns.
_FEW_NUMBERS = 4000
_turn = threading.Lock()
_last_blocks: dict[int, tuple[tuple, Block]] = {}  # by thread, each with its arguments


@dataclass(frozen=True)
class Chunk:
    """The replications from `start` up to `stop` of a group of cells."""

    group: int  # the group's number in this run
    design: Design
    cells: tuple[Cell, ...]
    analysis: Analysis
    start: int
    stop: int
    goal: int  # where the group's last chunk stops


@dataclass
class Outcome:
    """What a chunk gives, or several consecutive chunks once they are merged."""

    group: int
    start: int
    stop: int
    stacks: list[list[Span]]  # by measure; summaries are (cell, estimator, component, field)
    errors: dict[str, tuple[CellKey, int, str]] = field(default_factory=dict)  # a function's first: where, and what
    seconds: float = 0.0
    chunks: int = 1


@dataclass(frozen=True)
class Chunks:
    """A chunk task: one chunk, or several small ones."""

    chunks: tuple[Chunk, ...]

    def __call__(self) -> list[Outcome]:
        drawn = sum((chunk.stop - chunk.start) * chunk.design.numbers_drawn for chunk in self.chunks)
        is_mostly_python = len(self.chunks) > 1 and drawn < _FEW_NUMBERS * len(self.chunks)
        with single_thread(), _turn if is_mostly_python else nullcontext():
            return [run_chunk(chunk) for chunk in self.chunks]


def merge_outcomes(*results: list[Outcome]) -> list[Outcome]:
    """A merge task: join the outcomes of each group, which come in the order of their replications."""
    merged: dict[int, Outcome] = {}
    for outcome in chain.from_iterable(results):
        if earlier := merged.get(outcome.group):
            outcome = replace(
                earlier,
                stop=outcome.stop,
                stacks=extended(earlier.stacks, outcome.stacks),
                errors=outcome.errors | earlier.errors,
                seconds=earlier.seconds + outcome.seconds,
                chunks=earlier.chunks + outcome.chunks,
            )
        merged[outcome.group] = outcome
    return list(merged.values())


def extended(stacks: list[list[Span]], following: list[list[Span]]) -> list[list[Span]]:
    """Copies of the stacks, with the spans that follow them pushed on."""
    copies = [list(stack) for stack in stacks]
    for stack, spans in zip(copies, following, strict=True):
        for span in spans:
            push(stack, span)
    return copies


def run_chunk(chunk: Chunk) -> Outcome:
    design, analysis = chunk.design, chunk.analysis
    shortcut_for(design)  # what is done only once is not timed
    began = time.perf_counter()
    outcome = Outcome(chunk.group, chunk.start, chunk.stop, [[] for _ in analysis.measures])
    for start, stop in pieces(chunk.start, chunk.stop, design.block):
        block = _block(chunk, start, stop)
        for piece in pieces(start, stop, analysis.unit(design)):
            _add_piece(chunk, block, *piece, outcome)
    outcome.seconds = time.perf_counter() - began
    return outcome


def _block(chunk: Chunk, start: int, stop: int) -> Block:
    """The draws that hold these replications."""
    design, number = chunk.design, start // chunk.design.block
    origin = number * design.block
    if not chunk.analysis.calls_functions:
        return Block(design, number, stop - origin, chunk.analysis)
    # A slow function takes a block in many short chunks, and each would have to draw it from its start.
    wanted = design, number, min(chunk.goal - origin, design.block), chunk.analysis
    last = _last_blocks.get(threading.get_ident())
    if not last or last[0] != wanted:
        last = _last_blocks[threading.get_ident()] = wanted, Block(*wanted)
    return last[1]


def release_draws() -> None:
    """Free what this process keeps from one chunk to the next."""
    _last_blocks.clear()
    shortcut_for.cache_clear()


def _add_piece(chunk: Chunk, block: Block, start: int, stop: int, outcome: Outcome) -> None:
    """Measure the replications from `start` up to `stop`, and push their summaries on the outcome's stacks."""
    analysis, cells = chunk.analysis, chunk.cells
    # A chunk of a user's function may end anywhere, so its summaries follow the merge tree down to single replications.
    is_pairwise = analysis.calls_functions or pace(analysis.estimators[0]) in (Pace.FUNCTION, Pace.ROWS)
    ranges = tree_nodes(start, stop) if is_pairwise else [(start, stop)]
    spans = [
        [Span(*each, summary) for summary in analysis.empty_summaries(chunk.design, len(cells))] for each in ranges
    ]
    first, origin = start - start % LANES, block.number * chunk.design.block
    for i, measured in enumerate(block.measure(cells, slice(first - origin, stop - origin), start - first)):
        for name, (place, text) in measured.errors.items():
            outcome.errors.setdefault(name, (cells[i].key, first + place, text))
        values = measured.values
        values[:, stop - first :] = np.nan
        if start > first:
            values[:, : start - first] = np.nan
        for by_measure in spans:
            for row, span in zip(measured.first_rows, by_measure, strict=True):
                out = span.summary[i].reshape(-1, span.summary.shape[-1])
                if is_pairwise:
                    summarise_pairwise(values[:, span.start - first : span.stop - first], row, span.start, out)
                else:
                    summarise(values, row, first, out)
    for by_measure in spans:
        for stack, span in zip(outcome.stacks, by_measure, strict=True):
            push(stack, span)
