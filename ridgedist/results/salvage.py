"""Results whose summaries a damaged journal has lost, but whose values are still in the store's arrays.

They are shown and stored as they are, until a run has computed them again. They cannot grow.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ridgedist.measures.builtin import MEASURES

_NEEDED = ("mse", "mse_se", "replications", "failed", "requested", "k_negative", "heavy_tail")
_COMPARISONS = ("ratio", "ratio_se", "tied_with_best")  # these depend on a cell's other entries


def is_usable(arrays: xr.Dataset) -> bool:
    return all(name in arrays for name in _NEEDED) and all(dim in arrays.coords for dim in arrays.dims)


def done(results: xr.Dataset) -> xr.DataArray:
    """The replications that each entry has run."""
    return (results.replications + results.failed).reset_coords(drop=True)


def only(salvage: xr.Dataset, labels: Mapping[str, Collection[Any]]) -> xr.Dataset:
    """The part that has these labels, by dimension."""
    rest = salvage.isel({dim: np.isin(salvage[dim].values, list(kept)) for dim, kept in labels.items()})
    if rest.sizes["estimator"] < salvage.sizes["estimator"]:  # the best may be gone
        rest = rest.drop_vars("tied_with_best", errors="ignore")
    return rest


def without(salvage: xr.Dataset, models: Collection[str], estimators: Collection[str], baseline: str) -> xr.Dataset:
    """What remains true once these models and estimators are deleted, and under this baseline."""
    gone = {"model": models, "estimator": estimators}
    rest = only(salvage, {dim: set(salvage[dim].values.tolist()).difference(gone[dim]) for dim in gone})
    if baseline != salvage.attrs["baseline"] or baseline in estimators:
        rest = rest.drop_vars([*_COMPARISONS, *MEASURES["beats_baseline"].variables], errors="ignore")
    return rest


def fill(results: xr.Dataset, salvage: xr.Dataset) -> tuple[xr.Dataset, int]:
    """The results, with salvaged values wherever they have less, and the number of entries that took any."""
    blanks = {name: _blank(values) for name, values in salvage.data_vars.items()}
    old = salvage.reset_coords(drop=True).reindex(
        {dim: results[dim].values for dim in _shared(salvage, results)}, fill_value=blanks
    )
    is_behind = done(results) < done(old)
    is_level = (done(results) == done(old)) & (done(old) > 0)
    filled, is_salvaged = results.copy(), is_behind

    def put(name: str, where: xr.DataArray, values: xr.DataArray | float) -> None:
        own = filled[name].reset_coords(drop=True)
        filled[name] = filled[name].copy(data=xr.where(where, values, own).transpose(*own.dims).values)

    for name in map(str, results.data_vars):
        if name not in old or name in _COMPARISONS:
            continue
        is_blank = is_level & results[name].isnull().reset_coords(drop=True) & old[name].notnull()
        put(name, is_behind | is_blank, old[name])
        is_salvaged = is_salvaged | is_blank.any([dim for dim in is_blank.dims if dim not in is_behind.dims])

    # Comparisons need the lost batch sums. The stored ones hold for as long as nothing in their cell has changed.
    is_affected = is_behind.any("estimator")
    is_as_stored = (done(filled) == done(old)).all("estimator")
    has_same_criterion = salvage.attrs.get("criterion", "mse") == results.attrs.get("criterion", "mse")
    if not has_same_criterion or not set(salvage.estimator.values) <= set(results.estimator.values):
        old = old.drop_vars("tied_with_best", errors="ignore")
    mse = filled.mse.reset_coords(drop=True)
    put("ratio", is_affected, mse / mse.sel(estimator=results.attrs["baseline"], drop=True))
    put("tied_with_best", is_affected, False)
    for name in _COMPARISONS:
        if name in old:
            put(name, is_affected & is_as_stored, old[name])
    return filled, int(is_salvaged.sum())


def _shared(salvage: xr.Dataset, results: xr.Dataset) -> list[str]:
    return [str(dim) for dim in salvage.dims if dim in results.dims]


def _blank(values: xr.DataArray) -> object:
    return np.nan if values.dtype.kind == "f" else values.dtype.type(0)
