"""Arrays, DataFrames and files, checked and turned into one kind of data set."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ridgedist.errors import InputError, at, unknown
from ridgedist.fitting.factors import Coding, as_factor, zeros_and_ones
from ridgedist.tabular import Table
from ridgedist.tabular.cells import MISSING

MAX_PREDICTORS = 200_000

_NAME_OF_ID = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|num|number|index|obs|observation|case|subject|row|record|serial)([\W_]|$))"
    r"|[a-z]I[Dd]$|(?i:^(patient|subject|sample|row|case|record|obs|p)(id|no)?$)|^#$"
)


@dataclass(frozen=True)
class Data:
    """Finite numbers, with one row of `x` and one value of `y`, `u` and `weights` for each observation."""

    x: np.ndarray
    y: np.ndarray
    u: np.ndarray | None
    names: tuple[str, ...]
    response: str = "y"
    u_name: str = "u"
    dropped: int = 0
    weights: np.ndarray | None = None  # positive
    coding: Coding | None = None  # if there are factors
    labels: tuple[str, ...] = ()  # of y = 0 and y = 1, if the response was given as labels

    def take(self, rows: np.ndarray) -> Self:
        u, weights = (None if each is None else each[rows] for each in (self.u, self.weights))
        return replace(self, x=self.x[rows], y=self.y[rows], u=u, weights=weights)


@dataclass(frozen=True)
class Given:
    """The columns as they were read, before rows are dropped and factors are coded."""

    predictors: tuple[str, ...]
    numbers: np.ndarray  # of the predictors that are not factors
    factors: dict[str, pd.Categorical]
    others: dict[str, tuple[str, np.ndarray]]  # the name and the values of "y", and of any "u" and "weights"
    rows: Sequence[Any]  # their names in messages
    labels: tuple[str, ...] = ()


def from_arrays(
    x: Any,
    y: Any,
    u: Any = None,
    weights: Any = None,
    factors: Sequence[str] = (),
    drop_missing: bool = False,
    may_be_labels: bool = False,
) -> Given:
    y, levels = _coded_response(y) if may_be_labels else (y, ())
    others = {"y": y} | {role: each for role, each in (("u", u), ("weights", weights)) if each is not None}
    numbers, coded, names = predictor_arrays(x, factors, drop_missing)
    read = {role: columns(values, role, drop_missing) for role, values in others.items()}
    for role, (values, _) in read.items():
        if values.shape != (len(numbers), 1):
            raise InputError(
                f"{role} must hold one number for each of the {len(numbers)} rows of X, "
                f"but its shape is {np.shape(others[role])}"
            )
    indexes = [each.index for each in (x, *others.values()) if isinstance(each, pd.DataFrame | pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError(
            f"the indexes of X and {' and '.join(others)} differ, so their rows may not match. "
            "Align them, or pass arrays to match rows by position"
        )
    named = {role: (labels[0], values[:, 0]) for role, (values, labels) in read.items()}
    return Given(names, numbers, coded, named, indexes[0] if indexes else range(len(numbers)), levels)


def _coded_response(y: Any) -> tuple[Any, tuple[str, ...]]:
    """Two labels as 0 and 1, and the labels. Numbers, True and False stay as they are."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if np.ndim(y) != 1:
        return y, ()
    series = y if isinstance(y, pd.Series) else pd.Series(y)
    if pd.api.types.infer_dtype(series) not in ("string", "categorical"):
        return y, ()
    values, labels = zeros_and_ones(as_factor(series), "y" if series.name is None else str(series.name))
    return pd.Series(values, series.index, name=series.name) if series is y else values, labels


def predictor_arrays(
    x: Any, factors: Sequence[str], allow_missing: bool = False
) -> tuple[np.ndarray, dict[str, pd.Categorical], tuple[str, ...]]:
    """The numbers in the columns that are not factors, the factors, and the names of all."""
    if not len(factors):
        numbers, names = columns(x, "X", allow_missing)
        return numbers, {}, names
    if not isinstance(x, pd.DataFrame | pd.Series):
        x = pd.DataFrame(_array(np.array(x, object) if isinstance(x, list) else x, "X"))
        x = x.rename(columns=lambda j: f"x{j + 1}")
    frame = pd.DataFrame(x).rename(columns=str)
    _check_distinct(frame.columns)
    factors = [factors] if isinstance(factors, str) else list(map(str, factors))
    for name in set(factors) - set(frame.columns):
        raise unknown("factor", name, frame.columns)
    numbers = columns(frame.drop(columns=factors), "X", allow_missing)[0]
    return numbers, {name: as_factor(frame[name]) for name in factors}, tuple(frame.columns)


def from_table(
    table: Table,
    others: Mapping[str, str],
    predictors: Sequence[str] = (),
    excluded: Sequence[str] = (),
    factors: Sequence[str] = (),
    drop_missing: bool = False,
    may_be_labels: bool = False,
) -> Given:
    """`others` names the columns of "y", "u" and "weights". With no `predictors`, all the rest are predictors."""
    others = {role: table.column(name) for role, name in others.items()}
    taken, factors = list(others.values()), list(map(table.column, factors))
    names = list(map(table.column, predictors)) or [own for own in table.names if own not in taken]
    names += [name for name in dict.fromkeys(factors) if name not in names]
    unwanted = set(map(table.column, excluded))
    names = [name for name in names if name not in unwanted]
    for name in {name for name in taken if (names + taken).count(name) > 1}:
        raise InputError(f"{table.path}: column {name!r} can be only one of response, predictor, u and weights")
    numeric = [name for name in names if name not in factors]
    named: dict[str, tuple[str, np.ndarray]] = {}
    labels: tuple[str, ...] = ()
    if may_be_labels and _holds_words(table, others["y"]):
        response = others.pop("y")
        with at(table.path):
            y, labels = zeros_and_ones(table_factor(table, response), response)
            for row in [] if drop_missing else table.rows[np.isnan(y)].tolist():
                raise InputError(f"column {response!r}, row {row}: the value is missing. Fill it in, or drop the row")
        named["y"] = response, y
    try:
        values = table.numbers([*numeric, *others.values()], drop_missing)
    except InputError:
        if (
            "y" in others
            and _holds_words(table, name := others["y"])
            and len(table_factor(table, name).categories) == 2
        ):
            raise InputError(f"{table.path}: column {name!r} has two labels. Fit it with --family logistic") from None
        raise
    named |= {role: (name, values[:, len(numeric) + j]) for j, (role, name) in enumerate(others.items())}
    coded = {name: table_factor(table, name) for name in names if name in factors}
    return Given(tuple(names), values[:, : len(numeric)], coded, named, table.rows.tolist(), labels)


def _holds_words(table: Table, name: str) -> bool:
    """Whether no cell is a number. One stray word among numbers is a mistake, and no label."""
    cells = pd.Series(table.text(name)).str.replace(",", ".")
    return bool(pd.to_numeric(cells, errors="coerce").isna().all())


def table_factor(table: Table, name: str) -> pd.Categorical:
    """A column of numbers is sorted as numbers. Among text, "None" and a dash are levels like any other."""
    with suppress(InputError):
        if not np.isnan(numbers := table.numbers([name], allow_missing=True)[:, 0]).all():
            return as_factor(numbers)
    missing = MISSING - {"none", "-"}
    return as_factor([None if cell.lower() in missing else cell for cell in table.text(name)])


def make_data(given: Given, drop_missing: bool = False, has_level: bool = True) -> Data:
    """Leave out the rows that are missing or have no weight, and code the factors.

    `has_level` says whether an intercept, or differencing, takes the place of a factor's first level.
    """
    values = {role: column for role, (_, column) in given.others.items()}
    missing = np.zeros(len(given.numbers), dtype=bool)
    if drop_missing:
        for part in (*given.numbers.T, *values.values(), *given.factors.values()):
            missing |= pd.isna(part)
    unused = missing
    if (weights := values.get("weights")) is not None:
        for i in np.flatnonzero(weights < 0).tolist():
            raise InputError(f"row {given.rows[i]} has the weight {weights[i]:g}. A weight must be 0 or more")
        if not (weights > 0).any():
            raise InputError("every weight is zero. Some must be positive")
        unused = missing | (weights == 0)
    keep = ~unused if unused.any() else slice(None)
    x, names, coding = given.numbers[keep], given.predictors, None
    if given.factors:
        factors = {name: factor[keep] for name, factor in given.factors.items()}
        coding = Coding.of(names, factors, has_level)
        names = coding.names
    if not 1 <= len(names) <= MAX_PREDICTORS:
        raise InputError(f"there must be from 1 to {MAX_PREDICTORS:,} predictors, not {len(names):,}")
    _check_distinct(names)
    if coding:
        x = coding.apply(x, factors, pd.Index(given.rows)[keep])
    kept = {role: column[keep] for role, column in values.items()}
    response, u_name = given.others["y"][0], given.others["u"][0] if "u" in kept else "u"
    dropped, weights = int(missing.sum()), kept.get("weights")
    return Data(x, kept["y"], kept.get("u"), names, response, u_name, dropped, weights, coding, given.labels)


def likely_ids(data: Data) -> list[str]:
    """The predictors that are named like an ID, and hold distinct whole numbers in order."""
    found = []
    for j, name in enumerate(data.names):
        if _NAME_OF_ID.search(name):
            column = data.x[:, j]
            steps = np.diff(column)
            if (column == column.round()).all() and ((steps > 0).all() or (steps < 0).all()):
                found.append(name)
    return found


def _check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"the predictor {Counter(names).most_common(1)[0][0]!r} is given twice. Keep one")


def columns(given: Any, role: str, allow_missing: bool = False) -> tuple[np.ndarray, tuple[str, ...]]:
    """The values as a (row, column) array of floats, copied only if need be, and the columns' names."""
    if isinstance(given, pd.Series):
        given = given.to_frame(role if given.name is None else given.name)
    if isinstance(given, pd.DataFrame):
        names, index = tuple(map(str, given.columns)), given.index
        plain = all(dtype.kind in "biuf" for dtype in given.dtypes)
        values = given.to_numpy(float, na_value=np.nan) if plain else given.to_numpy(object)
    else:
        values, index = _array(given, role), None
        names = _numbered(values.shape[1]) if role == "X" else (role,)
        given = None

    def refuse(i: int, j: int, problem: str) -> InputError:
        row = f"{i} (counting from 0)" if index is None else index[i]
        return InputError(f"column {names[min(j, len(names) - 1)]!r}, row {row}: {problem}")

    causes = {}
    for j, dtype in enumerate(() if given is None else given.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            causes[names[j]] = f"column {names[j]!r} is categorical"
    if values.dtype.kind not in "biuf":
        values = np.where(pd.isna(values), np.nan, values.astype(object))
        for j, column in enumerate(values.T):
            wrong = [i for i, cell in enumerate(column) if not isinstance(cell, Real | Decimal | np.bool_)]
            if wrong:  # one stray word turns a whole column into text, so point at the word
                i = wrong[pd.isna(pd.to_numeric([str(column[i]) for i in wrong], errors="coerce")).argmax()]
                causes.setdefault(names[min(j, len(names) - 1)], str(refuse(i, j, f"{column[i]!r} is not a number")))
    if causes:
        advice = f"Convert them, leave them out, or code them as dummies with factors={list(causes)[:100]}"
        raise InputError("\n".join([*list(causes.values())[:100], advice if role == "X" else "Convert it to numbers"]))
    values = values.astype(float, copy=False)
    with np.errstate(all="ignore"):
        if np.isfinite(np.ones(len(values)) @ values).all():  # far quicker than a look at each
            return values, names
    bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if bad.any():
        i, j = divmod(int(bad.argmax()), values.shape[1])
        if np.isinf(values[i, j]):
            raise refuse(i, j, "the value is infinite. Correct it, or leave the row out")
        raise refuse(i, j, "the value is missing. Fill it in, or leave the row out (fit takes drop_missing)")
    return values, names


@lru_cache(maxsize=4)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple([f"x{j}" for j in range(1, count + 1)])


def _array(given: Any, role: str) -> np.ndarray:
    try:
        values = np.where(given.mask, np.nan, given) if np.ma.is_masked(given) else np.asarray(given)
    except ValueError:
        raise InputError(f"the rows of {role} differ in length") from None
    if values.dtype.kind in "mM":
        raise InputError(f"{role} holds dates or times. Convert them to numbers, such as days")
    if values.ndim not in (1, 2):
        raise InputError(f"{role} must be an array of numbers with 1 or 2 axes, and has {values.ndim}")
    return values if values.ndim == 2 else values[:, None]
