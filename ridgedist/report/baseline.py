"""Results with their ratios to another estimator than the study's baseline."""

from dataclasses import replace

import numpy as np
import xarray as xr
from msgspec import structs

from ridgedist.report.view import Results, View, view_of
from ridgedist.results.store import Store

_OF_THE_OLD_BASELINE = ["ratio", "ratio_se", "beats_baseline", "beats_baseline_se"]
CRITERION_RATIO = "criterion_ratio"


def ratio_measure(view: View) -> str:
    """What to show when a baseline is named: the ratio of whatever the study is judged by."""
    return CRITERION_RATIO if CRITERION_RATIO in view.dataset else "ratio"


def unpaired_ratios(view: View, measure: str) -> tuple[np.ndarray, np.ndarray]:
    """A measure over the baseline's, and its standard error as if the two were independent."""
    whole = view.whole or view
    with np.errstate(all="ignore"):
        base, base_error = (whole[name][:, whole.baseline] for name in (measure, f"{measure}_se"))
        ratio = view[measure] / base
        error = np.hypot(view[f"{measure}_se"], ratio * base_error) / base
    error[:, view.baseline] = 0
    return ratio, np.where(np.isfinite(ratio + error), error, np.nan)


def with_baseline(results: Results, view: View, name: str) -> View:
    """A study that is not judged by the MSE also gains the ratio of its own criterion."""
    view = _with_mse_ratios(results, view, name)
    if view.criterion == "mse":
        return view
    data, names = view.dataset, (CRITERION_RATIO, f"{CRITERION_RATIO}_se")
    pairs = zip(names, unpaired_ratios(view, view.criterion), strict=True)
    return View(data.assign({key: (data.mse.dims, values.reshape(data.mse.shape)) for key, values in pairs}))


def _with_mse_ratios(results: Results, view: View, name: str) -> View:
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
