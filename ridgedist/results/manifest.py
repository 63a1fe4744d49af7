"""What a set of results is of: enough to label them, and to tell whether a rerun means the same things."""

import math
import platform
from functools import cache
from hashlib import blake2b
from importlib.metadata import version
from typing import Any

import numpy as np
from msgspec import Struct, field, structs

from ridgedist import __version__
from ridgedist.estimators.applicability import applies_in
from ridgedist.estimators.definition import NO_K, Estimator
from ridgedist.experiment import models
from ridgedist.experiment.load import Experiment
from ridgedist.formula.tree import Axis
from ridgedist.inference import DEFAULT_TEST, Test
from ridgedist.measures.builtin import ASKED_AS, measure_named
from ridgedist.measures.intervals import BY_TEST
from ridgedist.measures.measure import Measure
from ridgedist.measures.own import OwnMeasure
from ridgedist.models.design import Design
from ridgedist.results.tails import is_unbounded_near_singular

FORMAT_VERSION = 2
DRAWS_VERSION = 1  # raise it with any change to what a seed draws


class ModelEntry(Struct, frozen=True):
    settings: dict[str, Any]
    fingerprint: str
    df_used: int | None = field(name="spent")  # n less this is the residual degrees of freedom; None for a fixed X
    error_moments: float | None = None  # the errors have the moments below this order. None in the first stores
    family: str = "normal"
    robust: bool = False  # whether its own base fit is

    @property
    def finite_moments(self) -> float:
        """`error_moments`, also where the store has only the settings."""
        if self.error_moments is not None:
            return self.error_moments
        errors = self.settings.get("errors")
        return errors.get("df", math.inf) if isinstance(errors, dict) else math.inf


class EstimatorEntry(Struct, frozen=True):
    definition: dict[str, Any]
    fingerprint: str
    is_own: bool  # defined by the user
    single_k: bool
    fixed_k: float | None
    unbounded_near_singular: bool = field(name="keeps_noise")  # known only of closed forms
    fit: str = ""  # the name of its base fit, unless that is the model's own
    robust: bool = False  # an outlier in y has a bounded effect on it
    ignores_base_fit: bool = False
    min_p: int = 1  # it decides in which wide cells the estimator exists

    @property
    def oracle(self) -> bool:
        return self.definition.get("oracle", False)


class Manifest(Struct, frozen=True):
    seed: int
    draws: str
    replications: int
    precision: float | None
    baseline: str
    measures: tuple[str, ...]
    grid: dict[str, tuple[int | float, ...]]
    models: dict[str, ModelEntry]
    estimators: dict[str, EstimatorEntry]
    versions: dict[str, str]
    criterion: str | None = None  # None for the default
    fits: dict[str, Any] = {}  # the `[fits]` tables, as written
    # By model and then n, for the wide cells alone: the estimators that do not exist there.
    not_applicable: dict[str, dict[int, tuple[str, ...]]] = {}
    test: Test = DEFAULT_TEST
    own_measures: dict[str, OwnMeasure] = {}

    def measure(self, name: str) -> Measure:
        return measure_named(name, self.test, self.own_measures)

    @property
    def uses_test(self) -> bool:
        return any(name in BY_TEST for name in self.measures)

    def document(self) -> dict[str, Any]:
        """The experiment, in the schema of its file, with sweeps and defaults written out."""
        own = {name: each.table() for name, each in self.own_measures.items()}
        return {
            "seed": self.seed,
            "replications": self.replications,
            **({"precision": self.precision} if self.precision else {}),
            "estimators": list(self.estimators),
            "baseline": self.baseline,
            "measures": [name for name in self.measures if name in ASKED_AS],
            **({"criterion": self.criterion} if self.criterion else {}),
            **({"test": self.test} if self.uses_test else {}),
            **({"measure": own} if own else {}),
            "grid": self.grid,
            "models": {name: entry.settings for name, entry in self.models.items()},
            **({"fits": self.fits} if self.fits else {}),
            "define": {name: entry.definition for name, entry in self.estimators.items() if entry.is_own},
        }


@cache
def draws_fingerprint() -> str:
    """Changes when a seed would give other draws. NumPy does not promise that its streams stay the same."""
    rng = np.random.Generator(np.random.SFC64(np.random.SeedSequence([1, 2, 3])))
    values = np.concatenate([rng.standard_normal(500), rng.standard_gamma([0.5, 3] * 50), rng.choice(50, 9, False)])
    return f"{DRAWS_VERSION}-{blake2b(values.astype('<f4').tobytes(), digest_size=6).hexdigest()}"


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "numba", "dask", "xarray", "zarr")}
    return {"ridgedist": __version__, "python": platform.python_version(), **libraries}


def describe(experiment: Experiment) -> Manifest:
    return Manifest(
        seed=experiment.seed,
        draws=draws_fingerprint(),
        replications=experiment.replications,
        precision=experiment.precision,
        baseline=experiment.baseline,
        measures=experiment.measures,
        grid=experiment.grid,
        models={name: _model_entry(resolved) for name, resolved in experiment.models.items()},
        estimators={each.name: _estimator_entry(each, experiment) for each in experiment.estimators},
        versions=_versions(),
        criterion=experiment.criterion,
        fits=experiment.fits,
        not_applicable=_not_applicable(experiment),
        test=experiment.test,
        own_measures={name: own for name, own in experiment.own_measures.items() if name in experiment.measures},
    )


def _not_applicable(experiment: Experiment) -> dict[str, dict[int, tuple[str, ...]]]:
    found: dict[str, dict[int, tuple[str, ...]]] = {}
    for design, (cell, *_) in experiment.designs:
        if design.is_wide and design.n not in found.setdefault(cell.key[0], {}):
            found[cell.key[0]][design.n] = tuple(
                each.name for each in experiment.estimators if not applies_in(each, design)
            )
    return found


def _model_entry(resolved: models.Resolved) -> ModelEntry:
    model = resolved.model
    design = Design(model, 0, 0.0, 0)
    return ModelEntry(
        settings=resolved.settings,
        fingerprint=models.fingerprint(model),
        df_used=design.p + design.order + design.centred if model.redraw else None,
        error_moments=float(model.errors.moments),
        family=model.family.name if model.family else "normal",
        robust=model.fit is not None and model.fit.is_robust,
    )


def _estimator_entry(estimator: Estimator, experiment: Experiment) -> EstimatorEntry:
    name, k = estimator.name, estimator.k
    single_k = k != NO_K and k.axis is Axis.NONE
    has_fit_suffix = name.endswith(f"@{estimator.fit}")  # then the rule has an entry of its own
    return EstimatorEntry(
        definition=dict(estimator.definition),
        fingerprint=estimator.fingerprint,
        is_own=name in experiment.define or (name.partition("(")[0] in experiment.define and not has_fit_suffix),
        single_k=single_k,
        fixed_k=k.value if single_k and k.kind == "number" else None,
        unbounded_near_singular=is_unbounded_near_singular(estimator.shrink),
        fit=estimator.fit or ("penalised" if estimator.is_penalised else ""),
        robust=estimator.is_robust,
        ignores_base_fit=estimator.ignores_base_fit,
        min_p=estimator.min_p,
    )


def union(old: Manifest, new: Manifest) -> Manifest:
    """Everything in either. Where they disagree, the new one counts."""
    return structs.replace(
        new,
        measures=tuple(sorted({*old.measures, *new.measures})),
        grid={key: tuple(sorted({*old.grid[key], *values})) for key, values in new.grid.items()},
        models=old.models | new.models,
        estimators=old.estimators | new.estimators,
        fits=old.fits | new.fits,
        not_applicable=_merged(old, new),
        test=new.test if new.uses_test else old.test,
        own_measures=old.own_measures | new.own_measures,
    )


def _merged(old: Manifest, new: Manifest) -> dict[str, dict[int, tuple[str, ...]]]:
    merged = {model: dict(by_n) for model, by_n in old.not_applicable.items()}
    for model, by_n in new.not_applicable.items():
        own = merged.setdefault(model, {})
        for n, names in by_n.items():
            own[n] = (*(name for name in own.get(n, ()) if name not in new.estimators), *names)
    return merged
