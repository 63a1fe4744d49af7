"""The variances of shrunk coefficients after differencing, which correlates the errors of neighbouring rows."""

import numpy as np

from ridgedist import transforms
from ridgedist.models.design import Design
from ridgedist.models.rows import Drawn, reduced


def coefficient_variances(
    design: Design, drawn: Drawn, lam: np.ndarray, vectors: np.ndarray, shrinks: list[np.ndarray]
) -> list[np.ndarray]:
    """For each factor (p, batch), the variances (predictor, batch) over the error variance, as `fit` has them.

    Where the differenced errors would give alpha the covariance A'A, they give it A'DD'A. What a prior's rows or a
    robust fit's weights add to diag(1 / lam) stays as it is.
    """
    axes = vectors.reshape(len(lam), design.model.p, -1).T  # (batch, predictor, p)
    to_alpha = reduced(design, drawn.x) @ (axes / lam.T[:, None])
    undifferenced = transforms.difference_transposed(to_alpha.swapaxes(0, 1), design.model.difference).swapaxes(0, 1)
    covariance = undifferenced.mT @ undifferenced - to_alpha.mT @ to_alpha + np.eye(len(lam)) / lam.T[:, None]
    weights = (axes * shrink.T[:, None] for shrink in shrinks)
    return [np.vecdot(each @ covariance, each).T for each in weights]
