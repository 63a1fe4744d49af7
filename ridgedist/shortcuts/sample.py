"""What a route gives for a block of replications, before sigma2 and x_scale come in."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ridgedist import transforms
from ridgedist.kernels.layout import pieces
from ridgedist.kernels.variates import normals
from ridgedist.models.design import Design, Stream


class Response(NamedTuple):
    """One part of the reduced y: its coordinates along X's left singular vectors, and those of the rest."""

    along: np.ndarray
    residual: np.ndarray


class Noise(NamedTuple):
    """The mean and variance, given X, of the errors' coordinate along each left singular vector."""

    mean: np.ndarray
    variance: np.ndarray


@dataclass
class Sample:
    """Arrays are (row, batch), or (row, 1) where all replications agree.

    The reduced y is X's own part plus the `responses`: "errors" always, "outside" for a false restriction,
    and "smooth" for the differenced f.
    """

    lam: np.ndarray
    truth: np.ndarray  # beta in the eigenbasis
    responses: dict[str, Response]
    beta: np.ndarray | None  # where it is known without the eigenvectors
    vectors: np.ndarray | None = None  # (eigenvalue, predictor, batch)
    df: np.ndarray | None = None  # where the design does not give it
    noise: Noise | None = None  # where it is not mean 0 and variance 1
    factor: np.ndarray | None = None  # as a redrawn X's route drew it


class Wanted(NamedTuple):
    vectors: bool = False
    noise: bool = False
    df: bool = True


class Route(Protocol):
    def sample(self, block: int, count: int, wanted: Wanted) -> Sample:
        """The first `count` replications of a block, a whole number of tiles. `wanted` changes no number."""

    def rows(self, sample: Sample, block: int, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """The scaled X (batch or 1, n, predictors) and errors (batch, n) behind a part of one slab of a sample."""


def random_beta(design: Design, block: int, count: int) -> np.ndarray:
    beta = design.rng(Stream.BETA, block).standard_normal((count, design.model.p)).T
    return beta / np.linalg.norm(beta, axis=0)


def side_normals(design: Design, block: int, part: slice, *shape: int) -> np.ndarray:
    """Normals for a part of a slab that do not depend on how much of the slab is wanted."""
    slab, skipped = divmod(part.start, design.slab)
    values = np.empty((skipped + part.stop - part.start, *shape))
    normals(design.bits(Stream.SIDE, block, slab), values.reshape(-1))
    return values[skipped:]


def slabs(design: Design, part: slice) -> list[slice]:
    return [slice(*piece) for piece in pieces(part.start, part.stop, design.slab)]


def scaled(design: Design, x: np.ndarray) -> np.ndarray:
    """x (..., n, predictors) under the model's `scale`."""
    model = design.model
    if model.scale == "none":
        return x
    x = x - x.mean(axis=-2, keepdims=True) if model.intercept else x
    return x * (transforms.column_length(model.scale, design.n) / np.linalg.norm(x, axis=-2, keepdims=True))


def reduced(design: Design, columns: np.ndarray) -> np.ndarray:
    """columns (..., n, any) centred or differenced, as the model is analysed."""
    if design.order:
        return np.moveaxis(transforms.difference(np.moveaxis(columns, -2, 0), design.model.difference), 0, -2)
    return columns - columns.mean(axis=-2, keepdims=True) if design.centred else columns


def noise_along(design: Design, u: np.ndarray, z: np.ndarray | None) -> Noise:
    """Of u'De, for unit vectors u (rows, eigenvalue, batch) and the standardised first predictor z."""
    w = transforms.difference_transposed(u, design.model.difference) if design.order else u
    mean = design.model.errors.mean(design.n) * w.sum(axis=0)
    return Noise(mean, design.model.errors.quadratic(w, z) - mean**2)
