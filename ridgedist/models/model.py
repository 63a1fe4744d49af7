"""A model: how X, beta and y are made, and how they are analysed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from ridgedist.formula.tree import Node
from ridgedist.models.coefficients import Coefficients
from ridgedist.models.errors import Errors
from ridgedist.models.predictors import Outliers, Predictors
from ridgedist.models.restriction import Restriction
from ridgedist.transforms import Scale

if TYPE_CHECKING:
    from ridgedist.fits.kinds import BaseFit
    from ridgedist.models.families import Family
    from ridgedist.usercode.loading import UserFunction


class Model(Struct, frozen=True, kw_only=True, cache_hash=True):
    """A model's keys, checked and with formulas parsed. Equal models give equal results."""

    p: int
    predictors: Predictors
    redraw: bool
    x_outliers: Outliers | None
    coefficients: Coefficients  # of the drawn columns
    errors: Errors
    error_variance: Node  # or a family's dispersion
    x_scale: Node
    intercept: bool  # whether a free one is fitted
    scale: Scale
    df: Node | None
    smooth: Node | None
    difference: tuple[float, ...]  # the weights; (1.0,) without differencing
    restriction: Restriction | None

    # A new key needs a default, which leaves it out of the fingerprint, so that stored studies still grow.
    family: Family | None = None  # None is the normal family
    draw_y: UserFunction | None = None  # for a family of the user's own
    fit: BaseFit | None = None  # the base fit of a bare rule, if that is not least squares or maximum likelihood
    true_intercept: float = 0.0
    shrunk_intercept: bool = False  # whether the last of the p columns is ones, with the coefficient true_intercept
    standardise: bool = True  # whether sigma multiplies errors of variance 1, rather than the law as it is
    signal_to_noise: Node | None = None
    wide_s2: Node | None = None  # a formula in the spectrum, for s2 where least squares leaves no residuals

    @property
    def drawn_columns(self) -> int:
        return self.p - self.shrunk_intercept
