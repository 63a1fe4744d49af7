"""The kinds of base fit. A new one is a class here: its fields are the keys of `[fits.NAME]`, and `fit` does the work.

The iterative fits need the compiled loop, which is imported only when one of them runs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct, msgpack

from ridgedist import spectrum, transforms
from ridgedist.errors import InputError
from ridgedist.fits import least_squares
from ridgedist.fits.interface import DataSets, Fitted
from ridgedist.fits.spectra import spectrum_values
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.tree import Node
from ridgedist.models.restriction import Restriction, shortest_solution, solutions
from ridgedist.usercode.loading import UserFunction

if TYPE_CHECKING:
    from ridgedist.models.families import Family

Matrix = tuple[tuple[float, ...], ...]
Constant = Annotated[float, Meta(ge=0.1, le=1e6)]


class Problem:
    """A batch of data sets to fit. Each base fit is computed once, whatever else builds on it."""

    def __init__(
        self,
        data: Callable[[], DataSets],  # called only if the rows are needed
        family: Family | None = None,
        regression: least_squares.Regression | None = None,  # if it is known without the rows
        true_beta: np.ndarray | None = None,  # (predictor, batch or 1), in a simulation
        prior_errors: Callable[[int], np.ndarray] | None = None,  # (row, batch), with the errors' variance
        by_equivariance: Callable[[BaseFit], Fitted] | None = None,  # gives the fits that have it, without the rows
    ) -> None:
        self._data, self._regression, self._by_equivariance = data, regression, by_equivariance
        self.family, self.true_beta, self.prior_errors = family, true_beta, prior_errors
        self.wanted = slice(None)  # a slow fit may leave out the other data sets
        self._fitted: dict[BaseFit, Fitted] = {}

    @cached_property
    def data(self) -> DataSets:
        return self._data()

    @cached_property
    def regression(self) -> least_squares.Regression:
        return self._regression or least_squares.condense(self.data)

    def fitted(self, base: BaseFit) -> Fitted:
        if base not in self._fitted:
            self._fitted[base] = (
                self._by_equivariance(base) if base.is_equivariant and self._by_equivariance else base.fit(self)
            )
        return self._fitted[base]


class BaseFit(Struct, frozen=True, tag_field="kind"):
    is_linear: ClassVar[bool] = False  # in y. Such a fit needs only cross products, and has an exact risk
    minimises_rss: ClassVar[bool] = False  # of the data's own rows, so that leave-one-out errors have a closed form
    is_restricted: ClassVar[bool] = False
    is_robust: ClassVar[bool] = False
    is_equivariant: ClassVar[bool] = False  # its fit of X beta + sigma e is beta plus sigma times its fit of e
    families: ClassVar[tuple[str, ...] | None] = ("normal",)  # those that it serves; None for all
    steps: ClassVar[int] = 10  # roughly how many passes over the rows it takes

    def fit(self, problem: Problem) -> Fitted:
        raise NotImplementedError

    def check(self, p: int) -> None:
        """Raise InputError unless it suits p coefficients."""

    def free_directions(self, p: int) -> np.ndarray | None:
        """(p, free), orthonormal, if it `is_restricted`."""
        return None

    @property
    def fingerprint(self) -> str:
        return blake2b(msgpack.encode(self, enc_hook=lambda value: value.digest), digest_size=8).hexdigest()


class LeastSquares(BaseFit, frozen=True, tag="least-squares"):
    is_linear: ClassVar[bool] = True
    minimises_rss: ClassVar[bool] = True

    def fit(self, problem: Problem) -> Fitted:
        return least_squares.least_squares(problem.regression)


class Restricted(BaseFit, frozen=True, tag="restricted"):
    """Least squares under R beta = r. A simulation may leave out r, which is then the true R beta."""

    is_linear: ClassVar[bool] = True
    minimises_rss: ClassVar[bool] = True
    is_restricted: ClassVar[bool] = True

    R: Matrix
    r: tuple[float, ...] | None = None

    def check(self, p: int) -> None:
        self.free_directions(p)

    def free_directions(self, p: int) -> np.ndarray:
        return solutions(p, Restriction(self.R, self.r)).basis

    def fit(self, problem: Problem) -> Fitted:
        p, restriction = len(problem.regression.x), Restriction(self.R, self.r)
        origin = shortest_solution(p, restriction, problem.true_beta)
        return least_squares.restricted(problem.regression, self.free_directions(p), origin)


class Mixed(BaseFit, frozen=True, tag="mixed"):
    """Theil and Goldberger's (1961) estimator, for r = R beta + bias + u, where Cov(u) is sigma^2 times `covariance`.

    A simulation draws r anew in each replication. Real data give it.
    """

    is_linear: ClassVar[bool] = True

    R: Matrix
    covariance: Matrix
    bias: tuple[float, ...] | float = 0.0
    r: tuple[float, ...] | None = None

    def check(self, p: int) -> None:
        rows = len(transforms.restriction_arrays(p, self.R, self.r)[0])
        if len(self.covariance) != rows:
            raise InputError(f"covariance must be {rows} by {rows}, with a row and a column for each row of R")
        transforms.check_covariance(self.covariance)
        if np.ndim(self.bias) and np.size(self.bias) != rows:
            raise InputError(f"bias must be a list with one number for each of the {rows} rows of R")

    def fit(self, problem: Problem) -> Fitted:
        matrix, whiten = np.array(self.R), np.linalg.inv(np.linalg.cholesky(self.covariance))
        if self.r is None:
            assert problem.true_beta is not None and problem.prior_errors is not None
            mean = matrix @ problem.true_beta + np.reshape(self.bias, (-1, 1))
            prior_y = whiten @ mean + problem.prior_errors(len(matrix))
        else:
            prior_y = whiten @ np.array(self.r)[:, None]
        return least_squares.mixed(problem.regression, whiten @ matrix, prior_y)


class Huber(BaseFit, frozen=True, tag="huber"):
    is_robust: ClassVar[bool] = True
    is_equivariant: ClassVar[bool] = True

    c: Constant = 1.345

    def fit(self, problem: Problem) -> Fitted:
        from ridgedist.fits.robust import huber

        return huber(problem.data, self.c)


class Bisquare(BaseFit, frozen=True, tag="bisquare"):
    is_robust: ClassVar[bool] = True
    is_equivariant: ClassVar[bool] = True

    c: Constant = 4.685

    def fit(self, problem: Problem) -> Fitted:
        from ridgedist.fits.robust import bisquare

        return bisquare(problem.data, self.c)


class MM(BaseFit, frozen=True, tag="mm"):
    steps: ClassVar[int] = 1000
    is_robust: ClassVar[bool] = True
    is_equivariant: ClassVar[bool] = True

    c: Constant = 4.685

    def fit(self, problem: Problem) -> Fitted:
        from ridgedist.fits.robust import mm

        return mm(problem.data, self.c)


class Likelihood(BaseFit, frozen=True, tag="likelihood"):
    """Maximum likelihood in a family other than the normal."""

    families: ClassVar[tuple[str, ...] | None] = None

    def fit(self, problem: Problem) -> Fitted:
        from ridgedist.fits.likelihood import maximise

        assert problem.family is not None
        return maximise(problem.family, problem.data)


class Firth(BaseFit, frozen=True, tag="firth"):
    families: ClassVar[tuple[str, ...] | None] = ("logistic",)

    def fit(self, problem: Problem) -> Fitted:
        from ridgedist.fits.likelihood import maximise

        assert problem.family is not None
        return maximise(problem.family, problem.data, firth=True)


class Penalised(BaseFit, frozen=True, tag="penalised"):
    """The maximum of the log-likelihood less k/2 times the squared slopes, with k from the spectrum of `pilot`."""

    families: ClassVar[tuple[str, ...] | None] = None

    k: Node
    pilot: BaseFit

    def fit(self, problem: Problem) -> Fitted:
        from ridgedist.fits.likelihood import maximise

        assert problem.family is not None
        data, (_, p, n) = problem.data, problem.data.x.shape
        given, pilot = spectrum.sizes(n, p, p, data.intercept), None
        if not self.k.inputs <= {node.value for node in given}:
            pilot = problem.fitted(self.pilot)
            given = spectrum_values(pilot, n, data.intercept, with_vectors="vectors" in self.k.inputs)
        k = np.broadcast_to(evaluate([self.k], given)[0][0], len(data.y))
        usable = k >= 0
        fitted = maximise(problem.family, data, penalty=np.where(usable, np.minimum(k, 1e100), 1.0))
        failure = fitted.failure if pilot is None else np.where(pilot.failure, pilot.failure, fitted.failure)
        # A k that is negative or undefined is the rule's own failure, so it gives NaN and no cause.
        return replace(fitted, coefficients=np.where(usable, fitted.coefficients, np.nan), failure=failure, penalty=k)


class FromFunction(BaseFit, frozen=True, tag="function"):
    """A user's function of one X and y, which gives a coefficient for each column, and perhaps s2 after them."""

    steps: ClassVar[int] = 10_000

    function: UserFunction
    robust: bool = False

    @property
    def is_robust(self) -> bool:  # type: ignore[override]
        return self.robust

    def fit(self, problem: Problem) -> Fitted:
        from ridgedist.fits.functions import by_function

        return by_function(self.function, self.robust, problem.data, problem.fitted(LeastSquares()), problem.wanted)


# Those that `[fits.NAME]` can ask for. A family or a definition implies the others.
KINDS = tuple(kind for kind in BaseFit.__subclasses__() if kind not in (Likelihood, Penalised))
