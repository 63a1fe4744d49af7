"""Check a `[models.NAME]` table and make it a Model."""

from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import msgspec
from msgspec import Meta

from ridgedist import transforms
from ridgedist.errors import InputError, at
from ridgedist.estimators.bases import family_objection
from ridgedist.estimators.catalogue import find_fit
from ridgedist.estimators.sweeps import sweep
from ridgedist.experiment import model_keys
from ridgedist.experiment.keys import choice, convert, record, table, with_names
from ridgedist.fits.kinds import BaseFit
from ridgedist.formula.parse import parse
from ridgedist.formula.tree import Node, symbol
from ridgedist.models import predictors
from ridgedist.models.errors import Heteroscedastic
from ridgedist.models.generators import arguments
from ridgedist.models.model import Model
from ridgedist.models.restriction import Restriction, solutions

MAX_MODELS = 10_000
DOPPLER = "sqrt(u * (1 - u)) * sin(2.1 * pi / (u + 0.05))"
DEFAULTS: dict[str, Any] = {
    "p": None,
    "family": None,
    "link": None,
    "predictors": "mcdonald-galarneau",
    "redraw": True,
    "x_outliers": None,
    "coefficients": "equal",
    "true_intercept": None,
    "signal_to_noise": None,
    "errors": "normal",
    "error_variance": "sigma2",
    "x_scale": 1,
    "intercept": False,
    "scale": "none",
    "df": None,
    "wide_s2": None,
    "smooth": None,
    "difference": None,
    "restriction": None,
    "fit": None,
}
_GRID_NAMES = ("n", "rho", "sigma2", "p")
_ONLY_NORMAL = ("errors", "df", "wide_s2", "smooth", "difference", "restriction")
_LATER_KEYS = dict(zip(Model.__struct_fields__[::-1], Model.__struct_defaults__[::-1], strict=False))


class Resolved(NamedTuple):
    model: Model
    settings: dict[str, Any]  # as the user wrote them, with the defaults filled in
    columns: Sequence[str] = ()  # of a file


def resolve_models(tables: Any, folder: Path, fits: Mapping[str, BaseFit]) -> dict[str, Resolved]:
    """Every model, with `{each = [..]}` written out."""
    with at("models"):
        if not table(tables):
            raise InputError("there is no model. Add a table such as [models.six] with p = 6")
    models: dict[str, Resolved] = {}
    for name, written in tables.items():
        with at(f"models.{name}"):
            if name in DEFAULTS and not isinstance(written, dict):
                raise InputError("a model's keys go under its name, as in [models.six]")
            lists = {key: _each(key, value) for key, value in table(written, DEFAULTS).items() if _is_swept(value)}
            copies = sweep(name, written, lists, MAX_MODELS - len(models))
            if not name.strip() or copies.keys() & models.keys():
                raise InputError("the name is empty, or is used twice")
        for member, settings in copies.items():
            with at(f"models.{member}"):
                models[member] = _resolve(settings, folder, fits)
    return models


def fingerprint(model: Model) -> str:
    """Changes with anything that changes the model's results, and not with a new key that is at its default."""
    keys = msgspec.structs.asdict(model)
    keys = {key: value for key, value in keys.items() if key not in _LATER_KEYS or value != _LATER_KEYS[key]}
    keys["difference"] = tuple(round(weight, 10) for weight in model.difference)  # they agree only to rounding
    if revision := _draws_revision(model):
        keys["draws"] = revision
    return blake2b(msgspec.msgpack.encode(keys, enc_hook=lambda node: node.digest), digest_size=12).hexdigest()


def _draws_revision(model: Model) -> int:
    """Raised for the models whose draws a release changes, so that only their stored results refuse to grow."""
    if not model.redraw:
        return int(model.predictors.uses_rho)
    return int(isinstance(model.errors, Heteroscedastic) and model.x_outliers is not None)


def _is_swept(value: Any) -> bool:
    return isinstance(value, dict) and "each" in value


def _each(key: str, value: dict[str, Any]) -> list[Any]:
    with at(key):
        if not isinstance(table(value, ["each", "labels"])["each"], list):
            raise InputError("each takes a list, as in {each = [4, 8]}")
    return value["each"]


def _resolve(written: dict[str, Any], folder: Path, fits: Mapping[str, BaseFit]) -> Resolved:
    settings = {key: value for key, value in (DEFAULTS | written).items() if value is not None}

    def read(key: str, reader: Callable[..., Any], *args: Any) -> Any:
        with at(key):
            return reader(settings[key], *args) if key in settings else None

    family, draw_y = model_keys.family(settings.get("family", "normal"), settings.get("link"), folder)
    if family:
        draw_uses_it = draw_y is not None and "sigma2" in arguments(draw_y, model_keys.GIVEN_TO_DRAW)
        _drop_keys_of_the_normal_family(written, settings, family.name, family.uses_dispersion or draw_uses_it)
    design, columns = read("predictors", model_keys.design, folder)
    if isinstance(design, predictors.Given):
        if written.get("redraw") or "x_outliers" in written:
            raise InputError("a given X is used as it is. Leave out redraw and x_outliers")
        settings["redraw"] = False
    intercept = read("intercept", model_keys.intercept)
    is_shrunk = intercept == "shrunk"
    true_intercept = read("true_intercept", convert, Annotated[float, Meta(ge=-1e100, le=1e100)], "a number")
    p = _count_predictors(settings, design, is_shrunk)
    coefficients, true_intercept = read("coefficients", model_keys.coefficients, p, is_shrunk, true_intercept)
    errors, standardise = read("errors", model_keys.law, folder) or model_keys.law("normal", folder)
    model = Model(
        p=p,
        predictors=design,
        redraw=read("redraw", convert, bool, "true or false"),
        x_outliers=read("x_outliers", record, predictors.Outliers),
        coefficients=coefficients,
        errors=errors,
        error_variance=read("error_variance", _formula, _GRID_NAMES) or _formula(1, ()),
        x_scale=read("x_scale", _formula, _GRID_NAMES),
        intercept=intercept is True,
        scale=read("scale", choice, get_args(transforms.Scale)),
        df=read("df", _formula, ("n", "p")),
        smooth=read("smooth", lambda f: _formula(DOPPLER if str(f).strip().lower() == "doppler" else f, ("u",))),
        difference=read("difference", _weights) or (1.0,),
        restriction=read("restriction", record, Restriction),
        family=family,
        draw_y=draw_y,
        fit=read("fit", lambda name: fits[find_fit(name, fits)]),
        true_intercept=true_intercept,
        shrunk_intercept=is_shrunk,
        standardise=standardise,
        signal_to_noise=read("signal_to_noise", _formula, _GRID_NAMES),
        wide_s2=read("wide_s2", model_keys.wide_s2),
    )
    _check_combination(model)
    return Resolved(model, with_names(settings | {"p": p}), columns)


def _drop_keys_of_the_normal_family(
    written: dict[str, Any], settings: dict[str, Any], family: str, has_dispersion: bool
) -> None:
    for key in _ONLY_NORMAL if has_dispersion else (*_ONLY_NORMAL, "error_variance"):
        if key in written:
            raise InputError(f"{key} is for the normal family, and has no meaning in the {family} family. Leave it out")
        settings.pop(key, None)


def _count_predictors(settings: dict[str, Any], design: predictors.Predictors, is_shrunk: bool) -> int:
    """p, as it is given or implied. A shrunk intercept's column counts."""
    implied, listed = design.columns and design.columns + is_shrunk, settings["coefficients"]
    if implied is None and isinstance(listed, list) and "p" not in settings:
        implied = len(listed) + (is_shrunk and "true_intercept" in settings)
    if "p" not in settings and implied is None:
        raise InputError("p is missing. Give the number of predictors, as in p = 6")
    least = 1 + is_shrunk
    wanted = f"a whole number from {least} to {model_keys.MAX_P:,}, or {{each = [..]}} for one model per value"
    with at("p"):
        p = convert(settings.get("p", implied), Annotated[int, Meta(ge=least, le=model_keys.MAX_P)], wanted)
    if implied not in (None, p):
        raise InputError(f"p is {p}, but the predictors have {implied} columns. Leave p out")
    return p


def _check_combination(model: Model) -> None:
    is_differenced = len(model.difference) > 1
    if model.smooth is not None and not is_differenced:
        raise InputError("smooth needs difference to remove it. Add an order, such as difference = 3")
    if model.true_intercept and not (model.intercept or model.shrunk_intercept):
        raise InputError('true_intercept needs an intercept in the fit. Add intercept = true, or "shrunk"')
    if model.shrunk_intercept and is_differenced:
        raise InputError('differencing removes the intercept, so it cannot be "shrunk". Leave one of them out')
    if model.x_outliers and not model.predictors.is_normal:
        raise InputError("x_outliers is for the normal designs. Draw the outliers in your function")
    with at("restriction"):
        if model.restriction and model.p > model_keys.MAX_NARROW_P:
            raise InputError(f"p may be {model_keys.MAX_NARROW_P} at most under a restriction")
        if model.restriction:
            solutions(model.p, model.restriction)
        if model.restriction and model.restriction.r and model.signal_to_noise:
            raise InputError("signal_to_noise rescales beta, so r would mean another thing in each cell. Leave one out")
    with at("fit"):
        if model.fit and model.restriction:
            raise InputError("restriction already makes the model's own fit the restricted one. Leave one out")
        if model.fit and (reason := family_objection(model.fit, model.family)):
            raise InputError(reason)


def _formula(value: Any, names: Sequence[str]) -> Node:
    return parse(value, {name: symbol(name) for name in names})


def _weights(value: Any) -> tuple[float, ...]:
    return transforms.difference_weights(convert(value, int | list[float], "an order, or a list of weights"))
