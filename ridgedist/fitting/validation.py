"""Cross-validation of any procedure that fits some rows and predicts others."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ridgedist.errors import InputError
from ridgedist.fitting.data import Data
from ridgedist.fitting.regression import spans

# Each estimator's prediction of each row, as (estimator, row). It is NaN where an estimator has no ordinary fit.
Predictor = Callable[[Data], np.ndarray]
# Fits rows from the start, scaling and all. It raises InputError if they allow no fit.
Procedure = Callable[[Data], Predictor]
# Of y and its predictions.
Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]

DEFAULT_FOLDS = 10
MAX_FOLDS = 5000


def squared_error(y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return (y - predictions) ** 2


def make_folds(n: int, count: int | str) -> list[np.ndarray]:
    """The rows that each fold leaves out. They are dealt at random, with a fixed seed."""
    if count == "loo":
        count = n
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 2:
        raise InputError(f'folds: expected a whole number from 2, "loo", or 0 for none, not {count!r}')
    if min(count, n) > MAX_FOLDS:
        raise InputError(f"folds: there may be {MAX_FOLDS:,} at most. Give a smaller number")
    if count >= n:
        return list(np.arange(n)[:, None])
    return [np.sort(rows) for rows in np.array_split(np.random.default_rng(0).permutation(n), count)]


def refit(procedure: Procedure, data: Data, folds: Sequence[np.ndarray]) -> Iterator[Predictor | None]:
    """For each fold, the fit to all other rows, or None if there is none."""
    for rows in folds:
        try:
            yield procedure(data.take(np.delete(np.arange(len(data.y)), rows)))
        except InputError:
            yield None


def score(
    data: Data, folds: Sequence[np.ndarray], predictors: Sequence[Predictor | None], loss: Loss
) -> tuple[str, dict[str, np.ndarray]]:
    """The validation in words, and its results by their names in a fit. There are none if no fold has a fit.

    Rows that no estimator can predict are left out for all alike. Standard errors take the rows as independent.
    """
    fitted = [(rows, predictor) for rows, predictor in zip(folds, predictors, strict=True) if predictor]
    n, used = len(data.y), sum(len(rows) for rows, _ in fitted)
    if used < max(2, n / 2):
        return "too few rows allow a fit without them", {}
    words = "leave-one-out" if len(folds) == n else f"{len(folds)}-fold cross-validation with seeded folds"
    if used < n:
        words += f", over the {used:,} of {n:,} rows that can be left out"
    weights = np.ones(n) if data.weights is None else data.weights
    shares = weights / sum(weights[rows].sum() for rows, _ in fitted)

    def losses(rows: np.ndarray, predictor: Predictor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In blocks, so that neither X nor every estimator's loss on every row is held at once."""
        for start, stop in spans(len(rows), data.x.shape[1]):
            block = data.take(rows[start:stop])
            yield loss(block.y, predictor(block)), shares[rows[start:stop]]

    with np.errstate(all="ignore"):
        by_fold = np.array([sum(values @ share for values, share in losses(*fold)) for fold in fitted])
        errors = by_fold.sum(axis=0)
        best = np.where(np.isnan(errors), np.inf, errors).argmin()
        spread, paired = np.zeros((2, len(errors)))
        for fold in fitted:
            for values, share in losses(*fold):
                deviations = (values - errors[:, None]) * share
                # hypot, since the squares of squared errors may overflow
                spread = np.hypot(spread, np.hypot.reduce(deviations, axis=1))
                paired = np.hypot(paired, np.hypot.reduce(deviations - deviations[best], axis=1))
        correction = np.sqrt(used / (used - 1))
        return words, {
            "cv_error": errors,
            "cv_error_se": spread * correction,
            "cv_excess": errors - errors[best],
            "cv_excess_se": paired * correction,
            "cv_failed": np.isnan(by_fold).sum(axis=0),
        }
