"""What a scheduler sees of a run: a source of tasks, and a place for their results."""

from typing import Any, Protocol


class Task(Protocol):
    """A few chunks of replications. It can be pickled, and gives the same result wherever it runs."""

    def __call__(self) -> Any: ...


class Work(Protocol):
    @property
    def finished(self) -> bool: ...

    @property
    def seconds_left(self) -> float:
        """The CPU time still needed, as best it is known, counting the tasks that are out."""

    def take(self, seconds: float) -> Task | None:
        """The next task, of about this much CPU time. None when there is none until more results are in."""

    def give(self, result: Any) -> None:
        """Hand in what a task returned. Each task is handed in exactly once, in any order."""

    def tick(self, note: str = "") -> None:
        """Checkpoint and show progress, with a note such as "2 jobs queued". Call it at least twice a second."""
