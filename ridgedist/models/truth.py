"""The true coefficients of a design's replications, before a cell's `beta_scale`."""

import numpy as np

from ridgedist import spectrum, transforms
from ridgedist.errors import InputError
from ridgedist.kernels.spectra import spectra_of_rows
from ridgedist.models.design import Design
from ridgedist.models.streams import Stream


def slopes(design: Design, x: np.ndarray, block: int, part: slice) -> np.ndarray:
    """(drawn column, batch or 1) for a part of a block, whose scaled X is (batch or 1, row, drawn column)."""
    model, weights = design.model, design.eigenvector_weights
    follows_sample = weights is not None or not (model.redraw and model.predictors.is_normal)
    if weights is None and not (follows_sample and model.signal_to_noise):
        return given_or_random(design, block, part)
    if model.intercept or model.shrunk_intercept:
        x = x - x.mean(axis=-2, keepdims=True)
    if weights is None:
        beta = _unscaled(design, block, part)
    elif design.is_wide:
        beta = (spectrum.decompose(x)[2][..., : len(weights)] @ weights).T
    elif len(x) == 1:
        beta = spectrum.decompose(x[0])[2] @ weights[:, None]
    else:
        beta = spectra_of_rows(x, np.eye(model.drawn_columns)[..., None])[1:].transpose(0, 2, 1) @ weights
    if model.signal_to_noise:
        return with_unit_signal(beta, (np.einsum("bij,jb->bi", x, beta) ** 2).mean(axis=-1))
    return beta


def given_or_random(design: Design, block: int, part: slice) -> np.ndarray:
    """A beta that does not depend on X. With `signal_to_noise`, X beta has variance 1 under the law of normal rows."""
    beta, model = _unscaled(design, block, part), design.model
    if not model.signal_to_noise:
        return beta
    return with_unit_signal(beta, row_variance(design, beta))


def along_eigenvectors(design: Design, lam: np.ndarray) -> np.ndarray:
    """The coordinates of a beta that follows the eigenvectors with these eigenvalues."""
    assert design.eigenvector_weights is not None
    weights = design.eigenvector_weights[:, None]
    if design.model.signal_to_noise:
        return with_unit_signal(weights, (weights**2 * lam).sum(axis=0) / design.n)
    return weights


def row_variance(design: Design, vectors: np.ndarray) -> np.ndarray:
    """The variance of a normal row times each of the vectors (drawn column, batch)."""
    if design.model.scale != "none":
        vectors = vectors * _multipliers(design)[:, None]
    return design.model.predictors.variance_along(vectors, design.rho)


def row_mean(design: Design) -> np.ndarray:
    model = design.model
    means = model.predictors.means(model.drawn_columns)
    if model.scale == "none":
        return means
    return np.zeros_like(means) if model.intercept or model.shrunk_intercept else means * _multipliers(design)


def _multipliers(design: Design) -> np.ndarray:
    """What `scale` would multiply the columns by if their moments were those of the law."""
    model = design.model
    squares = model.predictors.variances(model.drawn_columns, design.rho)
    if not (model.intercept or model.shrunk_intercept):
        squares = squares + model.predictors.means(model.drawn_columns) ** 2
    return transforms.column_length(model.scale, design.n) / np.sqrt(design.n * squares)


def with_unit_signal(beta: np.ndarray, signal_variance: np.ndarray) -> np.ndarray:
    if (signal_variance <= 0).any():
        raise InputError("signal_to_noise cannot be met, since X beta does not vary. Change the coefficients")
    return beta / np.sqrt(signal_variance)


def _unscaled(design: Design, block: int, part: slice) -> np.ndarray:
    if design.beta is not None:
        return design.beta
    beta = design.streams.rng(Stream.BETA, block).standard_normal((part.stop, design.model.drawn_columns))[part].T
    return beta / np.linalg.norm(beta, axis=0)
