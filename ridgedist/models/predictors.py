"""The designs for X. A random row is `mean + root @ z`, with z standard normal and `root` lower triangular."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct

from ridgedist.errors import InputError


class Predictors(Struct, frozen=True, tag_field="kind"):
    uses_rho: ClassVar[bool] = True

    @property
    def columns(self) -> int | None:
        """The number of predictors, where the design settles it."""
        return None

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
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
        if any(len(row) != p for row in self.covariance):
            raise InputError(f"covariance must be square: it has {p} rows, so each needs {p} numbers")
        if self.mean is not None and len(self.mean) != p:
            raise InputError(f"mean has {len(self.mean)} numbers, but covariance has {p} rows")
        matrix = np.array(self.covariance)
        if not (np.diag(matrix) > 0).all():
            raise InputError("covariance must be symmetric positive definite, but a variance is not above 0")
        correlation = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
        if len(uneven := np.argwhere(np.abs(correlation - correlation.T) > 1e-9)):
            i, j = uneven[0] + 1
            raise InputError(f"covariance must be symmetric, but row {i}, column {j} differs from row {j}, column {i}")
        if (least := np.linalg.eigvalsh(correlation)[0]) < 1e-13:
            raise InputError(
                f"covariance must be positive definite, but its correlations have the eigenvalue {least:.3g}"
            )

    @property
    def columns(self) -> int:
        return len(self.covariance)

    def covariance_at(self, p: int, rho: float) -> np.ndarray:
        return np.array(self.covariance)

    def means(self, p: int) -> np.ndarray:
        return np.array(self.mean or (0.0,) * p)


class Given(Predictors, frozen=True, tag="file"):
    """A user's own X. It holds the numbers, so that workers need no file."""

    uses_rho: ClassVar[bool] = False

    rows: int
    values: bytes

    @property
    def x(self) -> np.ndarray:
        return np.frombuffer(self.values, dtype="<f8").reshape(self.rows, -1)

    @property
    def columns(self) -> int:
        return self.x.shape[1]


class Outliers(Struct, frozen=True):
    """In a fraction of the rows, chosen at random, the predictors lie `scale` times as far from their mean."""

    fraction: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    scale: Annotated[float, Meta(gt=0, le=1e4)] = 10.0


def outlying_rows(fraction: float, n: int) -> int:
    return int(fraction * n + 0.5)


KINDS = (McDonaldGalarneau, McDonaldGalarneauLast, Equicorrelated, Toeplitz, Normal, Given)
