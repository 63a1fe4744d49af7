"""Build the Dask graph of some chunks: the one builder behind threads, processes, clusters and lazy results.

    chunk 0-16384 ------+
    chunk 16384-32768 --+-- merge 0-49152
    chunk 32768-49152 --+

A key is (kind and token, the cells, the replications, the group's number), such as
("chunk-5f2a...", "model=m, n=30, rho=0.9, sigma2=1 to 10", "replications 0-16384", 0).
"""

from collections.abc import Sequence
from typing import NamedTuple

from dask.task_spec import Task, TaskRef

from ridgedist.execution.chunk import Chunk, Chunks, merge_outcomes
from ridgedist.experiment.cells import CellKey, Grid, describe

Key = tuple[str | int, ...]

MERGED_AT_ONCE = 4


class Graph(NamedTuple):
    tasks: dict[
        Key, Task
    ]  # each after those that it depends on; the chunk tasks are in the order of their replications
    output: Key  # its result is a list of Outcomes
    seconds: float = 0.0  # of CPU time, as expected
    is_trial: bool = False  # it measures the time of a user's function, by which later graphs are sized

    @property
    def chunk_tasks(self) -> int:
        return sum(not task.dependencies for task in self.tasks.values())


def build_graph(
    chunk_lists: Sequence[Sequence[Chunk]], grid: Grid, token: str, seconds: float = 0.0, is_trial: bool = False
) -> Graph:
    """A task for each list of chunks, and a tree of merge tasks over them. A group's chunks must be consecutive."""
    tasks: dict[Key, Task] = {}
    level = []  # the keys that are still to be merged, each with the first and last chunk that it covers
    for chunks in chunk_lists:
        key = _key(f"chunk-{token}", chunks[0], chunks[-1], grid)
        tasks[key] = Task(key, Chunks(tuple(chunks)))
        level.append((key, chunks[0], chunks[-1]))
    while len(level) > 1:
        below, level = level, []
        for start in range(0, len(below), MERGED_AT_ONCE):
            inputs = below[start : start + MERGED_AT_ONCE]
            key, first, last = inputs[0][0], inputs[0][1], inputs[-1][2]
            if len(inputs) > 1:
                key = _key(f"merge-{token}", first, last, grid)
                tasks[key] = Task(key, merge_outcomes, *(TaskRef(each[0]) for each in inputs))
            level.append((key, first, last))
    return Graph(tasks, level[0][0], seconds, is_trial)


def cell_range(first: CellKey, last: CellKey, grid: Grid) -> str:
    """The cells from one to another, in words."""
    if first == last:
        return describe(first, grid)
    if first[:-1] == last[:-1]:
        return f"{describe(first, grid)} to {last[-1]}"
    return f"{describe(first, grid)} to {describe(last, grid)}"


def _key(name: str, first: Chunk, last: Chunk, grid: Grid) -> Key:
    cells = cell_range(first.cells[0].key, last.cells[-1].key, grid)
    return name, cells, f"replications {first.start}-{last.stop}", first.group
