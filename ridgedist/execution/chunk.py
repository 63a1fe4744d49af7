"""What runs on a worker: a chunk of replications of one design, reduced to summaries."""

import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from ridgedist.execution.blas import single_thread
from ridgedist.experiment.cells import Cell, CellKey
from ridgedist.kernels.layout import LANES, pieces
from ridgedist.kernels.summary import summarise
from ridgedist.models.design import Design
from ridgedist.moments import Span, push
from ridgedist.simulation.analysis import Analysis
from ridgedist.simulation.block import Block, route

# Threads that run chunks smaller than this spend more on handing over the GIL than they gain, so they take turns.
_FEW_NUMBERS = 4000
_turn = threading.Lock()


@dataclass(frozen=True)
class Chunk:
    lot: int
    design: Design
    cells: tuple[Cell, ...]
    analysis: Analysis
    start: int
    stop: int


@dataclass
class Outcome:
    lot: int
    start: int
    stop: int
    stacks: list[list[Span]]  # by measure; summaries are (cell, estimator, component, field)
    errors: dict[str, tuple[CellKey, int, str]] = field(default_factory=dict)  # a function's first: where, and what
    seconds: float = 0.0


@dataclass(frozen=True)
class Chunks:
    """A task."""

    chunks: tuple[Chunk, ...]

    def __call__(self) -> list[Outcome]:
        drawn = sum((chunk.stop - chunk.start) * chunk.design.numbers_drawn for chunk in self.chunks)
        is_mostly_python = len(self.chunks) > 1 and drawn < _FEW_NUMBERS * len(self.chunks)
        with single_thread(), _turn if is_mostly_python else nullcontext():
            return [run_chunk(chunk) for chunk in self.chunks]


def run_chunk(chunk: Chunk) -> Outcome:
    design, analysis = chunk.design, chunk.analysis
    route(design)  # what is done only once is not timed
    began = time.perf_counter()
    outcome = Outcome(chunk.lot, chunk.start, chunk.stop, [[] for _ in analysis.measures])
    for start, stop in pieces(chunk.start, chunk.stop, design.block):
        number = start // design.block
        block = Block(design, number, stop - number * design.block, analysis)
        for piece in pieces(start, stop, analysis.unit(design)):
            for stack, summary in zip(outcome.stacks, _summaries(chunk, block, *piece, outcome), strict=True):
                push(stack, Span(*piece, summary))
    outcome.seconds = time.perf_counter() - began
    return outcome


def _summaries(chunk: Chunk, block: Block, start: int, stop: int, outcome: Outcome) -> list[np.ndarray]:
    analysis, cells = chunk.analysis, chunk.cells
    summaries = analysis.empty_summaries(chunk.design, len(cells))
    first, origin = start - start % LANES, block.number * chunk.design.block
    for i, measured in enumerate(block.measure(cells, slice(first - origin, stop - origin))):
        for name, (place, text) in measured.errors.items():
            outcome.errors.setdefault(name, (cells[i].key, first + place, text))
        values = measured.values
        values[:, stop - first :] = np.nan
        if start > first:
            values[:, : start - first] = np.nan
        for row, summary in zip(measured.first_rows, summaries, strict=True):
            summarise(values, row, first, summary[i].reshape(-1, summary.shape[-1]))
    return summaries
