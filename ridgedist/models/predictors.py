"""The designs for X.

A new design is a class here. It gives `covariance_at` if its rows are normal, so that the shortcuts apply, and
otherwise `draw`.
"""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct

from ridgedist import transforms
from ridgedist.errors import InputError
from ridgedist.models.generators import arguments, generate
from ridgedist.usercode.loading import UserFunction


class Predictors(Struct, frozen=True, tag_field="kind"):
    is_normal: ClassVar[bool] = True

    @property
    def uses_rho(self) -> bool:
        return True

    @property
    def columns(self) -> int | None:
        """The number of predictors, where the design settles it."""
        return None

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
        """One X (n, p), for a design that is not normal."""
        raise NotImplementedError

    def means(self, p: int) -> np.ndarray:
        return np.zeros(p)

    @property
    def has_mean(self) -> bool:
        return any(getattr(self, "mean", None) or ())


class Equicorrelated(Predictors, frozen=True, tag="equicorrelated"):
    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        return (1 - rho) * np.eye(p) + rho


class McDonaldGalarneau(Predictors, frozen=True, tag="mcdonald-galarneau"):
    """x_j = sqrt(1 - rho^2) z_j + rho z_(p+1)."""

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        return Equicorrelated().covariance_at(p, rho**2)


class McDonaldGalarneauLast(Predictors, frozen=True, tag="mcdonald-galarneau-last"):
    """x_j = sqrt(1 - rho^2) z_j + rho z_p: Iguernane's eq. 15."""

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        loadings = np.sqrt(1 - rho**2) * np.eye(p)
        loadings[:, -1] += rho
        return loadings @ loadings.T


class Toeplitz(Predictors, frozen=True, tag="toeplitz"):
    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        return rho ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))


class Normal(Predictors, frozen=True, tag="normal"):
    uses_rho: ClassVar[bool] = False

    covariance: Annotated[tuple[tuple[float, ...], ...], Meta(min_length=1)]
    mean: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        p = len(self.covariance)
        transforms.check_covariance(self.covariance)
        if self.mean is not None and len(self.mean) != p:
            raise InputError(f"mean has {len(self.mean)} numbers, but covariance has {p} rows")

    @property
    def columns(self) -> int:
        return len(self.covariance)

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        return np.array(self.covariance)

    def means(self, p: int) -> np.ndarray:
        return np.array(self.mean or (0.0,) * p)


class Given(Predictors, frozen=True, tag="file"):
    """A user's own X. It holds the numbers, so that workers need no file."""

    is_normal: ClassVar[bool] = False
    uses_rho: ClassVar[bool] = False

    rows: int
    values: bytes

    @property
    def x(self) -> np.ndarray:
        return np.frombuffer(self.values, dtype="<f8").reshape(self.rows, -1)

    @property
    def columns(self) -> int:
        return self.x.shape[1]


class FromFunction(Predictors, frozen=True, tag="function"):
    is_normal: ClassVar[bool] = False

    function: UserFunction

    @property
    def uses_rho(self) -> bool:
        return "rho" in arguments(self.function, ("n", "p", "rho"))

    def draw(self, rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
        return generate(self.function, rng, (n, p), {"n": n, "p": p, "rho": rho})


class Outliers(Struct, frozen=True):
    """In a fraction of the rows, chosen at random, the predictors lie `scale` times as far from their mean."""

    fraction: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    scale: Annotated[float, Meta(gt=0, le=1e4)] = 10.0


def outlying_rows(fraction: float, n: int) -> int:
    return int(fraction * n + 0.5)


KINDS = tuple(Predictors.__subclasses__())
