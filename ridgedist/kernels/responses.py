"""Draw the responses of generalised linear models.

Each kernel replaces means by responses, taking its random numbers in the order of the array, or of its tiles. So a
shorter batch gives the first values of a longer one. A mean that is NaN gives NaN.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64, int64

from ridgedist.formula.tree import Node
from ridgedist.kernels.jit import inlined, kernel, step
from ridgedist.kernels.lanes import call_rowwise, entries, splat, tile
from ridgedist.kernels.layout import LANES, aligned, padded
from ridgedist.kernels.rowwise import compile_formulas
from ridgedist.kernels.variates import BITS, State, fill_gamma, fill_normal, fill_uniform, next_gamma, next_uniform

_TINY, _ALMOST_ONE = 1e-300, 1 - 2.0**-53  # a draw that rounds to the edge of an open range is kept inside
_LARGE_MEAN = 64.0  # from here on, rejection is quicker than inversion
_MOST_STEPS = 160  # a smaller mean gives no count beyond this, and its power does not overflow

# The stream, the dispersion, scratch space (2, LANES), and the values, in whole tiles.
_law = kernel(BITS, float64, float64[:, ::1], float64[::1])


def draw_responses(law: str, mean: Node, bits: np.ndarray, eta: np.ndarray, dispersion: float) -> np.ndarray:
    """Responses in the shape of eta. `mean` is a formula in it."""
    values = aligned(padded(max(eta.size, 1)))
    responses = values[: eta.size].reshape(eta.shape)
    responses[...], values[eta.size :] = eta, np.nan
    _in_place(compile_formulas({"eta": mean}, ["eta"], []), values)
    _LAWS[law](bits, float(dispersion), aligned(2, LANES), values)
    return responses


@kernel(int64, float64[::1])
def _in_place(function: int, values: np.ndarray) -> None:
    call_rowwise(function, entries(values, 0), len(values), entries(values, 0))


@_law
def _normal(bits: np.ndarray, dispersion: float, scratch: np.ndarray, values: np.ndarray) -> None:
    for start in range(0, len(values), LANES):
        fill_normal(bits, scratch[0])
        tile(values, start)[0] += math.sqrt(dispersion) * tile(scratch, 0)[0]


@_law
def _bernoulli(bits: np.ndarray, dispersion: float, scratch: np.ndarray, values: np.ndarray) -> None:
    state, value = (bits[0], bits[1], bits[2], bits[3]), entries(values, 0)
    for i in range(len(values)):
        u, state = next_uniform(state)
        value[i] = (u < value[i]) + 0 * value[i]
    bits[0], bits[1], bits[2], bits[3] = state


@inlined
def _log_poisson_probability(count: float, mean: float) -> float:
    """By Stirling's series, without the cancellation of large terms. It is good to 1e-10 from a count of 10 on."""
    r = 1 / count
    series = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260)))
    return count * math.log1p((mean - count) * r) + (count - mean) - 0.5 * math.log(2 * math.pi * count) - series


@step
def _large_count(state: State, mean: float) -> tuple[float, State]:
    """Hoermann's (1993) transformed rejection, with his constants."""
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        u, state = next_uniform(state)
        v, state = next_uniform(state)
        margin = 0.5 - abs(u - 0.5)
        count = np.floor((2 * a / margin + b) * (u - 0.5) + mean + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count, state
        if count >= 0 and (margin >= 0.013 or v <= margin):
            height = math.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
            if height <= (_log_poisson_probability(count, mean) if count else -mean):
                return count, state


@step
def _counts(bits: np.ndarray, scratch: np.ndarray, values: Any) -> None:
    """Poisson counts for one tile of means: by inversion in all lanes at once, and then the large ones singly."""
    fill_uniform(bits, scratch[0])
    means, left = values[0], tile(scratch, 0)[0]
    small = np.where(means < _LARGE_MEAN, means, 0.0)
    # After step k, `left` is the uniform less the probabilities up to k, in units of exp(-mean) / k!.
    left, power, count, k = left * np.exp(small) - 1.0, small, splat(0.0), 0.0
    while k < _MOST_STEPS and np.any(left > 0.0):
        for _ in range(4):
            k += 1
            count = np.where(left > 0.0, k, count)
            left, power = left * k - power, power * small
    values[0] = np.where(means < _LARGE_MEAN, count, np.nan)
    if np.any(means > small):
        tile(scratch, 0)[0] = means
        state = bits[0], bits[1], bits[2], bits[3]
        for i in range(LANES):
            if _LARGE_MEAN <= scratch[0, i] < np.inf:
                entries(values, 0)[i], state = _large_count(state, scratch[0, i])
        bits[0], bits[1], bits[2], bits[3] = state


@_law
def _poisson(bits: np.ndarray, dispersion: float, scratch: np.ndarray, values: np.ndarray) -> None:
    for start in range(0, len(values), LANES):
        _counts(bits, scratch, tile(values, start))


@_law
def _negative_binomial(bits: np.ndarray, dispersion: float, scratch: np.ndarray, values: np.ndarray) -> None:
    for start in range(0, len(values), LANES):
        if dispersion > 0:
            fill_gamma(bits, 1 / dispersion, scratch[0])
            tile(values, start)[0] *= dispersion * tile(scratch, 0)[0]
        _counts(bits, scratch, tile(values, start))


@_law
def _gamma(bits: np.ndarray, dispersion: float, scratch: np.ndarray, values: np.ndarray) -> None:
    for start in range(0, len(values), LANES):
        fill_gamma(bits, 1 / dispersion, scratch[0])
        value = tile(values, start)
        value[0] = np.maximum(_TINY, value[0] * dispersion * tile(scratch, 0)[0])


@_law
def _inverse_gaussian(bits: np.ndarray, dispersion: float, scratch: np.ndarray, values: np.ndarray) -> None:
    """Michael, Schucany and Haas (1976): a chi-square gives two roots, mean / ratio and mean * ratio."""
    for start in range(0, len(values), LANES):
        fill_normal(bits, scratch[0])
        fill_uniform(bits, scratch[1])
        value, z, u = tile(values, start), tile(scratch, 0)[0], tile(scratch, 0)[1]
        half = 0.5 * dispersion * value[0] * z * z
        ratio = 1.0 + half + np.sqrt(half * (half + 2.0))
        value[0] = np.where(u * (1.0 + ratio) < ratio, value[0] / ratio, value[0] * ratio)


@_law
def _beta(bits: np.ndarray, dispersion: float, scratch: np.ndarray, values: np.ndarray) -> None:
    """a / (a + b) for two gamma variates. Their small factors stay logarithms, so that both cannot underflow."""
    state, parts = (bits[0], bits[1], bits[2], bits[3]), tile(scratch, 0)
    for start in range(0, len(values), LANES):
        for i in range(LANES):
            mean = entries(values, start)[i]
            a, log_a, state = next_gamma(state, mean / dispersion)
            b, log_b, state = next_gamma(state, (1 - mean) / dispersion)
            entries(scratch, i)[0], entries(scratch, i)[1] = b / a, log_b - log_a
        share = 1.0 / (1.0 + parts[0] * np.exp(parts[1]))
        tile(values, start)[0] = np.maximum(_TINY, np.minimum(_ALMOST_ONE, share))
    bits[0], bits[1], bits[2], bits[3] = state


_LAWS: dict[str, Callable[..., None]] = {
    "normal": _normal,
    "bernoulli": _bernoulli,
    "poisson": _poisson,
    "negative_binomial": _negative_binomial,
    "gamma": _gamma,
    "inverse_gaussian": _inverse_gaussian,
    "beta": _beta,
}
