"""A base fit that no shortcut gave, as the inputs of formulas."""

import numpy as np

from ridgedist import spectrum
from ridgedist.fits.interface import Failure
from ridgedist.fits.kinds import BaseFit, Penalised, Problem
from ridgedist.fits.spectra import spectrum_values
from ridgedist.formula.tree import Node
from ridgedist.models.design import Cell, Design, divisor
from ridgedist.models.rows import Drawn, reduced
from ridgedist.shortcuts.sample import noise_along
from ridgedist.spectrum import LAM, MEAN_ALPHA, TRUE_ALPHA, VAR_ALPHA, VECTORS

Values = dict[Node, np.ndarray]

_NEED_VECTORS = {"vectors", "call", "press", "mean_alpha", "var_alpha", "fitted_vectors"}


def refit_values(
    design: Design, cell: Cell, base: BaseFit, problem: Problem, drawn: Drawn | None, inputs: frozenset[str]
) -> Values:
    """The symbols of the spectrum and of the truth, of which the slower ones only if they are among `inputs`."""
    fitted, beta, model = problem.fitted(base), problem.true_beta, design.model
    assert beta is not None
    values = spectrum_values(fitted, design.rows, design.centred, bool(inputs & _NEED_VECTORS), beta)
    if base.is_linear and model.df is not None:
        values[spectrum.DF] = np.full((1, 1), divisor(model.df, design.rows, len(values[LAM])))
    if isinstance(base, Penalised) and fitted.penalty is not None and base.k.kind != "number":
        values[base.k] = fitted.penalty[None]
    is_dispersion = model.family is None or "sigma2" in model.family.s2.inputs
    values[spectrum.SIGMA2] = np.full((1, 1), cell.error_variance if is_dispersion else 1.0)

    outside = np.zeros((model.p, 1))
    if fitted.basis is not None:
        gap = beta - fitted.coefficients
        outside = gap - fitted.basis @ (fitted.basis.T @ gap)
        values |= {spectrum.OUTSIDE: outside, spectrum.OUTSIDE_LOSS: (outside**2).sum(axis=0, keepdims=True)}
    if "fitted_vectors" in inputs:
        x, vectors = problem.regression.x, _vectors(values)
        values[spectrum.FITTED_VECTORS] = np.einsum("ikb,jib->jkb", x, vectors).reshape(len(vectors) * model.p, -1)
        values[spectrum.FITTED_OUTSIDE] = np.einsum("ikb,ib->kb", x, outside)
    if inputs & {"mean_alpha", "var_alpha"}:
        values |= _moments_of_alpha(design, cell, base, problem, drawn, values)

    has_failed = fitted.failure != Failure.NONE
    if has_failed.any():
        values[TRUE_ALPHA] = np.where(has_failed, np.nan, values[TRUE_ALPHA])
    if inputs & {"no_base_fit", "separated", "not_converged"}:
        values[spectrum.NO_BASE_FIT] = has_failed[None] * 1.0
        values[spectrum.SEPARATED] = (fitted.failure == Failure.SEPARATED)[None] * 1.0
        values[spectrum.NOT_CONVERGED] = (fitted.failure == Failure.NOT_CONVERGED)[None] * 1.0
    return values


def without_gaps(values: Values, has_failed: np.ndarray) -> Values:
    """For users' functions, which should never meet NaN: another replication stands in for each that has no fit."""
    if not has_failed.any():
        return values
    places = np.where(has_failed, has_failed.argmin(), np.arange(len(has_failed)))
    seen = (LAM, spectrum.ALPHA, spectrum.RSS, VECTORS, spectrum.ORIGIN)
    stand_ins = {node: values[node][:, places] for node in seen if values[node].shape[-1] > 1}
    return values | {node: np.nan_to_num(value, nan=1.0) for node, value in stand_ins.items()}


def _vectors(values: Values) -> np.ndarray:
    return values[VECTORS].reshape(len(values[LAM]), -1, values[VECTORS].shape[-1])


def needs_rows_for_moments(design: Design) -> bool:
    return bool(design.order) or not design.model.errors.is_white


def _moments_of_alpha(
    design: Design, cell: Cell, base: BaseFit, problem: Problem, drawn: Drawn | None, values: Values
) -> Values:
    """Its mean and variance given X, which only a linear fit has in closed form."""
    lam, vectors, beta = values[LAM], _vectors(values), problem.true_beta
    if not base.is_linear:
        return dict.fromkeys((MEAN_ALPHA, VAR_ALPHA), np.full((len(lam), 1), np.nan))
    assert beta is not None
    regression = problem.regression._replace(y=(problem.regression.x * beta[:, None]).sum(axis=0))
    noiseless = Problem(lambda: problem.data, None, regression, beta, lambda rows: np.zeros((rows, 1)))
    mean, variance = (vectors * noiseless.fitted(base).coefficients).sum(axis=1), 1 / lam
    if needs_rows_for_moments(design):
        assert drawn is not None
        weights = (reduced(design, drawn.x) @ (vectors / lam[:, None]).T).transpose(1, 2, 0)  # alpha is these times Dy
        noise = noise_along(design, weights, drawn.z)
        smooth = (weights * reduced(design, design.smooth()[:, None])[..., None]).sum(axis=0)
        mean = mean + smooth + cell.error_variance**0.5 * noise.mean
        from_prior = variance - (weights**2).sum(axis=0)
        variance = noise.variance + from_prior
    if design.model.errors.moments <= 2:
        variance = np.full_like(variance, np.inf)
    return {MEAN_ALPHA: mean, VAR_ALPHA: cell.error_variance * variance}
