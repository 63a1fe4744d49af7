"""Refit the rules in each fold: from the start, or for least squares by a shortcut that takes many folds at once."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ridgedist import spectrum, transforms
from ridgedist.errors import InputError
from ridgedist.estimators.definition import Estimator
from ridgedist.estimators.press import WeightedRows
from ridgedist.fits.kinds import LeastSquares
from ridgedist.fitting.base_fits import BaseFits
from ridgedist.fitting.data import Data
from ridgedist.fitting.estimates import OK, apply_estimators, evaluate_estimators
from ridgedist.fitting.reduction import add_rows, given_df
from ridgedist.fitting.regression import SINGULAR, Convention, Regression, spans
from ridgedist.fitting.smooth import smooth_term
from ridgedist.fitting.validation import DEFAULT_FOLDS, Loss, Predictor, make_folds, refit, score
from ridgedist.formula.evaluate import evaluator

# Leave-one-out is quick up to this many rows, with the shortcut and without, and this many numbers in X.
_QUICK_ROWS, _QUICK_ROWS_FROM_THE_START, _QUICK_SIZE = 500, 50, 10_000
_BATCH = 2**20  # numbers in the largest array of a batch of folds


def refitted_errors(
    fits: BaseFits, estimators: Sequence[Estimator], count: int | str | None, loss: Loss
) -> tuple[str, dict[str, np.ndarray]]:
    """The validation in words and its results, or else why there is none. `count` is the `folds` of `fit`."""
    regression, convention, data = fits.regression, fits.convention, fits.regression.data
    is_regular = fits.linear.is_regular
    has_shortcut = is_regular and not (regression.differenced or convention.restriction or convention.family)
    has_shortcut = has_shortcut and all(fits.base_of(each) == LeastSquares() for each in estimators)
    if count == 0:
        return "it was turned off", {}
    if regression.differenced and data.u is None:
        return "without u, a differenced fit predicts nothing", {}
    if count is None:
        most = _QUICK_ROWS if has_shortcut else _QUICK_ROWS_FROM_THE_START
        count = "loo" if len(data.y) <= most and data.x.size <= _QUICK_SIZE else DEFAULT_FOLDS
        if count != "loo" and len(estimators) == 1:
            return "one estimator has no rival, so give a number of folds if you want it", {}
    folds = make_folds(len(data.y), count)
    if has_shortcut:
        predictors = refit_in_batches(regression, convention, estimators, folds)
    else:
        predictors = refit(partial(from_the_start, convention, estimators, is_regular), data, folds)
    return score(data, folds, list(predictors), loss)


def from_the_start(
    convention: Convention, estimators: Sequence[Estimator], must_be_regular: bool, data: Data
) -> Predictor:
    """The procedure that `fit` follows. Its predictions are on the scale of the link."""
    fits = BaseFits(data, convention)
    if must_be_regular and not fits.linear.is_regular:
        raise InputError("these rows lack some direction that the whole X has")
    estimates = apply_estimators(estimators, fits)
    linear = partial(_linear, estimates.coef, np.where(np.equal(estimates.status, OK), estimates.intercept, np.nan))
    if data.u is None:
        return linear
    knots, curves, _ = smooth_term(fits.principal(estimators)[1], estimates.coef)

    def predict(new: Data) -> np.ndarray:
        assert new.u is not None
        return linear(new) + [np.interp(new.u, knots, curve) for curve in curves]  # level beyond the last knots

    return predict


def _linear(coef: np.ndarray, intercept: np.ndarray, new: Data) -> np.ndarray:
    return coef @ new.x.T + intercept[:, None]


def refit_in_batches(
    regression: Regression, convention: Convention, estimators: Sequence[Estimator], folds: Sequence[np.ndarray]
) -> Iterator[Predictor | None]:
    """What `refit` gives for least squares, in one pass over X. It allows no differencing or restriction.

    Each fold's rows are reduced to a QR triangle once. The other folds' triangles then stand in for their rows.
    """
    n, p = regression.n, regression.p
    width = regression.intercept + p + 1
    triangles = np.zeros((len(folds), min(max(map(len, folds)), width), width))
    for whole, rows in zip(triangles, folds, strict=True):
        triangle = np.empty((0, width))
        for start, stop in spans(len(rows), width):
            triangle = add_rows(triangle, _with_constant(regression, rows[start:stop]))
        whole[: len(triangle)] = triangle

    needs_rows = any(estimator.needs_rows for estimator in estimators)
    size = max(1, _BATCH // max(triangles.size, 3 * len(estimators) * p, n * width if needs_rows else 0))
    for left_out, group in groupby(range(len(folds)), lambda i: len(folds[i])):
        places = np.fromiter(group, int)
        try:
            transforms.check_rows(n - left_out, p, regression.intercept, 0)
            df = n - left_out - width + 1 if convention.df is None else given_df(convention.df, n - left_out, p)
        except InputError:
            yield from [None] * len(places)
            continue
        for batch in np.split(places, range(size, len(places), size)):
            others = triangles[_all_but(batch[:, None], len(folds))].reshape(len(batch), -1, width)
            training = _training(regression, convention, others, np.array([folds[i] for i in batch]))
            fitted = _fit(regression, estimators, training, df) if training.usable.any() else iter(())
            yield from (next(fitted) if usable else None for usable in training.usable)


def _with_constant(regression: Regression, rows: np.ndarray) -> np.ndarray:
    """The regression's rows, after a column for the intercept if it has one, so that they can be centred anew."""
    if not regression.intercept:
        return regression.rows_at(rows)
    weights = np.ones(len(rows)) if regression.data.weights is None else regression.data.weights[rows]
    return np.column_stack([np.sqrt(weights), regression.rows_at(rows)])


def _all_but(left_out: np.ndarray, count: int) -> np.ndarray:
    """For each row of `left_out`, the other numbers below `count`."""
    kept = np.ones((len(left_out), count), bool)
    np.put_along_axis(kept, left_out, False, axis=1)
    return kept.nonzero()[1].reshape(len(left_out), -1)


class _Training(NamedTuple):
    """What is left of the data without each of some folds. Centres and scales apply to the regression's rows."""

    usable: np.ndarray  # (fold,): whether it has a fit. The other fields have only those folds that do
    left_out: np.ndarray  # (fold, row)
    triangle: np.ndarray  # (fold, p + 1, p + 1): of X and y, centred anew
    centre: np.ndarray  # (fold, p + 1)
    scale: np.ndarray  # (fold, p)


def _training(regression: Regression, convention: Convention, stacks: np.ndarray, left_out: np.ndarray) -> _Training:
    """`stacks` (fold, row, column) have the same cross products as the rows that are left."""
    triangle = np.asarray(np.linalg.qr(stacks, mode="r"))
    centre = np.zeros((len(stacks), regression.p + 1))
    if regression.intercept:
        triangle, centre = triangle[:, 1:, 1:], triangle[:, 0, 1:] / triangle[:, 0, :1]
    x, scale = triangle[:, :-1, :-1], np.ones((len(stacks), regression.p))
    if convention.scale != "none":
        weights = np.ones(regression.n) if regression.data.weights is None else regression.data.weights
        total = regression.total_weight - weights[left_out].sum(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            scale = np.linalg.norm(x, axis=1) / transforms.column_length(convention.scale, total)
    usable = np.linalg.svd(x / regression.magnitude, compute_uv=False)[:, -1] > SINGULAR
    usable &= np.isfinite(scale).all(axis=1)
    return _Training(usable, left_out[usable], triangle[usable], centre[usable], scale[usable])


def _fit(
    regression: Regression, estimators: Sequence[Estimator], training: _Training, df: float
) -> Iterator[Predictor]:
    _, left_out, triangle, centre, scale = training
    x, y = triangle[:, :-1, :-1] / scale[:, None], triangle[:, :-1, -1:]
    _, lam, axes = spectrum.decompose(x)
    alpha = np.linalg.solve(x @ axes, y)[..., 0]
    n, rss = regression.n - left_out.shape[1], triangle[:, -1, -1] ** 2
    symbols = spectrum.values(
        lam.T.copy(), alpha.T.copy(), rss, df, n=n, intercept=regression.intercept, vectors=axes.T
    )
    rows = _rows(regression, training, axes) if any(estimator.needs_rows for estimator in estimators) else None
    ks, _, estimates, _ = evaluate_estimators(estimators, evaluator(symbols), rows, alpha.T.shape)
    is_ordinary = np.isfinite(estimates).all(axis=1, keepdims=True) & ~(ks.min(axis=1, keepdims=True) < 0)
    scaled = np.where(is_ordinary, estimates, np.nan).transpose(2, 0, 1) @ axes.mT
    coef = scaled / (scale * regression.x_scale)[:, None]
    x_centre, y_centre = regression.x_centre + centre[:, :-1] * regression.x_scale, regression.y_centre + centre[:, -1:]
    intercepts = y_centre - np.vecdot(coef, x_centre[:, None])
    return (partial(_linear, *pair) for pair in zip(coef, intercepts, strict=True))


def _rows(regression: Regression, training: _Training, axes: np.ndarray) -> WeightedRows:
    """The rows that are left, centred and scaled anew, for the estimators that need them."""
    kept = _all_but(training.left_out, regression.n)
    weights = np.ones(kept.shape) if regression.data.weights is None else regression.data.weights[kept]
    rows = regression.rows_at(kept.ravel()).reshape(*kept.shape, -1)
    rows -= np.sqrt(weights)[..., None] * training.centre[:, None]
    rows[..., :-1] /= training.scale[:, None]
    return WeightedRows(rows[..., :-1], rows[..., -1], axes, weights / weights.sum(axis=1, keepdims=True))
