"""A regression's spectrum, by QR in blocks and the SVD of the triangle. X'X is never formed."""

from dataclasses import dataclass

import numpy as np

from ridgedist import spectrum, transforms
from ridgedist.errors import InputError, at
from ridgedist.estimators.press import WeightedRows
from ridgedist.fitting.regression import Regression
from ridgedist.formula.evaluate import Evaluator, evaluate_number, evaluator
from ridgedist.formula.parse import parse
from ridgedist.formula.tree import symbol

SINGULAR = 1e-12  # of a column's length: above the rounding that millions of rows can gather


@dataclass(frozen=True)
class Reduction:
    regression: Regression
    lam: np.ndarray
    alpha: np.ndarray
    axes: np.ndarray  # the eigenvectors, in the coordinates of the free coefficients
    covariance: np.ndarray  # of alpha, over the error variance
    rss: float
    df: float

    @property
    def s2(self) -> float:
        return self.rss / self.df

    @property
    def vectors(self) -> np.ndarray:
        """The eigenvectors in the predictors' coordinates, as columns."""
        return self.regression.space.basis @ self.axes

    def evaluator(self) -> Evaluator:
        """Formulas on this data set, as a batch of one."""
        regression = self.regression
        given = spectrum.values(
            self.lam[:, None],
            self.alpha[:, None],
            self.rss,
            self.df,
            n=regression.n,
            intercept=regression.intercept,
            vectors=self.vectors.T[..., None],
            origin=regression.space.origin[:, None],
        )
        return evaluator(given)

    def rows(self) -> spectrum.Rows:
        regression = self.regression
        x, y = np.empty((regression.n, regression.p)), np.empty(regression.n)
        for start, stop in regression.spans():
            block = regression.rows(start, stop)
            x[start:stop], y[start:stop] = block[:, :-1], block[:, -1]
        if (weights := regression.data.weights) is None:
            return spectrum.Rows(x[None], y[None], self.axes[None])
        return WeightedRows(x[None], y[None], self.axes[None], weights[None] / regression.total_weight)


def reduce(regression: Regression, df: float | str | None) -> Reduction:
    triangle = np.empty((0, regression.p + 1))
    for span in regression.spans():
        triangle = add_rows(triangle, regression.rows(*span))
    x, y = triangle[:-1, :-1], triangle[:-1, -1]
    _check_rank(x, regression)
    _, lam, axes = spectrum.decompose(x, regression.space.basis)
    # Unlike a projection on the singular vectors, this gives least squares whatever error `axes` holds.
    alpha = np.linalg.solve(x @ axes, y)
    if regression.differenced:
        covariance = _differenced_covariance(regression, axes / lam)
        unbiased = regression.n - lam @ covariance.diagonal()  # tr(D'(I - H)D)
    else:
        covariance, unbiased = np.diag(1 / lam), regression.n - regression.p - regression.intercept
    divisor = float(unbiased) if df is None else given_df(df, regression.n, regression.p)
    return Reduction(regression, lam, alpha, axes, covariance, triangle[-1, -1] ** 2, divisor)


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


def _check_rank(triangle: np.ndarray, regression: Regression) -> None:
    basis = regression.space.basis
    rounding = regression.magnitude @ np.abs(basis)
    if np.linalg.svd(triangle / rounding, compute_uv=False)[-1] > SINGULAR:
        return
    _, singular, directions = np.linalg.svd(triangle / rounding)
    null = directions[singular <= max(SINGULAR, singular[-1])]
    share = np.abs((null / rounding) @ basis.T * regression.magnitude).max(axis=0)
    names = [repr(regression.data.names[j]) for j in np.flatnonzero(share > 1e-6 * share.max())]
    if len(names) == 1:
        raise InputError(f"column {names[0]} is constant but for rounding. Leave it out")
    listed = ", ".join(names[:-1][:20]) + f" and {names[-1]}"
    if len(names) == 2:
        raise InputError(f"columns {listed} are duplicates, apart from any change of units. Leave one out")
    raise InputError(f"columns {listed} are exactly collinear: one follows from the others. Leave one out")


def _differenced_covariance(regression: Regression, to_alpha: np.ndarray) -> np.ndarray:
    """A'DD'A, where A, the reduced X times `to_alpha`, takes the differenced y to alpha."""
    order = len(regression.difference) - 1
    total = np.zeros((regression.p, regression.p))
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
