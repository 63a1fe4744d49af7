"""What a scheduler sees of a run: a source of task graphs, and a place for their results."""

from typing import Any, Protocol

from ridgedist.execution.graph import Graph


class Work(Protocol):
    @property
    def finished(self) -> bool: ...

    @property
    def seconds_left(self) -> float:
        """The CPU time still needed, as best it is known, counting the tasks that are out."""

    def take(self, seconds: float, most: int = 1) -> Graph | None:
        """The next graph, of up to `most` chunk tasks of about this much CPU time each. None until more is given."""

    def give(self, result: Any) -> None:
        """Hand in a graph's output. Each is handed in exactly once, in any order."""

    def tick(self, note: str = "") -> None:
        """Checkpoint and show progress, with a note such as "2 jobs queued". Call it at least twice a second."""
