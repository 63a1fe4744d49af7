"""The designs for X.

A new design is a class here. It gives `covariance_at` if its rows are normal, so that the shortcuts apply, and
otherwise `draw`. To serve a large p, it also overrides the methods that would form that p by p matrix.
"""

from functools import lru_cache
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct

from ridgedist import transforms
from ridgedist.errors import InputError
from ridgedist.models.generators import arguments, generate
from ridgedist.usercode.loading import UserFunction


class Predictors(Struct, frozen=True, tag_field="kind"):
    is_normal: ClassVar[bool] = True
    is_spiked: ClassVar[bool] = False  # spherical at right angles to the ones vector and the last predictor

    @property
    def uses_rho(self) -> bool:
        return True

    @property
    def columns(self) -> int | None:
        """The number of predictors, where the design settles it."""
        return None

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        raise NotImplementedError

    def variances(self, p: int, rho: float) -> np.ndarray:
        return np.diag(self.covariance_at(p, rho))

    def variance_along(self, vectors: np.ndarray, rho: float) -> np.ndarray:
        """That of a row times each of the vectors (p, batch)."""
        return np.einsum("ib,ij,jb->b", vectors, self.covariance_at(len(vectors), rho), vectors)

    def correlated(self, z: np.ndarray, rho: float) -> np.ndarray:
        """From independent normals (data set, column, row), which it may overwrite, to rows with its covariance."""
        return _root(self, z.shape[1], rho) @ z

    def spherical_variance(self, rho: float) -> float:
        """If it `is_spiked`, that of a row along any other direction."""
        raise NotImplementedError

    def covariance_between(self, pair: np.ndarray, rho: float) -> np.ndarray:
        """(2, 2), of a row times two vectors (p, 2)."""
        first, second, both = self.variance_along(np.column_stack([pair, pair.sum(axis=1)]), rho)
        shared = (both - first - second) / 2
        return np.array([[first, shared], [shared, second]])

    def draw(self, rng: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
        """One X (n, p), for a design that is not normal."""
        raise NotImplementedError

    def means(self, p: int) -> np.ndarray:
        return np.zeros(p)

    @property
    def has_mean(self) -> bool:
        return any(getattr(self, "mean", None) or ())


@lru_cache(maxsize=2)
def _root(predictors: Predictors, p: int, rho: float) -> np.ndarray:
    return np.linalg.cholesky(predictors.covariance_at(p, rho))


class Equicorrelated(Predictors, frozen=True, tag="equicorrelated"):
    is_spiked: ClassVar[bool] = True

    def correlation(self, rho: float) -> float:
        return rho

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        return self.spherical_variance(rho) * np.eye(p) + self.correlation(rho)

    def variances(self, p: int, rho: float) -> np.ndarray:
        return np.ones(p)

    def variance_along(self, vectors: np.ndarray, rho: float) -> np.ndarray:
        return (
            self.spherical_variance(rho) * (vectors**2).sum(axis=0) + self.correlation(rho) * vectors.sum(axis=0) ** 2
        )

    def correlated(self, z: np.ndarray, rho: float) -> np.ndarray:
        own = self.spherical_variance(rho)
        common = ((own + z.shape[1] * self.correlation(rho)) ** 0.5 - own**0.5) * z.mean(axis=1, keepdims=True)
        z *= own**0.5
        z += common
        return z

    def spherical_variance(self, rho: float) -> float:
        return 1 - self.correlation(rho)


class McDonaldGalarneau(Equicorrelated, frozen=True, tag="mcdonald-galarneau"):
    """x_j = sqrt(1 - rho^2) z_j + rho z_(p+1)."""

    def correlation(self, rho: float) -> float:
        return rho**2


class McDonaldGalarneauLast(Predictors, frozen=True, tag="mcdonald-galarneau-last"):
    """x_j = sqrt(1 - rho^2) z_j + rho z_p: Iguernane's eq. 15."""

    is_spiked: ClassVar[bool] = True

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        loadings = np.sqrt(1 - rho**2) * np.eye(p)
        loadings[:, -1] += rho
        return loadings @ loadings.T

    def variances(self, p: int, rho: float) -> np.ndarray:
        return np.append(np.ones(p - 1), (np.sqrt(1 - rho**2) + rho) ** 2)

    def variance_along(self, vectors: np.ndarray, rho: float) -> np.ndarray:
        loadings = np.sqrt(1 - rho**2) * vectors
        loadings[-1] += rho * vectors.sum(axis=0)
        return (loadings**2).sum(axis=0)

    def correlated(self, z: np.ndarray, rho: float) -> np.ndarray:
        return np.sqrt(1 - rho**2) * z + rho * z[:, -1:]

    def spherical_variance(self, rho: float) -> float:
        return 1 - rho**2


class Toeplitz(Predictors, frozen=True, tag="toeplitz"):
    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        return rho ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))

    def variances(self, p: int, rho: float) -> np.ndarray:
        return np.ones(p)

    def variance_along(self, vectors: np.ndarray, rho: float) -> np.ndarray:
        # The loadings are w_j = v_j + rho w_(j+1). Each pass doubles the number of terms that they hold.
        loadings, lag = vectors.copy(), 1
        while lag < len(loadings) and rho**lag > 1e-18:
            loadings[:-lag] += rho**lag * loadings[lag:]
            lag *= 2
        return loadings[0] ** 2 + (1 - rho**2) * (loadings[1:] ** 2).sum(axis=0)

    def correlated(self, z: np.ndarray, rho: float) -> np.ndarray:
        from ridgedist.kernels.wide import autoregress

        autoregress(rho, z)
        return z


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


KINDS = tuple(kind for direct in Predictors.__subclasses__() for kind in (direct, *direct.__subclasses__()))
