"""What a shortcut gives for a block of replications, before sigma2 and x_scale come in."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ridgedist import transforms
from ridgedist.kernels.rows import Products
from ridgedist.kernels.variates import normals
from ridgedist.models.design import Design
from ridgedist.models.products import draw_rows
from ridgedist.models.rows import draw_errors
from ridgedist.models.streams import Stream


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
    spread: np.ndarray | None = None  # after differencing, (predictor, any, batch): a square root of X'DD'X
    factor: np.ndarray | None = None  # of the cross products, as they were drawn
    kept: np.ndarray | None = None  # (batch, row, any): the rows that were drawn, if they were kept

    # Only in wide designs, which have no `beta` or `vectors`.
    outside_loss: np.ndarray | None = None  # the squared length of the part of beta that X cannot see
    left: np.ndarray | None = None  # (eigenvalue, row, batch): the left singular vectors of the reduced X
    spikes: np.ndarray | None = None  # (direction, eigenvalue, batch): `Spiked`'s directions in the eigenbasis
    outside_spikes: np.ndarray | None = None  # and that part of beta along them


class Wanted(NamedTuple):
    """What is needed besides the eigenvalues and alpha. It changes no number."""

    vectors: bool = False
    noise: bool = False
    df: bool = True
    rows: bool = False  # whether `Shortcut.rows` will be called on all of the sample


class Rows(NamedTuple):
    x: np.ndarray  # (batch or 1, row, predictor), scaled
    errors: np.ndarray  # (batch, row)
    z: np.ndarray  # (batch or 1, row): the standardised first predictor, where the errors follow it
    beta: np.ndarray | None = None  # (predictor, batch or 1), where the sample does not give it


class Shortcut(Protocol):
    def __init__(self, design: Design) -> None: ...

    @staticmethod
    def applies(design: Design) -> bool:
        """It may depend on the design alone, so that the estimators of a study change none of its draws."""

    def sample(self, block: int, count: int, wanted: Wanted) -> Sample:
        """The first `count` replications of a block, a whole number of tiles."""

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        """The rows behind a part of one slab of a sample."""


def cut(values: np.ndarray, part: slice) -> np.ndarray:
    """A part of an array of a sample."""
    return values if values.shape[-1] == 1 else values[..., part]


def rows_to_keep(design: Design, count: int, wanted: Wanted) -> slice:
    """Keeping rows spares drawing them again, if a block's are few enough."""
    return slice(0, count if wanted.rows and design.block <= 16 * design.slab else 0)


def error_products(
    design: Design, block: int, count: int, given: np.ndarray | None, keep: slice, sds: np.ndarray | None = None
) -> Products:
    """Draw errors alone, and give their products with themselves and with `given`, after any differencing."""
    weights = design.model.difference
    if design.model.errors.is_compiled:
        bits, law = design.streams.bits(Stream.ERRORS, block), design.law._replace(strength=0.0, x_outliers=0.0)
        sds = np.empty(0) if sds is None else sds
        return draw_rows(bits, law, design.n, count, error_sds=sds, weights=weights, given=given, keep=keep)
    given = np.empty((design.rows, 0)) if given is None else given
    own, with_given = np.empty((1, 1, count)), np.empty((1, given.shape[1], count))
    kept = np.empty((keep.stop - keep.start, design.n, 1))
    for part in design.slabs(slice(0, count)):
        errors = draw_errors(design, block, part.start // design.slab, part.stop - part.start)
        if (start := max(part.start, keep.start)) < (stop := min(part.stop, keep.stop)):
            kept[start - keep.start : stop - keep.start, :, 0] = errors[start - part.start : stop - part.start]
        errors = transforms.centre_or_difference(errors[..., None], False, weights)[..., 0]
        own[0, 0, part], with_given[0, :, part] = np.vecdot(errors, errors), (errors @ given).T
    return Products(own, with_given, np.empty((0, 0, count)), kept)


def side_normals(design: Design, block: int, part: slice, *shape: int) -> np.ndarray:
    """Normals for a part of a slab that do not depend on how much of the slab is wanted."""
    slab, skipped = divmod(part.start, design.slab)
    values = np.empty((skipped + part.stop - part.start, *shape))
    normals(design.streams.bits(Stream.SIDE, block, slab), values.reshape(-1))
    return values[skipped:]


def noise_along(design: Design, u: np.ndarray, z: np.ndarray) -> Noise:
    """Of u'De, for vectors u (row, eigenvalue, batch) and the standardised first predictor z (batch, row)."""
    w = transforms.difference_transposed(u, design.model.difference) if design.order else u
    mean = design.model.errors.mean(design.n) * w.sum(axis=0)
    return Noise(mean, design.model.errors.quadratic(w, z.T[:, None]) - mean**2)
