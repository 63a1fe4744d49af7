"""Turn a ledger's summaries into the Dataset that users see."""

import json
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from ridgedist.estimators.definition import label
from ridgedist.experiment.cells import CellKey
from ridgedist.experiment.models import DEFAULTS
from ridgedist.measures.builtin import CRITERIA, LOSS, MEASURES
from ridgedist.measures.intervals import TRUE_ZERO, exceeds_size
from ridgedist.measures.variables import LONG_NAMES, setting_coordinate
from ridgedist.moments import COUNT, K_NEGATIVE, K_SUM, MEAN, collapse, standard_error
from ridgedist.results.comparisons import pairing_groups, ratios, takes_part, ties
from ridgedist.results.ledger import Ledger
from ridgedist.results.manifest import FORMAT_VERSION, Manifest
from ridgedist.results.tails import Tails, Theory, tails_of

_ENTRIES_AT_ONCE = 4096  # keeps the batch sums in cache, and their copies small


def to_dataset(manifest: Manifest, ledger: Ledger, complete: bool) -> xr.Dataset:
    """The manifest's cells and estimators. Whatever else the ledger holds is left out."""
    cells = list(product(manifest.models, *manifest.grid.values()))
    step = max(1, _ENTRIES_AT_ONCE // len(manifest.estimators))
    criterion = criterion_of(manifest)
    parts = [_variables(manifest, ledger, cells[i : i + step], criterion) for i in range(0, len(cells), step)]
    long_names = dict(LONG_NAMES)
    for name in manifest.own_measures:
        long_names |= manifest.measure(name).variables
    if not allows_infinite_mse(manifest):
        del long_names["sample_mse"], long_names["sample_mse_se"]
    coords = _coordinates(manifest)
    dims = ("model", *manifest.grid, "estimator")
    shape = tuple(len(coords[dim]) for dim in dims)
    variables = {}
    for name in long_names.keys() & parts[0].keys():
        values = np.concatenate([part[name] for part in parts])
        own = (*dims, "coefficient")[: len(dims) + values.ndim - 2]
        variables[name] = xr.Variable(own, values.reshape(shape + values.shape[2:]), {"long_name": long_names[name]})
    document, requested = manifest.document(), variables["requested"].values
    if "applicable" in variables:
        requested = requested[variables["applicable"].values]
    if not manifest.precision and len(counts := np.unique(requested)) == 1 and counts[0]:
        document["replications"] = int(counts[0])  # a store keeps more than a rerun asks for
    attrs = {
        "format_version": FORMAT_VERSION,
        "complete": complete,
        "seed": manifest.seed,
        "baseline": manifest.baseline,
        "criterion": criterion,
        "experiment": json.dumps(document),
        "versions": json.dumps(manifest.versions),
    }
    return xr.Dataset({name: variables[name] for name in long_names if name in variables}, coords, attrs)


def criterion_of(manifest: Manifest) -> str:
    """The variable that decides best, tied and rank."""
    if manifest.criterion:
        return manifest.criterion
    if "geometric_mean_loss" in manifest.measures and allows_infinite_mse(manifest):
        return "geometric_mean_loss"
    return "mse"


def allows_infinite_mse(manifest: Manifest) -> bool:
    """Whether theory says that the MSE of some entry can be infinite."""
    return _theory(manifest, list(product(manifest.models, manifest.grid["n"]))).allows_infinite_mse()


def _theory(manifest: Manifest, cells: Sequence[tuple[Any, ...]]) -> Theory:
    """Each cell begins with its model and n."""
    models, entries = [manifest.models[cell[0]] for cell in cells], manifest.estimators.values()
    moments = [[model.finite_moments] for model in models]
    residual_df = [
        [np.inf if model.df_used is None else abs(cell[1] - model.df_used)]
        for cell, model in zip(cells, models, strict=True)
    ]
    is_linear = np.array([[model.family == "normal"] for model in models])
    ignores_fit = np.array([entry.ignores_base_fit for entry in entries])
    on_own_fit = ~ignores_fit & [not entry.fit for entry in entries]
    is_robust = np.array([entry.robust for entry in entries]) | (on_own_fit & [[model.robust] for model in models])
    # Other base fits add a prior or a restriction, which can keep the least eigenvalue away from 0.
    uses_x_alone = is_robust | ignores_fit | (on_own_fit & [["fit" not in model.settings] for model in models])
    return Theory(
        error_moments=np.where(is_robust, np.inf, moments),
        residual_df=np.where(uses_x_alone, residual_df, np.inf),
        unbounded_near_singular=is_linear & [entry.unbounded_near_singular for entry in entries],
    )


def imprecise(summary: np.ndarray, precision: float, criterion: str) -> np.ndarray:
    """Where the criterion's relative error is too large, given its measure's (cell, estimator, component, field)."""
    if criterion == "mse":
        return standard_error(summary[:, :, 0]) > precision * summary[:, :, 0, MEAN]
    found = MEASURES[CRITERIA[criterion]].finish(summary, np.full(summary.shape[:2], np.nan))
    return found[f"{criterion}_se"] > precision * found[criterion]


def _gather(manifest: Manifest, ledger: Ledger, cells: list[CellKey], measure: str) -> tuple[np.ndarray, np.ndarray]:
    """Summaries (cell, estimator, component, field), and each entry's replications done and asked for."""
    names = tuple(manifest.estimators)
    places = {name: i for i, name in enumerate(names)}
    meant = manifest.measure(measure)
    components = _widest(manifest) if meant.per_coefficient else 1
    summary = np.zeros((len(cells), len(names), components, meant.fields))
    progress = np.zeros((len(cells), len(names), 2), dtype=np.int64)
    for i, cell in enumerate(cells):
        for accumulator in ledger.get(cell, measure, names):
            rows = slice(None) if accumulator.estimators == names else [places[name] for name in accumulator.estimators]
            progress[i, rows] = accumulator.replications_done, accumulator.goal
            if accumulator.spans:
                whole = collapse(accumulator.spans).summary
                summary[i, rows, : whole.shape[1]] = whole
    return summary, progress


def _widest(manifest: Manifest) -> int:
    return max(entry.settings["p"] for entry in manifest.models.values())


def _mean(summary: np.ndarray) -> np.ndarray:
    return np.where(summary[..., COUNT] > 0, summary[..., MEAN], np.nan)


def _applicable(manifest: Manifest, cells: list[CellKey]) -> np.ndarray:
    applicable = np.ones((len(cells), len(manifest.estimators)), bool)
    for row, (model, n, *_) in zip(applicable, cells, strict=True):
        if absent := set(manifest.not_applicable.get(model, {}).get(n, ())):
            row[:] = [name not in absent for name in manifest.estimators]
    return applicable


def _variables(manifest: Manifest, ledger: Ledger, cells: list[CellKey], criterion: str) -> dict[str, np.ndarray]:
    summary, progress = _gather(manifest, ledger, cells, LOSS)
    loss, done, goal = summary[:, :, 0], progress[..., 0], progress[..., 1]
    applicable = _applicable(manifest, cells)
    done, goal = np.where(applicable, done, 0), np.where(applicable, goal, 0)
    entries, theory = manifest.estimators.values(), _theory(manifest, cells)
    count, k_negative = loss[..., COUNT].astype(np.int64), loss[..., K_NEGATIVE].astype(np.int64)
    tails = tails_of(loss, theory, MEASURES[LOSS].tail)
    has_k = (count > 0) & [entry.single_k for entry in entries]
    found = {
        "mse": np.where(tails.infinite, np.inf, _mean(loss)),
        "mse_se": np.where(tails.infinite, np.nan, standard_error(loss)),
        "sample_mse": _mean(loss),
        "sample_mse_se": standard_error(loss),
        "replications": count,
        "failed": done - count,
        "requested": goal,
        "k_mean": np.where(has_k, loss[..., K_SUM], np.nan) / np.maximum(count, 1),
        "k_negative": k_negative,
        "heavy_tail": tails.heavy | ((count > 0) & (k_negative > 0)),  # a negative k lets lam + k come near 0
    }
    if any(name in manifest.not_applicable for name in manifest.models):
        found["applicable"] = applicable

    judged, judged_done = loss, done
    judged_tails: Tails | None = tails
    # The criterion's measure comes last, since another may give the same variable without the batch sums.
    for measure in map(manifest.measure, sorted(manifest.measures, key=lambda name: name == CRITERIA[criterion])):
        summary, progress = _gather(manifest, ledger, cells, measure.name)
        is_current = (count > 0) & (progress[..., 0] == done)
        found |= measure.finish(summary, np.where(is_current, found["mse"], np.nan))
        name, own_tails = measure.mean_name, None
        if measure.tail:
            own_tails = tails_of(summary[:, :, 0], theory, measure.tail)
            found[name] = np.where(own_tails.infinite, np.inf, found[name])
            found[f"{name}_se"] = np.where(own_tails.infinite, np.nan, found[f"{name}_se"])
        if name == criterion:
            judged, judged_done, judged_tails = summary[:, :, 0], progress[..., 0], own_tails
    if {"rejection_rate", TRUE_ZERO} <= found.keys():
        found["exceeds_size"] = exceeds_size(found)
    if manifest.precision:
        is_short = imprecise(judged[:, :, None], manifest.precision, criterion)
        found["capped"] = (done >= manifest.replications) & is_short

    no_base_fit = found.get("no_base_fit", np.zeros_like(count))
    fits = [entry.fit for entry in entries]
    groups = pairing_groups(done, found["failed"], no_base_fit, fits)
    baseline = list(manifest.estimators).index(manifest.baseline)
    found["ratio"], found["ratio_se"] = ratios(loss, found["mse"], groups, baseline)
    eligible = takes_part(found, criterion, np.array([entry.oracle for entry in entries]))
    groups = pairing_groups(judged_done, found["failed"], no_base_fit, fits)
    estimates = found[criterion], found[f"{criterion}_se"]
    found["tied_with_best"] = ties(
        judged, *estimates, eligible, groups, judged_tails.tail_index if judged_tails else None
    )
    return found


def _coordinates(manifest: Manifest) -> dict[str, Any]:
    models, estimators = manifest.models.values(), manifest.estimators.values()
    coords: dict[str, Any] = {"model": _text(manifest.models)}
    coords |= {key: np.array(values, int if key == "n" else float) for key, values in manifest.grid.items()}
    coords["estimator"] = _text(manifest.estimators)
    if any(manifest.measure(measure).per_coefficient for measure in manifest.measures):
        coords["coefficient"] = np.arange(1, _widest(manifest) + 1)
    for key in DEFAULTS:
        values = [entry.settings.get(key) for entry in models]
        if all(isinstance(value, int | float) for value in values):
            coords[setting_coordinate(key)] = ("model", np.array(values))
        elif any(value is not None for value in values):
            coords[setting_coordinate(key)] = (
                "model",
                _text("" if value is None else label(value) for value in values),
            )
    return coords | {
        "definition": ("estimator", _text(json.dumps(entry.definition) for entry in estimators)),
        "family": ("estimator", _text(entry.definition.get("family", "") for entry in estimators)),
        "fit": ("estimator", _text(entry.fit for entry in estimators)),
        "oracle": ("estimator", np.array([entry.oracle for entry in estimators])),
        "fixed_k": ("estimator", np.array([entry.fixed_k for entry in estimators], dtype=float)),
    }


def _text(values: Any) -> np.ndarray:
    return np.array(list(values), dtype=str)
