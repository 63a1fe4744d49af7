"""Real data as the base fits take them, and why a fit failed.

A user's weights are those of weighted least squares and R's `glm`: n counts the rows, whatever they weigh. The base
fits count a row of weight 2 as two rows. This module converts between the two.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from ridgedist.errors import some
from ridgedist.fits import least_squares
from ridgedist.fits.interface import DataSets, Failure, Fitted
from ridgedist.fits.kinds import BaseFit, Problem
from ridgedist.fitting.base_spectrum import BaseSpectrum, Level
from ridgedist.formula import rows
from ridgedist.formula.calculus import expanded
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.tree import Node, number

if TYPE_CHECKING:
    from ridgedist.fitting.data import Data
    from ridgedist.models.families import Family


class RealProblem(Problem):
    """The scaled X and y of the least-squares fit `plain`. If X is singular, its scores stand for its columns."""

    def __init__(self, plain: BaseSpectrum, family: Family | None) -> None:
        self._plain, regression = plain, plain.regression
        x, y = regression.x_and_y(0, regression.n)
        if not plain.has_full_rank:
            x = x @ plain.axes.matrix
        weights, intercept = regression.data.weights, regression.intercept
        self._df = regression.n - intercept - x.shape[1]
        self._unit = 1.0  # the weights are divided by this, and the squared columns multiplied
        self._has_constant = False  # whether the first column stands for the intercept
        condensed = None
        if family is None:
            data = DataSets(x.T[None], y[None], False, difference=regression.difference)
            condensed = least_squares.condense(data)._replace(rows=regression.n - intercept)
            if intercept and weights is not None:
                self._has_constant = True
                data = replace(data, x=np.vstack([np.sqrt(weights), x.T])[None])
            else:
                data = replace(data, intercept=intercept)
        else:
            self._x = x if weights is None else x / np.sqrt(weights)[:, None]
            if weights is not None and "sigma2" in family.s2.inputs:
                self._unit = weights.mean()  # so that the dispersion's n counts rows, and k keeps its meaning
                weights = weights / self._unit
            if not self._df and family.dispersion and "sigma2" not in family.score.inputs | family.weight.inputs:
                family = structs.replace(family, dispersion=None, s2=number(0))  # no row is left to estimate it
            data = DataSets(self._x.T[None] * self._unit**0.5, regression.data.y[None], intercept, weights)
        super().__init__(lambda: data, family, condensed)

    def fitted(self, base: BaseFit) -> Fitted:
        """As if the rows had been fitted as they are."""
        fitted = super().fitted(base)
        if self._has_constant and not base.is_linear:
            slopes, intercept = fitted.coefficients[1:], fitted.coefficients[0]
            return replace(fitted, coefficients=slopes, intercept=intercept, factor=fitted.factor[1:, 1:])
        if self.family and not self._df and self.family.s2 == number(1):
            return replace(fitted, df=np.ones(1))  # so that rss / df is still 1
        unit = self._unit
        coefficients = fitted.coefficients * unit**0.5
        return replace(fitted, coefficients=coefficients, s2=fitted.s2 * unit, dispersion=fitted.dispersion * unit)

    def level(self, base: BaseFit) -> Level:
        """A family's intercept follows the shrunk slopes through the means that its final weights give."""
        fitted, regression = self.fitted(base), self._plain.regression
        intercept = fitted.intercept.item()
        if self.family is None:
            return Level(regression.y_centre + intercept, regression.total_weight)
        slopes, dispersion = fitted.coefficients[:, 0], fitted.dispersion.item() / self._unit
        weights = by_row(self.family, self.family.weight, regression.data, intercept + self._x @ slopes, dispersion)
        means = weights @ self._x / weights.sum()
        return Level(intercept + means @ slopes, weights.sum(), means)

    def explain(self, base: BaseFit, failure: Failure) -> str:
        kind = base.__struct_config__.tag
        if failure == Failure.SEPARATED:
            return self._separation()
        if failure == Failure.ZERO_SCALE:
            return (
                f"the {kind} fit has a scale of 0, since half of the rows or more lie exactly on one plane. "
                "Use least squares, or a family if the response is a count"
            )
        if self.family is None:
            cause = "does not converge" if failure == Failure.NOT_CONVERGED else "is undefined"
            return f"the {kind} fit {cause} on these data. Choose another base fit"
        if not self._df:
            return f"the {self.family.name} family has no such fit with as many coefficients as rows. {_PENALISE}"
        return (
            f"the likelihood of the {self.family.name} family has no maximum that could be found. The "
            f"{self.family.link} link may give impossible means on these data: try another link or family"
        )

    def _separation(self) -> str:
        from ridgedist.fits.likelihood import separating_columns

        assert self.family is not None
        plain, data = self._plain, self._plain.regression.data
        if not np.ptp(data.y):
            return f"column {data.response!r} has the same value in every row, so there is nothing to fit"
        offer = _PENALISE
        if (self.family.name, self.family.link) == ("logistic", "logit"):
            offer = f"Use Firth's fit, with estimators such as ML@firth and HKB@firth. {offer}"
        if plain.regression.is_wide:
            by = "by so many predictors"
        else:
            kept = np.arange(len(data.names)) if plain.has_full_rank else _independent(plain.axes.matrix)
            found = separating_columns(self.family, replace(self.data, x=data.x.T[None, kept]))
            names = [repr(data.names[j]) for j in kept[found]]
            by = f"by column {names[0]}" if len(names) == 1 else f"by columns {some(names, most=20)} together"
        return f"the responses are separated {by}, so maximum likelihood has no finite estimate. {offer}"


_PENALISE = "A definition with a number for k and penalised = true does have a fit"


def _independent(vectors: np.ndarray) -> np.ndarray:
    """The places of columns of X that span it, given its eigenvectors (predictor, rank)."""
    left, kept = vectors.copy(), []
    for _ in range(vectors.shape[1]):
        kept.append(j := int(np.vecdot(left, left).argmax()))
        left -= np.outer(left @ left[j], left[j] / (left[j] @ left[j]))
    return np.sort(kept)


def by_row(family: Family, formula: Node, data: Data, eta: np.ndarray, dispersion: float) -> np.ndarray:
    """A family's score or weight in each row, times the row's case weight."""
    weights = np.ones(len(eta)) if data.weights is None else data.weights
    columns = {rows.Y: data.y, rows.ETA: eta, rows.CASES: weights / weights.mean()}
    numbers = {rows.SIGMA2: dispersion, rows.N: len(eta), rows.P: data.x.shape[1] + 1}
    given = {node: np.reshape(values, (-1, 1)).astype(float) for node, values in (columns | numbers).items()}
    return weights * evaluate([family.link_formulas.in_eta(formula)], given)[0][:, 0]


def best_intercept(family: Family, data: Data, offset: np.ndarray) -> float:
    """The root of the score with the rest of eta held at `offset`, by Fisher scoring, or NaN if there is none.

    A family whose score depends on its dispersion takes that as 1.
    """
    mean = np.full((1, 1), np.average(data.y, weights=data.weights))
    start = evaluate([expanded(family.link_formulas.eta)], {rows.MU: mean})[0].item()
    intercept = start - np.average(offset, weights=data.weights)
    largest = abs(start) / 2 or np.inf if family.link_formulas.relative else 1.0
    for _ in range(1000):
        score, weight = (by_row(family, each, data, intercept + offset, 1.0) for each in (family.score, family.weight))
        with np.errstate(all="ignore"):
            step = np.clip(score.sum() / weight.sum(), -largest, largest)
        intercept += step
        if not abs(step) > 1e-12 * (abs(intercept) + abs(start) + np.abs(offset).max()):
            return float(intercept)
    return np.nan
