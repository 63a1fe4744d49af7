"""The laws of the errors, each with variance 1 (in the clean rows, or on average) if it has one.

A new law is a class here with a `draw`. The commonest laws are drawn inside a kernel instead, as `law` tells it.
"""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct

from ridgedist.kernels.laws import Law
from ridgedist.models.generators import arguments, generate
from ridgedist.models.predictors import outlying_rows
from ridgedist.usercode.loading import UserFunction


class Errors(Struct, frozen=True, tag_field="kind"):
    is_white: ClassVar[bool] = True  # E[e e'] = I
    is_compiled: ClassVar[bool] = True  # whether `law` describes it, rather than `draw`

    @property
    def uses_x(self) -> bool:
        return False

    @property
    def natural_variance(self) -> float:
        """Of the law as textbooks give it, which `standardise = false` asks for."""
        return 1.0

    def draw(self, rng: np.random.Generator, count: int, n: int, x: np.ndarray | None) -> np.ndarray:
        """(count, n). Fewer replications must give the first of the same numbers. x is given if it `uses_x`."""
        raise NotImplementedError

    @property
    def moments(self) -> float:
        """The order from which the law's moments are infinite."""
        return np.inf

    def law(self, n: int) -> Law:
        return Law()

    def mean(self, n: int) -> float:
        return 0.0

    def mean_square(self, n: int) -> float:
        return 1.0

    def quadratic(self, w: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        """E[(w'e)^2] for weights w (n, ...), given the standardised first predictor z, which broadcasts."""
        return (w * w).sum(axis=0)


class Normal(Errors, frozen=True, tag="normal"):
    pass


class StudentT(Errors, frozen=True, tag="t"):
    df: Annotated[float, Meta(ge=0.05)]  # with fewer, an error's square can overflow

    @property
    def natural_variance(self) -> float:
        return self.df / (self.df - 2) if self.df > 2 else 1.0

    @property
    def moments(self) -> float:
        return self.df

    def law(self, n: int) -> Law:
        return Law(t_df=self.df)


class Cauchy(Errors, frozen=True, tag="cauchy"):
    @property
    def moments(self) -> float:
        return 1.0

    def law(self, n: int) -> Law:
        return Law(t_df=1.0)


class Laplace(Errors, frozen=True, tag="laplace"):
    is_compiled: ClassVar[bool] = False

    @property
    def natural_variance(self) -> float:
        return 2.0

    def draw(self, rng: np.random.Generator, count: int, n: int, x: np.ndarray | None) -> np.ndarray:
        pairs = rng.standard_exponential((count, 2, n))
        return (pairs[:, 0] - pairs[:, 1]) * 0.5**0.5


class Skewed(Errors, frozen=True, tag="skewed"):
    """A centred gamma law. Skewness 2 is the exponential."""

    skewness: Annotated[float, Meta(ge=-100, le=100)] = 2.0

    @property
    def natural_variance(self) -> float:
        return 4 / self.skewness**2 if abs(self.skewness) > 1e-6 else 1.0

    def law(self, n: int) -> Law:
        return Law(skewness=self.skewness if abs(self.skewness) > 1e-6 else 0.0)


class Contaminated(Errors, frozen=True, tag="contaminated"):
    """Normal, but with mean `shift` and standard deviation `scale` in a fraction of the rows."""

    is_white: ClassVar[bool] = False

    fraction: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    scale: Annotated[float, Meta(ge=0)] = 10.0
    shift: float = 0.0

    def law(self, n: int) -> Law:
        rows = float(outlying_rows(self.fraction, n))
        return Law(outliers=rows, outlier_scale=self.scale, outlier_shift=self.shift)

    def mean(self, n: int) -> float:
        return outlying_rows(self.fraction, n) / n * self.shift

    def mean_square(self, n: int) -> float:
        return 1 + outlying_rows(self.fraction, n) / n * (self.scale**2 + self.shift**2 - 1)

    def quadratic(self, w: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        n = len(w)
        rows = outlying_rows(self.fraction, n)
        shared = self.shift**2 * rows * (rows - 1) / (n * (n - 1))
        return (self.mean_square(n) - shared) * (w * w).sum(axis=0) + shared * w.sum(axis=0) ** 2


class Heteroscedastic(Errors, frozen=True, tag="heteroscedastic"):
    """Normal, with variance 1 - strength + strength z^2."""

    is_white: ClassVar[bool] = False

    strength: Annotated[float, Meta(ge=0, le=1)] = 0.5

    @property
    def uses_x(self) -> bool:
        return self.strength > 0

    def law(self, n: int) -> Law:
        return Law(strength=self.strength)

    def variances(self, z: np.ndarray) -> np.ndarray:
        return 1 - self.strength + self.strength * z * z

    def quadratic(self, w: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        assert z is not None
        return (w * w * self.variances(z)).sum(axis=0)


class Autoregressive(Errors, frozen=True, tag="ar1"):
    is_white: ClassVar[bool] = False

    phi: Annotated[float, Meta(gt=-1, lt=1)]

    @property
    def natural_variance(self) -> float:
        return 1 / (1 - self.phi**2)

    def law(self, n: int) -> Law:
        return Law(phi=self.phi)

    def quadratic(self, w: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        n = len(w)
        lagged = np.fft.irfft(np.abs(np.fft.rfft(w, 2 * n, axis=0)) ** 2, axis=0)[:n]
        return 2 * np.tensordot(self.phi ** np.arange(n), lagged, 1) - lagged[0]


class FromFunction(Errors, frozen=True, tag="function"):
    """A user's own law, which is multiplied by sigma as it is."""

    is_white: ClassVar[bool] = False
    is_compiled: ClassVar[bool] = False

    function: UserFunction
    tail_index: Annotated[float, Meta(gt=0)] | None = None

    @property
    def uses_x(self) -> bool:
        return "X" in arguments(self.function, ("n", "X"))

    @property
    def moments(self) -> float:
        return self.tail_index or np.inf

    def draw(self, rng: np.random.Generator, count: int, n: int, x: np.ndarray | None) -> np.ndarray:
        errors = np.empty((count, n))
        for i in range(count):
            errors[i] = generate(self.function, rng, (n,), {"n": n, "X": None if x is None else x[i % len(x)].copy()})
        return errors

    def mean_square(self, n: int) -> float:
        return np.nan

    def quadratic(self, w: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        return np.full(w.shape[1:], np.nan)


KINDS = tuple(Errors.__subclasses__())
