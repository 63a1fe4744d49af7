"""Look for data near which a rule's factor on alpha grows without bound."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.definition import Estimator
from ridgedist.estimators.prepare import pool, prepare
from ridgedist.formula.evaluate import evaluator

_MOST_DATA_SETS = 24
_POINTS = 17  # on a path at each step, of which the next step keeps two intervals
_STEPS = 9
_LARGE = 100.0  # times the size of least squares, which no rule that shrinks exceeds
_GROWTH = 10.0  # between near a point and far nearer. A large factor that is bounded has stopped growing


class Spectra(NamedTuple):
    """lam and alpha are (p, batch), and rss (batch,)."""

    lam: np.ndarray
    alpha: np.ndarray
    rss: np.ndarray


class PoleSearch:
    """Moves sample spectra towards their limits and towards each other. They share one matrix of eigenvectors."""

    def __init__(self, sample: Spectra, vectors: np.ndarray, n: int) -> None:
        self._sample = Spectra(*(values[..., -_MOST_DATA_SETS:] for values in sample))
        self._vectors, self._n = vectors, n

    def where_unbounded(self, estimator: Estimator) -> str:
        """Where the estimate outgrows least squares without bound; empty if no such place is found."""
        if estimator.needs_rows:
            return ""  # these spectra have no rows behind them
        for (where, near), (_, nearer) in zip(self._limits(1e-5), self._limits(1e-10), strict=True):
            if _diverges(self._size(estimator, near), self._size(estimator, nearer)):
                return where
        return "at a pole" if self._has_pole(estimator) else ""

    def _limits(self, small: float) -> Iterator[tuple[str, Spectra]]:
        lam, alpha, rss = self._sample
        last = np.ones((len(lam), 1))
        last[-1] = small
        yield "as alpha nears 0", Spectra(lam, alpha * small, rss)
        yield "as one alpha nears 0", Spectra(lam, alpha * last, rss)
        yield "as s2 nears 0", Spectra(lam, alpha, rss * small)
        # The noise in an alpha grows as its eigenvalue vanishes.
        yield "as an eigenvalue nears 0", Spectra(lam * last, alpha / np.sqrt(last), rss)

    def _has_pole(self, estimator: Estimator) -> bool:
        """Close in on the largest estimate along each path from one data set to another."""
        paths = 2 * len(self._sample.rss)
        low, high, largest = np.zeros(paths), np.ones(paths), []
        is_slow = bool(estimator.inputs & {"search", "call"})
        for _ in range(_STEPS):
            shares = np.linspace(low, high, _POINTS)
            sizes = np.nan_to_num(self._size(estimator, self._along(shares)), posinf=np.inf).reshape(shares.shape)
            largest.append(sizes.max(axis=0))
            if is_slow and largest[-1].max() <= 1:
                return False
            best, step = shares[sizes.argmax(axis=0), np.arange(paths)], (high - low) / (_POINTS - 1)
            low, high = np.maximum(best - step, 0), np.minimum(best + step, 1)
        return _diverges(largest[_STEPS // 2], largest[-1])

    def _along(self, shares: np.ndarray) -> Spectra:
        """The points at these shares (point, path) of the way. Half of the paths also change the units of X."""
        lam, alpha, rss = (np.atleast_2d(values)[:, None] for values in self._sample)
        next_lam, next_alpha, next_rss = (np.roll(values, 1, axis=-1) for values in (lam, alpha, rss))

        def between(start: list[np.ndarray], stop: list[np.ndarray]) -> np.ndarray:
            points = np.concatenate(start, axis=-1) * (1 - shares) + np.concatenate(stop, axis=-1) * shares
            return points.reshape(len(points), -1)

        return Spectra(
            np.exp(between([np.log(lam), np.log(lam * 1e-4)], [np.log(next_lam), np.log(lam * 1e2)])),
            between([alpha, alpha], [next_alpha, alpha]),
            np.exp(between([np.log(rss)] * 2, [np.log(next_rss), np.log(rss)]))[0],
        )

    def _size(self, estimator: Estimator, data: Spectra) -> np.ndarray:
        """The length of each estimate, over that of least squares and its noise."""
        lam, alpha, rss = data
        df = self._n - len(lam)
        values = spectrum.values(lam, alpha, rss, df, n=self._n, intercept=False, vectors=self._vectors)
        evaluate = evaluator(values | spectrum.oracle_values(alpha, rss / df, lam))
        prepared = prepare([estimator], evaluate, None, pool([estimator], evaluate))
        (estimate,) = evaluate([estimator.estimate], prepared.values)
        with np.errstate(all="ignore"):
            return np.sqrt((estimate**2).sum(axis=0) / (alpha**2 + rss / df / lam).sum(axis=0))


def _diverges(near: np.ndarray, nearer: np.ndarray) -> bool:
    return bool(((nearer > _LARGE) & (nearer > _GROWTH * near)).any())
