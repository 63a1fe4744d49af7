"""Turn a ledger's summaries into the Dataset that users see."""

import json
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from ridgedist.estimators.definition import label
from ridgedist.experiment.cells import CellKey
from ridgedist.experiment.models import DEFAULTS
from ridgedist.measures.builtin import LOSS, MEASURES
from ridgedist.moments import COUNT, K_NEGATIVE, K_SUM, MEAN, collapse, standard_error
from ridgedist.results.comparisons import ratios, ties
from ridgedist.results.ledger import Ledger
from ridgedist.results.manifest import FORMAT_VERSION, Manifest
from ridgedist.results.tails import is_heavy, is_spread, replications_needed
from ridgedist.results.variables import LONG_NAMES

_ENTRIES_AT_ONCE = 4096  # keeps the batch sums in cache, and their copies small


def to_dataset(manifest: Manifest, ledger: Ledger, complete: bool) -> xr.Dataset:
    """The manifest's cells and estimators. Whatever else the ledger holds is left out."""
    cells = list(product(manifest.models, *manifest.grid.values()))
    step = max(1, _ENTRIES_AT_ONCE // len(manifest.estimators))
    parts = [_variables(manifest, ledger, cells[i : i + step]) for i in range(0, len(cells), step)]
    coords = _coordinates(manifest)
    dims = ("model", *manifest.grid, "estimator")
    shape = tuple(len(coords[dim]) for dim in dims)
    variables = {}
    for name in LONG_NAMES.keys() & parts[0].keys():
        values = np.concatenate([part[name] for part in parts])
        own = (*dims, "coefficient")[: len(dims) + values.ndim - 2]
        variables[name] = xr.Variable(own, values.reshape(shape + values.shape[2:]), {"long_name": LONG_NAMES[name]})
    document = manifest.document()
    if not manifest.precision and len(counts := np.unique(variables["requested"])) == 1 and counts[0]:
        document["replications"] = int(counts[0])  # a store keeps more than a rerun asks for
    attrs = {
        "format_version": FORMAT_VERSION,
        "complete": complete,
        "seed": manifest.seed,
        "baseline": manifest.baseline,
        "experiment": json.dumps(document),
        "versions": json.dumps(manifest.versions),
    }
    return xr.Dataset({name: variables[name] for name in LONG_NAMES if name in variables}, coords, attrs)


def imprecise(summary: np.ndarray, precision: float) -> np.ndarray:
    return standard_error(summary) > precision * summary[..., MEAN]


def _gather(manifest: Manifest, ledger: Ledger, cells: list[CellKey], measure: str) -> tuple[np.ndarray, np.ndarray]:
    """Summaries (cell, estimator, component, field), and each entry's reach and goal."""
    names = tuple(manifest.estimators)
    places = {name: i for i, name in enumerate(names)}
    components = _widest(manifest) if MEASURES[measure].per_coefficient else 1
    summary = np.zeros((len(cells), len(names), components, MEASURES[measure].fields))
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


def _variables(manifest: Manifest, ledger: Ledger, cells: list[CellKey]) -> dict[str, np.ndarray]:
    summary, progress = _gather(manifest, ledger, cells, LOSS)
    loss, reach, goal = summary[:, :, 0], progress[..., 0], progress[..., 1]
    entries = manifest.estimators.values()
    count = loss[..., COUNT].astype(np.int64)
    spent = [manifest.models[cell[0]].spent for cell in cells]
    needed = [[replications_needed(cell[1] - used) if used else 0] for cell, used in zip(cells, spent, strict=True)]
    is_short = (count < needed) & [entry.keeps_noise for entry in entries]
    # A formula's loss grows as an outlier's square. Only a function can be robust, and only k = inf ignores y.
    is_wild = np.array([[manifest.models[cell[0]].is_wild] for cell in cells]) & is_spread(loss)
    is_wild &= ["function" not in entry.definition for entry in entries]
    heavy = (count > 0) & (is_heavy(loss) | is_short | is_wild)
    has_k = (count > 0) & [entry.single_k for entry in entries]
    found = {
        "mse": _mean(loss),
        "mse_se": standard_error(loss),
        "replications": count,
        "failed": reach - count,
        "requested": goal,
        "k_mean": np.where(has_k, loss[..., K_SUM], np.nan) / np.maximum(count, 1),
        "k_negative": loss[..., K_NEGATIVE].astype(np.int64),
        "heavy_tail": heavy,
        "tied_with_best": ties(loss, (count == reach) & ~heavy & [not entry.oracle for entry in entries]),
    }
    found["ratio"], found["ratio_se"] = ratios(loss, count == reach, list(manifest.estimators).index(manifest.baseline))
    if manifest.precision:
        found["capped"] = (reach >= manifest.replications) & imprecise(loss, manifest.precision)
    for measure in manifest.measures:
        summary, progress = _gather(manifest, ledger, cells, measure)
        is_current = (count > 0) & (progress[..., 0] == reach)
        found |= MEASURES[measure].finish(summary, np.where(is_current, found["mse"], np.nan))
    return found


def _coordinates(manifest: Manifest) -> dict[str, Any]:
    models, estimators = manifest.models.values(), manifest.estimators.values()
    coords: dict[str, Any] = {"model": _text(manifest.models)}
    coords |= {key: np.array(values, int if key == "n" else float) for key, values in manifest.grid.items()}
    coords["estimator"] = _text(manifest.estimators)
    if any(MEASURES[measure].per_coefficient for measure in manifest.measures):
        coords["coefficient"] = np.arange(1, _widest(manifest) + 1)
    for key in DEFAULTS:
        values = [entry.settings.get(key) for entry in models]
        if all(isinstance(value, int | float) for value in values):
            coords[key] = ("model", np.array(values))
        elif any(value is not None for value in values):
            coords[key] = ("model", _text("" if value is None else label(value) for value in values))
    return coords | {
        "definition": ("estimator", _text(json.dumps(entry.definition) for entry in estimators)),
        "family": ("estimator", _text(entry.definition.get("family", "") for entry in estimators)),
        "oracle": ("estimator", np.array([entry.oracle for entry in estimators])),
        "fixed_k": ("estimator", np.array([entry.fixed_k for entry in estimators], dtype=float)),
    }


def _text(values: Any) -> np.ndarray:
    return np.array(list(values), dtype=str)
