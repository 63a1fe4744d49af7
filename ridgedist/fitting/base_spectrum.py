"""One base fit of one data set, in its eigenbasis. Every rule, statistic and table starts from this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgedist import spectrum
from ridgedist.errors import InputError
from ridgedist.estimators.press import WeightedRows
from ridgedist.fitting.regression import Regression
from ridgedist.formula.evaluate import Evaluator, evaluator


class NoFit(InputError):
    """These data do not allow some estimator, though they may allow others."""


@dataclass(frozen=True)
class Axes:
    """Eigenvectors, as the columns of `left @ right`. For a wide X the product is dear, and seldom needed."""

    left: np.ndarray
    right: np.ndarray | None = None

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.left if self.right is None else self.left @ self.right

    def combine(self, alpha: np.ndarray) -> np.ndarray:
        """The coefficients that each row of `alpha` stands for."""
        return (alpha if self.right is None else alpha @ self.right.T) @ self.left.T


@dataclass(frozen=True)
class Level:
    """The free intercept. Whatever the slopes are, the fit passes through `value` at the scaled X's `means`."""

    value: float
    weight: float  # its variance is s2 over this
    means: np.ndarray | None = None  # 0, unless the fit weights the rows in a way of its own


@dataclass(frozen=True)
class BaseSpectrum:
    regression: Regression  # under this fit's restriction, if it has one
    lam: np.ndarray  # the eigenvalues that are not 0
    alpha: np.ndarray
    axes: Axes  # in the coordinates of the free coefficients
    rss: float
    df: float  # 0 if the fit leaves no residuals
    level: Level
    covariance: np.ndarray | None = None  # of alpha over the error variance, where it is not diag(1 / lam)
    collinearity: str = ""  # names the columns, if X has rows enough and is still singular
    scores: np.ndarray | None = None  # the rows in the eigenbasis, if X is wide
    is_least_squares: bool = True
    dispersion: float = np.nan  # a family's sigma2, or a robust fit's scale
    penalty: float | None = None  # a penalised fit's k

    @property
    def s2(self) -> float:
        return self.rss / self.df if self.df else np.nan

    @property
    def has_full_rank(self) -> bool:
        return len(self.lam) == self.regression.p

    @property
    def is_regular(self) -> bool:
        """Whether X has full rank, and a row to spare."""
        return self.has_full_rank and self.regression.n - self.regression.intercept > self.regression.p

    @cached_property
    def vectors(self) -> np.ndarray:
        """The eigenvectors in the predictors' coordinates, as columns."""
        space = self.regression.space
        return self.axes.matrix if space is None else space.basis @ self.axes.matrix

    def coefficients(self, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and the intercept, in the data's units, for each row of `alpha`."""
        return self.regression.in_data_units(self.axes.combine(alpha), self.level.value, self.level.means)

    def evaluator(self, with_vectors: bool = True) -> Evaluator:
        """Formulas on this data set, as a batch of one."""
        regression = self.regression
        given = spectrum.values(
            self.lam[:, None],
            self.alpha[:, None],
            self.rss,
            self.df,
            n=regression.n,
            intercept=regression.intercept,
            vectors=self.vectors.T[..., None] if with_vectors else None,
            origin=regression.origin[:, None],
        )
        return evaluator(given | {spectrum.PREDICTORS: np.full((1, 1), float(len(regression.x_scale)))})

    def rows(self, start: int, stop: int, may_rotate: bool = True) -> WeightedRows:
        """Rows of the regression. Leave-one-out errors do not depend on the basis, so they `may_rotate` X."""
        regression, weights = self.regression, self.regression.data.weights
        if may_rotate and self.scores is not None:
            x, y, axes = self.scores[start:stop, :-1], self.scores[start:stop, -1], np.eye(len(self.lam))
        else:
            x, y, axes = *regression.x_and_y(start, stop), self.axes.matrix
        shares = (np.ones(stop - start) if weights is None else weights[start:stop]) / regression.total_weight
        return WeightedRows(x[None], y[None], axes[None], shares[None])
