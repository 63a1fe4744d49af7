"""A table before it has a format: its cells, and their layout as plain text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ridgedist.report import escape


class Number(NamedTuple):
    """A number that is already rounded, with its standard error and the marks that the notes explain."""

    value: str
    error: str = ""
    marks: str = ""
    bold: bool = False


# A str is text, and is escaped. A float has six digits, but all of them in CSV. None and NaN are blank.
Cell = str | Number | float | int | None


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    notes: Sequence[str] = ()
    labels: int = 1  # the leading columns that name a row; a table that is cut into panels repeats them
    may_stack: bool = False  # errors may go under their values, if that spares the table being cut
    block: str = ""  # which cells it has, where it is one of several under a title

    @property
    def heading(self) -> str:
        return ": ".join(filter(None, [self.title, self.block]))

    @cached_property
    def texts(self) -> list[list[str]]:
        """Each column as plain text. It is both measured and printed."""
        return [_column(name, [as_shown(row[j]) for row in self.rows]) for j, name in enumerate(self.header)]


def as_shown(cell: Cell) -> str | Number:
    if isinstance(cell, (Number, str)):
        return cell
    if cell is None or math.isnan(cell):
        return ""
    return Number(f"{cell:.6g}" if isinstance(cell, float) else str(cell))


def _halves(cell: Number) -> tuple[str, str]:
    if not cell.value:
        return f"({cell.error}", ")"
    # Without the space, 12 with the mark k would read as 12,000.
    return cell.value, f" ({cell.error}){cell.marks}" if cell.error else f" {cell.marks}".rstrip()


def _column(name: str, cells: Sequence[str | Number]) -> list[str]:
    """A column as text of one width, header first. Numbers end where their errors begin."""
    name = escape.plain(name)
    numbers = [_halves(cell) for cell in cells if isinstance(cell, Number)]
    if numbers:
        left, right = (max(map(len, half)) for half in zip(*numbers, strict=True))
        aligned = (head.rjust(left) + tail.ljust(right) for head, tail in numbers)
        texts = [next(aligned) if isinstance(cell, Number) else escape.plain(cell) for cell in cells]
        name += " " * min(right, max(0, (left + right - escape.width(name)) // 2))
    else:
        texts = [escape.plain(str(cell)) for cell in cells]
    texts.insert(0, name)
    sizes = list(map(escape.width, texts))
    most = max(sizes)
    return [
        " " * (most - size) + text if numbers else text + " " * (most - size)
        for text, size in zip(texts, sizes, strict=True)
    ]


def numeric_columns(grid: Grid) -> list[bool]:
    return [any(isinstance(as_shown(row[j]), Number) for row in grid.rows) for j in range(len(grid.header))]


def most_marks(grid: Grid) -> list[int]:
    columns = ([row[j] for row in grid.rows] for j in range(len(grid.header)))
    return [max([0, *(len(cell.marks) for cell in column if isinstance(cell, Number))]) for column in columns]


def written_rows(grid: Grid, text: Callable[[str], str], number: Callable[[Number], str]) -> list[list[str]]:
    rows = (map(as_shown, row) for row in grid.rows)
    return [[number(cell) if isinstance(cell, Number) else text(cell) for cell in row] for row in rows]
