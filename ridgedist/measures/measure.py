"""What a measure is: a formula for each replication, and a way to finish its summary into result variables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.definition import Estimator
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, combine, mapped, total
from ridgedist.moments import COUNT, MEAN, NARROW, standard_error

# What can be `derived`.
ERRORS, OUTSIDE_LOSS, TEST_ERROR, VARIANCES = "errors", "outside_loss", "test_error", "variances"


def derived(name: str, argument: Node, axis: Axis = Axis.NONE) -> Node:
    """A value that a simulation works out from the argument with NumPy, since it needs more than the spectrum."""
    return Node("derived", name, (argument,), axis)


def rounding_in(coefficients: Node) -> Node:
    """A bound on what the trip through the eigenbasis adds to each."""
    return total(coefficients**2) ** 0.5 * 1e-12


class Subject(NamedTuple):
    """What a measure's formula is about."""

    estimator: Estimator
    has_outside: bool  # whether a part of beta is at right angles to every eigenvector. See `spectrum.OUTSIDE`
    by_shortcut: bool = True  # if so, lam is that of X'X. If not, see `spectrum.FITTED_VECTORS`
    is_wide: bool = False  # if so, formulas have no eigenvectors
    s2_is_known: bool = False  # as in the logistic family, where it is 1
    is_differenced: bool = False  # if so, the elements of alpha are correlated

    @property
    def shrink(self) -> Node | None:
        """The factor on each element of alpha, also where the rule gives one for all."""
        shrink = self.estimator.shrink
        return shrink + spectrum.LAM * 0 if shrink is not None and shrink.axis is Axis.NONE else shrink

    @property
    def true_beta(self) -> Node:
        """A coefficient of 0 is exactly 0, although it comes back from the eigenbasis."""
        beta = spectrum.coefficients(spectrum.TRUE_ALPHA)
        if self.has_outside:
            beta += spectrum.OUTSIDE
        return beta * mapped(Op.LESS, rounding_in(beta), mapped(Op.ABS, beta))

    @property
    def nan_if_failed(self) -> Node:
        """0 in the replications that count for the MSE."""
        return self.loss * 0

    @property
    def error(self) -> Node:
        """The estimate less the truth, in the eigenbasis."""
        return self.estimator.estimate - spectrum.TRUE_ALPHA

    @property
    def loss(self) -> Node:
        return self.with_outside(total(self.error**2))

    @property
    def coefficient_errors(self) -> Node:
        if self.is_wide:
            return derived(ERRORS, self.estimator.estimate, Axis.PREDICTOR)
        inside = combine(spectrum.VECTORS, self.error)
        return inside - spectrum.OUTSIDE if self.has_outside else inside

    @property
    def test_error(self) -> Node:
        return derived(TEST_ERROR, self.estimator.estimate if self.is_wide else self.coefficient_errors)

    def with_outside(self, squared_error: Node) -> Node:
        """From a squared error within the eigenvectors' span to the whole one."""
        if self.is_wide and self.estimator.shrink is None:  # a function's coefficients can leave that span
            return squared_error + derived(OUTSIDE_LOSS, self.estimator.estimate)
        return squared_error + spectrum.OUTSIDE_LOSS if self.has_outside else squared_error


# From the summary (cell, estimator, component, field) and the MSE of the same replications, to variables by name.
Finish = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]


class Tail(Flag):
    """What can give a measure a heavy upper tail, and so even an infinite mean."""

    NONE = 0
    ERRORS = auto()  # it grows as the square of an outlier in y
    FEW_DF = auto()  # it grows as 1 / min(lam), which is large when few residual degrees of freedom are left


@dataclass(frozen=True)
class Measure:
    name: str
    formula: Callable[[Subject], Node]
    variables: Mapping[str, str] = field(compare=False)  # the result variables that it gives, with their long names
    per_coefficient: bool = False
    fields: int = NARROW  # of its summary
    further: Finish | None = None  # gives any variables that are not its mean and the mean's standard error
    tail: Tail = Tail.NONE

    @property
    def mean_name(self) -> str:
        """The variable that holds its mean: the one of its own name, or else its first."""
        return self.name if self.name in self.variables else next(iter(self.variables), "mse")

    def finish(self, summary: np.ndarray, mse: np.ndarray) -> dict[str, np.ndarray]:
        own = summary if self.per_coefficient else summary[:, :, 0]
        mean = np.where(own[..., COUNT] > 0, own[..., MEAN], np.nan)
        found = {self.mean_name: mean, f"{self.mean_name}_se": standard_error(own)}
        if self.further:
            found |= self.further(summary, mse)
        return {name: found[name] for name in self.variables}
