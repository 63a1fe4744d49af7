"""An experiment: a file or a dict, checked whole before any work starts."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

from msgspec import Meta

from ridgedist.errors import InputError, at, unknown
from ridgedist.estimators.catalogue import select
from ridgedist.estimators.definition import Estimator
from ridgedist.experiment import wide
from ridgedist.experiment.cells import MAX_HELD, Grid, designs, resolve_grid
from ridgedist.experiment.fits import resolve_fits
from ridgedist.experiment.keys import choice, convert, plain, read_toml, table, with_names
from ridgedist.experiment.measures import resolve_measures, resolve_own_measures
from ridgedist.experiment.model_keys import MAX_P
from ridgedist.experiment.models import DEFAULTS, Resolved, resolve_models
from ridgedist.experiment.suitability import check_fits, check_measures, may_lack_a_base_fit, objection_in
from ridgedist.inference import DEFAULT_TEST, TESTS, Test
from ridgedist.measures.builtin import CRITERIA, LOSS, measure_named
from ridgedist.measures.failures import FAILURE_COUNTS
from ridgedist.measures.measure import Measure
from ridgedist.measures.own import OwnMeasure
from ridgedist.models.design import Cell, Design

MAX_REPLICATIONS = 10**11
MAX_ENTRIES = 5_000_000  # cells times estimators

_KEYS = (
    "seed",
    "replications",
    "precision",
    "estimators",
    "baseline",
    "measures",
    "criterion",
    "test",
    "grid",
    "models",
    "define",
    "fits",
    "measure",
)


@dataclass(frozen=True, eq=False)
class Experiment:
    """A checked study. Make one with `Experiment.load`."""

    seed: int
    replications: int
    precision: float | None
    estimators: tuple[Estimator, ...] = field(repr=False)
    baseline: str
    measures: tuple[str, ...]
    criterion: str | None  # None leaves it to the results: mse, unless that is infinite by theory
    grid: Grid
    models: dict[str, Resolved] = field(repr=False)
    designs: list[tuple[Design, list[Cell]]] = field(repr=False)
    define: dict[str, Any] = field(repr=False)  # the names that are the user's own, as written
    fits: dict[str, Any] = field(repr=False)  # the `[fits]` tables, as written
    test: Test = DEFAULT_TEST
    own_measures: dict[str, OwnMeasure] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, source: Source, replications: int | None = None) -> Experiment:
        """From the path of a TOML file, a dict with the same keys, or an Experiment."""
        if isinstance(source, Experiment):
            experiment = source
        elif isinstance(source, Mapping | str | os.PathLike):
            with nullcontext() if isinstance(source, Mapping) else at(source):
                document = source if isinstance(source, Mapping) else read_toml(Path(source))
                experiment = _resolve(plain(document), Path() if isinstance(source, Mapping) else Path(source).parent)
        else:
            raise InputError(f"expected a path, a dict or an Experiment, not {type(source).__name__}")
        return experiment if replications is None else replace(experiment, replications=_count(plain(replications)))

    def measure(self, name: str) -> Measure:
        return measure_named(name, self.test, self.own_measures)

    @property
    def cells(self) -> int:
        return sum(len(cells) for _, cells in self.designs)


Source = str | os.PathLike[str] | Mapping[str, Any] | Experiment


def _count(value: Any) -> int:
    with at("replications"):
        kind = Annotated[int, Meta(ge=1, le=MAX_REPLICATIONS)]
        return convert(value, kind, f"a whole number from 1 to {MAX_REPLICATIONS:,}")


def _resolve(document: dict[str, Any], folder: Path) -> Experiment:
    table(document, _KEYS)
    _check_placement(document)

    def read(key: str, default: Any, kind: Any, wanted: str) -> Any:
        with at(key):
            return convert(document[key], kind, wanted) if key in document else default

    seed = read("seed", 0, Annotated[int, Meta(ge=0, le=2**63 - 1)], "a whole number from 0 to 2^63 - 1")
    precision = read("precision", None, Annotated[float, Meta(gt=0, lt=1)], "a number between 0 and 1, such as 0.01")
    names = read("estimators", [], list[str] | str, 'a list of names, or "all"')
    own_measures = resolve_own_measures(document.get("measure", {}))
    measures = resolve_measures(read("measures", [], list[str] | str, "a list of names"), own_measures)
    with at("test"):
        test = cast(Test, choice(document.get("test", DEFAULT_TEST), TESTS))
    with at("criterion"):
        criterion = choice(document["criterion"], CRITERIA) if "criterion" in document else None
    with at("define"):
        define = table(document.get("define", {}))

    fits = resolve_fits(document.get("fits", {}), folder)
    models = resolve_models(document.get("models", {}), folder, fits)
    grid = resolve_grid(document.get("grid", {}), list(models.values()))
    found = []
    for name, resolved in models.items():
        with at(f"models.{name}"):
            found += designs(name, resolved, grid, seed)
    estimators = select(names, define, MAX_P, folder, fits, partial(objection_in, models=models))
    check_fits(estimators, models)
    if criterion is not None:
        measures |= {CRITERIA[criterion]} - {LOSS}
    check_measures(measures, estimators, models)
    for (name, n), design in {(cells[0].key[0], each.n): each for each, cells in found if each.is_wide}.items():
        with at(f"models.{name}: cell n={n}, p={design.model.p}"):
            wide.check_analysis(
                design, estimators, [measure_named(each, test, own_measures) for each in sorted(measures)]
            )
    if may_lack_a_base_fit(estimators, models):
        measures |= {measure.name for measure in FAILURE_COUNTS}
    if criterion is None and any(design.loss_may_have_no_mean for design, _ in found):
        measures.add("geometric_mean_loss")
    experiment = Experiment(
        seed=seed,
        replications=_count(document.get("replications", 10_000)),
        precision=precision,
        estimators=estimators,
        baseline=_baseline(read("baseline", None, str, "an estimator's name"), estimators),
        measures=tuple(sorted(measures)),
        criterion=criterion,
        grid=grid,
        models=models,
        designs=found,
        define=define,
        fits=with_names(document.get("fits", {})),
        test=test,
        own_measures=own_measures,
    )
    if experiment.cells * len(estimators) > MAX_ENTRIES:
        raise InputError(f"cells times estimators may be {MAX_ENTRIES:,} at most. Split the study")
    for estimator in estimators:
        needs_rows = estimator.needs_rows or (estimator.base and not estimator.base.is_linear)
        if needs_rows and any(design.n * design.model.p > MAX_HELD for design, _ in found):
            raise InputError(f"estimators: {estimator.name} needs all of X, so n p may be {MAX_HELD:,} at most")
    return experiment


def _check_placement(document: dict[str, Any]) -> None:
    """In TOML, a key that is typed at the end of the file falls into the last table."""
    tables = {"grid": document.get("grid")}
    for group in ("models", "define", "fits", "measure"):
        if isinstance(named := document.get(group), dict):
            tables |= {f"{group}.{name}": keys for name, keys in named.items()}
    for name, keys in tables.items():
        for key in keys.keys() & _top_only(name) if isinstance(keys, dict) else ():
            raise InputError(f"{name}: {key} belongs at the top of the file. Move it above the first [table]")
    for key in tables["grid"].keys() & DEFAULTS.keys() if isinstance(tables["grid"], dict) else ():
        raise InputError(f"grid: {key} is a model's key. To vary it, write {key} = {{each = [..]}} in the model")


def _top_only(table_name: str) -> set[str]:
    """The parts of a definition have names of the user's choice, which may be these two."""
    return set(_KEYS) - {"test", "measure"} if table_name.startswith("define.") else set(_KEYS)


def _baseline(name: str | None, estimators: tuple[Estimator, ...]) -> str:
    names = [estimator.name for estimator in estimators]
    if name is None:
        return next((name for name in ("OLS", "ML") if name in names), names[0])
    alike = [own for own in names if own.casefold() == name.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    if name not in names:
        raise InputError(f"baseline: it must be among the study's estimators: {unknown('estimator', name, names)}")
    return name
