"""A model at one n and rho. Cells that differ only in sigma2 share a design, and so share their draws."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ridgedist import transforms
from ridgedist.formula.evaluate import evaluate, evaluate_number
from ridgedist.formula.tree import Node, symbol
from ridgedist.kernels.laws import Law
from ridgedist.kernels.layout import LANES, pieces
from ridgedist.models import errors
from ridgedist.models.coefficients import eigenvector_weights
from ridgedist.models.model import Model
from ridgedist.models.predictors import outlying_rows
from ridgedist.models.restriction import shortest_solution, solutions
from ridgedist.models.streams import Streams

CellKey = tuple[Any, ...]  # the model's name, then a value for each of the grid's factors

_NUMBERS_AT_ONCE = 2**21  # sets the sizes of blocks and slabs, and so what a seed draws


class Cell(NamedTuple):
    """What tells a cell from the others that share its design."""

    key: CellKey
    error_variance: float  # or a family's dispersion
    x_scale: float
    beta_scale: float = 1.0  # from signal_to_noise


@dataclass(frozen=True)
class Design:
    model: Model
    n: int
    rho: float  # 0 where the predictors do not use it
    seed: int

    def __reduce__(self) -> tuple[type, tuple]:
        return Design, (self.model, self.n, self.rho, self.seed)

    @cached_property
    def streams(self) -> Streams:
        return Streams(self.seed, self.n, self.rho, self.model)

    # The regression that is fitted.

    @property
    def order(self) -> int:
        return len(self.model.difference) - 1

    @property
    def rows(self) -> int:
        """After differencing."""
        return self.n - self.order

    @property
    def centred(self) -> bool:
        """Whether a free intercept is fitted. Differencing removes an intercept by itself."""
        return self.model.intercept and not self.order

    @property
    def space(self) -> transforms.Subspace:
        return solutions(self.model.p, self.model.restriction)

    @property
    def free(self) -> int:
        """The number of free coefficients."""
        return self.space.basis.shape[1] if self.model.restriction else self.model.p

    @cached_property
    def is_wide(self) -> bool:
        """Whether there are enough of them to fit every row. A design with n = 0 stands for those that are not."""
        return self.n > 0 and self.rows - self.centred <= self.free

    @cached_property
    def p(self) -> int:
        """The length of the spectrum, which is the rank of X."""
        if not self.is_wide:
            return self.free
        if self.model.redraw or self.model.predictors.is_normal:
            return self.rows - self.centred
        from ridgedist.models.rows import fixed_rank

        return fixed_rank(self)

    @property
    def has_residuals(self) -> bool:
        return not self.is_wide or self.p < self.rows - self.centred

    @cached_property
    def df(self) -> float | None:
        """The divisor of the residual sum of squares, or None where it differs with X."""
        if not self.has_residuals:
            return 0
        if self.model.df is not None:
            return divisor(self.model.df, self.rows, self.p)
        return None if self.order else self.n - self.centred - self.p

    # The truth.

    @cached_property
    def beta(self) -> np.ndarray | None:
        """(drawn columns, 1), where the model lists it."""
        given = self.model.coefficients
        return np.array(given)[:, None] if isinstance(given, tuple) else None

    @cached_property
    def eigenvector_weights(self) -> np.ndarray | None:
        return eigenvector_weights(self.model.coefficients, self.eigenvectors)

    @property
    def eigenvectors(self) -> int:
        """How many beta can follow: those of the drawn columns' non-zero eigenvalues, before any differencing."""
        model = self.model
        if not self.is_wide:
            return model.drawn_columns
        if self.order or model.shrunk_intercept:
            return min(self.n - (model.intercept or model.shrunk_intercept), model.drawn_columns)
        return self.p

    def origin(self, beta: np.ndarray) -> np.ndarray:
        """The shortest vector that meets the restriction. `beta` is (predictors, batch)."""
        return shortest_solution(self.model.p, self.model.restriction, beta)

    def outside(self, beta: np.ndarray) -> np.ndarray:
        """The part of beta that the restriction rules out."""
        return beta - self.space.origin[:, None] - self.space.basis @ (self.space.basis.T @ beta)

    @cached_property
    def restriction_may_be_violated(self) -> bool:
        if self.model.restriction is None or self.model.restriction.r is None:
            return False
        return self.beta is None or bool(np.abs(self.outside(self.beta)).max() > 1e-13 * np.abs(self.beta).max())

    def smooth(self) -> np.ndarray:
        """f at u_i = (i - 0.5) / n."""
        if self.model.smooth is None:
            return np.zeros(self.n)
        values = np.empty(self.n)
        for start, stop in pieces(0, self.n, 2**15):  # each step of the formula holds an array of this size
            u = (np.arange(start, stop) + 0.5) / self.n
            values[start:stop] = evaluate([self.model.smooth], {symbol("u"): u[None]})[0][0]
        return values

    # The law of the data.

    @cached_property
    def law(self) -> Law:
        law, outliers = self.model.errors.law(self.n), self.model.x_outliers
        if outliers is None:
            return law
        return law._replace(x_outliers=float(outlying_rows(outliers.fraction, self.n)), x_outlier_scale=outliers.scale)

    @property
    def has_normal_errors(self) -> bool:
        return isinstance(self.model.errors, errors.Normal)

    @property
    def is_linear_in_errors(self) -> bool:
        """Whether y is a multiple of X beta plus a multiple of the errors, as every shortcut takes it to be."""
        return self.model.family is None and not self.model.shrunk_intercept

    @cached_property
    def has_wishart_products(self) -> bool:
        """Whether X'X is Wishart and independent of the errors, so that X need not be drawn."""
        model = self.model
        has_mean = not model.intercept and model.predictors.has_mean
        has_plain_rows = model.redraw and model.predictors.is_normal and not (has_mean or model.x_outliers)
        return self.is_linear_in_errors and has_plain_rows and not self.order and not model.errors.uses_x

    @cached_property
    def has_spiked_rows(self) -> bool:
        """Whether XX' is three outer products plus a Wishart matrix of full rank, so that X need not be drawn."""
        model = self.model
        has_room = model.p - 3 >= self.rows - self.centred
        return self.has_wishart_products and model.predictors.is_spiked and model.scale == "none" and has_room

    @property
    def loss_may_have_no_mean(self) -> bool:
        """Through errors with no variance, or through a redrawn X that comes too near a singular one too often."""
        residual_df = self.rows - self.centred - self.free
        is_near_square = self.model.redraw and self.model.family is None and abs(residual_df) <= 1
        return self.model.errors.moments <= 2 or is_near_square

    # How replications are grouped.

    @cached_property
    def numbers_drawn(self) -> int:
        """Roughly how many variates a replication takes."""
        p = self.model.p
        if self.is_wide and self.model.redraw:
            return self.n**2 // 2 if self.has_spiked_rows else self.n * (p + 1)
        if self.model.redraw and not self.has_wishart_products:
            return self.n * (p + 1)
        return (p * p // 2 if self.model.redraw else p) + (self.n if self._draws_rows else 0)

    @property
    def _draws_rows(self) -> bool:
        has_plain_errors = self.is_linear_in_errors and self.has_normal_errors and not self.order
        return not has_plain_errors or (self.model.redraw and not self.has_wishart_products)

    @cached_property
    def slab(self) -> int:
        """How many replications' rows are held at once."""
        if self.is_wide:
            return min(self.piece, _power_of_two(_NUMBERS_AT_ONCE // (4 * self.n * self.model.p)))
        most = 1024 if self.is_linear_in_errors else 4096
        return min(most, _power_of_two(_NUMBERS_AT_ONCE // (self.n * (self.model.p + 1))))

    @cached_property
    def piece(self) -> int:
        """In a wide design, how many replications' n by n matrices are held at once."""
        return max(LANES, min(1024, _power_of_two(_NUMBERS_AT_ONCE // (16 * self.n**2))))

    def slabs(self, part: slice) -> list[slice]:
        return [slice(*piece) for piece in pieces(part.start, part.stop, self.slab)]

    @cached_property
    def block(self) -> int:
        """How many replications share a stream: few enough for the cache and for frequent checkpoints."""
        columns = self.model.p + 1
        if self.is_wide:
            size = min(4096, _power_of_two(_NUMBERS_AT_ONCE // self.n**2))
            return max(self.piece, size if self.has_spiked_rows or not self.model.redraw else min(size, 64 * self.slab))
        size = min(16384, _power_of_two(_NUMBERS_AT_ONCE // (columns**2 if self.model.redraw else 4 * columns)))
        if self._draws_rows:
            size = min(size, _power_of_two(_NUMBERS_AT_ONCE // (self.n * columns)))
        return max(LANES, size)


@lru_cache(maxsize=1024)
def divisor(formula: Node, n: int, p: int) -> float:
    """The value of a model's `df`."""
    return evaluate_number(formula, n=n, p=p)


def _power_of_two(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)
