"""Write an experiment that asks which rule to trust on one data set."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ridgedist.errors import InputError, at
from ridgedist.fitting.base_fits import BaseFits
from ridgedist.fitting.choices import default_estimators
from ridgedist.fitting.data import Data
from ridgedist.fitting.estimates import OK
from ridgedist.fitting.fit import fit_data
from ridgedist.fitting.options import with_paths
from ridgedist.fitting.regression import Convention


class Written(NamedTuple):
    """What the user asked for, as an experiment file would say it."""

    estimators: Sequence[str] | None
    define: Mapping[str, Any]
    fits: Mapping[str, Any]
    family: str | Mapping[str, Any]


def write_experiment(path: Path, data: Data, convention: Convention, written: Written, truth: str = "OLS") -> Path:
    """Write the experiment, and beside it the rows of X that were fitted. Return the path of those.

    The true coefficients are the estimates of `truth`, and the error variance is the `s2` of its base fit.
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
    fits, family = BaseFits(data, convention), convention.family
    if not fits.linear.is_regular:
        raise InputError(
            fits.linear.collinearity or "with so few rows there is no s2 for a study to take as its error variance"
        )
    if isinstance(written.family, Mapping) and "draw" not in written.family:
        raise InputError("a study must draw responses, so the family's table needs draw. Add it")
    with at("truth"):
        fit = _truth(data, convention, written, truth)
    grid: dict[str, Any] = {"n": len(data.y)}
    if family is None:
        grid["sigma2"] = fit.base_s2.item()
    elif family.uses_dispersion:
        grid["sigma2"] = max(fit.dispersion.item(), 1e-12)  # the negative binomial's may be 0
    model = {"predictors": {"kind": "file", "path": design.name}} | _model(fit, fits, written)
    experiment = {
        "seed": 1,
        "replications": 10_000,
        "estimators": list(written.estimators or default_estimators(fits, has_own=True)),
        "grid": grid,
        "models": {"data": model},
    }
    if written.fits:
        experiment["fits"] = {name: _base_fit(keys, fit.x_scale.values) for name, keys in written.fits.items()}
    if written.define:
        experiment["define"] = {name: with_paths(keys, Path.cwd()) for name, keys in written.define.items()}
    notes = [
        f"X is fixed. The coefficients, which refer to the scaled X, are {json.dumps(fit.estimator.item())} "
        + ("estimates." if family else "estimates, and sigma2 is s2."),
        f"The columns of the design are {json.dumps(data.names)}.",
    ]
    if data.u is not None:
        notes.append("Its rows are in the order of u. The simulation takes f(u) as 0.")
    if any("covariance" in keys for keys in written.fits.values()):
        notes.append("A mixed fit's r is drawn anew around the true R beta. Its key bias would make it false.")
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


def _truth(data: Data, convention: Convention, written: Written, name: str) -> xr.Dataset:
    fits = fit_data(data, convention, [name], written.define, written.fits, folds=0)
    fit = fits.sel(estimator=name) if name in fits.estimator else fits.isel(estimator=0)
    if fit.status != OK:
        raise InputError(f"{name} gives no fit on these data ({fit.status.item()}). Choose another")
    return fit.assign(base_s2=fit.base_s2.fillna(fit.s2))  # a function of X and y has no base fit


def _model(fit: xr.Dataset, fits: BaseFits, written: Written) -> dict[str, Any]:
    convention = fits.convention
    model: dict[str, Any] = {"coefficients": (fit.coef * fit.x_scale).values.tolist()}
    model |= {key: value for key, value in vars(convention).items() if value is not None}
    if convention.restriction is not None:
        rows = np.divide(convention.restriction["R"], fit.x_scale.values)
        model["restriction"] = {"R": rows.tolist(), "r": list(convention.restriction["r"])}
    if convention.family:
        model |= {"family": with_paths(written.family, Path.cwd()), "link": convention.family.link}
        if convention.intercept:  # a study centres X only if it scales it
            shift = 0 if convention.scale == "none" else fit.coef.values @ fits.regression.x_centre
            model["true_intercept"] = float(fit.intercept.item() + shift)
    return model


def _base_fit(keys: Mapping[str, Any], x_scale: np.ndarray) -> dict[str, Any]:
    """A `[fits.NAME]` table for the scaled coefficients, which are a study's."""
    keys = dict(with_paths(keys, Path.cwd()))
    if np.shape(keys.get("R", ()))[1:] == x_scale.shape:
        keys["R"] = np.divide(keys["R"], x_scale).tolist()
    if "covariance" in keys:
        keys.pop("r", None)
    return keys
