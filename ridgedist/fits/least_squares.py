"""Least squares, plain, restricted and mixed. All three need only the cross products of X and y."""

from typing import NamedTuple

import numpy as np

from ridgedist import transforms
from ridgedist.fits.interface import DataSets, Failure, Fitted
from ridgedist.kernels.layout import padded

_SINGULAR = 1e-14  # of a column's length: less than this is left of it by the columns before it


class Regression(NamedTuple):
    """A batch of regressions, each condensed to p rows with the same cross products. Any batch may be 1."""

    x: np.ndarray  # (predictor, row, batch)
    y: np.ndarray  # (row, batch)
    rss: np.ndarray  # (batch,): the residual sum of squares of least squares
    rows: int  # of the whole regression, less one if it is centred
    spread: np.ndarray | None = None  # after differencing, (predictor, any, batch): a square root of X'DD'X
    means: np.ndarray | None = None  # (predictors + 1, batch): what centring took from X and y


def condense(data: DataSets) -> Regression:
    """One X goes through a QR decomposition, and many through their cross products."""
    x, y, weights = data.x.mT, data.y[..., None], np.ones(data.y.shape[1]) if data.weights is None else data.weights
    means = None
    if data.intercept:
        x_mean, y_mean = (weights / weights.sum()) @ x, (weights / weights.sum()) @ y
        x, y = x - x_mean[:, None], y - y_mean[:, None]
        means = np.vstack([np.broadcast_to(x_mean, (len(y), x.shape[2])).T, y_mean.T])
    if data.weights is not None:
        x, y = x * np.sqrt(weights)[:, None], y * np.sqrt(weights)[:, None]
    spread = None
    if len(data.difference) > 1:
        undifferenced = transforms.difference_transposed(x.swapaxes(0, 1), data.difference).swapaxes(0, 1)
        spread = np.asarray(np.linalg.qr(undifferenced, mode="r")).T
    if len(x) == 1:
        frame, triangle = np.linalg.qr(x[0])
        along = y[..., 0] @ frame
        rss = ((y[..., 0] - along @ frame.T) ** 2).sum(axis=1)
        return Regression(triangle.T[..., None], along.T, rss, weights.sum() - data.intercept, spread, means)
    # Taking out the true signal first keeps the digits of the residuals, however small they are.
    signal = np.zeros((x.shape[2], 1)) if data.true_beta is None else data.true_beta
    factor = _cross_product_factor(x, y - x @ signal.T[..., None])
    rows = factor[:-1, :-1]
    along = factor[-1, :-1] + np.einsum("ikb,ib->kb", rows, signal)
    return Regression(rows, along, factor[-1, -1] ** 2, weights.sum() - data.intercept, spread, means)


def _cross_product_factor(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Lower triangular, (p + 1, p + 1, batch), of [x | y]. It is NaN where x is singular."""
    from ridgedist.kernels.eigen import cholesky

    batch, _, p = x.shape
    factor = np.tile(np.eye(p + 1)[..., None], padded(batch))
    own = factor[..., :batch]
    own[:p, :p], own[p, :p], own[p, p] = (x.mT @ x).T, (y.mT @ x)[:, 0].T, np.vecdot(y[..., 0], y[..., 0])
    squares = np.diagonal(own).T[:p].copy()
    cholesky(factor)
    own[..., ~(np.diagonal(own).T[:p] ** 2 > 1e-13 * squares).all(axis=0)] = np.nan
    return own


def least_squares(regression: Regression) -> Fitted:
    factor, coefficients, rss = _solve(regression.x, regression.y)
    df = regression.rows - _df_used(factor, regression.spread)
    return _fitted(regression, coefficients, factor, regression.rss + rss, df)


def restricted(regression: Regression, basis: np.ndarray, origin: np.ndarray) -> Fitted:
    """Among the coefficients `origin + basis @ g`. `origin` is (predictor, batch or 1)."""
    y = regression.y - (regression.x * origin[:, None]).sum(axis=0)
    factor, free, rss = _solve(np.tensordot(basis.T, regression.x, 1), y)
    spread = None if regression.spread is None else np.tensordot(basis.T, regression.spread, 1)
    df = regression.rows - _df_used(factor, spread)
    return _fitted(regression, origin + basis @ free, factor, regression.rss + rss, df, basis)


def mixed(regression: Regression, prior_x: np.ndarray, prior_y: np.ndarray) -> Fitted:
    """With further rows prior_x (row, predictor) and prior_y (row, batch or 1). s2 is that of the sample alone."""
    p, batch = len(regression.x), max(regression.y.shape[-1], prior_y.shape[-1])
    x, y = np.empty((p, p + len(prior_x), regression.x.shape[-1])), np.empty((p + len(prior_x), batch))
    x[:, :p], x[:, p:], y[:p], y[p:] = regression.x, prior_x.T[..., None], regression.y, prior_y
    factor, coefficients, _ = _solve(x, y)
    df = np.full(1, float(regression.rows - p)) if regression.spread is None else least_squares(regression).df
    assert df is not None
    return _fitted(regression, coefficients, factor, regression.rss, df)


def _solve(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower triangular factor of x'x, the coefficients and the residual sum of squares.

    It is modified Gram-Schmidt on all the data sets at once, which is as accurate as a QR decomposition.
    """
    p = len(x)
    x, y = x.copy(), np.broadcast_to(y, np.broadcast_shapes(y.shape, x.shape[1:])).copy()
    factor, along = np.zeros((p, p, x.shape[-1])), np.empty((p, y.shape[-1]))
    least = _SINGULAR * np.sqrt(np.einsum("jib,jib->jb", x, x))
    with np.errstate(all="ignore"):
        for j in range(p):
            length = np.sqrt(np.einsum("ib,ib->b", x[j], x[j]))
            x[j] /= np.where(length > least[j], length, np.nan)
            factor[j, j], factor[j + 1 :, j] = length, np.einsum("kib,ib->kb", x[j + 1 :], x[j])
            x[j + 1 :] -= factor[j + 1 :, j, None] * x[j]
            along[j] = np.einsum("ib,ib->b", y, x[j])
            y -= along[j] * x[j]
        for j in reversed(range(p)):
            along[j] /= factor[j, j]
            along[:j] -= factor[j, :j] * along[j]
    return factor, along, np.einsum("ib,ib->b", y, y)


def _df_used(factor: np.ndarray, spread: np.ndarray | None) -> np.ndarray:
    """The number of coefficients, or after differencing tr(D'HD), which keeps s2 unbiased."""
    if spread is None:
        return np.full(1, float(len(factor)))
    whitened = spread.copy()
    with np.errstate(all="ignore"):
        for j in range(len(factor)):
            whitened[j] /= factor[j, j]
            whitened[j + 1 :] -= factor[j + 1 :, j, None] * whitened[j]
    return np.einsum("jib,jib->b", whitened, whitened)


def _fitted(
    regression: Regression,
    coefficients: np.ndarray,
    factor: np.ndarray,
    rss: np.ndarray,
    df: np.ndarray,
    basis: np.ndarray | None = None,
) -> Fitted:
    means, s2 = regression.means, rss / df
    intercept = np.zeros(len(s2)) if means is None else means[-1] - (means[:-1] * coefficients).sum(axis=0)
    failure = np.where(np.isfinite(coefficients).all(axis=0), Failure.NONE, Failure.UNDEFINED)
    return Fitted(coefficients, intercept, factor, s2, failure, s2, df=df, basis=basis)
