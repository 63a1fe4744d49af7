"""The families and links of generalised linear models. Each is a table of formulas, built in or a user's own."""

import math
import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ridgedist.errors import InputError, at, unknown
from ridgedist.formula.calculus import ONE, expanded, replaced, simplified
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.latex import names_in
from ridgedist.formula.rows import ETA, FUNCTIONS, MU, NAMES, SIGMA2, Y, row_formula, varies_by_row
from ridgedist.formula.tree import Node, ordered

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
FAMILIES: tuple[str, ...] = tuple(_TABLES["families"])
LINKS: tuple[str, ...] = tuple(_TABLES["links"])
LARGEST_COUNT = 1e15  # whole numbers are exact to a little above this

_LINK_SPELLINGS = {"1/mu^2": "inverse-square"}
_PER_ROW = ("score", "weight", "dispersion_score", "variance", "deviance")
_PER_DATA_SET = ("dispersion", "least_dispersion", "s2")
_SETTINGS = ("name", "link", "range")
_MAX_FORMULAS = 100


class Interval(msgspec.Struct, frozen=True):
    lower: float
    upper: float
    has_lower: bool
    has_upper: bool

    def holds(self, values: np.ndarray) -> np.ndarray:
        above = values >= self.lower if self.has_lower else values > self.lower
        return above & (values <= self.upper if self.has_upper else values < self.upper)

    def __str__(self) -> str:
        return f"{'[' if self.has_lower else '('}{self.lower:g}, {self.upper:g}{']' if self.has_upper else ')'}"


class Link(msgspec.Struct, frozen=True):
    """The entries of a link in families.toml, which explains them."""

    mean: Node
    complement: Node
    dmu: Node
    eta: Node
    range: Interval
    relative: bool

    def in_eta(self, formula: Node) -> Node:
        """A formula with mu written out, and with nothing but arithmetic left."""
        return expanded(replaced(formula, {MU: self.mean, ONE - MU: replaced(self.complement, {MU: self.mean})}))


class Family(msgspec.Struct, frozen=True):
    """A family with its link. The formulas are in y, mu, eta, sigma2, n and p."""

    name: str
    link: str
    range: Interval  # of y
    law: str | None  # from which y is drawn; None in a user's family
    score: Node
    weight: Node
    s2: Node
    dispersion: Node | None = None
    dispersion_score: Node | None = None
    least_dispersion: Node | None = None
    variance_formula: Node | None = None
    deviance_formula: Node | None = None

    @property
    def link_formulas(self) -> Link:
        return _link(self.link)

    @property
    def uses_dispersion(self) -> bool:
        if self.dispersion or self.dispersion_score:
            return True
        return any("sigma2" in formula.inputs for formula in (self.score, self.weight, self.s2))

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return _values(self.link_formulas.mean, {ETA: eta})

    def variance(self, mu: np.ndarray, dispersion: float | np.ndarray) -> np.ndarray:
        """That of y, or NaN if the family has no formula for it."""
        return _values(self.variance_formula, {MU: mu, SIGMA2: dispersion})

    def deviance(self, y: np.ndarray, mu: np.ndarray, dispersion: float | np.ndarray) -> np.ndarray:
        """Each row's, or NaN if the family has no formula for it."""
        return _values(self.deviance_formula, {Y: y, MU: mu, SIGMA2: dispersion})

    def check_response(self, y: np.ndarray) -> None:
        y = np.asarray(y, float)
        if (outside := y[~self.range.holds(y)]).size:
            raise InputError(
                f"the {self.name} family needs a response in {self.range}, but {outside.size:,} of {y.size:,} "
                f"values lie outside it, such as {outside[0]:g}"
            )

    def check_means(self, mu: np.ndarray) -> None:
        mu, lower, upper = np.asarray(mu, float), self.range.lower, self.range.upper
        largest = LARGEST_COUNT if self.law in ("poisson", "negative_binomial") else 1e100
        if (huge := mu[abs(mu) > largest]).size:
            raise InputError(
                f"the {self.link} link gives a mean of {huge[0]:g}, and the {self.name} family's overflow above "
                f"{largest:g}. Use smaller coefficients or predictors"
            )
        # Under a link that keeps to the range, a mean at its edge is only rounded to it.
        is_closed = not self.link_formulas.relative
        if (outside := mu[~Interval(lower, upper, is_closed, is_closed).holds(mu)]).size:
            raise InputError(
                f"the {self.link} link gives a mean of {outside[0]:g}, but those of the {self.name} family lie in "
                f"({lower:g}, {upper:g}). Change the link, or the intercept and coefficients"
            )

    def draw(self, bits: np.ndarray, eta: np.ndarray, dispersion: float) -> np.ndarray:
        """A response for each eta, or NaN where its mean is impossible. Later rows of eta change no earlier draw."""
        from ridgedist.kernels.responses import draw_responses

        if self.law is None:
            raise InputError(f"the {self.name} family has no `draw` function, so it can be fitted but not simulated")
        if self.uses_dispersion and not 1e-300 < dispersion < 1e300:
            raise InputError(f"sigma2 is the {self.name} family's dispersion, and must be above 0, not {dispersion:g}")
        return draw_responses(self.law, _mean_to_draw(self), bits, eta, dispersion)

    def where_possible(self, formula: Node) -> Node:
        """The formula, or NaN where the link gives a mean that the family cannot have."""
        if self.link_formulas.range.lower < self.range.lower:
            formula = row_formula(f"where(mu > {self.range.lower}, value, 0 / 0)", value=formula)
        if self.link_formulas.range.upper > self.range.upper:
            formula = row_formula(f"where(mu < {self.range.upper}, value, 0 / 0)", value=formula)
        return formula


@cache
def _mean_to_draw(family: Family) -> Node:
    return family.link_formulas.in_eta(family.where_possible(MU))


def _values(formula: Node | None, given: Mapping[Node, Any]) -> np.ndarray:
    arrays = {name: np.asarray(value, float) for name, value in given.items()}
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    if formula is None:
        return np.full(shape, np.nan)
    values = evaluate([_expanded(formula)], arrays)[0]
    return np.broadcast_to(values, np.broadcast_shapes(shape, values.shape)).reshape(shape).copy()


_expanded = cache(expanded)


def resolve_family(value: str | Mapping[str, Any], link: str | None = None) -> Family:
    """A built-in family by its name, or a user's from its table of formulas."""
    link = _link_name(link)
    if isinstance(value, Mapping):
        return _users_family(value, link)
    if not isinstance(value, str) or value not in FAMILIES:
        if value == "binomial":
            raise InputError("unknown family 'binomial'. Did you mean 'logistic'?")
        raise unknown("family", value, FAMILIES)
    table = dict(_TABLES["families"][value])
    links, law, interval = table.pop("links"), table.pop("law"), _interval(table.pop("range"))
    if link and link not in links:
        raise InputError(f"the {value} family has no {link} link. Choose from: {', '.join(links)}")
    return _family(value, link or links[0], interval, law, table)


def _users_family(table: Mapping[str, Any], link: str | None) -> Family:
    formulas = {key: value for key, value in table.items() if key not in _SETTINGS}
    own_link = _link_name(table.get("link"))
    if link and own_link and link != own_link:
        raise InputError(f"the family's table has the {own_link} link, but the {link} link is asked for. Give one")
    link = link or own_link or "identity"
    if "range" in table:
        with at("range"):
            interval = _interval(table["range"])
    else:
        lower, upper = _link(link).range.lower, _link(link).range.upper
        interval = Interval(lower, upper, math.isfinite(lower), math.isfinite(upper))
    return _family(str(table.get("name", "user-defined")), link, interval, None, formulas)


def _family(name: str, link: str, interval: Interval, law: str | None, table: Mapping[str, Any]) -> Family:
    formulas = _formulas(table, _link(link))
    for key in ("score", "weight"):
        if key not in formulas:
            raise InputError(f"a family needs a formula for `{key}`, in y, mu and eta")
    if "dispersion" in formulas and "dispersion_score" in formulas:
        raise InputError("give `dispersion` or `dispersion_score`, not both")
    if "least_dispersion" in formulas and "dispersion_score" not in formulas:
        raise InputError("`least_dispersion` is a limit for `dispersion_score`, which is missing")
    for key in (*_PER_ROW, *_PER_DATA_SET):
        if key in formulas:
            with at(key):
                _check_formula(key, formulas[key])
    return Family(
        name,
        link,
        interval,
        law,
        formulas["score"],
        formulas["weight"],
        formulas.get("s2", SIGMA2 if "dispersion" in formulas else ONE),
        *map(formulas.get, ("dispersion", "dispersion_score", "least_dispersion", "variance", "deviance")),
    )


def _formulas(table: Mapping[str, Any], link: Link) -> dict[str, Node]:
    """The tree of each entry. Entries may refer to each other in any order."""
    if len(table) > _MAX_FORMULAS:
        raise InputError(f"a family may have {_MAX_FORMULAS} formulas at most")
    found: dict[str, Node] = {}
    used = {*_PER_ROW, *_PER_DATA_SET}

    def read(key: str, waiting: tuple[str, ...]) -> None:
        if key in waiting:
            raise InputError(f"the formulas refer to each other in a circle: {' -> '.join((*waiting, key))}")
        if key in NAMES or key in FUNCTIONS or key == "dmu":
            raise InputError(f"{key} already has a meaning in a family's formulas. Give this part another name")
        with at(key):
            needed = [name for name in names_in(table[key]) if name in table] if isinstance(table[key], str) else []
        used.update(needed)
        for name in needed:
            if name not in found:
                read(name, (*waiting, key))
        with at(key):
            found[key] = simplified(row_formula(table[key], dmu=link.dmu, **found))

    for key in table:
        read(key, ())
    for key in table:
        if key not in used:
            error = unknown("key", key, (*_PER_ROW, *_PER_DATA_SET, *_SETTINGS, "draw"))
            raise InputError(f"no formula of the family uses {key}, so it is an {error}")
    return found


def _check_formula(key: str, formula: Node) -> None:
    reductions = [node for node in ordered([formula]) if node.kind in ("fold", "quantile")]
    medians = [node for node in reductions if node.kind == "quantile"]
    if key in _PER_DATA_SET and varies_by_row(formula):
        raise InputError("this must be one number for the data set. Reduce the rows with sum, mean or median")
    if len(medians) > (1 if key == "dispersion" else 0):
        raise InputError("a family may take one median, in `dispersion`")
    if key == "score" and not {"y"} < formula.inputs & {"y", "mu", "eta"}:
        raise InputError("it must depend on y, and on mu or eta")
    allowed = {"variance": ("mu", "sigma2"), "deviance": ("y", "mu", "sigma2")}.get(key)
    if allowed and (reductions or not formula.inputs <= set(allowed)):
        raise InputError(f"this is a formula for one row, in {', '.join(allowed)} only")
    if key == "dispersion_score" and "sigma2" not in formula.inputs:
        raise InputError("it must depend on sigma2, which is estimated as the root of its sum")


def _link_name(name: object) -> str | None:
    if name is None:
        return None
    spelt = _LINK_SPELLINGS.get(str(name).replace(" ", ""), str(name))
    if spelt not in LINKS:
        raise unknown("link", name, LINKS)
    return spelt


@cache
def _link(name: str) -> Link:
    table = {"complement": "1 - mu", "relative": False} | _TABLES["links"][name]
    mean, complement, dmu, eta = (row_formula(table[key]) for key in ("mean", "complement", "dmu", "eta"))
    return Link(mean, complement, dmu, eta, _interval(table["range"]), table["relative"])


def _interval(text: object) -> Interval:
    number = r"\s*(-?(?:inf|\d+\.?\d*(?:e-?\d+)?))\s*"
    match = re.fullmatch(rf"([\[(]){number},{number}([\])])", str(text)) if isinstance(text, str) else None
    if not match or not float(match[2]) < float(match[3]):
        raise InputError(f'expected an interval in quotes, such as "[0, inf)" or "(0, 1)", not {text!r}')
    lower, upper = float(match[2]), float(match[3])
    return Interval(lower, upper, match[1] == "[" and lower > -math.inf, match[4] == "]" and upper < math.inf)
