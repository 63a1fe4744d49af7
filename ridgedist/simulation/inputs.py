"""A shortcut's sample as the inputs of formulas, so that one pass of the machine serves every sigma2."""

from functools import cache, lru_cache, reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np

from ridgedist import spectrum
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, mapped, number, symbol, total
from ridgedist.models.design import Cell, Design
from ridgedist.shortcuts.sample import Noise, Sample
from ridgedist.spectrum import LAM, SIGMA2, TRUE_ALPHA

_SIGMA, _X_SCALE = symbol("sigma"), symbol("x_scale")
_UNIT_LAM = symbol("unit_lam", Axis.EIGEN)  # before x_scale
_BETA_SCALE = symbol("beta_scale")
_UNIT_TRUTH, _UNIT_ORIGIN = symbol("unit_truth", Axis.EIGEN), symbol("unit_origin", Axis.PREDICTOR)  # before beta_scale
_UNIT_OUTSIDE_LOSS = symbol("unit_outside_loss")
_NOISE_MEAN, _NOISE_VARIANCE = symbol("noise_mean", Axis.EIGEN), symbol("noise_variance", Axis.EIGEN)


@cache
def _along(name: str) -> Node:
    return symbol(f"{name}_along", Axis.EIGEN)


def _fitted(name: str) -> Node:
    """A response's least-squares coefficients in the eigenbasis, before x_scale."""
    return _along(name) / _UNIT_LAM**0.5


@cache
def _residual_product(first: str, second: str) -> Node:
    return symbol(f"{first}_{second}_residuals")


@cache
def _white(p: int) -> Noise:
    return Noise(np.zeros((p, 1)), np.ones((p, 1)))


_sizes = lru_cache(maxsize=256)(spectrum.sizes)


def sample_values(design: Design, sample: Sample) -> dict[Node, np.ndarray]:
    """The inputs that all the cells of a design share."""
    p, predictors = design.p, design.model.p
    noise = sample.noise or _white(p)
    values = _sizes(design.rows, p, predictors, design.centred) | {
        _UNIT_LAM: sample.lam,
        _UNIT_TRUTH: sample.truth,
        _NOISE_MEAN: noise.mean,
        _NOISE_VARIANCE: noise.variance if design.model.errors.moments > 2 else np.full((p, 1), np.inf),
        spectrum.DF: sample.df if design.df is None and sample.df is not None else np.array(design.df, float, ndmin=2),
    }
    values |= {_along(name): response.along for name, response in sample.responses.items()}
    for (first, a), (second, b) in combinations_with_replacement(sample.responses.items(), 2):
        values[_residual_product(first, second)] = (a.residual * b.residual).sum(axis=0, keepdims=True)
    if sample.vectors is not None:
        values[spectrum.VECTORS] = sample.vectors.reshape(p * predictors, -1)
        values[_UNIT_ORIGIN] = np.zeros((p, 1)) if sample.beta is None else design.origin(sample.beta)
    if design.restriction_may_be_violated and sample.beta is not None:
        values[spectrum.OUTSIDE] = design.outside(sample.beta)
    if sample.outside_loss is not None:
        values[_UNIT_OUTSIDE_LOSS] = sample.outside_loss
    return values


def cell_values(cell: Cell) -> dict[Node, float]:
    variance = cell.error_variance
    return {SIGMA2: variance, _SIGMA: variance**0.5, _X_SCALE: cell.x_scale, _BETA_SCALE: cell.beta_scale}


@cache
def meanings(responses: tuple[str, ...], scales_beta: bool, is_wide: bool) -> dict[Node, Node]:
    """The spectrum of a cell, in terms of those inputs."""
    weights: dict[str, Node | float] = {"outside": _X_SCALE, "smooth": 1.0, "errors": _SIGMA}
    centre = TRUE_ALPHA
    for name in responses[:-1]:
        centre += _fitted(name) * (_X_SCALE**-1 * weights[name])
    terms = [
        _residual_product(first, second) * weights[first] * weights[second]
        if first == second
        else _residual_product(first, second) * weights[first] * weights[second] * 2
        for first, second in combinations_with_replacement(responses, 2)
    ]
    outside = {}
    if "outside" in responses:
        outside = {
            spectrum.OUTSIDE_LOSS: total(spectrum.OUTSIDE**2),
            spectrum.OUTSIDE_FITTED: _fitted("outside"),
            spectrum.OUTSIDE_RSS: _residual_product("outside", "outside") * _X_SCALE**2,
        }
    failures = dict.fromkeys((spectrum.NO_BASE_FIT, spectrum.SEPARATED, spectrum.NOT_CONVERGED), number(0))
    if is_wide:
        outside = {
            spectrum.OUTSIDE_LOSS: _UNIT_OUTSIDE_LOSS * _BETA_SCALE**2,
            spectrum.OUTSIDE_FITTED: number(0),
            spectrum.OUTSIDE_RSS: number(0),
        }
        failures[spectrum.NO_BASE_FIT] = number(1) - mapped(Op.LESS, 0, total(_UNIT_LAM))  # NaN for dependent rows
    return (
        outside
        | failures
        | {
            TRUE_ALPHA: _UNIT_TRUTH * _BETA_SCALE if scales_beta else _UNIT_TRUTH,
            spectrum.ORIGIN: _UNIT_ORIGIN * _BETA_SCALE if scales_beta else _UNIT_ORIGIN,
            LAM: _UNIT_LAM * _X_SCALE**2,
            spectrum.ALPHA: mapped(Op.MULTIPLY_ADD, _fitted("errors"), _SIGMA / _X_SCALE, centre),
            spectrum.RSS: terms[0] if len(terms) == 1 else mapped(Op.MAXIMUM, reduce(add, terms), 0),
            spectrum.MEAN_ALPHA: centre + _SIGMA * _NOISE_MEAN / LAM**0.5,
            spectrum.VAR_ALPHA: SIGMA2 * _NOISE_VARIANCE / LAM,
        }
    )
