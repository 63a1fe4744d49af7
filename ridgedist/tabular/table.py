"""Read the table in a file: pandas parses it, and whatever is not data is left out and named."""

import logging
import shlex
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from textwrap import shorten

import numpy as np

from ridgedist.errors import InputError, at, unknown
from ridgedist.tabular.body import Body
from ridgedist.tabular.cells import folded, problem, vote
from ridgedist.tabular.files import contents
from ridgedist.tabular.header import NO_DATA, read_head
from ridgedist.wording import counted

MAX_COLUMNS = 200_000

log = logging.getLogger("ridgedist")


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of data in a file. Columns that are empty, or hold row names, are left out."""

    path: Path
    names: tuple[str, ...]
    rows: np.ndarray  # each row's number in the file, from 1
    decimal: str | None  # None where the file does not tell whether 1,234 is over a thousand
    _values: np.ndarray = field(repr=False)  # (row, column): NaN where missing, and infinite where no number
    _kept: np.ndarray = field(repr=False)  # which of its rows are data
    _places: list[int] = field(repr=False)  # and which of its columns have the names
    _body: Body = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: object) -> bool:
        return folded(str(name)) in self._spellings

    @cached_property
    def _spellings(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            places.setdefault(folded(name), []).append(j)
        return places

    def _place(self, name: str) -> int:
        found = self._spellings.get(folded(name), [])
        found = [j for j in found if self.names[j] == name.strip()] or found
        if not found:
            raise InputError(f"{self.path}: {unknown('column', name, self.names)}")
        if len(found) > 1:
            raise InputError(f"{self.path}: {len(found)} columns are named {name!r}. Rename all but one")
        return found[0]

    def column(self, name: str) -> str:
        """The file's own spelling of a name that may differ in letter case and spaces."""
        return self.names[self._place(name)]

    def text(self, name: str) -> list[str]:
        """A column's cells as written, less the spaces around them."""
        place = self._places[self._place(name)]
        cells = self._body.parse(dtype={place: object})[place][self._kept]
        return [cell.strip() for cell in cells.fillna("").tolist()]

    def numbers(self, columns: Sequence[str], allow_missing: bool = False) -> np.ndarray:
        """The columns as a (row, column) array. With `allow_missing`, a missing cell gives NaN."""
        places = [self._places[self._place(name)] for name in columns]
        values = self._values if places == list(range(self._values.shape[1])) else self._values.T[places].T
        if not self._kept.all():
            values = values[self._kept]
        if np.isfinite(values).all():
            return values
        bad = np.isinf(values) if allow_missing or np.isinf(values).any() else np.isnan(values)
        if not (wrong := np.flatnonzero(bad.any(axis=0)).tolist()):
            return values
        firsts = {j: int(np.flatnonzero(self._kept)[bad[:, j].argmax()]) for j in wrong[:100]}
        written, causes, textual = self._body.written(firsts.values()), [], []
        for j, i in firsts.items():
            cause = problem("".join(written[i][places[j] : places[j] + 1]), self.decimal)
            causes.append(f"column {columns[j]!r}, row {self._body.above.number + 1 + i}: {cause}")
            if cause.endswith("not a number"):
                textual.append(columns[j])
        if len(wrong) > 100:
            causes.append(f"The same holds for {counted(len(wrong) - 100, 'more column')}")
        if textual:
            listed = shlex.quote(",".join(textual))
            causes.append(
                f"Correct the cells, or leave such columns out. fit takes --exclude {listed}, "
                f"or --factors {listed} to code them as dummies"
            )
        raise InputError(f"{self.path}: " + "\n".join(causes))


def read_table(
    path: str | Path,
    sheet: str | None = None,
    decimal: str | None = None,
    *,
    header: int | None = None,
    rows: Container[int] | None = None,
    expected: Sequence[str] = (),
) -> Table:
    """Read a table, and log what was left out of it.

    Unless they are given, the `decimal` mark, the row of the `header` (0 for none) and the `rows` of data are
    judged from the file. `expected` are names that the header should hold.
    """
    path = Path(path)
    with at(path):
        if decimal not in (None, ".", ","):
            raise unknown("decimal mark", decimal, ".,")
        data, is_typed = contents(path, sheet)
        head = read_head(data, "\t" if is_typed else None, header, expected)
        if len(head.names) > MAX_COLUMNS:
            raise InputError(f"a table may have {MAX_COLUMNS:,} columns at most")
        body = Body(data, head.above, head.delimiter, head.width)
        decimal = decimal or vote(cell for row in head.sample for cell in row.cells[:100])
        values, words, decimal = body.convert(decimal, is_typed)
        kept, others = body.data_rows(values, words, rows)
        if not kept.any():
            raise InputError(NO_DATA)
        body.check_widths(values, kept, len(head.names))

    start = head.above.number + 1
    left_out = {row.number: row.cells for row in head.titles}
    left_out |= {start + i: cells for i, cells in body.written(others).items()}
    places = [j for j, name in enumerate(head.names) if name or not np.isnan(values[kept, j]).all()]
    remarks = [f"Left out as not data: {_listed(left_out)}."] if left_out else []
    if places and not head.names[places[0]]:
        remarks.append(f"Column {places.pop(0) + 1} has no name, so it was left out as row names.")
    if not head.has_header:
        remarks.append("There is no header, so the columns are named 1, 2 and so on.")
    if remarks:
        log.warning("%s: %s", path, " ".join(remarks))

    names = tuple(head.names[j] or f"column {j + 1}" for j in places)
    return Table(path, names, start + np.flatnonzero(kept), decimal, values, kept, places, body)


def _listed(rows: dict[int, list[str]]) -> str:
    shown = [f"row {row} ({shorten(' '.join(cells), 40, placeholder=' ...')!r})" for row, cells in rows.items()]
    return ", ".join(shown[:30]) + (f" and {len(shown) - 30:,} more" if len(shown) > 30 else "")
