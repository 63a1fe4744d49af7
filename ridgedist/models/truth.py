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
    covariance = model.predictors.covariance_at(model.drawn_columns, design.rho)
    if model.scale != "none":
        is_centred = model.intercept or model.shrunk_intercept
        squares = np.diag(covariance) + (0 if is_centred else model.predictors.means(len(covariance)) ** 2)
        multipliers = transforms.column_length(model.scale, design.n) / np.sqrt(design.n * squares)
        covariance = covariance * np.outer(multipliers, multipliers)
    return with_unit_signal(beta, (beta * (covariance @ beta)).sum(axis=0))


def with_unit_signal(beta: np.ndarray, signal_variance: np.ndarray) -> np.ndarray:
    if not (signal_variance > 0).all():
        raise InputError("signal_to_noise cannot be met, since X beta does not vary. Change the coefficients")
    return beta / np.sqrt(signal_variance)


def _unscaled(design: Design, block: int, part: slice) -> np.ndarray:
    if design.beta is not None:
        return design.beta
    beta = design.streams.rng(Stream.BETA, block).standard_normal((part.stop, design.model.drawn_columns))[part].T
    return beta / np.linalg.norm(beta, axis=0)
