"""The spectrum of least squares, plain or restricted, which is found sooner than by fitting and then decomposing.

A tall X goes through QR in blocks and the SVD of the triangle, and a wide one through XX'. X'X is never formed.
"""

import numpy as np

from ridgedist import spectrum, transforms
from ridgedist.errors import InputError, at
from ridgedist.fitting.base_spectrum import Axes, BaseSpectrum, Level
from ridgedist.fitting.regression import SINGULAR, Regression
from ridgedist.formula.evaluate import evaluate_number
from ridgedist.formula.parse import parse
from ridgedist.formula.tree import symbol

_WELL_CONDITIONED = 1e-6  # the least eigenvalue of XX' over the largest, at which it still has ten digits


def reduce(regression: Regression, df: float | str | None) -> BaseSpectrum:
    n, scores, collinearity = regression.n, None, ""
    if regression.is_wide:
        x, y = regression.x_and_y(0, n)
        lam, alpha, axes, rss, scores = _by_cross_products(x, y, regression) or _by_svd(x, y, regression)
    else:
        triangle = np.empty((0, regression.p + 1))
        for span in regression.spans():
            triangle = add_rows(triangle, regression.rows(*span))
        if collinearity := _collinearity(triangle[:-1, :-1], regression):
            lam, alpha, axes, rss, _ = _by_svd(triangle[:, :-1], triangle[:, -1], regression, collinearity)
        else:
            lam, alpha, axes, rss = _of_full_rank(triangle, regression)
    covariance, unbiased = None, float(n - regression.intercept - len(lam))
    if regression.differenced:
        covariance = differenced_covariance(regression, axes.matrix / lam)
        unbiased = n - lam @ covariance.diagonal()  # tr(D'(I - H)D)
    if not unbiased:
        rss, divisor = 0.0, 0.0
    else:
        divisor = unbiased if df is None else given_df(df, n, len(lam))
    level = Level(regression.y_centre, regression.total_weight)
    return BaseSpectrum(regression, lam, alpha, axes, rss, divisor, level, covariance, collinearity, scores)


def _of_full_rank(triangle: np.ndarray, regression: Regression) -> tuple[np.ndarray, np.ndarray, Axes, float]:
    x, y = triangle[:-1, :-1], triangle[:-1, -1]
    _, lam, axes = spectrum.decompose(x, regression.space.basis if regression.space else None)
    # Unlike a projection on the singular vectors, this gives least squares whatever error `axes` holds.
    return lam, np.linalg.solve(x @ axes, y), Axes(axes), triangle[-1, -1] ** 2


# lam, alpha, the axes, the RSS, and the rows in the eigenbasis with y as their last column.
_MinimumNorm = tuple[np.ndarray, np.ndarray, Axes, float, np.ndarray]


def _by_cross_products(x: np.ndarray, y: np.ndarray, regression: Regression) -> _MinimumNorm | None:
    """None unless the rows are far from dependent, apart from their centring."""
    rank = regression.n - regression.intercept
    lam, u = np.linalg.eigh(x @ x.T)
    lam, u = lam[::-1][:rank], u[:, ::-1][:, :rank]
    rounding = (SINGULAR * regression.magnitude.max()) ** 2
    if regression.space or not lam[-1] > max(_WELL_CONDITIONED * lam[0], rounding):
        return None
    lengths = np.sqrt(lam)
    u = u * np.where(spectrum.signs(x[:, -100:].T @ (u / lengths)) < 0, -1, 1)
    return lam, y @ u / lengths, Axes(x.T, u / lengths), 0.0, np.column_stack([u * lengths, y])


def _by_svd(x: np.ndarray, y: np.ndarray, regression: Regression, collinearity: str = "") -> _MinimumNorm:
    rank = int((np.linalg.svd(x / _rounding(regression), compute_uv=False) > SINGULAR).sum())
    if not (rank := min(rank, regression.n - regression.intercept, regression.p - bool(collinearity))):
        raise InputError(collinearity or "every column is constant. A fit needs one that varies")
    u, lam, axes = spectrum.decompose(x, regression.space.basis if regression.space else None)
    u, lam, axes = u[:, :rank], lam[:rank], axes[:, :rank]
    if regression.space is None:
        axes[regression.constant] = 0
    along, lengths = y @ u, np.sqrt(lam)
    return lam, along / lengths, Axes(axes), np.sum((y - u @ along) ** 2), np.column_stack([u * lengths, y])


def add_rows(triangle: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The triangle of the QR decomposition of all the rows so far."""
    if len(triangle) and triangle.diagonal().all():
        # Rows like the earlier ones are nearly orthonormal once divided by their triangle. Cholesky then
        # has nothing ill-conditioned to work on, and is several times faster than Householder's method.
        with np.errstate(all="ignore"):
            whitened = rows @ np.linalg.inv(triangle)
            gain = whitened.T @ whitened
        if gain.trace() < 4 * len(gain):
            return np.linalg.cholesky(np.eye(len(gain)) + gain, upper=True) @ triangle
    return np.asarray(np.linalg.qr(np.vstack([triangle, rows]), mode="r"))


def _rounding(regression: Regression) -> np.ndarray:
    """For each free coefficient, the length that its column's rounding errors are relative to."""
    space = regression.space
    return regression.magnitude if space is None else regression.magnitude @ np.abs(space.basis)


def _collinearity(triangle: np.ndarray, regression: Regression) -> str:
    """Which columns are collinear, as a message, or nothing if none are."""
    rounding = _rounding(regression)
    if np.linalg.svd(triangle / rounding, compute_uv=False)[-1] > SINGULAR:
        return ""
    _, singular, directions = np.linalg.svd(triangle / rounding)
    null = directions[singular <= max(SINGULAR, singular[-1])] / rounding
    if regression.space:
        null = null @ regression.space.basis.T
    share = np.abs(null * regression.magnitude).max(axis=0)
    places = np.flatnonzero(share > 1e-6 * share.max()).tolist()
    names = [repr(regression.data.names[j]) for j in places]
    for j, name in zip(places, names, strict=True):
        if not np.ptp(column := regression.data.x[:, j]):
            reason = ": the fit has an intercept of its own" if column[0] else ""
            return f"column {name} is constant ({column[0]:g} in every row). Leave it out{reason}"
        if len(names) == 1 or j in regression.constant:
            return f"column {name} is constant but for rounding. Leave it out"
    listed = ", ".join(names[:-1][:20]) + f" and {names[-1]}"
    if len(names) == 2:
        return f"columns {listed} are duplicates, apart from any change of units. Leave one out"
    return f"columns {listed} are exactly collinear: one follows from the others. Leave one out"


def differenced_covariance(regression: Regression, to_alpha: np.ndarray) -> np.ndarray:
    """A'DD'A, where A, the reduced X times `to_alpha`, takes the differenced y to alpha."""
    order = len(regression.difference) - 1
    total = np.zeros((to_alpha.shape[1],) * 2)
    for start, stop in regression.spans():
        first = max(start - order, 0)  # a row of D'A draws on the `order` rows above it
        rows = transforms.difference_transposed(regression.rows(first, stop)[:, :-1] @ to_alpha, regression.difference)
        rows = rows[start - first : None if stop == regression.n else stop - first]
        total += rows.T @ rows
    return total


def given_df(df: float | str, n: int, p: int) -> float:
    """The divisor of s2 that the user chose."""
    with at("df"):
        formula = parse(df.item() if isinstance(df, np.generic) else df, {name: symbol(name) for name in "np"})
        value = evaluate_number(formula, n=n, p=p)
        if not 0 < value < np.inf:
            raise InputError(f"it must be positive, but is {value:g} with n = {n} and p = {p}")
    return value
