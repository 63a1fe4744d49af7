"""Check a `[models.NAME]` table and make it a Model."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct

from ridgedist import transforms
from ridgedist.errors import InputError, at
from ridgedist.estimators.definition import sweep
from ridgedist.experiment.keys import choice, convert, record, table
from ridgedist.formula.parse import parse
from ridgedist.formula.tree import Node, symbol
from ridgedist.models import errors as noise
from ridgedist.models import predictors
from ridgedist.models.design import solutions
from ridgedist.models.model import Direction, Model, Restriction

MAX_P = 500
MAX_MODELS = 10_000
DOPPLER = "sqrt(u * (1 - u)) * sin(2.1 * pi / (u + 0.05))"
DEFAULTS: dict[str, Any] = {
    "p": None,
    "predictors": "mcdonald-galarneau",
    "redraw": True,
    "x_outliers": None,
    "coefficients": "equal",
    "errors": "normal",
    "error_variance": "sigma2",
    "x_scale": 1,
    "intercept": False,
    "scale": "none",
    "df": None,
    "smooth": None,
    "difference": None,
    "restriction": None,
}
_FIELDS = msgspec.structs.fields(Model)


class Resolved(NamedTuple):
    model: Model
    settings: dict[str, Any]  # as the user wrote them, with the defaults filled in
    columns: Sequence[str] = ()  # of a file


class _File(Struct):
    path: str
    columns: list[str] | None = None
    sheet: str | None = None
    decimal: str | None = None


def resolve_models(tables: Any, folder: Path) -> dict[str, Resolved]:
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
                models[member] = _resolve(settings, folder)
    return models


def fingerprint(model: Model) -> str:
    """Changes with anything that changes the model's results, and not with a new key that is at its default."""
    keys = {each.name: value for each in _FIELDS if (value := getattr(model, each.name)) != each.default}
    keys["difference"] = tuple(round(weight, 10) for weight in model.difference)  # they agree only to rounding
    return blake2b(msgspec.msgpack.encode(keys, enc_hook=lambda node: node.digest), digest_size=12).hexdigest()


def _is_swept(value: Any) -> bool:
    return isinstance(value, dict) and "each" in value


def _each(key: str, value: dict[str, Any]) -> list[Any]:
    with at(key):
        if not isinstance(table(value, ["each"])["each"], list):
            raise InputError("each takes a list, as in {each = [4, 8]}")
    return value["each"]


def _resolve(written: dict[str, Any], folder: Path) -> Resolved:
    settings = {key: value for key, value in (DEFAULTS | written).items() if value is not None}

    def read(key: str, reader: Callable[..., Any], *args: Any) -> Any:
        with at(key):
            return reader(settings[key], *args) if key in settings else None

    design, columns = read("predictors", _predictors, folder)
    is_file = isinstance(design, predictors.Given)
    if is_file:
        if written.get("redraw") or "x_outliers" in written:
            raise InputError("X from a file is used as it is. Leave out redraw and x_outliers")
        settings["redraw"] = False
    listed = settings["coefficients"]
    settings.setdefault("p", design.columns or (len(listed) if isinstance(listed, list) else None))
    if settings["p"] is None:
        raise InputError("p is missing. Give the number of predictors, as in p = 6")
    wanted = f"a whole number from 1 to {MAX_P}, or {{each = [..]}} for one model per value"
    p = read("p", convert, Annotated[int, Meta(ge=1, le=MAX_P)], wanted)
    if design.columns not in (None, p):
        raise InputError(f"p is {p}, but the predictors have {design.columns} columns. Leave p out")
    if "smooth" in settings and "difference" not in settings:
        raise InputError("smooth needs difference to remove it. Add an order, such as difference = 3")
    grid_names = ("n", "rho", "sigma2", "p")
    model = Model(
        p=p,
        predictors=design,
        redraw=read("redraw", convert, bool, "true or false"),
        x_outliers=read("x_outliers", record, predictors.Outliers),
        coefficients=read("coefficients", _coefficients, p),
        errors=read("errors", lambda value: record(*_kind(value, noise.KINDS))),
        error_variance=read("error_variance", _formula, grid_names),
        x_scale=read("x_scale", _formula, grid_names),
        intercept=read("intercept", convert, bool, "true or false"),
        scale=read("scale", choice, get_args(transforms.Scale)),
        df=read("df", _formula, ("n", "p")),
        smooth=read("smooth", lambda f: _formula(DOPPLER if str(f).strip().lower() == "doppler" else f, ("u",))),
        difference=read("difference", _weights) or (1.0,),
        restriction=read("restriction", record, Restriction),
    )
    with at("restriction"):
        solutions(p, model.restriction)
    return Resolved(model, settings | {"p": p}, columns)


def _formula(value: Any, names: Sequence[str]) -> Node:
    return parse(value, {name: symbol(name) for name in names})


def _weights(value: Any) -> tuple[float, ...]:
    return transforms.difference_weights(convert(value, int | list[float], "an order, or a list of weights"))


def _kind(value: Any, kinds: Sequence[Any]) -> tuple[dict[str, Any], Any]:
    """The other keys, and the record that `kind` names. A bare name is a table with no other keys."""
    keys = {"kind": value} if isinstance(value, str) else dict(table(value))
    if isinstance(value, str) and set(value) & set("(."):
        example = '"t", df = 5' if kinds is noise.KINDS else '"file", path = "x.csv"'
        raise InputError(f"{value!r} is no kind's name. Write a table, such as {{kind = {example}}}")
    by_name = {kind.__struct_config__.tag: kind for kind in kinds}
    if "kind" not in keys:
        raise InputError(f"kind is missing. Choose from: {', '.join(by_name)}")
    return keys, by_name[choice(keys.pop("kind"), by_name)]


def _predictors(value: Any, folder: Path) -> tuple[predictors.Predictors, Sequence[str]]:
    keys, kind = _kind(value, predictors.KINDS)
    if kind is not predictors.Given:
        return record(keys, kind), ()
    from ridgedist.tabular import read_table

    file = record(keys, _File)
    data = read_table(folder / Path(file.path).expanduser(), file.sheet, file.decimal)
    columns = data.names if file.columns is None else [data.column(name) for name in file.columns]
    if not (len(data) and 1 <= len(columns) <= MAX_P):
        raise InputError(f"{file.path} must have rows, and from 1 to {MAX_P} columns")
    return predictors.Given(len(data), data.numbers(columns).astype("<f8").tobytes()), columns


def _coefficients(value: Any, p: int) -> tuple[float, ...] | str:
    if isinstance(value, str):
        name = choice(value, ("equal", "ones", *get_args(Direction)))
        return {"equal": (1 / float(np.sqrt(p)),) * p, "ones": (1.0,) * p}.get(name, name)
    values = convert(value, tuple[float, ...], "a name or a list of numbers")
    if len(values) != p:
        raise InputError(f"there are {len(values)} numbers, but p is {p}. Give one for each predictor")
    return values
