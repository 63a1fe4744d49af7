"""A linear restriction on beta, for a model's own fit and for the base fit `restricted`."""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from ridgedist import transforms


class Restriction(Struct, frozen=True):
    R: tuple[tuple[float, ...], ...]
    r: tuple[float, ...] | None = None  # None is the true R beta


@lru_cache(maxsize=256)
def solutions(p: int, restriction: Restriction | None) -> transforms.Subspace:
    return transforms.subspace(p, restriction.R, restriction.r) if restriction else transforms.subspace(p, None)


def shortest_solution(p: int, restriction: Restriction | None, beta: np.ndarray | None) -> np.ndarray:
    """The shortest vector that meets the restriction. It and the true `beta` are (predictors, batch or 1)."""
    space = solutions(p, restriction)
    if restriction is None or restriction.r is not None:
        return space.origin[:, None]
    assert beta is not None
    return beta - space.basis @ (space.basis.T @ beta)
