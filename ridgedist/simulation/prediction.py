"""From an estimate's errors to its error on new rows, for which it also needs an intercept."""

import numpy as np

from ridgedist.fits.interface import Fitted
from ridgedist.formula import rows
from ridgedist.formula.evaluate import evaluate
from ridgedist.models import new_rows
from ridgedist.models.design import Cell, Design
from ridgedist.models.rows import Drawn
from ridgedist.simulation.draws import Draws


def from_errors(
    draws: Draws, cell: Cell, part: slice, errors: np.ndarray, drawn: Drawn | None, fitted: Fitted | None
) -> np.ndarray:
    """(batch,), from the coefficients' errors (predictor, batch). `fitted` is the base fit, unless that is linear."""
    design = draws.design
    with np.errstate(all="ignore"):
        if not new_rows.needs_data(design, fitted is None):
            return new_rows.exact(design, cell, errors, None)
        assert drawn is not None
        estimate, true_intercept = drawn.beta + errors, design.model.true_intercept if design.centred else 0.0
        intercept = _intercept(design, drawn, estimate, fitted) if design.centred else np.zeros(1)
        if new_rows.is_exact(design):
            return new_rows.exact(design, cell, errors, intercept - true_intercept)
        x = draws.new_x(cell, part)
        true_eta = new_rows.linear_predictor(design, x, drawn.beta, true_intercept)
        return new_rows.on_rows(design, cell, true_eta, new_rows.linear_predictor(design, x, estimate, intercept))


def _intercept(design: Design, drawn: Drawn, estimate: np.ndarray, fitted: Fitted | None) -> np.ndarray:
    """Shrinking the slopes leaves the fit unchanged at the means of X, which a family weights as its fit does."""
    x, family = drawn.x, design.model.family
    if fitted is None:
        return (drawn.y - new_rows.linear_predictor(design, x, estimate, 0.0)).mean(axis=1)
    removed = new_rows.linear_predictor(design, x, fitted.coefficients - estimate, 0.0)
    if family is None:
        return fitted.intercept + removed.mean(axis=1)
    given = {
        rows.ETA: new_rows.linear_predictor(design, x, fitted.coefficients, fitted.intercept),
        rows.Y: drawn.y,
        rows.SIGMA2: fitted.dispersion[:, None],
        rows.N: np.full((1, 1), float(design.n)),
        rows.P: np.full((1, 1), design.model.p + 1.0),
    }
    weights = np.broadcast_to(evaluate([family.link_formulas.in_eta(family.weight)], given)[0], removed.shape)
    return fitted.intercept + (weights * removed).sum(axis=1) / weights.sum(axis=1)
