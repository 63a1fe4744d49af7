"""The first steps of the EM algorithm of Tew, Schmidt and Boley (2023).

They decide which posterior mode it climbs to, since the error variance starts far from its best value. Once that has
caught up, k moves downhill on the profile, where a search finds the mode without the thousands of steps that remain.
"""

import numpy as np

_MOST_STEPS = 2000
_CAUGHT_UP = 1e-4  # in twice the log posterior
_FAR = 1000  # times the largest eigenvalue. Beyond it there is no mode, and k grows without limit
_MOST_PREDICTORS_PER_ROW = 20  # more only make the steps shorter, along nearly the same path


def em_steps(lam: np.ndarray, alpha: np.ndarray, rss: np.ndarray, n: float, predictors: float) -> np.ndarray:
    """The k (batch,) after those steps from k = 1. lam and alpha are (rank, batch), and rss is (batch,)."""
    p = min(predictors, _MOST_PREDICTORS_PER_ROW * n)
    lam, squares = np.ascontiguousarray(lam.T), np.ascontiguousarray((lam * alpha**2).T)
    found, moving = np.ones(len(rss)), np.arange(len(rss))
    k, variance = found.copy(), (rss + squares.sum(axis=1)) / n
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            inverse = 1 / (lam + k[:, None])
            weighted = squares * inverse
            excess = (rss + k * weighted.sum(axis=1)) / ((n + 2) * variance) - 1
            shrink = lam * inverse
            length = np.vecdot(weighted, shrink) + variance * (inverse.sum(axis=1) + (p - lam.shape[1]) / k)
            error = rss + k**2 * np.vecdot(weighted, inverse) + variance * shrink.sum(axis=1)
            g = (n - 1) * length - (p + 1) * error
            root = np.sqrt(4 * (n + 1) * (p + 3) * length * error + g * g)
            k = np.where(g > 0, 2 * (p + 3) * error / (root + g), (root - g) / (2 * (n + 1) * length))
            variance = (error + length * k) / (n + p + 2)
            found[moving] = k
            goes_on = ((n + 2) * excess**2 / 2 > _CAUGHT_UP) & (k < _FAR * lam[:, 0])
            if not goes_on.all():
                moving, lam, squares, rss, k, variance = (a[goes_on] for a in (moving, lam, squares, rss, k, variance))
            if not len(moving):
                break
    return found
