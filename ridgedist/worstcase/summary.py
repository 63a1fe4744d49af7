"""From the results of the search to its worst points, and from their confirmation to a Dataset.

Arrays are (model, design, estimator, variant, signal), where a design is a pair of n and rho.
"""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from ridgedist.estimators.definition import Estimator
from ridgedist.models.design import CellKey
from ridgedist.results.comparisons import ROUNDING
from ridgedist.results.manifest import describe
from ridgedist.worstcase.studies import Search, Variant

STANDARD_ERRORS = 3  # by which a ratio must differ from 1 to count. A study has many ratios

_LEAST_FITTED = 0.5  # share of the replications that must have a base fit, for a point to count
_LONG_NAMES = {
    "worst_ratio": "criterion over the baseline's at the worst point of the search, on fresh draws",
    "worst_ratio_se": "standard error of worst_ratio",
    "loses": f"a confirmed ratio is above 1 by over {STANDARD_ERRORS} standard errors",
    "worst_direction": "direction of beta at the worst point",
    "worst_signal_to_noise": "signal-to-noise ratio at the worst point",
    "worst_sigma2": "sigma2 at the worst point",
    "still_rising": "the worst point has the greatest signal that was tried",
    "heavy_tail": "at the worst point, its loss or the baseline's has a heavy tail",
    "k_negative": "at some point, its k was negative in some replications",
    "own_failures": "at some point, it failed in some replications that have a base fit",
    "no_base_fit": "at the worst point, some replications have no base fit",
    "regret": "criterion over that of the best fixed k, where the search found that largest, on fresh draws",
    "regret_direction": "direction of beta at the point of greatest regret",
    "regret_signal_to_noise": "signal-to-noise ratio at the point of greatest regret",
    "highest_ratio": "in the search, the highest ratio to the baseline over the directions",
    "lowest_ratio": "in the search, the lowest ratio to the baseline over the directions",
    "left_out": "in the search, some direction gave no ratio: the rule is undefined, or too few had a base fit",
    "beats_baseline": f"in the search, the ratio is under 1 by {STANDARD_ERRORS} standard errors in every direction",
}


@dataclass(frozen=True)
class Surface:
    """One of the two studies' results, laid out by the user's models and estimators."""

    search: Search
    results: xr.Dataset
    oracles: list[Estimator]
    is_confirmation: bool = False  # the search alone decides which points count

    @cached_property
    def names(self) -> list[str]:
        return [each.name for each in self.search.study.estimators]

    @cached_property
    def variants(self) -> list[list[Variant]]:
        """Each model's, with the last repeated to make them equally many."""
        most = max(map(len, self.search.variants.values()))
        return [own + own[-1:] * (most - len(own)) for own in self.search.variants.values()]

    @property
    def criterion(self) -> str:
        return self.results.attrs["criterion"]

    def of(self, variable: str, estimators: list[str] | None = None) -> np.ndarray:
        models, names = (self.results.get_index(dim) for dim in ("model", "estimator"))
        values = self.results[variable].values
        values = values.reshape(len(models), -1, *values.shape[-2:])[..., names.get_indexer(estimators or self.names)]
        places = [models.get_indexer([variant.name for variant in own]) for own in self.variants]
        return values[np.array(places)].transpose(0, 2, 4, 1, 3)

    @cached_property
    def no_base_fit(self) -> np.ndarray:
        return self.of("no_base_fit") if "no_base_fit" in self.results else np.zeros_like(self.of("failed"))

    @cached_property
    def is_tried(self) -> np.ndarray:
        """Whether the study has this point, which depends on the rank of X and on the family."""
        return self.of("requested").max(axis=2, keepdims=True) > 0

    def over(self, others: list[str]) -> np.ndarray:
        """Each estimator's criterion over another's. In the search, NaN where either has too few base fits."""
        with np.errstate(all="ignore"):
            ratio = self.of(self.criterion) / self.of(self.criterion, others)
        if self.is_confirmation or "no_base_fit" not in self.results:
            return ratio
        count = self.of("requested")
        # Two standard errors of a share near a half, so that fresh draws seldom find fewer than _LEAST_FITTED.
        needed = np.minimum(_LEAST_FITTED * count + np.sqrt(count), count)
        fitted = count - np.maximum(self.no_base_fit, self.of("no_base_fit", others))
        return np.where(fitted >= needed, ratio, np.nan)

    @cached_property
    def ratio(self) -> np.ndarray:
        return self.over([self.search.study.baseline])

    @cached_property
    def regret(self) -> np.ndarray:
        return self.over([each.name for each in self.oracles])

    @cached_property
    def ratio_se(self) -> np.ndarray:
        """Paired where the results have that, and else as if the two were independent."""
        baseline, name = [self.search.study.baseline], self.criterion
        with np.errstate(all="ignore"):
            own, others = (self.of(f"{name}_se", each) / self.of(name, each) for each in (self.names, baseline))
            error = self.ratio * np.hypot(own, others)
        error[:, :, self.names.index(baseline[0])] = 0
        return np.where(np.isnan(self.of("ratio_se")), error, self.of("ratio_se")) if name == "mse" else error

    @cached_property
    def lower_bound(self) -> np.ndarray:
        """Of the ratio. Its peak is confirmed too, since one wild replication can make that of the ratio."""
        return self.ratio - 2 * _or_zero(self.ratio_se)

    @cached_property
    def own_failures(self) -> np.ndarray:
        return self.of("failed") > self.no_base_fit


def _or_zero(errors: np.ndarray) -> np.ndarray:
    """A ratio that is 0 or infinite by theory has no error."""
    return np.where(np.isnan(errors), 0, errors)


def _peak(values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The index of each (model, design, estimator)'s greatest value."""
    flat = np.where(np.isnan(values), -np.inf, values).reshape(*values.shape[:3], -1).argmax(axis=-1)
    return *np.indices(flat.shape), *np.unravel_index(flat, values.shape[3:])


def worst_points(searched: Surface) -> set[CellKey]:
    """The cells in which some estimator has its worst ratio or its greatest regret."""
    *factors, signals = searched.search.experiment.grid.values()
    designs = list(product(*factors))
    return {
        (searched.variants[model][variant].name, *designs[design], signals[signal])
        for values in (searched.ratio, searched.lower_bound, searched.regret)
        for model, design, _, variant, signal in zip(*map(np.ravel, _peak(values)), strict=True)
    }


def _most_directions(directions: np.ndarray, is_tried: np.ndarray) -> int:
    """In any one design. `directions` has the names, as (model, variant)."""
    by_model = zip(directions, np.asarray(is_tried.any(axis=(2, 4))), strict=True)
    return max(len(set(names[tried])) for names, designs in by_model for tried in designs)


def summarise(searched: Surface, confirmed: Surface) -> xr.Dataset:
    study, grid = searched.search.study, searched.search.experiment.grid
    signals = np.array(grid["sigma2"])
    directions = np.array([[variant.direction for variant in own] for own in searched.variants])
    sigma2 = np.array([[variant.sigma2 for variant in own] for own in searched.variants])
    highest, surest, most_regret = _peak(searched.ratio), _peak(searched.lower_bound), _peak(searched.regret)
    is_highest_worse = (confirmed.ratio[highest] > confirmed.ratio[surest]) | np.isnan(confirmed.ratio[surest])
    worst = tuple(np.where(is_highest_worse, highest, surest))
    (model, *_, variant, signal), (*_, regret_variant, regret_signal) = worst, most_regret
    is_found = ~np.isnan(searched.ratio[worst] + confirmed.ratio[worst])
    ratio, error = (np.where(is_found, each[worst], np.nan) for each in (confirmed.ratio, confirmed.ratio_se))
    regret = np.where(np.isnan(searched.regret[most_regret]), np.nan, confirmed.regret[most_regret])
    is_counted = ~np.isnan(searched.ratio)
    strongest = np.where(is_counted.any(axis=3), signals, 0).max(axis=-1)
    is_worse = confirmed.ratio > 1 + ROUNDING + STANDARD_ERRORS * _or_zero(confirmed.ratio_se)
    loses = is_found & (is_worse[highest] | is_worse[surest])
    heavy = confirmed.of("heavy_tail") | confirmed.of("heavy_tail", [study.baseline])
    wins = searched.ratio < 1 - ROUNDING - STANDARD_ERRORS * _or_zero(searched.ratio_se)
    wins &= ~searched.own_failures
    if searched.criterion == "mse":
        wins &= searched.of("k_negative") == 0  # its MSE is then infinite, however calm the sample looks
    found = {
        "worst_ratio": ratio,
        "worst_ratio_se": error,
        "loses": loses,
        "worst_direction": np.where(is_found, directions[model, variant], ""),
        "worst_signal_to_noise": np.where(is_found, signals[signal], np.nan),
        "worst_sigma2": np.where(is_found, sigma2[model, variant], np.nan),
        "still_rising": loses & (signals[signal] == strongest),
        "heavy_tail": heavy[worst] & np.isfinite(ratio) & (searched.criterion == "mse"),
        "k_negative": (searched.of("k_negative") + confirmed.of("k_negative")).any(axis=(3, 4)),
        "own_failures": (searched.own_failures | confirmed.own_failures).any(axis=(3, 4)),
        "no_base_fit": confirmed.no_base_fit[worst] > 0,
        "regret": regret,
        "regret_direction": np.where(np.isnan(regret), "", directions[model, regret_variant]),
        "regret_signal_to_noise": np.where(np.isnan(regret), np.nan, signals[regret_signal]),
        "highest_ratio": np.fmax.reduce(searched.ratio, axis=3),
        "lowest_ratio": np.fmin.reduce(searched.ratio, axis=3),
        "left_out": (searched.is_tried & ~is_counted).any(axis=3),
        "beats_baseline": (wins | ~searched.is_tried).all(axis=3) & is_counted.any(axis=3),
    }
    if all(math.isnan(value) for value in sigma2.flat):
        del found["worst_sigma2"]
    coords: dict[str, Any] = {"model": list(study.models)}
    coords |= {key: list(values) for key, values in grid.items() if key != "sigma2"}
    coords |= {"estimator": searched.names}
    dims, shape = (*coords, "signal_to_noise"), tuple(map(len, coords.values()))
    variables = {
        name: (dims[: len(shape) + values.ndim - 3], values.reshape(shape + values.shape[3:]), {"long_name": about})
        for name, about in _LONG_NAMES.items()
        if (values := found.get(name)) is not None
    }
    attrs = {
        "baseline": study.baseline,
        "criterion": searched.criterion,
        "experiment": json.dumps(describe(study).document()),
        "directions": _most_directions(directions, searched.is_tried),
        "is_wide": any(design.eigenvectors < design.model.drawn_columns for design, _ in study.designs),
        "search_replications": int(searched.results.requested.max()),
        "confirmation_replications": int(confirmed.results.requested.max()),
    }
    return xr.Dataset(variables, coords | {"signal_to_noise": signals}, attrs)
