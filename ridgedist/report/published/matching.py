"""Match a published table's rows and columns to the cells and estimators of results."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from ridgedist.errors import InputError, at
from ridgedist.report.selection import Spellings, coordinates, matching
from ridgedist.report.view import View, described
from ridgedist.tabular import Table
from ridgedist.wording import counted


@dataclass(frozen=True)
class Matches:
    """An item for each printed value that has a result."""

    cells: np.ndarray
    estimators: np.ndarray
    rows: np.ndarray  # in the file
    values: np.ndarray
    texts: list[str]
    notes: list[str]  # on all that was left out

    @cached_property
    def units(self) -> np.ndarray:
        """Of each value's last printed digit."""
        digits = [re.sub(r"[eE].*|\D", "", unicodedata.normalize("NFKC", text)) for text in self.texts]
        pairs = zip(self.values.tolist(), digits, strict=True)
        return np.array([abs(value) / float(own) if value else 10.0 ** (1 - len(own)) for value, own in pairs])


def match(view: View, table: Table) -> Matches:
    with at(table.path):
        keys, measured, named, spare = _roles(view, table)
    notes = [f"Columns that match nothing: {_listed(spare)}."] if spare else []
    cells = _cells(view, table, keys, notes)
    values = table.numbers(list(measured), allow_missing=True)
    texts = np.array([table.text(column) for column in measured], dtype=object).T
    places = {name: i for i, name in enumerate(view.estimators)}
    if named is None:
        estimators = np.broadcast_to([places[name] for name in measured.values()], values.shape)
    else:
        names, spellings = table.text(named), Spellings(places)
        with at(table.path):
            found = {name: spellings.find(name) for name in dict.fromkeys(names)}
        estimators = np.array([[places.get(found[name] or "", -1)] for name in names])
        if unmatched := [name for name in found if found[name] is None]:
            notes.append(f"Estimators that match nothing: {_listed(unmatched)}.")
    cells, rows = (np.broadcast_to(each[:, None], values.shape) for each in (cells, table.rows))

    kept = (cells >= 0) & (estimators >= 0)
    for reason, lacking in [
        ("blank in the table", np.isnan(values)),
        ("whose MSE is infinite, by theory", np.isinf(view["mse"][cells, estimators])),
        ("with no MSE in the results", np.isnan(view["mse"][cells, estimators])),
    ]:
        if (lost := kept & lacking).any():
            notes.append(f"{counted(lost.sum(), 'value')} {reason}: {_rows(np.unique(rows[lost]).tolist())}.")
        kept &= ~lacking
    with at(table.path):
        if not kept.any():
            raise InputError(f"no value matches a result. {' '.join(notes)} Check the columns' names and values")
        _refuse_repeats(view, cells[kept], estimators[kept], rows[kept], spare)
    return Matches(cells[kept], estimators[kept], rows[kept], values[kept], texts[kept].tolist(), notes)


def _roles(view: View, table: Table) -> tuple[dict[str, str], dict[str, str], str | None, list[str]]:
    """The columns of coordinates and of values, with what each means; that of estimators' names; the rest."""
    known = coordinates(view)
    is_long = "estimator" in table and "mse" in table
    meanings = ["estimator", "mse"] if is_long else view.estimators
    spellings, columns, spare = Spellings({*known, *meanings}), dict[str, str](), []
    for column in table.names:
        if (name := spellings.find(column)) is None:
            spare.append(column)
        elif name in columns:
            raise InputError(f"the columns {columns[name]!r} and {column!r} both mean {name}. Rename one")
        elif name in known and name in meanings:
            raise InputError(
                f"the column {column!r} names both a factor and an estimator. "
                "Give the table a row for each value, with the columns estimator and mse"
            )
        else:
            columns[name] = column
    keys = {column: name for name, column in columns.items() if name in known}
    if is_long:
        return keys, {columns["mse"]: "mse"}, columns["estimator"], spare
    if not (measured := {column: name for name, column in columns.items() if name not in known}):
        raise InputError(
            f"none of its columns ({_listed(list(table.names))}) is named after an estimator of the results "
            f"({_listed(view.estimators)}). Rename them, or give the columns estimator and mse"
        )
    return keys, measured, None, spare


def _key_column(table: Table, column: str, known: list[Any], notes: list[str]) -> list[Any]:
    """Papers print a value once for a block of rows, so a blank one is the one above."""
    texts = table.text(column)
    is_text = all(isinstance(value, str | bool) for value in known)
    values: list[Any] = texts if is_text else table.numbers([column], allow_missing=True)[:, 0].tolist()
    blanks = [i for i, text in enumerate(texts) if i and not text and "" not in known]
    for i in blanks:
        values[i] = values[i - 1]
    if blanks:
        notes.append(f"A blank in the column {column!r} was read as the value above it.")
    return values


def _cells(view: View, table: Table, keys: dict[str, str], notes: list[str]) -> np.ndarray:
    """Each row's cell, or -1."""
    known = coordinates(view)
    columns = {name: _key_column(table, column, known[name], notes) for column, name in keys.items()}

    @cache
    def allowed(name: str, value: Any) -> frozenset[int]:
        return frozenset(matching(known[name], value))

    every = {factor: frozenset(range(len(values))) for factor, values in view.factors.items()}
    cells, unplaced = np.full(len(table), -1), dict[str, list[int]]()
    for i, row in enumerate(table.rows.tolist()):
        places = {"model": frozenset([0])} | every
        with at(f"{table.path}: row {row}"):
            for name, values in columns.items():
                factor = "model" if name in view.settings else name
                places[factor] &= allowed(name, values[i])
                if not places[factor]:
                    cause = described({name: values[i]}) if values[i] == values[i] else f"a missing {name}"
                    unplaced.setdefault(cause, []).append(row)
                    break
            else:
                cells[i] = _only_cell(view, places)
    for cause, rows in list(unplaced.items())[:20]:
        notes.append(f"No cell has {cause}: {_rows(rows)}.")
    if rest := sorted(row for rows in list(unplaced.values())[20:] for row in rows):
        notes.append(f"Nor does any match {_rows(rest)}.")
    return cells


def _only_cell(view: View, places: dict[str, frozenset[int]]) -> int:
    cell = 0
    for factor, values in view.factors.items():
        if len(places[factor]) > 1:
            options = [values[i] for i in sorted(places[factor])]
            raise InputError(
                f"it does not say which {factor} it is for ({_listed(options)}). "
                f"Add a column named {factor}, or choose one with --where {factor}={options[0]}"
            )
        cell = cell * len(values) + min(places[factor])
    return cell


def _refuse_repeats(view: View, cells: np.ndarray, estimators: np.ndarray, rows: np.ndarray, spare: list[str]) -> None:
    seen: dict[tuple[int, int], int] = {}
    for cell, estimator, row in zip(cells.tolist(), estimators.tolist(), rows.tolist(), strict=True):
        if (first := seen.setdefault((cell, estimator), row)) != row:
            hint = f", or rename the column that tells them apart ({_listed(spare)})" if spare else ""
            raise InputError(
                f"rows {first} and {row} both give {view.estimators[estimator]} "
                f"at {described(view.cell(cell))}. Remove one{hint}"
            )


def _listed(items: list[Any], most: int = 30) -> str:
    return ", ".join(map(repr, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def _rows(rows: list[int]) -> str:
    return f"row{'s' if len(rows) > 1 else ''} {_listed(rows)}"
