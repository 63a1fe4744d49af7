"""The ways to choose the true beta."""

from typing import Literal

import numpy as np
from msgspec import Struct

Direction = Literal["largest-eigenvector", "smallest-eigenvector", "random"]


class Eigenvectors(Struct, frozen=True, tag_field="kind", tag="eigenvectors"):
    """A mixture of the eigenvectors of the sample X'X, largest first. It is scaled to length 1."""

    weights: tuple[float, ...]


class Sparse(Struct, frozen=True, tag_field="kind", tag="sparse"):
    """The first coefficients are equal and have length 1 together. The others are 0."""

    nonzero: int


Coefficients = tuple[float, ...] | Direction | Eigenvectors


def eigenvector_weights(coefficients: Coefficients, count: int) -> np.ndarray | None:
    """Where beta follows the eigenvectors of X'X, its coordinates along `count` of them."""
    weights = np.zeros(count)
    if isinstance(coefficients, Eigenvectors):
        weights[: len(coefficients.weights)] = coefficients.weights
        return weights / np.linalg.norm(weights)
    if coefficients not in ("largest-eigenvector", "smallest-eigenvector"):
        return None
    weights[0 if coefficients == "largest-eigenvector" else -1] = 1
    return weights
