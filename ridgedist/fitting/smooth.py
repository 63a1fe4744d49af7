"""Estimate f in y = X beta + f(u) + e, by smoothing y - X b with a penalised linear spline."""

import numpy as np

from ridgedist.fitting.base_spectrum import BaseSpectrum
from ridgedist.fitting.data import Data

KNOTS = 200
_DF_INFLATION = 1.4  # GCV counts each degree of freedom this much, since it tends to smooth too little


def smooth_term(base: BaseSpectrum, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The knots, f at each of them for each row of `coef`, and y less X times the unshrunk coefficients."""
    data = base.regression.data
    residuals = data.y - data.x @ base.coefficients(base.alpha)[0]
    return *smooth(data, coef, residuals), residuals


def smooth(data: Data, coef: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the knots, and f at each of them for each row of `coef`.

    The penalty is on the squared second derivative. GCV sets its weight once, on the given `residuals`.
    """
    assert data.u is not None
    knots = _knots(data.u)
    size, gaps = len(knots), np.diff(knots)
    left = np.clip(np.searchsorted(knots, data.u) - 1, 0, size - 2)
    share = (data.u - knots[left]) / gaps[left]
    right, rest = left + 1, 1 - share

    def gather(on_left: np.ndarray, on_right: np.ndarray) -> np.ndarray:
        return np.bincount(left, on_left, size) + np.bincount(right, on_right, size)

    # A basis that is orthonormal on the data, and in which the penalty is diagonal.
    gram = np.diag(gather(rest**2, share**2)) + np.diag(np.bincount(left, rest * share, size - 1), -1)
    whiten = np.linalg.inv(np.linalg.cholesky(gram)).T
    bends = np.diff(np.diff(whiten, axis=0) / gaps[:, None], axis=0) / np.sqrt(gaps[1:] + gaps[:-1])[:, None]
    _, singular, turn = np.linalg.svd(bends)
    basis, roughness = whiten @ turn.T, np.append(singular**2, [0, 0])

    centred = residuals - residuals.mean()
    scores = basis.T @ gather(centred * rest, centred * share)
    weights = np.geomspace(1e-3 / singular[0] ** 2, 1e3 / singular[-1] ** 2, 200) if size > 2 else np.ones(1)
    factors = 1 / (1 + weights[:, None] * roughness)
    rss = max(centred @ centred - scores @ scores, 0) + (1 - factors) ** 2 @ scores**2
    spare = len(centred) - _DF_INFLATION * factors.sum(axis=1)
    gcv = np.where(spare > 0, rss / np.maximum(spare, 1e-9) ** 2, np.inf)
    factor = factors[::-1][gcv[::-1].argmin()]  # the smoothest wins a tie

    sums = np.array([gather(column * rest, column * share) for column in (data.y, *data.x.T)])
    return knots, (sums[0] - coef @ sums[1:]) @ basis * factor @ basis.T


def _knots(u: np.ndarray) -> np.ndarray:
    """Values of u, evenly spread in rank, less any that are equal but for rounding."""
    values = np.unique(u)
    knots = values[np.linspace(0, len(values) - 1, min(KNOTS, len(values))).round().astype(int)]
    apart = np.diff(knots) > 1e-7 * np.ptp(knots)
    return np.concatenate([knots[:1], knots[1:][apart][:-1], knots[-1:]])
