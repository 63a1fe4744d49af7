"""How much an MSE under a fixed X changes with the draw of X. A paper's authors drew another X than ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ridgedist.errors import InputError, RunError
from ridgedist.estimators.definition import formulas
from ridgedist.formula.latex import names_in
from ridgedist.report.view import View

DRAWS = 60
_NOTES = ("about", "checked", "source")
_MOST_REPLICATIONS = 1000  # for each draw. Their noise is small beside the differences between draws


def over_draws(
    view: View, cells: np.ndarray, estimators: np.ndarray, replications: int
) -> tuple[np.ndarray, np.ndarray]:
    """For these entries, the geometric mean of the MSE over other draws of X, and the standard deviation of its log.

    Both are NaN where X is not one fixed draw, or where the study cannot be run again. No Python function that a store
    names is run, since the store may be someone else's: such an estimator takes the widest spread in its cell,
    around its own MSE.
    """
    centre, spread = np.full((2, view.cells, len(view.estimators)), np.nan)
    labels = {cell: view.cell(cell) for cell in np.unique(cells).tolist()}
    for model in view.models_with_one_x:
        own = {cell: label for cell, label in labels.items() if label.get("model", model) == model}
        study = _study(view, model, list(own.values()), [view.estimators[i] for i in np.unique(estimators)])
        if not own or _names_code([study["models"][model], *study.get("fits", {}).values()]):
            continue
        try:
            logs = _log_mse(study, min(replications, _MOST_REPLICATIONS))
        except (InputError, RunError):
            continue
        places = {name: i for i, name in enumerate(view.estimators)}
        for cell, label in own.items():
            sample = logs[(slice(None), *(values.index(label[key]) for key, values in study["grid"].items()))]
            with np.errstate(invalid="ignore"):
                means, spreads = sample.mean(axis=0), sample.std(axis=0, ddof=1)
            # Our own MSE is a second random draw, so a gap from it varies more than one from the centre.
            centre[cell], spread[cell] = view["mse"][cell], np.sqrt(2) * np.fmax.reduce(spreads)
            for i, name in enumerate(study["estimators"]):
                if name in places:
                    centre[cell, places[name]], spread[cell, places[name]] = np.exp(means[i]), spreads[i]
    return centre[cells, estimators], spread[cells, estimators]


def _study(view: View, model: str, cells: list[dict[str, Any]], estimators: list[str]) -> dict[str, Any]:
    """The part of the experiment that has these cells, and those of these estimators that need no Python function."""
    whole = view.experiment
    define = dict(whole.get("define", {}))
    left_out = {name for name, table in define.items() if _names_code(table)}
    while left_out & define.keys():
        define = {name: table for name, table in define.items() if name not in left_out}
        for name, table in define.items():
            if any(left_out.intersection(names_in(formula)) for formula in formulas(table).values()):
                left_out.add(name)
    names = ["OLS", *(name for name in estimators if name.partition("@")[0] not in left_out), *define]
    return {
        "seed": whole["seed"],
        "estimators": list(dict.fromkeys(names)),
        "grid": {key: sorted({cell.get(key, values[0]) for cell in cells}) for key, values in whole["grid"].items()},
        "models": {model: whole["models"][model]},
        "define": define,
        **({"fits": whole["fits"]} if whole.get("fits") else {}),
    }


def _names_code(value: Any) -> bool:
    """Whether a part of an experiment may refer to Python code, which is named like `rules.py:mine`."""
    if isinstance(value, Mapping):
        return "function" in value or any(_names_code(value[key]) for key in value if key not in _NOTES)
    return any(map(_names_code, value)) if isinstance(value, list) else ":" in str(value)


def _log_mse(study: dict[str, Any], replications: int) -> np.ndarray:
    """(draw, *factors, estimator), under the seeds that follow the study's own."""
    from ridgedist.execution.simulate import simulate

    seeds = [(study["seed"] + draw) % 2**63 for draw in range(1, DRAWS + 1)]
    labels = study["grid"] | {"estimator": study["estimators"]}
    runs = (simulate(study | {"seed": seed, "replications": replications}, workers=1) for seed in seeds)
    with np.errstate(divide="ignore"):
        return np.log([run.mse.isel(model=0).sel(labels).transpose(*labels).values for run in runs])
