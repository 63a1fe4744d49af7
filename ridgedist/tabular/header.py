"""Find the delimiter and the header among a file's first rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import median_high
from typing import NamedTuple

import numpy as np

from ridgedist.errors import InputError
from ridgedist.tabular.cells import MISSING, folded, is_text, marks

NO_DATA = "it has no data. It needs a row of column names, and rows under that"

_DELIMITERS = "\t;,| "  # the first wins a tie
_WIDTH = 20  # columns from which the layout is judged
RULE = re.compile(r"[-=_+:|*` ]*([-=_*`])\1\1[-=_+:|*` ]*")
_UNIT = re.compile(
    r"[(\[<].*[)\]>]|.*[%°$€£].{0,4}|\S{1,4}/\S{1,4}|[kcmµμnd]?(g|m|l|s|w|j|pa|mol|hz)[23²³]?|"
    r"(unit|year|month|day|hour|yr|hr|min|sec|ton|tonne|lb|count|degree)s?|pct|percent|ppm|usd|eur|ha|ft|in|mpg|-",
    re.IGNORECASE,
)


class Row(NamedTuple):
    number: int  # in the file, from 1
    cells: list[str]
    end: int  # the offset of the byte after it


class Head(NamedTuple):
    delimiter: str
    names: list[str]  # "" where a column has none
    has_header: bool
    above: Row  # the header, or else the last row above the data
    titles: list[Row]  # the other rows up to there
    sample: list[Row]  # the first rows after it
    width: int  # of the longest row near either end of the file


def read_head(data: bytes, delimiter: str | None, header: int | None, expected: Sequence[str]) -> Head:
    """`header` is its row, 0 for none, or None to find it."""
    try:
        delimiter = delimiter or _find_delimiter(data)
        rows = _first_rows(data, delimiter)
    except csv.Error:
        raise InputError("a quotation mark in its first rows is never closed. Remove it, or close it") from None
    if not rows:
        raise InputError(NO_DATA)
    rows.insert(0, Row(0, [], 0))
    top, has_header = _find_header(rows[1:], expected) if header is None else (rows[1], False)
    if header:
        top, has_header = next((row for row in rows if row.number == header), rows[0]), True
        if not top.cells:
            raise InputError(f"row {header} is blank, or not among the first 300, so it cannot be the header")
    place = rows.index(top)
    above, sample = (top, rows[place + 1 :]) if has_header else (rows[place - 1], rows[place:])
    if not sample:
        raise InputError(NO_DATA)
    if has_header:
        names = _names(top.cells, [row.cells for row in sample], delimiter, b'\n"' in data[: sample[-1].end])
    else:
        filled = [max(j for j, cell in enumerate(row.cells, 1) if cell) for row in sample]
        names = [str(j + 1) for j in range(median_high(filled) if delimiter == " " else max(filled))]
    last = (len(cells) for line in data[-20_000:].splitlines()[1:] for cells in _split([line], delimiter))
    width = max(len(names), *(len(row.cells) for row in sample), *last)
    return Head(delimiter, names, has_header, above, rows[1:place], sample, width)


def _names(header: list[str], below: list[list[str]], delimiter: str, is_quoted: bool) -> list[str]:
    names = [header[0].removeprefix("#").strip(), *header[1:]]
    if header[0] == "#" and delimiter == " " and median_high(map(len, below)) < len(names):
        return names[1:]
    # R's write.table gives row names no cell in the header. Between commas, 1,5 may also be one number.
    labels = [cells[0] for cells in below if len(cells) == len(names) + 1 and cells[-1]]
    if len(set(labels)) < len(labels) or 2 * len(labels) <= len(below):
        return names
    if delimiter == "," and not is_quoted and all(map(str.isdigit, labels)):
        are_names = labels == [str(i + 1) for i in range(len(labels))]
    else:
        are_names = all(label.isdigit() or not marks(label) for label in labels)
    return ["", *names] if are_names else names


def _split(lines: Iterable[bytes], delimiter: str) -> Iterator[list[str]]:
    texts = (line.decode(errors="ignore") for line in lines)
    if delimiter == " ":
        texts = (" ".join(text.split()) for text in texts)
    for cells in csv.reader(texts, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip().replace("\n", " ") for cell in cells]


def _find_delimiter(data: bytes) -> str:
    """The one that gives most numbers in rows of the usual width, or else one that splits the rows."""
    lines = [line[:1000] for line in islice(io.BytesIO(data), 300) if line.strip()][-40:]

    def score(delimiter: str) -> tuple[int, bool]:
        rows = [cells[:_WIDTH] for cells in _split(lines, delimiter)]
        width = median_high([len(cells) for cells in rows] or [0])
        found = sum(bool(marks(cell)) for cells in rows if len(cells) == width for cell in cells)
        if delimiter in "\t;|" and width > 1:
            found *= 2  # commas and spaces also occur inside numbers
        return found, not found and width > 1

    return max(_DELIMITERS, key=score)


def _first_rows(data: bytes, delimiter: str) -> list[Row]:
    """Those that are not blank, up to 300, or fewer if they are very long."""
    file, rows = io.BytesIO(data), []
    for number, cells in enumerate(_split(file, delimiter), 1):
        if any(cells):
            rows.append(Row(number, cells, file.tell()))
        if len(rows) == 300 or (len(rows) > 8 and file.tell() > 2_000_000):
            break
    return rows


def _find_header(rows: list[Row], expected: Sequence[str]) -> tuple[Row, bool]:
    """The header and True, or the first row of data and False. `expected` names settle a close choice."""
    used = {row.number for row in rows}
    rows = [row for row in rows if not RULE.fullmatch("".join(row.cells[:_WIDTH]))] or rows
    sample = [row.cells[:_WIDTH] for row in rows]
    numbers = [sum(bool(marks(cell)) for cell in cells) for cells in sample]
    usual = median_high([count for count in numbers if count] or [0])
    width = median_high([sum(map(bool, cells)) for cells in sample])
    full = [2 * sum(map(bool, cells)) >= width and not cells[0].startswith("# ") for cells in sample]
    first = next((i for i, count in enumerate(numbers) if full[i] and (2 * count > usual or not usual)), 0)
    wanted = {folded(name) for name in expected if not marks(name)}

    def merit(i: int) -> tuple[int, ...]:
        names = [cell for cell in sample[i] if cell.lower() not in MISSING and cell != "#"]
        return (  # in order of importance
            2 * (len(names) + (not sample[i][0])) > width and len(names) <= longest,  # a name for most columns
            bool(wanted & {folded(cell.lstrip("#")) for cell in rows[i].cells}),
            -numbers[i],
            2 * sum(bool(_UNIT.fullmatch(cell)) for cell in names) <= len(names),  # not units
            len(names) + (not sample[i][0]) >= width - 1,
            not sample[i][0].startswith("#"),
            rows[i].number + 1 in used,  # a title often has a blank row under it
            len(names) + (not sample[i][0]) >= width,
            i,
        )

    longest = max(map(len, sample[first:]))
    top = max(range(first), key=merit, default=None)
    cells, below = sample[first], sample[first + 1 :]
    values = [float(cell) for cell in cells if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = np.diff(values)  # names that are numbers, such as years or wavelengths, rise steadily
    is_series = (
        len(steps) > 0 and steps.min() > 0 and (len(steps) > 7 or np.allclose(steps, steps[0] if len(steps) > 1 else 1))
    )
    text_over_numbers = any(
        is_text(cell) and 2 * sum(bool(marks("".join(other[j : j + 1]))) for other in below) > len(below)
        for j, cell in enumerate(cells)
    )
    if top is not None:
        is_attached = rows[first].number == rows[top].number + 1 and not sample[top][0].startswith("#")
        if merit(top)[0] or (is_attached and not text_over_numbers and not is_series):
            return rows[top], True
    is_named = bool(wanted & set(map(folded, rows[first].cells))) or (is_series and 2 < len(values) < len(cells))
    if text_over_numbers or is_named or not numbers[first]:
        return rows[first], True
    if is_series:
        raise InputError(
            f"row {rows[first].number} may hold the columns' names or data. Give the columns names "
            f"(fit takes --header {rows[first].number}, or --header 0 for none)"
        )
    return rows[first], False
