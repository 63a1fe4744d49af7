"""Read those keys of a model that can be written in several ways."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from msgspec import Struct

from ridgedist.errors import InputError, at
from ridgedist.estimators.applicability import why_not_applicable
from ridgedist.estimators.catalogue import catalogue, spelling
from ridgedist.estimators.definition import Definitions
from ridgedist.experiment.keys import choice, convert, record, tagged
from ridgedist.formula.tree import Node
from ridgedist.models import errors, predictors
from ridgedist.models.coefficients import Coefficients, Direction, Eigenvectors, Sparse
from ridgedist.models.generators import arguments
from ridgedist.usercode.loading import UserFunction, load

if TYPE_CHECKING:
    from ridgedist.models.families import Family

MAX_P = 100_000
MAX_NARROW_P = 500  # where there are more rows than that, so that X'X is formed
_S2_AT_K = "(rss + sum(lam * alpha^2 / (1 + lam / {k}))) / (n - intercept)"
GIVEN_TO_DRAW = ("mu", "sigma2", "eta")


class _File(Struct):
    path: str
    columns: list[str] | None = None
    sheet: str | None = None
    decimal: str | None = None


def family(value: Any, link: Any, folder: Path) -> tuple[Family | None, UserFunction | None]:
    """The family, or None for the normal, and the function that draws y if the family is the user's own."""
    with at("link"):
        link = link if link is None else convert(link, str, "a link's name").strip().lower()
    if isinstance(value, str) and value.strip().lower() in ("normal", "gaussian"):
        if link not in (None, "identity"):
            raise InputError("link: the normal family has only the identity link. Set family too, or leave link out")
        return None, None
    from ridgedist.models.families import resolve_family

    with at("family"):
        if not isinstance(value, dict):
            return resolve_family(convert(value, str, "a family's name, or a table").strip().lower(), link), None
        if "draw" not in value:
            raise InputError('draw is missing. Give the function that draws y, as in draw = "family.py:draw"')
        with at("draw"):
            draw = _generator(value["draw"], folder, GIVEN_TO_DRAW)
        return resolve_family({key: item for key, item in value.items() if key != "draw"}, link), draw


def design(value: Any, folder: Path) -> tuple[predictors.Predictors, Sequence[str]]:
    """The design, and the names of its columns if X is given."""
    if isinstance(value, list):
        rows = convert(value, list[list[float]], "a list of rows of numbers")
        if len(set(map(len, rows))) != 1:
            raise InputError("a given X must have rows, all of one length")
        return _given(np.array(rows)), [f"x{j + 1}" for j in range(len(rows[0]))]
    keys, kind = tagged(_function_as_table(value), predictors.KINDS, example='"file", path = "x.csv"')
    if kind is predictors.FromFunction and "function" in keys:
        keys["function"] = _generator(keys["function"], folder, ("n", "p", "rho"))
    if kind is not predictors.Given:
        return record(keys, kind), ()
    from ridgedist.tabular import read_table

    file = record(keys, _File)
    data = read_table(folder / Path(file.path).expanduser(), file.sheet, file.decimal)
    columns = data.names if file.columns is None else [data.column(name) for name in file.columns]
    with at(file.path):
        return _given(data.numbers(columns)), columns


def _given(x: np.ndarray) -> predictors.Given:
    if not (len(x) and 1 <= x.shape[1] <= MAX_P):
        raise InputError(f"X must have rows, and from 1 to {MAX_P:,} columns")
    return predictors.Given(len(x), x.astype("<f8").tobytes())


def law(value: Any, folder: Path) -> tuple[errors.Errors, bool]:
    """The law of the errors, and whether it is scaled to variance 1 where that changes it."""
    keys, kind = tagged(_function_as_table(value), errors.KINDS, example='"t", df = 5')
    with at("standardise"):
        standardise = convert(keys.pop("standardise", None), bool | None, "true or false")
    if kind is errors.FromFunction and "function" in keys:
        keys["function"] = _generator(keys["function"], folder, ("n", "X"))
    found = record(keys, kind)
    if standardise and (found.moments <= 2 or kind is errors.FromFunction):
        raise InputError("standardise: this law has no known variance to scale to. Leave standardise out")
    return found, standardise is not False or found.natural_variance == 1


def _function_as_table(value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and ":" in value):
        value = {"function": value}
    return {"kind": "function"} | value if isinstance(value, dict) and "function" in value else value


def _generator(given: Any, folder: Path, offered: Sequence[str]) -> UserFunction:
    function = load(given, folder)
    arguments(function, offered)
    return function


def wide_s2(value: Any) -> Node:
    """A formula in the spectrum and sigma2. A rule's name alone stands for y'(I - H)y / (n - intercept) at its k."""
    if isinstance(value, str) and (name := spelling(value, catalogue())) in catalogue():
        value = _S2_AT_K.format(k=name)
    (rule,) = Definitions({"wide_s2": {"k": value, "oracle": True}}, catalogue()).find("wide_s2")
    if rule.inputs & {"press", "vectors", "true_alpha", "mean_alpha", "var_alpha"}:
        raise InputError(
            "it may use the spectrum, sigma2 and rules such as REML, but not beta, LOOCV or the true alpha"
        )
    if why_not_applicable(rule, has_residuals=False, has_full_rank=False):
        raise InputError('it needs s2 itself. Name a rule that does not, such as "Cule" or "REML", or give "sigma2"')
    if rule.k.kind == "number" and not 0 < rule.k.value < np.inf:
        raise InputError(f"a variance must be above 0, not {value}")
    return rule.k


def intercept(value: Any) -> bool | str:
    if isinstance(value, str) and value.strip().lower() == "shrunk":
        return "shrunk"
    return convert(value, bool, 'true, false or "shrunk"')


def coefficients(value: Any, p: int, is_shrunk: bool, true_intercept: float | None) -> tuple[Coefficients, float]:
    """The slopes, and the true intercept. Unless that is given, a shrunk one is the last of p listed coefficients."""
    slopes = p - is_shrunk
    covers_intercept = is_shrunk and true_intercept is None
    count = p if covers_intercept else slopes
    if isinstance(value, dict):
        keys, kind = tagged(value, (Eigenvectors, Sparse), example='"sparse", nonzero = 5')
        return _checked(record(keys, kind), slopes), true_intercept or 0.0
    if isinstance(value, str):
        name: Any = choice(value, ("equal", "ones", *get_args(Direction)))
        if name in get_args(Direction):
            return name, true_intercept or 0.0
        values = (1 / float(np.sqrt(count)) if name == "equal" else 1.0,) * count
    else:
        values = convert(value, tuple[float, ...], "a name or a list of numbers")
    if len(values) != count:
        less = ", of which true_intercept is one" if count < p else ""
        raise InputError(f"there are {len(values)} numbers, but p is {p}{less}. Give one for each predictor")
    return values[:slopes], values[-1] if covers_intercept else true_intercept or 0.0


def _checked(given: Eigenvectors | Sparse, slopes: int) -> Coefficients:
    if isinstance(given, Eigenvectors):
        if len(given.weights) > slopes or not any(given.weights):
            raise InputError(f"weights: give from 1 to {slopes} numbers, not all 0")
        return given
    if not 1 <= given.nonzero <= slopes:
        raise InputError(f"nonzero: it must be from 1 to {slopes}")
    return (given.nonzero**-0.5,) * given.nonzero + (0.0,) * (slopes - given.nonzero)
