"""Write an experiment that asks which rule to trust on one data set."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ridgedist.errors import InputError, at
from ridgedist.fitting.data import Data
from ridgedist.fitting.estimates import OK
from ridgedist.fitting.fit import fit_data
from ridgedist.fitting.regression import Convention


def write_experiment(
    path: Path,
    data: Data,
    convention: Convention,
    estimators: Sequence[str],
    define: Mapping[str, Any],
    truth: str = "OLS",
) -> Path:
    """Write the experiment, and beside it the rows of X that were fitted. Return the path of those.

    The true coefficients are the estimates of `truth`, and the error variance is the fit's `s2`.
    """
    import tomli_w

    if data.weights is not None:
        raise InputError("a study has no case weights, so none can be written for this fit. Leave out the weights")
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: the name of an experiment must end in .toml")
    design = path.with_name(f"{path.stem}-design.csv")
    for each in (path, design):
        if each.exists():
            raise InputError(f"{each} exists, and is left as it is. Give the experiment another name")
    with at("truth"):
        fits = fit_data(data, convention, [truth], define, folds=0)
        fit = fits.sel(estimator=truth) if truth in fits.estimator else fits.isel(estimator=0)
        if fit.status != OK:
            raise InputError(f"{truth} gives no fit on these data ({fit.status.item()}). Choose another")
    model: dict[str, Any] = {
        "predictors": {"kind": "file", "path": design.name},
        "coefficients": (fit.coef * fit.x_scale).values.tolist(),
        **{key: value for key, value in vars(convention).items() if value is not None},
    }
    if convention.restriction is not None:
        rows = np.divide(convention.restriction["R"], fit.x_scale.values)
        model["restriction"] = {"R": rows.tolist(), "r": list(convention.restriction["r"])}
    experiment = {
        "seed": 1,
        "replications": 10_000,
        "estimators": list(estimators),
        "grid": {"n": len(data.y), "sigma2": fit.s2.item()},
        "models": {"data": model},
    } | ({"define": {name: _anchored(table) for name, table in define.items()}} if define else {})
    notes = [
        f"X is fixed. The coefficients, which refer to the scaled X, are {json.dumps(fit.estimator.item())} "
        "estimates, and sigma2 is s2.",
        f"The columns of the design are {json.dumps(data.names)}.",
    ]
    if data.u is not None:
        notes.append("Its rows are in the order of u. The simulation takes f(u) as 0.")
    x = data.x if data.u is None else data.x[np.argsort(data.u, kind="stable")]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with design.open("w", encoding="utf-8") as file:
            file.write(",".join(f"x{j + 1}" for j in range(x.shape[1])) + "\n")
            file.writelines(",".join(map(repr, row.tolist())) + "\n" for row in x)
        path.write_text("".join(f"# {note}\n" for note in notes) + tomli_w.dumps(experiment), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    return design


def _anchored(table: Mapping[str, Any]) -> Mapping[str, Any]:
    """An experiment looks for a function's file from its own folder, which need not be this one."""
    file, _, name = str(table.get("function", "")).rpartition(":")
    return {**table, "function": f"{Path(file).absolute()}:{name}"} if file.endswith(".py") else table
