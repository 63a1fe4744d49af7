"""The mean squared error with which an estimate predicts y on new rows from the model. They have no outliers.

For the normal family on a normal design it is exact. On a given X, the new rows are those of X with new responses.
Elsewhere each replication draws n new rows, which all its estimators share, so the mean is still unbiased.
"""

from functools import lru_cache

import numpy as np
from msgspec import structs

from ridgedist.models import errors, truth
from ridgedist.models.design import Cell, Design
from ridgedist.models.predictors import Given
from ridgedist.models.rows import draw_x


def is_exact(design: Design) -> bool:
    return design.model.family is None and design.model.predictors.is_normal


def averages_over_intercept(design: Design) -> bool:
    """Whether X's means are independent of all else, so that least squares' intercept adds a known error."""
    has_known_errors = not isinstance(design.model.errors, errors.FromFunction)
    return design.centred and design.has_wishart_products and has_known_errors


def needs_data(design: Design, is_linear_fit: bool) -> bool:
    """Whether the coefficients' errors alone do not give it."""
    return not is_exact(design) or (design.centred and not (is_linear_fit and averages_over_intercept(design)))


def from_row_variance(design: Design, cell: Cell, variance: np.ndarray) -> np.ndarray:
    """For rows of mean 0 or an intercept that is averaged over, given the variance of a row times the errors."""
    model, n = design.model, design.n
    variance = cell.x_scale**2 * variance
    if not design.centred:
        return cell.error_variance + variance
    mean_error = cell.error_variance * _square_of_mean(model.errors, n)
    return cell.error_variance + variance + mean_error + (variance / n if model.scale == "none" else 0)


@lru_cache(maxsize=64)
def _square_of_mean(law: errors.Errors, n: int) -> float:
    return 1 / n if law.is_white else float(law.quadratic(np.ones(n), None)) / n**2


def exact(design: Design, cell: Cell, error: np.ndarray, intercept_error: np.ndarray | None) -> np.ndarray:
    """From the errors of the coefficients (predictor, batch), and of a free intercept unless it is averaged over."""
    model = design.model
    slopes = error[: model.drawn_columns]
    variance = truth.row_variance(design, slopes)
    if design.centred and intercept_error is None:
        return from_row_variance(design, cell, variance)
    level = np.zeros(1)
    if model.predictors.has_mean and not design.order:  # differencing leaves the level to the smooth part
        level = cell.x_scale * (truth.row_mean(design)[:, None] * slopes).sum(axis=0)
    if model.shrunk_intercept:
        level = level + error[-1]
    if intercept_error is not None:
        level = level + intercept_error
    return cell.error_variance + cell.x_scale**2 * variance + level**2


def draw(design: Design, cell: Cell, block: int, part: slice) -> np.ndarray:
    """The new X (batch or 1, row, drawn column) for a part of a slab."""
    if not isinstance(design.model.predictors, Given):
        model = structs.replace(design.model, redraw=True, x_outliers=None)
        other = Design(model, design.n, design.rho, -1 - design.seed)  # no study has a negative seed
        slab, skipped = divmod(part.start, design.slab)
        x = draw_x(other, block, slab, skipped + part.stop - part.start)[0][skipped:]
    else:
        x = draw_x(design, block, 0, 1)[0]
    return cell.x_scale * (x - x.mean(axis=1, keepdims=True) if design.order else x)


def linear_predictor(design: Design, x: np.ndarray, beta: np.ndarray, intercept: np.ndarray | float) -> np.ndarray:
    """(batch or 1, row) on the new x, for beta (predictor, batch or 1) and a free intercept (batch)."""
    columns = design.model.drawn_columns
    level = beta[-1] if design.model.shrunk_intercept else np.reshape(intercept, -1)
    return (x @ np.ascontiguousarray(beta[:columns].T)[..., None])[..., 0] + level[:, None]


def on_rows(design: Design, cell: Cell, true_eta: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """From the true and the estimated `linear_predictor`."""
    family = design.model.family
    if family is None:
        return cell.error_variance + ((eta - true_eta) ** 2).mean(axis=1)
    mean = family.mean(true_eta)
    return (family.variance(mean, cell.error_variance) + (family.mean(eta) - mean) ** 2).mean(axis=1)
