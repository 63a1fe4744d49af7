"""The rows under the header: pandas parses them, and the rows that are not data are picked out."""

import io
import re
import warnings
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ridgedist.errors import InputError
from ridgedist.tabular import cells
from ridgedist.tabular.header import RULE, Row
from ridgedist.tabular.summaries import LABEL, find_summaries

_NOTE = re.compile(r"#\s|\*|(sources?|notes?|quelle)\s*:", re.IGNORECASE)


@dataclass(frozen=True)
class Body:
    data: bytes
    above: Row  # the last row that is not part of it
    delimiter: str
    width: int  # of its longest row

    def parse(self, **options: Any) -> pd.DataFrame:
        """Every row, blank ones included."""
        file = io.BytesIO(self.data)
        file.seek(self.above.end)
        options |= {"sep": self.delimiter.replace(" ", r"\s+"), "names": range(self.width), "index_col": False}
        options |= {"skip_blank_lines": False, "keep_default_na": False}
        options["skipinitialspace"] = f"{self.delimiter} ".encode() in self.data[:100_000]  # it slows pandas
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(file, **options)
        except pd.errors.ParserError as error:
            if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
                raise _ragged(self.above.number + int(found[1]), int(found[2]), self.width) from None
            if found := re.search(r"inside string starting at row (\d+)", str(error)):
                row = self.above.number + 1 + int(found[1])
                raise InputError(f"row {row}: a quotation mark is never closed. Remove it, or close it") from None
            raise InputError(f"cannot read it as a table ({error})") from None

    def written(self, places: Iterable[int]) -> dict[int, list[str]]:
        """The cells of some rows, up to the last that is not blank."""
        if not (wanted := set(places)):
            return {}
        rows = self.parse(dtype=object, skiprows=lambda i: i not in wanted, nrows=len(wanted)).fillna("")
        texts = ([cell.strip() for cell in row] for row in rows.to_numpy().tolist())
        return {
            i: row[: max((j + 1 for j, cell in enumerate(row) if cell), default=0)]
            for i, row in zip(sorted(wanted), texts, strict=False)
        }

    def check_widths(self, values: np.ndarray, kept: np.ndarray, width: int) -> None:
        """Refuse a row that is too long. Between spaces, one that is too short has lost its alignment."""
        suspect = ~np.isnan(values[:, width:]).all(axis=1)
        if self.delimiter == " ":
            suspect |= np.isnan(values[:, width - 1])
        for i, row in self.written(np.flatnonzero(suspect & kept).tolist()).items():
            if len(row) != width:
                raise _ragged(self.above.number + 1 + i, len(row), width)

    def convert(self, decimal: str | None, is_typed: bool) -> tuple[np.ndarray, dict[int, pd.Series], str | None]:
        """The numbers, as a Table keeps them; the text in each column that has any; and the decimal mark."""
        frame = self.parse(decimal=decimal or "\x01", na_values=cells.MISSING)  # with no mark yet, 1.234 stays text
        # In a long file pandas converts a column in pieces, so that some of these cells are floats already.
        others = {j: frame[j].dropna() for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf"}
        others = {j: each.map(lambda c: c if type(c) is float else str(c).strip()) for j, each in others.items()}
        texts = {j: [cell for cell in each.unique() if isinstance(cell, str)] for j, each in others.items()}
        decimal = decimal or cells.decimal_mark(list(texts.values()), self.delimiter, is_typed)
        for j, each in others.items():
            found = {cell: cells.value(cell, decimal) for cell in texts[j]}
            frame[j] = pd.Series([found.get(cell, cell) for cell in each.tolist()], each.index, float)
        words = {j: each[each.isin(list(filter(cells.is_text, texts[j])))] for j, each in others.items()}
        return frame.to_numpy(float), words, decimal

    def data_rows(
        self, values: np.ndarray, words: dict[int, pd.Series], chosen: Container[int] | None
    ) -> tuple[np.ndarray, list[int]]:
        """Which rows are data, and the places of those that are neither data nor blank."""
        numbers = np.arange(len(values)) + self.above.number + 1
        filled = ~np.isnan(values)
        kept = filled.any(axis=1)
        empty = self.written(np.flatnonzero(~kept).tolist())
        for i, row in empty.items():
            kept[i] = bool(row)  # NA,NA is data
        if chosen is not None:
            return kept & [number in chosen for number in numbers.tolist()], []

        is_text = np.zeros_like(filled)
        for j, column in words.items():
            is_text[column.index, j] = True
        is_number = filled & ~is_text
        is_numeric = is_number.any(axis=0)
        for j in words:
            is_numeric[j] &= is_number[:, j].sum() >= is_text[:, j].sum()
        notes = _notes(is_number, is_text, is_numeric, words, kept) if words and is_number.any() else []
        if set(empty.get(0, ())) == {"-"}:  # the units of quantities that have none
            notes.insert(0, 0)
        kept[notes] = False
        inner = [i for i in notes if is_text[i, is_numeric].sum() > 1 and is_number[:i].any() and is_number[i:].any()]
        for i, row in self.written(inner).items():
            if row != self.above.cells[: len(row)] and not (_NOTE.match(row[0]) or RULE.fullmatch("".join(row))):
                raise InputError(
                    f"row {numbers[i]} has text among numbers, and may start another table. "
                    "Keep one table in the file (fit takes --header and --rows, to say where it is)"
                )

        places, labels = np.flatnonzero(kept), {}
        for j, column in words.items():
            for i, word in column[column.isin(list(filter(LABEL.fullmatch, column.unique())))].items():
                if kept[i]:
                    labels[int(np.searchsorted(places, i))] = word, bool(is_numeric[j])
        for i in range(max(len(places) - 3, 1), len(places)):  # set apart at the end, with a label we do not know
            if places[i] > places[i - 1] + 1 and is_text[places[i:]][:, is_numeric].any(axis=1).all():
                labels = dict.fromkeys(range(i, len(places)), ("", False)) | labels
        sample = values.T[np.flatnonzero(is_numeric)[:8]].take(places, axis=1).T
        summaries = places[find_summaries(sample, numbers[places], dict(sorted(labels.items())))]
        kept[summaries] = False
        return kept, [*notes, *summaries.tolist()]


def _notes(
    is_number: np.ndarray, is_text: np.ndarray, is_numeric: np.ndarray, words: dict[int, pd.Series], kept: np.ndarray
) -> list[int]:
    """The rows of units, headings, rules and footnotes."""
    has_number, misplaced = is_number.any(axis=1), is_text[:, is_numeric].sum(axis=1)
    first, last = np.flatnonzero(has_number)[[0, -1]]
    place = np.arange(len(kept))
    is_full = is_text.sum(axis=1) >= is_text[first].sum() + misplaced
    notes = is_text.any(axis=1) & ~has_number & ((misplaced > 0) | (~is_full & ((place < first) | (place > last))))
    if is_numeric.sum() == 1:  # then a full row with no number is more likely data with a mistyped cell
        notes &= ~(is_full & (place > first) & np.roll(kept, 1))
    for i, word in words.get(0, pd.Series()).items():
        is_sentence = word.count(" ") > 2 and i > last and is_text[i].sum() == 1
        if (is_sentence or _NOTE.match(word) or RULE.fullmatch(word)) and not is_number[i, is_numeric].all():
            notes[i] = True
    return np.flatnonzero(notes).tolist()


def _ragged(row: int, count: int, width: int) -> InputError:
    return InputError(
        f"row {row} has {count} cells, and the header has {width}. Name every column, and put quotes around "
        "a cell that holds the delimiter (fit takes --header and --rows, to say where the table is)"
    )
