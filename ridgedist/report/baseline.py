"""Results with their ratios to another estimator than the study's baseline."""

from dataclasses import replace

import numpy as np
import xarray as xr
from msgspec import structs

from ridgedist.report.view import Results, View, view_of
from ridgedist.results.store import Store

_OF_THE_OLD_BASELINE = ["ratio", "ratio_se", "beats_baseline", "beats_baseline_se"]


def with_baseline(results: Results, view: View, name: str) -> View:
    """Paired errors need the batch sums, which only a store has."""
    if name == view.dataset.attrs.get("baseline"):
        return view
    data = view.dataset.drop_vars(_OF_THE_OLD_BASELINE, errors="ignore").assign_attrs(baseline=name)
    with np.errstate(all="ignore"):
        data["ratio"] = data.mse.copy(
            data=(view["mse"] / view["mse"][:, [view.estimators.index(name)]]).reshape(data.mse.shape)
        )
    if not isinstance(results, xr.Dataset):
        reading = Store(results).read()
        if reading.manifest and reading.salvage is None:
            anew = view_of(replace(reading, manifest=structs.replace(reading.manifest, baseline=name)).dataset()[0])
            return View(anew.dataset.drop_vars(_OF_THE_OLD_BASELINE[2:], errors="ignore").assign_attrs(data.attrs))
    return View(data)
