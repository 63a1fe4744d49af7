"""Join a rerun with what a store holds, never mixing results that mean different things."""

import json
import logging
from collections.abc import Collection
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from msgspec import structs

from ridgedist.errors import InputError, at, some
from ridgedist.estimators.definition import formulas, label
from ridgedist.experiment.cells import CellKey
from ridgedist.experiment.load import Experiment
from ridgedist.experiment.models import DEFAULTS
from ridgedist.measures.builtin import LOSS, MEASURES
from ridgedist.measures.intervals import BY_TEST
from ridgedist.measures.own import define_measure
from ridgedist.results import salvage
from ridgedist.results.contents import Contents
from ridgedist.results.ledger import Ledger
from ridgedist.results.manifest import Manifest, union
from ridgedist.results.store import Store
from ridgedist.wording import counted

log = logging.getLogger("ridgedist")

_LOST = "lost"  # in place of a fingerprint that was in a damaged manifest, and cannot be worked out again
# The keys of a model that refer to something outside its table.
_OUTSIDE_SETTINGS = {"path": "its file's numbers", "function": "its function", "fit": "its base fit"}


class _Changes(NamedTuple):
    """Where a study means something else than the stored one."""

    reasons: list[str]
    everything: bool
    models: Collection[str]
    estimators: Collection[str]
    measures: Collection[str]


def resume(store: Store, asked: Manifest, overwrite: bool, prune: bool, dry_run: bool = False) -> Contents:
    """What the store will be of, and what it already has. Only `overwrite` and `prune` leave anything out."""
    if not store.exists():
        return Contents(asked, Ledger())
    reading = store.read()
    if reading.damaged:
        log.warning("%s: the store is damaged, in %s. What is intact is kept.", store.name, some(reading.damaged))
    deletes = "would delete" if dry_run else "deletes"
    with at(store.name):
        manifest = reading.manifest or _recovered(reading.salvage, asked, prune)
        held = Contents(manifest, reading.ledger, reading.salvage)
        changes = _changes(manifest, asked)
        if changes.reasons and not overwrite:
            raise InputError(
                f"it holds results of another experiment: {some(changes.reasons, '; ')}. "
                "Give another --out to keep them, or --overwrite to recompute just what changed"
            )
    if changes.reasons:
        log.warning("Recomputing what changed: %s.", some(changes.reasons, "; "))
        before, held = _results(held), _overwritten(held, asked, changes)
        log.warning("%s: --overwrite %s %s.", store.name, deletes, _deleted(before, _results(held), manifest))
    if held.salvage is not None:
        held = replace(held, salvage=salvage.without(held.salvage, (), (), asked.baseline))
    if prune:
        before, held = _results(held), _pruned(held, asked)
        log.warning("%s: --prune %s %s.", store.name, deletes, _deleted(before, _results(held), manifest))
        return held
    return replace(held, manifest=union(held.manifest, asked))


def with_stored_measures(experiment: Experiment, ledger: Ledger) -> Experiment:
    """The study, with the stored measures that must grow with it.

    A variance, for one, can be given only while the bias covers as many replications as the MSE.
    """
    cells = set(product(experiment.models, *experiment.grid.values()))
    lagging = {
        measure
        for cell, measure, accumulator in ledger
        if cell in cells and 0 < accumulator.replications_done < experiment.replications
    }
    needed = {name for name in lagging - {LOSS, *experiment.measures} if name in MEASURES and MEASURES[name].further}
    return replace(experiment, measures=tuple(sorted({*experiment.measures, *needed}))) if needed else experiment


def _changes(old: Manifest, new: Manifest) -> _Changes:
    everything = []
    if old.seed != new.seed:
        everything.append(f"seed was {old.seed} and is {new.seed}")
    if old.draws != new.draws:
        everything.append("this ridgedist or NumPy draws other random numbers than the one that wrote it")
    everything += [f"the grid has gained {key}" for key in new.grid if key not in old.grid]
    everything += [f"the grid has lost {key}" for key in old.grid if key not in new.grid]
    models = {
        name: _model_change(name, old.models[name].settings, entry.settings, old.models[name].fingerprint)
        for name, entry in new.models.items()
        if old.models.get(name, entry).fingerprint != entry.fingerprint
    }
    estimators = {
        name: _estimator_change(
            name, old.estimators[name].definition, entry.definition, old.estimators[name].fingerprint
        )
        for name, entry in new.estimators.items()
        if old.estimators.get(name, entry).fingerprint != entry.fingerprint
    }
    if old.not_applicable:
        estimators |= {
            name: f"in estimator {name}, min_p was {min_p} and is {entry.min_p}"
            for name, entry in new.estimators.items()
            if (min_p := old.estimators.get(name, entry).min_p) != entry.min_p
        }
    reasons = [*everything, *models.values(), *estimators.values()]
    rebased = "beats_baseline" in old.measures and (old.baseline != new.baseline or new.baseline in estimators)
    if rebased and old.baseline != new.baseline:
        reasons.append(f"baseline was {old.baseline} and is {new.baseline}, which changes beats_baseline")
    measures = ["beats_baseline"] if rebased else []
    if old.uses_test and new.uses_test and old.test != new.test:
        reasons.append(f"test was {old.test} and is {new.test}")
        measures += BY_TEST
    for name, own in new.own_measures.items():
        if (before := old.own_measures.get(name, own)).fingerprint != own.fingerprint:
            reasons.append(f"in measure.{name}, {_difference({'formula': before.formula}, {'formula': own.formula})}")
            measures.append(name)
    return _Changes(reasons, bool(everything), models, estimators, measures)


def _model_change(name: str, old: dict[str, Any], new: dict[str, Any], fingerprint: str) -> str:
    if difference := _difference(_with_defaults(old), _with_defaults(new)):
        return f"in models.{name}, {difference}"
    if fingerprint == _LOST:
        return f"the damage hides whether models.{name} had the same data"
    if sources := [words for key, words in _OUTSIDE_SETTINGS.items() if _has_key(new, key)]:
        return f"in models.{name}, {' or '.join(sources)} changed"
    return f"this release of ridgedist draws the data of models.{name} differently"


def _estimator_change(name: str, old: dict[str, Any], new: dict[str, Any], fingerprint: str) -> str:
    if difference := _difference(formulas(old), formulas(new)):
        return f"in estimator {name}, {difference}"
    if fingerprint == _LOST:
        return f"the damage hides whether estimator {name} was the same"
    return f"in estimator {name}, its function, its base fit or an estimator that it refers to changed"


def _with_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """An older store lacks the keys that were added since, and meant their defaults."""
    return json.loads(json.dumps({key: value for key, value in (DEFAULTS | settings).items() if value is not None}))


def _has_key(value: Any, key: str) -> bool:
    return isinstance(value, dict) and (key in value or any(_has_key(inner, key) for inner in value.values()))


def _difference(old: dict, new: dict) -> str:
    def show(table: dict, key: str) -> str:
        return label(table[key])[:80] if key in table else "not given"

    keys = [key for key in old | new if old.get(key) != new.get(key)]
    return ", ".join(f"{key} was {show(old, key)} and is {show(new, key)}" for key in keys)


def _overwritten(held: Contents, asked: Manifest, changes: _Changes) -> Contents:
    if changes.everything:
        return Contents(asked, Ledger())
    held.ledger.discard(
        lambda cell, measure: cell[0] in changes.models or measure in changes.measures, changes.estimators
    )
    if held.salvage is None:
        return held
    variables = [variable for name in changes.measures for variable in asked.measure(name).variables]
    if "rejection_rate" in variables:
        variables.append("exceeds_size")
    rest = held.salvage.drop_vars(variables, errors="ignore")
    return replace(held, salvage=salvage.without(rest, changes.models, changes.estimators, asked.baseline))


def _pruned(held: Contents, asked: Manifest) -> Contents:
    """Without the cells, measures and estimators that are not asked for."""
    cells = set(product(asked.models, *asked.grid.values()))
    others = {name for _, _, accumulator in held.ledger for name in accumulator.estimators} - asked.estimators.keys()
    held.ledger.discard(lambda cell, measure: cell not in cells or measure not in (LOSS, *asked.measures), others)
    labels = {"model": asked.models, **asked.grid, "estimator": asked.estimators}
    return Contents(asked, held.ledger, None if held.salvage is None else salvage.only(held.salvage, labels))


_Results = dict[str, set[tuple[CellKey, str]]]


def _results(held: Contents) -> _Results:
    """By measure, the cells and estimators that have any replications."""
    found: _Results = {LOSS: set()}
    for cell, measure, accumulator in held.ledger:
        if accumulator.spans:
            found.setdefault(measure, set()).update((cell, name) for name in accumulator.estimators)
    if held.salvage is not None:
        done = salvage.done(held.salvage)
        labels = product(*(done[dim].values.tolist() for dim in done.dims))
        found[LOSS].update(
            (entry[:-1], entry[-1]) for entry, count in zip(labels, np.ravel(done), strict=True) if count
        )
    return found


def _deleted(before: _Results, after: _Results, old: Manifest) -> str:
    """How many results go, and the models, grid values, estimators and measures that go altogether."""
    measures = [name for name in before if name != LOSS and before[name] and not after.get(name)]
    if not (gone := len(before[LOSS] - after[LOSS])):
        return f"all of {some(measures)}" if measures else "nothing"
    if not after[LOSS]:
        return f"all {counted(gone, 'stored result')}"
    parts = []
    entries = [[(*cell, name) for cell, name in results[LOSS]] for results in (before, after)]
    for place, axis in enumerate(["model", *old.grid, "estimator"]):
        had, has = ({entry[place] for entry in each} for each in entries)
        if had - has:
            parts.append(f"{axis} {some([label(value) for value in sorted(had - has)])}")
    if measures:
        parts.append(f"measure {some(measures)}")
    return f"{gone:,} of {counted(len(before[LOSS]), 'stored result')}" + (f": {'; '.join(parts)}" if parts else "")


def _recovered(stored: xr.Dataset | None, asked: Manifest, prune: bool) -> Manifest:
    """A lost manifest, from the arrays' attributes and the entries of the same names in the study that is run."""
    assert stored is not None  # a store with neither is refused when it is read
    document = json.loads(stored.attrs["experiment"])
    others = [name for key in ("models", "estimators") for name in document[key] if name not in getattr(asked, key)]
    if others and not prune:
        raise InputError(
            f"its damaged journal no longer describes {some(others)}. It is left as it is: "
            "run a study that has them too, or give --prune to delete their results"
        )
    models, estimators = {}, {}
    for name in document["models"].keys() & asked.models.keys():
        settings, model = document["models"][name], asked.models[name]
        # A file may have been edited, and releases differ in how they draw a fixed X or outliers in X.
        is_uncertain = _has_key(settings, "path") or not settings.get("redraw") or "x_outliers" in settings
        if is_uncertain or _with_defaults(settings) != _with_defaults(model.settings):
            model = structs.replace(model, settings=settings, fingerprint=_LOST)
        models[name] = model
    defined, asked_defined = document["define"], json.loads(json.dumps(asked.document()["define"]))
    # The user's definitions may refer to each other, so one that differs puts them all in doubt.
    is_uncertain = _has_key(defined, "function") or any(
        formulas(defined.get(name, {})) != formulas(asked_defined.get(name, {}))
        for name in asked.estimators.keys() & document["estimators"]
    )
    for name in document["estimators"]:
        if estimator := asked.estimators.get(name):
            if is_uncertain and (name in defined or name in asked_defined):
                estimator = structs.replace(estimator, definition=defined.get(name, {}), fingerprint=_LOST)
            estimators[name] = estimator
    own_measures = {name: define_measure(**keys) for name, keys in document.get("measure", {}).items()}
    return structs.replace(
        asked,
        seed=document["seed"],
        baseline=document["baseline"],
        measures=(*document["measures"], *own_measures),
        test=document.get("test", asked.test),
        own_measures=own_measures,
        grid={key: tuple(values) for key, values in document["grid"].items()},
        models={name: models[name] for name in document["models"] if name in models},
        estimators=estimators,
    )
