"""How standard normal columns z become the columns of X that a fit sees."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ridgedist.models.design import Design
from ridgedist.models.model import Model


class Mixing(NamedTuple):
    """A restricted fit sees only XW, and X times the part of beta that is ruled out.

    Unless something needs the rest of X, the draw is narrowed to those columns, and z is turned so that its
    first q columns give them.
    """

    root: np.ndarray  # X = means + z root'
    means: np.ndarray
    is_narrowed: bool
    q: int
    mix: np.ndarray  # lower triangular: from the first q of z, Df and e to the columns that are seen, Df and e


@lru_cache(maxsize=4)
def mixing(model: Model, rho: float) -> Mixing:
    design = Design(model, 0, rho, 0)
    root = mix = np.linalg.cholesky(model.predictors.covariance_at(model.p, rho))
    is_narrowed = model.restriction is not None and not (
        model.scale != "none"
        or design.eigenvector_weights is not None
        or (design.restriction_may_be_violated and design.beta is None)
        or model.x_outliers
        or design.law.strength
    )
    if is_narrowed:
        outside = []
        if design.restriction_may_be_violated and design.beta is not None:
            outside.append(design.outside(design.beta))
        turn, upper = np.linalg.qr(root.T @ np.hstack([design.space.basis, *outside]), mode="complete")
        root, mix = root @ turn, upper[: upper.shape[1]].T
    q = len(mix)
    whole = np.eye(q + 1 + (model.smooth is not None))
    whole[:q, :q] = mix
    return Mixing(root, model.predictors.means(model.p), is_narrowed, q, whole)
