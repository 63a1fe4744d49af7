"""A model: how X, beta and y are made, and how they are analysed."""

from typing import Any, Literal

from msgspec import Struct

from ridgedist.formula.tree import Node
from ridgedist.models.errors import Errors
from ridgedist.models.predictors import Outliers, Predictors
from ridgedist.transforms import Scale

Direction = Literal["largest-eigenvector", "smallest-eigenvector", "random"]


class Restriction(Struct, frozen=True):
    R: tuple[tuple[float, ...], ...]
    r: tuple[float, ...] | None = None  # None is the true R beta


class Model(Struct, frozen=True, kw_only=True, cache_hash=True):
    """A model's keys, checked and with formulas parsed. Equal models give equal results."""

    p: int
    predictors: Predictors
    redraw: bool
    x_outliers: Outliers | None
    coefficients: tuple[float, ...] | Direction
    errors: Errors
    error_variance: Node
    x_scale: Node
    intercept: bool
    scale: Scale
    df: Node | None
    smooth: Node | None
    difference: tuple[float, ...]  # the weights; (1.0,) without differencing
    restriction: Restriction | None

    # A new key needs a default, which leaves it out of the fingerprint, so that stored studies still grow.
    family: Any = None  # None is the normal family. Otherwise a Family, which has a `name`
    fit: Any = None  # the base fit of a bare rule, if that is not least squares or maximum likelihood
