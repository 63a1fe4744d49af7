"""A model at one n and rho. Cells that differ only in sigma2 share a design, and so share their draws."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from hashlib import blake2b

import msgspec
import numpy as np

from ridgedist import transforms
from ridgedist.formula.evaluate import evaluate, evaluate_number
from ridgedist.formula.tree import Node, symbol
from ridgedist.kernels.laws import Law
from ridgedist.kernels.layout import LANES, pieces
from ridgedist.models import errors as noise
from ridgedist.models.model import Model, Restriction
from ridgedist.models.predictors import outlying_rows

PILOT = 2**32 - 1  # the block on which a cell's best fixed k is chosen; no study reaches it


class Stream(IntEnum):
    MAIN = 0
    ERRORS = 1
    BETA = 2
    FIXED_X = 3
    SIDE = 4  # for rows that a shortcut did not draw


@dataclass(frozen=True)
class Design:
    model: Model
    n: int
    rho: float  # 0 where the predictors do not use it
    seed: int

    def __reduce__(self) -> tuple[type, tuple]:
        return Design, (self.model, self.n, self.rho, self.seed)

    def _stream(self, stream: Stream, block: int, part: int) -> np.random.SFC64:
        """It depends only on the seed, on what defines X, and on the block's number."""
        return np.random.SFC64(np.random.SeedSequence(np.array((*self._entropy, stream, block, part), dtype=np.uint32)))

    def rng(self, stream: Stream, block: int = 0) -> np.random.Generator:
        return np.random.Generator(self._stream(stream, block, 0))

    def bits(self, stream: Stream, block: int, part: int = 0) -> np.ndarray:
        """A stream, as the kernels take it."""
        return self._stream(stream, block, part).state["state"]["state"]

    @cached_property
    def _entropy(self) -> list[int]:
        values = msgspec.msgpack.encode((str(self.seed), self.n, self.rho, self.model.p, self.model.predictors))
        return np.frombuffer(blake2b(values, digest_size=16).digest(), dtype="<u4").tolist()

    @property
    def order(self) -> int:
        return len(self.model.difference) - 1

    @property
    def rows(self) -> int:
        """Of the reduced regression."""
        return self.n - self.order

    @property
    def centred(self) -> bool:
        """Whether the reduced regression is centred. Differencing removes an intercept by itself."""
        return self.model.intercept and not self.order

    @property
    def space(self) -> transforms.Subspace:
        return solutions(self.model.p, self.model.restriction)

    @property
    def p(self) -> int:
        """The number of free coefficients."""
        return self.space.basis.shape[1]

    @cached_property
    def df(self) -> float | None:
        """The divisor of the residual sum of squares, or None where it differs with X."""
        if self.model.df is not None:
            return _divisor(self.model.df, self.rows, self.p)
        return None if self.order else self.n - self.centred - self.p

    @cached_property
    def beta(self) -> np.ndarray | None:
        """(predictors, 1), where it does not depend on a draw."""
        given = self.model.coefficients
        return None if isinstance(given, str) else np.array(given)[:, None]

    @property
    def eigenvector(self) -> int | None:
        """Where beta is an eigenvector of X'X, its place, counting from the largest."""
        return {"largest-eigenvector": 0, "smallest-eigenvector": -1}.get(self.model.coefficients)  # type: ignore[arg-type]

    def origin(self, beta: np.ndarray) -> np.ndarray:
        """The shortest vector that meets the restriction. `beta` is (predictors, batch)."""
        restriction, basis = self.model.restriction, self.space.basis
        if restriction is None or restriction.r is not None:
            return self.space.origin[:, None]
        return beta - basis @ (basis.T @ beta)

    def outside(self, beta: np.ndarray) -> np.ndarray:
        """The part of beta that the restriction rules out."""
        return beta - self.space.origin[:, None] - self.space.basis @ (self.space.basis.T @ beta)

    @cached_property
    def is_false(self) -> bool:
        """Whether beta can break the restriction."""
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

    @cached_property
    def law(self) -> Law:
        law, outliers = self.model.errors.law(self.n), self.model.x_outliers
        if outliers is None:
            return law
        return law._replace(x_outliers=float(outlying_rows(outliers.fraction, self.n)), x_outlier_scale=outliers.scale)

    @property
    def is_normal(self) -> bool:
        return isinstance(self.model.errors, noise.Normal)

    @cached_property
    def is_wishart(self) -> bool:
        """Whether X'X is Wishart and independent of the errors, so that X need not be drawn."""
        model = self.model
        has_mean = not model.intercept and model.predictors.has_mean
        return model.redraw and not (self.order or has_mean or model.x_outliers or self.law.strength)

    @cached_property
    def numbers_drawn(self) -> int:
        """Roughly how many variates a replication takes."""
        p = self.model.p
        if self.model.redraw and not self.is_wishart:
            return self.n * (p + 1)
        return (p * p // 2 if self.model.redraw else p) + (0 if self.is_normal and not self.order else self.n)

    @cached_property
    def slab(self) -> int:
        """How many replications' rows are held at once."""
        return min(1024, _power_of_two(2**21 // (self.n * (self.model.p + 1))))

    @cached_property
    def block(self) -> int:
        """How many replications share a stream: few enough for the cache and for frequent checkpoints."""
        columns = self.model.p + 1
        size = min(16384, _power_of_two(2**21 // (columns**2 if self.model.redraw else 4 * columns)))
        draws_rows = self.order or not self.is_normal or (self.model.redraw and not self.is_wishart)
        return max(LANES, min(size, _power_of_two(2**21 // (self.n * columns))) if draws_rows else size)


@lru_cache(maxsize=256)
def solutions(p: int, restriction: Restriction | None) -> transforms.Subspace:
    return transforms.subspace(p, restriction.R, restriction.r) if restriction else transforms.subspace(p, None)


@lru_cache(maxsize=1024)
def _divisor(formula: Node, n: int, p: int) -> float:
    return evaluate_number(formula, n=n, p=p)


def _power_of_two(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)
