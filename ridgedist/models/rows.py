"""Draw any model's data sets, row by row. The shortcuts of least squares are tested against this.

Each slab of a block has streams of its own, and a part of a slab gets the same numbers as the whole does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from ridgedist import transforms
from ridgedist.errors import at
from ridgedist.kernels.layout import padded
from ridgedist.kernels.predictors import draw_predictors
from ridgedist.models import truth
from ridgedist.models.design import Cell, Design
from ridgedist.models.errors import Heteroscedastic
from ridgedist.models.generators import generate
from ridgedist.models.predictors import Given
from ridgedist.models.products import draw_rows
from ridgedist.models.streams import Stream, Streams


@dataclass(frozen=True)
class Drawn:
    """One cell's data sets on a part of one slab. A batch is 1 where the replications agree."""

    make_x: Callable[[], np.ndarray]  # neither is called if every fit can do without it
    make_y: Callable[[], np.ndarray]
    beta: np.ndarray  # (predictor, batch)
    z: np.ndarray  # (batch, row): the standardised first predictor, which heteroscedastic errors follow

    @cached_property
    def x(self) -> np.ndarray:
        """(batch, row, predictor), after scale and x_scale."""
        return self.make_x()

    @cached_property
    def y(self) -> np.ndarray:
        """(batch, row)."""
        return self.make_y()


@lru_cache(maxsize=2)
def fixed_x(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The one X (row, drawn column) after `scale`, and z. Designs that differ only in rho share its normals."""
    model, n, columns = design.model, design.n, design.model.drawn_columns
    rng = Streams(design.seed, n, 0.0, model).rng(Stream.FIXED_X)
    if isinstance(model.predictors, Given):
        x = model.predictors.x
    elif model.predictors.is_normal:
        z = rng.standard_normal((n, columns))
        z[rng.choice(n, int(design.law.x_outliers), replace=False)] *= design.law.x_outlier_scale
        x = model.predictors.correlated(z.T[None].copy(), design.rho)[0].T if design.is_wide else z @ _root(design).T
        x = x + model.predictors.means(columns)
    else:
        x = model.predictors.draw(rng, n, columns, design.rho)
    return scaled(design, x), _standardised(x[:, 0])


@lru_cache(maxsize=64)
def fixed_rank(design: Design) -> int:
    """That of a fixed X as least squares sees it."""
    x = fixed_x(design)[0][None]
    if design.model.shrunk_intercept:
        x = with_ones(design, x, np.zeros((1, 1)))[0]
    # Centring leaves rounding errors of the size of the means, which must not count as a direction.
    tolerance = np.finfo(float).eps * max(x.shape) * np.linalg.norm(x)
    return min(int(np.linalg.matrix_rank(reduced(design, x[0]), tolerance)), design.rows - design.centred)


@lru_cache(maxsize=4)
def _root(design: Design) -> np.ndarray:
    return np.linalg.cholesky(design.model.predictors.covariance_at(design.model.drawn_columns, design.rho))


def _standardised(column: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # a constant column is refused wherever z is used
        return (column - column.mean(axis=-1, keepdims=True)) / column.std(axis=-1, keepdims=True)


def scaled(design: Design, x: np.ndarray) -> np.ndarray:
    """x (..., row, predictor) under the model's `scale`."""
    model = design.model
    if model.scale == "none":
        return x
    if model.intercept or model.shrunk_intercept:
        x = x - x.mean(axis=-2, keepdims=True)
    lengths = np.sqrt(np.einsum("...ij,...ij->...j", x, x))[..., None, :]
    return x * (transforms.column_length(model.scale, design.n) / lengths)


def reduced(design: Design, columns: np.ndarray) -> np.ndarray:
    """columns (..., row, any) centred or differenced, as the model is analysed."""
    return transforms.centre_or_difference(columns, design.centred, design.model.difference)


def draw_x(design: Design, block: int, slab: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The scaled X (count or 1, row, drawn column) and z of a slab's first replications."""
    model, n, columns = design.model, design.n, design.model.drawn_columns
    if not model.redraw:
        x, z = fixed_x(design)
        return x[None], z[None]
    if not model.predictors.is_normal:
        rng = design.streams.rng(Stream.MAIN, block, slab)
        x = np.stack([model.predictors.draw(rng, n, columns, design.rho) for _ in range(count)])
        return scaled(design, x), _standardised(x[..., 0])
    bits, x = design.streams.bits(Stream.MAIN, block, slab), np.empty((count, columns, n))
    if design.is_wide:
        draw_predictors(bits, np.ones((1, 1)), x.reshape(count, 1, -1))
        x = model.predictors.correlated(x, design.rho)
    else:
        draw_predictors(bits, _root(design), x)
    if outliers := int(design.law.x_outliers):
        keys = design.streams.rng(Stream.OUTLYING_ROWS, block, slab).random((count, n))
        is_outlying = keys <= np.partition(keys, outliers - 1)[:, outliers - 1, None]
        x *= np.where(is_outlying, design.law.x_outlier_scale, 1.0)[:, None]
    z = x[:, 0]
    if model.errors.uses_x:
        z = z / (model.predictors.variances(columns, design.rho)[0] ** 0.5 * outlier_inflation(design))
    if model.predictors.has_mean:
        x += model.predictors.means(columns)[:, None]
    return scaled(design, x.mT), z


def outlier_inflation(design: Design) -> float:
    """What outlying rows multiply a predictor's standard deviation by."""
    return (1 + design.law.x_outliers / design.n * (design.law.x_outlier_scale**2 - 1)) ** 0.5


def draw_errors(design: Design, block: int, slab: int, count: int) -> np.ndarray:
    """(count, row) for a slab's first replications, before sigma, and before heteroscedastic errors follow z."""
    errors = design.model.errors
    if errors.is_compiled:
        law = design.law._replace(strength=0.0, x_outliers=0.0)
        bits = design.streams.bits(Stream.ERRORS, block, slab)
        return draw_rows(bits, law, design.n, padded(count), keep=slice(0, count)).kept[..., 0]
    x = draw_x(design, block, slab, count)[0] if errors.uses_x else None
    return errors.draw(design.streams.rng(Stream.ERRORS, block, slab), count, design.n, x)


def draw_data(design: Design, block: int, cells: Sequence[Cell], part: slice) -> Iterator[Drawn]:
    """Each cell's data sets on a part of one slab."""
    model = design.model
    slab, skipped = divmod(part.start, design.slab)
    # A user's function draws y for many rows in one call, so it must be given the same ones each time.
    count = design.slab if model.draw_y else skipped + part.stop - part.start
    wanted = slice(skipped, skipped + part.stop - part.start)
    x, z = draw_x(design, block, slab, count)
    slopes = truth.slopes(design, x, block, slice(slab * design.slab, slab * design.slab + count))
    signal = np.broadcast_to(times_beta(x, slopes), (count, design.n))
    if model.family is None:
        errors = draw_errors(design, block, slab, count)
        if isinstance(model.errors, Heteroscedastic):
            errors = errors * np.sqrt(model.errors.variances(z))
    for cell in cells:
        eta = signal
        if cell.x_scale * cell.beta_scale != 1 or model.true_intercept:
            eta = model.true_intercept + cell.x_scale * cell.beta_scale * signal
        if model.family is None:
            y = eta + design.smooth() + cell.error_variance**0.5 * errors
        else:
            with at(f"model {cell.key[0]}, at n={design.n}, rho={design.rho:g}"):
                y = _draw_response(design, block, slab, eta, cell.error_variance)
        own_x, beta = times_x_scale(_cut(x, wanted), cell), _cut(slopes.T, wanted).T * cell.beta_scale
        if model.shrunk_intercept:
            own_x, beta = with_ones(design, own_x, beta)
        yield Drawn(partial(np.asarray, own_x), partial(_cut, y, wanted), beta, _cut(z, wanted))


def times_x_scale(x: np.ndarray, cell: Cell) -> np.ndarray:
    return x if cell.x_scale == 1 else cell.x_scale * x


def times_beta(x: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """(batch, row), from x (batch or 1, row, predictor) and beta (predictor, batch or 1)."""
    return (np.ascontiguousarray(beta.T)[:, None] @ x.mT)[:, 0]


def with_ones(design: Design, x: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x (batch, row, drawn column) and the slopes (drawn column, batch), each with a shrunk intercept's part."""
    x = np.concatenate([x.mT, np.ones((len(x), 1, design.n))], axis=1).mT
    return x, np.vstack([slopes, np.full_like(slopes[:1], design.model.true_intercept)])


def _cut(values: np.ndarray, part: slice) -> np.ndarray:
    return values if len(values) == 1 else values[part]


def _draw_response(design: Design, block: int, slab: int, eta: np.ndarray, dispersion: float) -> np.ndarray:
    family, draw_y = design.model.family, design.model.draw_y
    assert family is not None
    family.check_means(family.mean(np.array([eta.min(), eta.max()])))  # every link is monotone where it is valid
    if draw_y is None:
        return family.draw(design.streams.bits(Stream.ERRORS, block, slab), eta, dispersion)
    offered = {"mu": family.mean(eta).ravel(), "sigma2": dispersion, "eta": eta.flatten()}
    return generate(draw_y, design.streams.rng(Stream.ERRORS, block, slab), (eta.size,), offered).reshape(eta.shape)
