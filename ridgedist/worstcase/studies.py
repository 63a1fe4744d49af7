"""The two ordinary studies behind a worst case: the search, and the confirmation of its worst points.

Both have a model for each of the user's models, directions of beta and values of sigma2. Their factor `sigma2` holds
the signal-to-noise ratio, since cells that differ only in that factor share their draws. The directions depend on the
rank of X, so a model has cells only at the values of n that give its rank.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, structs

from ridgedist.errors import InputError, at
from ridgedist.estimators.audit import may_depend_on_units_of_y
from ridgedist.estimators.bases import base_of, setting_of
from ridgedist.estimators.catalogue import catalogue
from ridgedist.estimators.definition import Estimator
from ridgedist.estimators.sweeps import label
from ridgedist.experiment.cells import MAX_CELLS, designs
from ridgedist.experiment.keys import convert, plain
from ridgedist.experiment.load import MAX_ENTRIES, MAX_REPLICATIONS, Experiment
from ridgedist.experiment.models import Resolved, fingerprint
from ridgedist.formula.tree import number, substituted, symbol
from ridgedist.measures.builtin import CRITERIA
from ridgedist.measures.failures import FAILURE_COUNTS
from ridgedist.models.coefficients import Coefficients, Eigenvectors
from ridgedist.models.design import CellKey, Design
from ridgedist.models.streams import Streams

SIGNAL_TO_NOISE = (0.01, 1000.0)
VARIANCE_OF_ETA = (0.01, 10.0)  # in a family. Beyond it most binary data are separated, and counts overflow

_MOST_EIGENVECTORS = 12
_SEARCH_DIVISOR, _LEAST_IN_SEARCH = 5, 1000  # the search has only to find the place
_CONFIRMATION_MULTIPLE = 10  # the default 10,000 replications then give a ratio to about 0.5%
_MOST_UNDER_PRECISION = 10_000  # with `precision`, a study's replications are only a cap
_SIGMA2 = symbol("sigma2")


class Variant(NamedTuple):
    """One of the user's models, with beta in one direction and sigma2 at one value."""

    name: str  # in the two studies
    direction: str
    sigma2: float  # NaN where the grid has none


@dataclass(frozen=True)
class Search:
    study: Experiment  # the user's
    experiment: Experiment
    variants: dict[str, list[Variant]]  # by the user's model. Models that differ only in beta have the same ones
    # For each of the user's estimators, on its base fit: the best fixed k, and what stands for that in the search.
    oracles: list[Estimator]
    search_oracles: list[Estimator]


@dataclass(frozen=True)
class FreshDesign(Design):
    """A design with draws that no study's seed gives. A fixed X comes from the seed itself, so it stays the same."""

    def __reduce__(self) -> tuple[type, tuple]:
        return FreshDesign, (self.model, self.n, self.rho, self.seed)

    @cached_property
    def streams(self) -> Streams:
        return Streams(self.seed + 2**63, self.n, self.rho, self.model)


def plan_search(study: Experiment, signal_to_noise: Sequence[float] | None = None) -> Search:
    """`signal_to_noise` is the least and the greatest ratio to try."""
    if len(study.estimators) < 2:
        raise InputError(f"a worst case is relative to the baseline, {study.baseline}. Add another estimator")
    bounds = None if signal_to_noise is None else _checked_bounds(signal_to_noise)
    shapes = [(design.rows, design.p) for design, _ in study.designs]
    rules_have_units = len(study.grid.get("sigma2", ())) > 1 and may_depend_on_units_of_y(study.estimators, shapes)
    models, variants, sizes = _variants(study, rules_have_units)
    ratios = {
        name: _steps(*(bounds or (VARIANCE_OF_ETA if each.model.family else SIGNAL_TO_NOISE)))
        for name, each in models.items()
    }
    grid = study.grid | {"sigma2": tuple(sorted(set().union(*ratios.values())))}
    oracles = [_oracle("oracle_fixed_k", each, study) for each in study.estimators]
    # The best fixed k is tuned on thousands of further fits in each cell, which only a linear fit can afford here.
    search_oracles = [
        oracle if _is_linear(each, study) else _oracle("oracle_k", each, study)
        for each, oracle in zip(study.estimators, oracles, strict=True)
    ]
    estimators = _with(study, search_oracles)
    cells = len(models) * math.prod(map(len, grid.values()))
    if cells > MAX_CELLS or cells * len(estimators) > MAX_ENTRIES:
        raise InputError(
            f"the search would have {cells:,} cells of {len(estimators):,} estimators, and the limits are "
            f"{MAX_CELLS:,} cells and {MAX_ENTRIES:,} entries. Give fewer models, n or rho"
        )
    found = []
    for name, resolved in models.items():
        with at(f"models.{name}"):
            found += designs(
                name, resolved, grid | {"n": tuple(sorted(sizes[name])), "sigma2": ratios[name]}, study.seed
            )
    needed = {*CRITERIA.values(), *(measure.name for measure in FAILURE_COUNTS)}
    count = _replications(study)
    experiment = replace(
        study,
        replications=max(count // _SEARCH_DIVISOR, min(count, _LEAST_IN_SEARCH)),
        precision=None,
        estimators=estimators,
        measures=tuple(name for name in study.measures if name in needed),
        grid=grid,
        models=models,
        designs=found,
    )
    return Search(study, experiment, variants, oracles, search_oracles)


def plan_confirmation(search: Search, points: Collection[CellKey]) -> Experiment:
    """These cells of the search alone, on more and other draws."""
    found: list[Any] = []
    for design, cells in search.experiment.designs:
        if chosen := [cell for cell in cells if cell.key in points]:
            found.append((FreshDesign(design.model, design.n, design.rho, design.seed), chosen))
    count = min(_CONFIRMATION_MULTIPLE * _replications(search.study), MAX_REPLICATIONS)
    return replace(search.experiment, replications=count, designs=found, estimators=_with(search.study, search.oracles))


def _variants(
    study: Experiment, rules_have_units: bool
) -> tuple[dict[str, Resolved], dict[str, list[Variant]], dict[str, set[int]]]:
    """The search's models, those that stand for each of the user's, and the values of n at which each is run."""
    models: dict[str, Resolved] = {}
    variants: dict[str, list[Variant]] = {name: [] for name in study.models}
    sizes: dict[str, set[int]] = {}
    known: dict[tuple[str, str, int], Variant] = {}
    for (name, rank), values_of_n in _sizes_by_rank(study).items():
        resolved = study.models[name]
        if resolved.model.restriction and resolved.model.restriction.r:
            raise InputError(f"models.{name}: beta cannot be varied under a restriction that gives r. Leave r out")
        columns = resolved.model.drawn_columns
        for sigma2 in _sigma2_values(study, resolved, rules_have_units):
            for direction, coefficients in _directions(rank, columns).items():
                varied = _varied(resolved, coefficients, sigma2)
                title = f"{name}, {direction}"
                if rank < columns:
                    title += f", at rank {rank}"
                if not math.isnan(sigma2):
                    title += f", at sigma2 = {label(sigma2)}"
                key = fingerprint(varied.model), direction, rank
                variant = known.setdefault(key, Variant(title, direction, sigma2))
                if variant not in variants[name]:
                    variants[name].append(variant)
                models.setdefault(variant.name, varied)
                sizes.setdefault(variant.name, set()).update(values_of_n)
    return models, variants, sizes


def _sizes_by_rank(study: Experiment) -> dict[tuple[str, int], set[int]]:
    """The values of n at which each model's X has each number of non-zero eigenvalues."""
    found: dict[tuple[str, int], set[int]] = {}
    for design, cells in study.designs:
        rank = min(design.eigenvectors, design.n - design.model.intercept)
        for cell in cells:
            found.setdefault((cell.key[0], rank), set()).add(design.n)
    return found


def _replications(study: Experiment) -> int:
    return min(study.replications, _MOST_UNDER_PRECISION) if study.precision else study.replications


def _checked_bounds(given: Any) -> tuple[float, float]:
    ratio = Annotated[float, Meta(ge=1e-12, le=1e12)]
    with at("signal_to_noise"):
        low, high = convert(plain(given), tuple[ratio, ratio], "the least and greatest ratio, from 1e-12 to 1e12")
        if low > high:
            raise InputError(f"{low:g} is above {high:g}. Give the least ratio first")
    return low, high


def _steps(low: float, high: float) -> tuple[float, ...]:
    """The two ends, and between them 1, 2 and 5 times each power of ten."""
    round_values = (float(f"{digit}e{power}") for power in range(-12, 12) for digit in (1, 2, 5))
    return tuple(sorted({low, high, *(value for value in round_values if low < value < high)}))


def _sigma2_values(study: Experiment, resolved: Resolved, rules_have_units: bool) -> tuple[float, ...]:
    """One value will do where sigma2 only sets the units of y, and no estimator depends on those."""
    values, model = study.grid.get("sigma2", (math.nan,)), resolved.model
    has_units = model.family or model.fit or model.smooth is not None or model.true_intercept
    if rules_have_units or has_units or "sigma2" in model.x_scale.inputs:
        return values
    return values[:1]


def _directions(rank: int, columns: int) -> dict[str, Coefficients]:
    """Beta in each direction, by its name. `rank` counts the eigenvectors that carry a signal."""
    places = np.unique(np.linspace(0, rank - 1, _MOST_EIGENVECTORS).round().astype(int)).tolist()
    weights = {f"eigenvector {j + 1} of {rank}": (0.0,) * j + (1.0,) for j in places}
    if rank > 1:
        weights["first and last"] = (1.0, *(0.0,) * (rank - 2), 1.0)
    if rank > 2:
        weights["all equally"] = (1.0,) * rank
        weights["all but first"] = (0.0, *(1.0,) * (rank - 1))
    if rank > 3:
        weights["last two"] = (*(0.0,) * (rank - 2), 1.0, 1.0)
    directions: dict[str, Coefficients] = {name: Eigenvectors(each) for name, each in weights.items()}
    if rank < columns:  # these do not follow the sample, so a part of each lies outside the span of its rows
        directions["random beta"] = "random"
        directions["equal beta"] = (columns**-0.5,) * columns
        directions["x1 alone"] = (1.0, *(0.0,) * (columns - 1))
        directions["x1 - x2"] = (0.5**0.5, -(0.5**0.5), *(0.0,) * (columns - 2))
    return directions


def _varied(resolved: Resolved, coefficients: Coefficients, sigma2: float) -> Resolved:
    """The model with its own formulas held at this sigma2, so that the factor is free for the signal."""
    written: Any = list(coefficients) if isinstance(coefficients, tuple) else coefficients
    if isinstance(coefficients, Eigenvectors):
        written = {"kind": "eigenvectors", "weights": list(coefficients.weights)}
    settings = resolved.settings | {"coefficients": written, "signal_to_noise": "sigma2"}
    if resolved.model.true_intercept:  # it may have been the last of a list of coefficients
        settings["true_intercept"] = resolved.model.true_intercept
    held = {}
    for key in ("error_variance", "x_scale"):
        if "sigma2" in (formula := getattr(resolved.model, key)).inputs:
            held[key] = substituted(formula, {_SIGMA2: number(sigma2)})
            settings[key] = re.sub(r"\bsigma2\b", label(sigma2), str(settings[key]))
    model = structs.replace(resolved.model, coefficients=coefficients, signal_to_noise=_SIGMA2, **held)
    return resolved._replace(model=model, settings=settings)


def _is_linear(estimator: Estimator, study: Experiment) -> bool:
    return all(base_of(estimator, setting_of(each.model)).is_linear for each in study.models.values())


def _oracle(name: str, estimator: Estimator, study: Experiment) -> Estimator:
    """A catalogue entry on the estimator's base fit, under a name that the user has not given to something else."""
    (oracle,) = catalogue().find(name)
    if estimator.base is not None:
        definition = {**oracle.definition, "fit": estimator.fit}
        oracle = replace(oracle, name=f"{name}@{estimator.fit}", definition=definition, base=estimator.base)
    while any(each.name == oracle.name and each.fingerprint != oracle.fingerprint for each in study.estimators):
        oracle = replace(oracle, name=f"_{oracle.name}")
    return oracle


def _with(study: Experiment, oracles: Sequence[Estimator]) -> tuple[Estimator, ...]:
    return tuple({each.name: each for each in (*study.estimators, *oracles)}.values())
