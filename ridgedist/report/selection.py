"""Choose cells and estimators by the names and values that users type."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ridgedist.errors import InputError, unknown
from ridgedist.report.baseline import with_baseline
from ridgedist.report.escape import plain
from ridgedist.report.view import Results, View, symbol, view_of, written

Where = Mapping[str, Any] | Sequence[str] | str | None  # {"n": [10, 20]}, or as typed: ["n=10,20"]
Names = Sequence[str] | str | None


def selected(results: Results, where: Where = None, estimators: Names = None, baseline: str | None = None) -> View:
    view = view_of(results)
    with about(results):
        if baseline is not None:
            if (name := Spellings(view.estimators).find(baseline)) is None:
                raise unknown("baseline", baseline, view.estimators)
            view = with_baseline(results, view, name)
        for key, wanted in conditions_of(where):
            if folded(key) == "estimator":
                view = view.narrowed(estimator=estimator_places(view.estimators, wanted))
            elif folded(key) == "coefficient" and "coefficient" in view.dataset.dims:
                view = view.narrowed(coefficient=places_of(key, view.dataset.coefficient.values.tolist(), wanted))
            else:
                name = coordinate(view, key)
                dimension = name if name in view.factors else "model"
                places = places_of(name, _with_labels(view, name, wanted), wanted)
                view = view.narrowed(**{dimension: places}) if dimension in view.factors else view
        if estimators is not None and len(estimators):
            view = view.narrowed(estimator=estimator_places(view.estimators, estimators))
    return view


def _with_labels(view: View, name: str, wanted: Any) -> list[Any]:
    """A factor's values. A swept setting goes by its label, as in six(errors=t5), where that is what was typed."""
    values = coordinates(view)[name]
    if name not in view.settings or all(matching(values, item) for item in _items(wanted, values)):
        return values
    found = (re.search(rf"(?:\(|, ){name}=([^,{{\[]+?)(?:, |\)$)", model) for model in view.factors.get("model", ()))
    return [label[1] if label else written(value) for label, value in zip(found, values, strict=False)] or values


@contextmanager
def about(results: Results) -> Iterator[None]:
    """Messages name the store, where there is one, and the names in them cannot steer a terminal."""
    try:
        yield
    except InputError as error:
        raise InputError(
            plain(f"{results}: {error}" if isinstance(results, str | os.PathLike) else str(error))
        ) from None


def coordinates(view: View) -> dict[str, list[Any]]:
    normal = {"family": ["normal"] * len(view.factors.get("model", [None]))}  # the default is not stored
    return view.factors | normal | view.settings


def folded(name: str) -> str:
    """Less its letter case, spaces and underscores, and with the usual spellings of rho and sigma2 made one."""
    name = "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", "").split())
    spellings = {symbol("rho"): "rho", "\u03c32": "sigma2", "\u03c3^2": "sigma2", "sigma^2": "sigma2"}
    return spellings.get(name, name)


class Spellings:
    """Finds a name as it is written, or else in any letter case."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names := list(names))
        self._folded: dict[str, list[str]] = {}
        for name in names:
            self._folded.setdefault(folded(name), []).append(name)

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        # A CSV table of ours puts an apostrophe before a name that looks like a formula.
        found = self._folded.get(folded(name)) or self._folded.get(folded(name).removeprefix("'"), [])
        if len(found) > 1:
            raise InputError(f"{name!r} may mean {' or '.join(map(repr, found))}. Spell it exactly as one of them")
        return found[0] if found else None


def coordinate(view: View, key: str) -> str:
    if (name := Spellings(coordinates(view)).find(key.strip().removeprefix("model_"))) is None:
        raise unknown("factor", key, coordinates(view))
    return name


def matching(values: Sequence[Any], wanted: Any) -> list[int]:
    """The places of the values that are `wanted`, which may be their text."""
    if all(isinstance(value, str | bool) for value in values):
        texts = list(map(str, values))
        name = Spellings(dict.fromkeys(texts)).find(written(wanted))
        if name is not None:
            return [i for i, text in enumerate(texts) if text == name]
        # A sweep's name stands for its members, and a kind for its tables: six for six(p=4), t for {kind=t, df=5}.
        stems = (re.sub(r"^\{.*?\b(?:kind|name)=([^,}]*).*|\(.*", r"\1", text) for text in texts)
        return [i for i, stem in enumerate(stems) if folded(stem) == folded(written(wanted))]
    try:
        return [i for i, value in enumerate(values) if math.isclose(value, float(wanted), rel_tol=1e-9)]
    except (TypeError, ValueError):
        return []


def conditions_of(where: Where) -> list[tuple[str, Any]]:
    if where is None or isinstance(where, Mapping):
        return list((where or {}).items())
    found: dict[str, list[str]] = {}
    for condition in [where] if isinstance(where, str) else where:
        key, sign, values = condition.partition("=")
        if not sign:
            raise InputError(f"cannot read the selection {condition!r}. Write it like n=10,20")
        found.setdefault(key.strip(), []).append(values)
    return list(found.items())


def _items(wanted: Any, known: Sequence[Any]) -> list[Any]:
    """One value, a list, or text with commas. Those inside brackets or a known name do not divide it."""
    items = []
    for item in [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else wanted:
        is_list = isinstance(item, str) and item not in known
        items += [part.strip() for part in re.split(r",(?![^(]*\))", item) if part.strip()] if is_list else [item]
    if not items:
        raise InputError("the selection is empty. Give at least one value, as in n=10,20")
    return items


def places_of(name: str, values: list[Any], wanted: Any) -> list[int]:
    places = []
    for item in _items(wanted, values):
        if not (found := matching(values, item)):
            known = list(dict.fromkeys(map(written, values)))
            listed = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
            raise InputError(f"no cell has {name} = {written(item)!r}. Choose from: {listed}")
        places += found
    return list(dict.fromkeys(places))


def estimator_places(names: list[str], wanted: Any) -> list[int]:
    """A sweep's name, such as ridge, stands for all its members."""
    groups: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        groups.setdefault(name.partition("(")[0], []).append(i)
    groups |= {name: [i] for i, name in enumerate(names)}
    spellings, places = Spellings(groups), []
    for item in map(str, _items(wanted, names)):
        if (found := spellings.find(item)) is None:
            raise unknown("estimator", item, groups)
        places += groups[found]
    return list(dict.fromkeys(places))
