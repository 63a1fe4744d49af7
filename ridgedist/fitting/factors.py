"""Code factors as dummies: one for each level but the first, as R and statsmodels do."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ridgedist.errors import InputError, at, some, unknown

MAX_LEVELS = 1000


def as_factor(values: Any) -> pd.Categorical:
    """With its levels as text, sorted unless they have an order already. 1 and 1.0 are one level."""

    def name(level: Any) -> str:
        return str(level).removesuffix(".0") if isinstance(level, Real) else str(level).strip()

    found = pd.Categorical(values)
    names = pd.Index([name(level) for level in found.categories], object)
    levels = names.unique()
    return pd.Categorical.from_codes(np.append(levels.get_indexer(names), -1)[found.codes], levels)


def zeros_and_ones(response: pd.Categorical, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """A binary response as numbers, and the labels of 0 and 1. As in R, the second level is 1."""
    response = response.remove_unused_categories()
    labels = response.categories.tolist()
    for pair in (("false", "true"), ("f", "t"), ("no", "yes")):
        if labels and {label.lower() for label in labels} <= set(pair):
            values = np.array([*(label.lower() == pair[1] for label in labels), np.nan])
            spelt = {label.lower(): label for label in labels}
            return values[response.codes], tuple(spelt.get(word, word) for word in pair)
    if len(labels) != 2:
        listed = some(list(map(repr, labels)))
        raise InputError(f"column {name!r}: a binary response needs two labels, and it has {len(labels):,}: {listed}")
    return np.array([0, 1, np.nan])[response.codes], tuple(labels)


@dataclass(frozen=True)
class Coding:
    """How the columns that were given become predictors. A fit keeps it, to code new rows alike."""

    columns: Sequence[str]
    levels: Mapping[str, Sequence[str]]  # of the columns that are factors
    complete: str | None  # with no intercept, the first factor has a dummy for every level

    @classmethod
    def of(cls, columns: Sequence[str], factors: Mapping[str, pd.Categorical], has_level: bool) -> Self:
        levels = {name: factors[name].remove_unused_categories().categories.tolist() for name in factors}
        for name, found in levels.items():
            if not 2 <= len(found) <= MAX_LEVELS:
                raise InputError(f"a factor must have from 2 to {MAX_LEVELS:,} levels, and {name!r} has {len(found):,}")
        return cls(columns, levels, None if has_level else next(name for name in columns if name in levels))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def _dummies(self, column: str) -> Sequence[str]:
        return self.levels[column] if column == self.complete else self.levels[column][1:]

    @property
    def names(self) -> tuple[str, ...]:
        names: list[str] = []
        for column in self.columns:
            names += [f"{column}[{level}]" for level in self._dummies(column)] if column in self.levels else [column]
        return tuple(names)

    def apply(self, numbers: np.ndarray, factors: Mapping[str, pd.Categorical], rows: Sequence[Any]) -> np.ndarray:
        """X, from the other columns' `numbers` and the factors. `rows` name the rows in messages."""
        others, parts = iter(numbers.T), []
        for column in self.columns:
            if column not in self.levels:
                parts.append(next(others))
                continue
            factor = factors[column]
            for i in np.flatnonzero(~factor.isin(self.levels[column])).tolist():
                with at(f"column {column!r}, row {rows[i]}"):
                    if pd.isna(factor[i]):
                        raise InputError("the value is missing. Fill it in, or leave the row out (fit can drop it)")
                    raise InputError(f"the fit saw no such rows: {unknown('level', factor[i], self.levels[column])}")
            parts += [factor.isin([level]) for level in self._dummies(column)]
        return np.column_stack(parts).astype(float)
