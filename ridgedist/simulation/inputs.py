"""A shortcut's sample as the inputs of formulas, so that one pass of the machine serves every sigma2."""

from functools import cache, reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np

from ridgedist import spectrum
from ridgedist.experiment.cells import Cell
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, mapped, symbol, total
from ridgedist.models.design import Design
from ridgedist.shortcuts.sample import Noise, Sample
from ridgedist.spectrum import LAM, SIGMA2, TRUE_ALPHA

_SIGMA, _X_SCALE = symbol("sigma"), symbol("x_scale")
_UNIT_LAM = symbol("unit_lam", Axis.EIGEN)  # before x_scale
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


def sample_values(design: Design, sample: Sample) -> dict[Node, np.ndarray]:
    """The inputs that all the cells of a design share."""
    p, predictors = design.p, design.model.p
    noise = sample.noise or _white(p)
    values = spectrum.sizes(design.rows, p, predictors, design.centred) | {
        _UNIT_LAM: sample.lam,
        TRUE_ALPHA: sample.truth,
        _NOISE_MEAN: noise.mean,
        _NOISE_VARIANCE: noise.variance,
        spectrum.DF: sample.df if design.df is None and sample.df is not None else np.array(design.df, float, ndmin=2),
    }
    values |= {_along(name): response.along for name, response in sample.responses.items()}
    for (first, a), (second, b) in combinations_with_replacement(sample.responses.items(), 2):
        values[_residual_product(first, second)] = (a.residual * b.residual).sum(axis=0, keepdims=True)
    if sample.vectors is not None:
        values[spectrum.VECTORS] = sample.vectors.reshape(p * predictors, -1)
        values[spectrum.ORIGIN] = np.zeros((p, 1)) if sample.beta is None else design.origin(sample.beta)
    if design.is_false and sample.beta is not None:
        values[spectrum.OUTSIDE] = design.outside(sample.beta)
    return values


def cell_values(cell: Cell) -> dict[Node, float]:
    return {SIGMA2: cell.error_variance, _SIGMA: cell.error_variance**0.5, _X_SCALE: cell.x_scale}


@cache
def meanings(responses: tuple[str, ...]) -> dict[Node, Node]:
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
    return outside | {
        LAM: _UNIT_LAM * _X_SCALE**2,
        spectrum.ALPHA: mapped(Op.MULTIPLY_ADD, _fitted("errors"), _SIGMA / _X_SCALE, centre),
        spectrum.RSS: terms[0] if len(terms) == 1 else mapped(Op.MAXIMUM, reduce(add, terms), 0),
        spectrum.MEAN_ALPHA: centre + _SIGMA * _NOISE_MEAN / LAM**0.5,
        spectrum.VAR_ALPHA: SIGMA2 * _NOISE_VARIANCE / LAM,
    }
