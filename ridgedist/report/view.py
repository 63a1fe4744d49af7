"""Results as (cell, estimator) arrays, whatever slice of a Dataset they came as."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ridgedist.errors import InputError
from ridgedist.experiment.models import DEFAULTS
from ridgedist.measures.variables import CELL, setting_coordinate
from ridgedist.results.comparisons import ROUNDING, takes_part
from ridgedist.results.manifest import FORMAT_VERSION
from ridgedist.results.store import load
from ridgedist.worstcase.folder import is_worst_case

Results = xr.Dataset | str | os.PathLike[str]

_NEEDED = ("mse", "mse_se", "replications", "failed", "heavy_tail", "k_negative", "tied_with_best")
_POSITIVELY_CORRELATED = ("mcdonald-galarneau", "mcdonald-galarneau-last", "equicorrelated", "toeplitz")
_SYMBOLS = {"rho": "\u03c1", "sigma2": "\u03c3²"}


@dataclass(frozen=True, eq=False)
class View:
    """`dataset` has every factor and `estimator` as dimensions, in that order. Cells run in its order."""

    dataset: xr.Dataset
    whole: "View | None" = None  # the same cells, before estimators were left out

    def __getitem__(self, name: str) -> np.ndarray:
        values = self.dataset.variables[name].values
        return values.reshape(self.cells, len(self.estimators), *values.shape[len(self.factors) + 1 :])

    def flag(self, name: str) -> np.ndarray:
        """Where a count or a flag is set. Dataset.where leaves NaN in them."""
        return self[name] > 0 if name in self.dataset else np.zeros(self["mse"].shape, bool)

    def narrowed(self, **places: Any) -> "View":
        """The same, at these lists of positions."""
        wider = self.whole or (self if "estimator" in places else None)
        cells = {name: chosen for name, chosen in places.items() if name != "estimator"}
        whole = wider and replace(wider, dataset=wider.dataset.isel(cells))
        return View(self.dataset.isel(places), whole)

    @cached_property
    def factors(self) -> dict[str, list[Any]]:
        return {str(name): self.dataset[name].values.tolist() for name in self.dataset.mse.dims[:-1]}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.factors.values()))

    @cached_property
    def cells(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def estimators(self) -> list[str]:
        return list(map(str, self.dataset.estimator.values.tolist()))

    @cached_property
    def experiment(self) -> dict[str, Any]:
        return json.loads(self.dataset.attrs.get("experiment", "{}"))

    @cached_property
    def definitions(self) -> list[dict[str, Any]]:
        return list(map(json.loads, self.along_estimators("definition", "{}").tolist()))

    @property
    def baseline(self) -> list[int]:
        """Its place, unless it is left out."""
        return [i for i, name in enumerate(self.estimators) if name == self.dataset.attrs.get("baseline")]

    def along_estimators(self, name: str, default: Any) -> np.ndarray:
        values = self.dataset[name].values if name in self.dataset.coords else default
        return np.broadcast_to(values, len(self.estimators))

    @cached_property
    def oracle(self) -> np.ndarray:
        return self.along_estimators("oracle", False).astype(bool)

    @cached_property
    def computed(self) -> np.ndarray:
        return (self.flag("replications") | self.flag("failed")) & ~self.not_applicable

    @cached_property
    def not_applicable(self) -> np.ndarray:
        """Where the rule does not exist, as when it needs s2 and p is at least n."""
        return self["applicable"] == 0 if "applicable" in self.dataset else np.zeros(self["mse"].shape, bool)

    @cached_property
    def no_base_fit(self) -> np.ndarray:
        """How many of each entry's failures are those of its base fit."""
        return np.nan_to_num(self["no_base_fit"]) if "no_base_fit" in self.dataset else np.zeros(self["mse"].shape)

    @cached_property
    def own_failures(self) -> np.ndarray:
        return self["failed"] > self.no_base_fit

    @cached_property
    def has_infinite_mse(self) -> bool:
        return bool(np.isinf(self["mse"]).any())

    @cached_property
    def criterion(self) -> str:
        """The variable that decides best, tied and rank."""
        return self.dataset.attrs.get("criterion", "mse")

    @cached_property
    def unfinished(self) -> np.ndarray:
        done = self["replications"] + self["failed"]
        if "requested" not in self.dataset:
            return np.zeros(done.shape, bool)
        return (done < self["requested"]) & ~self.not_applicable

    @cached_property
    def takes_part(self) -> np.ndarray:
        """The entries that may be best or tied."""
        variables = {name: self[name] for name in ("replications", "failed", "k_negative", self.criterion)}
        return takes_part(variables | {"no_base_fit": self.no_base_fit}, self.criterion, self.oracle)

    @cached_property
    def left_out(self) -> int:
        """How many of the study's estimators are not here. Ties were tested against the best of them all."""
        return len(set(self.experiment.get("estimators", ())) - set(self.estimators))

    @property
    def knows_best(self) -> bool:
        """A slice of the estimators cannot tell whether it has dropped a cell's best."""
        return self.whole.knows_best if self.whole else not self.left_out

    @cached_property
    def _least_tied(self) -> np.ndarray:
        if self.whole:
            return self.whole._least_tied
        return np.where(self.flag("tied_with_best"), self[self.criterion], np.inf).min(axis=1, keepdims=True)

    @cached_property
    def best(self) -> np.ndarray:
        """Estimators that are equal but for rounding share the place."""
        is_least = self[self.criterion] <= self._least_tied * (1 + ROUNDING)
        return self.flag("tied_with_best") & is_least & self.knows_best

    @cached_property
    def settings(self) -> dict[str, list[Any]]:
        """Each model's settings, such as p. They are scalars in a slice of one model."""
        count = len(self.factors.get("model", [None]))
        coords = {key: self.dataset.coords.get(setting_coordinate(key)) for key in DEFAULTS}
        found = {key: np.broadcast_to(each.values, count).tolist() for key, each in coords.items() if each is not None}
        if "family" in found:
            found["family"] = [name or "normal" for name in found["family"]]
        return found

    @cached_property
    def models_with_one_x(self) -> list[str]:
        """The models here whose X was drawn once and then held fixed. An X that the user gave is not drawn."""
        models = self.experiment.get("models", {})
        return [name for name in self.factors.get("model", models) if _has_one_drawn_x(models.get(name, {}))]

    @cached_property
    def favours_shrinkage(self) -> bool:
        """Whether every model of the study has beta along the largest eigenvector of X'X, or near it."""
        is_correlated = any(self.experiment.get("grid", {}).get("rho", ()))
        models = self.experiment.get("models", {}).values()
        return bool(models) and all(_is_along_largest(settings, is_correlated) for settings in models)

    def cell(self, place: int) -> dict[str, Any]:
        places = np.unravel_index(place, self.shape)
        return {name: values[i] for (name, values), i in zip(self.factors.items(), places, strict=True)}


def _is_along_largest(settings: Mapping[str, Any], is_correlated: bool) -> bool:
    beta, predictors = (settings.get(key) for key in ("coefficients", "predictors"))
    if settings["p"] == 1:
        return False
    if isinstance(beta, dict):
        return "weights" in beta and not any(beta["weights"][1:])
    name = str(beta).strip().lower()
    is_constant = name in ("equal", "ones") or (isinstance(beta, list) and len(set(beta)) == 1 and beta[0] != 0)
    kind = str(predictors.get("kind") if isinstance(predictors, dict) else predictors).strip().lower()
    return name == "largest-eigenvector" or (is_constant and is_correlated and kind in _POSITIVELY_CORRELATED)


def _has_one_drawn_x(settings: Mapping[str, Any]) -> bool:
    predictors = settings.get("predictors")
    is_given = isinstance(predictors, list) or (isinstance(predictors, dict) and "path" in predictors)
    return settings.get("redraw") is False and not is_given


def view_of(results: Results) -> View:
    if isinstance(results, str | os.PathLike):
        if (path := Path(results)).suffix.lower() == ".toml" and path.is_file():
            raise InputError(f"{path}: this is an experiment, not a store. Run it, and then give {path.stem}.zarr")
        if is_worst_case(path):
            raise InputError(f"{path}: this is a worst case. Give the study's store, and this with --worst-case")
        results = load(results)
    if not isinstance(results, xr.Dataset) or any(name not in results for name in _NEEDED):
        raise InputError(
            f"expected a store, or a Dataset of results with the variables {', '.join(_NEEDED)}. "
            "Select cells and estimators with .sel, and keep the variables"
        )
    if (criterion := results.attrs.get("criterion", "mse")) not in results:
        raise InputError(f"the results are judged by {criterion}, which is not among their variables. Keep it")
    if results.attrs.get("format_version", 0) > FORMAT_VERSION:
        raise InputError("a newer release of ridgedist made these results. Upgrade ridgedist")
    if "estimator" not in results.coords:
        raise InputError("the results do not name their estimators. Select without drop=True")
    if not results.mse.size:
        raise InputError("the selection is empty. Choose at least one cell and one estimator")
    if odd := set(results.mse.dims) - {*CELL, "estimator"}:
        raise InputError(f"the results have the dimension {odd.pop()!r}. Select one value of it, or unstack it")
    dims = [name for name in (*CELL, "estimator") if name in results.coords]
    if scalars := [name for name in dims if name not in results.dims]:
        results = results.expand_dims(scalars)
    if any(variable.chunks for variable in results.variables.values()):
        results = results.compute()
    is_in_order = all(list(results.variables[name].dims[: len(dims)]) == dims for name in results.data_vars)
    return View(results if is_in_order else results.transpose(*dims, ...))


def written(value: Any) -> str:
    """A factor's value."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def symbol(factor: str) -> str:
    return _SYMBOLS.get(factor, factor)


def described(cell: Mapping[str, Any], symbols: bool = False) -> str:
    return ", ".join(f"{symbol(name) if symbols else name} = {written(value)}" for name, value in cell.items())
