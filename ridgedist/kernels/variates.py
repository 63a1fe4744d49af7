"""Continue one of NumPy's SFC64 streams inside a kernel, with the numbers that its Generator would give.

The seeding is NumPy's, and so are the methods (Doty-Humphrey's SFC64; Marsaglia and Tsang 2000, both papers).
Tests hold the streams equal. Called through the Generator a variate costs more, since each word is an
indirect call and the CPU cannot predict its branches on a random sign and a loose squeeze.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64, uint64

from ridgedist.kernels.jit import inlined, kernel, step

BITS = uint64[::1]  # the four words of `np.random.SFC64().state`, which each fill advances
State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]  # the same, in registers


def _ziggurat(
    density: Callable[[float], float], inverse: Callable[[float], float], edge: float, tail: float, bits: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of 256 layers: its width per unit of an integer of so many bits, where its core ends, its floor."""
    area = edge * density(edge) + tail
    widths = [edge]
    while len(widths) < 255:
        widths.insert(0, inverse(area / widths[0] + density(widths[0])))
    outer, inner = np.array([area / density(edge), *widths]), np.array([edge, 0, *widths[:-1]])
    return outer / 2**bits, (inner / outer * 2**bits).astype(np.int64), np.array([density(x) for x in (0, *widths)])


_EDGE, _EXP_EDGE = 3.6541528853610088, 7.69711747013105  # where the normal's and the exponential's tails begin
_TAIL = math.sqrt(math.pi / 2) * math.erfc(_EDGE / math.sqrt(2))
_WIDTHS, _CORES, _FLOORS = _ziggurat(
    lambda x: math.exp(-x * x / 2), lambda y: math.sqrt(-2 * math.log(y)), _EDGE, _TAIL, 52
)
_WIDTHS = np.append(_WIDTHS, -_WIDTHS)  # the ninth bit is the sign
_EXP_WIDTHS, _EXP_CORES, _EXP_FLOORS = _ziggurat(
    lambda x: math.exp(-x), lambda y: -math.log(y), _EXP_EDGE, math.exp(-_EXP_EDGE), 53
)


@inlined
def next_word(state: State) -> tuple[np.uint64, State]:
    a, b, c, counter = state
    word = a + b + counter
    rotated = (c << uint64(24)) | (c >> uint64(40))
    return word, (b ^ (b >> uint64(11)), c + (c << uint64(3)), rotated + word, counter + uint64(1))


@inlined
def seeded(seed: np.uint64) -> State:
    """A stream of its own from one word, mixed as SFC64's author does."""
    state = seed, seed, seed, uint64(1)
    for _ in range(12):
        state = next_word(state)[1]
    return state


@inlined
def next_uniform(state: State) -> tuple[float, State]:
    word, state = next_word(state)
    return float(np.int64(word >> uint64(11))) * 2.0**-53, state


@inlined
def _point(state: State) -> tuple[float, bool, int, State]:
    """A point of the normal's ziggurat, whether it is in its layer's core, and the word that it came from."""
    unsigned, state = next_word(state)
    word: Any = np.int64(unsigned)
    size = (word >> 9) & (2**52 - 1)
    return size * _WIDTHS[word & 511], size < _CORES[word & 255], word, state


@step
def _normal(state: State) -> tuple[float, State]:
    while True:
        x, is_in_core, word, state = _point(state)
        if is_in_core:
            return x, state
        layer = word & 255
        if layer:
            u, state = next_uniform(state)
            if _FLOORS[layer] + (_FLOORS[layer - 1] - _FLOORS[layer]) * u < np.exp(-0.5 * x * x):
                return x, state
        while not layer:
            u, state = next_uniform(state)
            beyond = -np.log1p(-u) / _EDGE
            u, state = next_uniform(state)
            if -2 * np.log1p(-u) > beyond * beyond:
                return -_EDGE - beyond if word & 2**17 else _EDGE + beyond, state


@inlined
def _exponential_point(state: State) -> tuple[float, bool, int, State]:
    """A point of the exponential's ziggurat, whether it is in its layer's core, and that layer."""
    word, state = next_word(state)
    layer: Any = np.int64(word >> uint64(3)) & 255
    size = np.int64(word >> uint64(11))
    return size * _EXP_WIDTHS[layer], size < _EXP_CORES[layer], layer, state


@inlined
def _exponential(state: State) -> tuple[float, State]:
    while True:
        x, is_in_core, layer, state = _exponential_point(state)
        if is_in_core:
            return x, state
        u, state = next_uniform(state)
        if not layer:
            return _EXP_EDGE - np.log1p(-u), state
        if _EXP_FLOORS[layer] + (_EXP_FLOORS[layer - 1] - _EXP_FLOORS[layer]) * u < np.exp(-x):
            return x, state


@step
def fill_uniform(bits: np.ndarray, out: np.ndarray) -> None:
    state = bits[0], bits[1], bits[2], bits[3]
    for i in range(len(out)):
        out[i], state = next_uniform(state)
    bits[0], bits[1], bits[2], bits[3] = state


@step
def fill_normal(bits: np.ndarray, out: np.ndarray) -> None:
    state = bits[0], bits[1], bits[2], bits[3]
    i, count = uint64(0), uint64(len(out))
    while i < count:
        while i < count:  # the usual case calls nothing, so that the state stays in registers
            out[i], is_in_core, _, after = _point(state)
            if not is_in_core:
                break
            i, state = i + uint64(1), after
        if i < count:
            out[i], state = _normal(state)
            i += uint64(1)
    bits[0], bits[1], bits[2], bits[3] = state


@kernel(BITS, float64[::1])
def normals(bits: np.ndarray, out: np.ndarray) -> None:
    fill_normal(bits, out)


@inlined
def _is_squeezed(t: float, u: float, scale: float) -> bool:
    """A bound on the gamma's test, from the series of log(1 + t). It nearly always accepts, and never below t = -1."""
    return (1 - u) * min(1 + t, 1.0) > 0.75 * scale * t**4


@step
def _cube(state: State, scale: float, slope: float) -> tuple[float, State]:
    """A gamma variate of shape scale + 1/3, over that scale."""
    while True:
        x, state = _normal(state)
        t = slope * x
        if t > -1:
            cube = (1 + t) ** 3
            u, state = next_uniform(state)
            if _is_squeezed(t, u, scale) or np.log(u) < 0.5 * x * x + scale * (1 - cube + np.log(cube)):
                return cube, state


@step
def _gamma(state: State, shape: float, scale: float, slope: float) -> tuple[float, State]:
    cube, state = _cube(state, scale, slope)
    if shape < 1:
        x, state = _exponential(state)
        cube *= np.exp(-x / shape)
    return scale * cube, state


@inlined
def next_gamma(state: State, shape: float) -> tuple[float, float, State]:
    """A gamma variate as a factor and the logarithm of another, which alone can be tiny. A shape of NaN gives NaN."""
    if not 0 <= shape < np.inf:
        return np.nan, np.nan, state
    # Drawing shape + 1 and scaling down is right for any shape, and leaves no branch to mispredict.
    scale = shape + 2 / 3
    slope = 1 / np.sqrt(9 * scale)
    x, is_in_core, _, after = _point(state)
    u, after = next_uniform(after)
    cube = (1 + slope * x) ** 3
    if not (is_in_core & _is_squeezed(slope * x, u, scale)):
        cube, after = _cube(state, scale, slope)
    x, state = _exponential(after)
    return scale * cube, -x / shape, state


@step
def fill_gamma(bits: np.ndarray, shape: float, out: np.ndarray) -> None:
    """Below shape 1, NumPy has another method, and so other numbers."""
    state = bits[0], bits[1], bits[2], bits[3]
    scale = shape - 1 / 3 + (1 if shape < 1 else 0)
    slope = 1 / np.sqrt(9 * scale)
    i, count = uint64(0), uint64(len(out))
    while i < count:
        while i < count and shape > 1:  # as in fill_normal
            x, is_in_core, _, after = _point(state)
            u, after = next_uniform(after)
            out[i] = scale * (1 + slope * x) ** 3
            if not (is_in_core & _is_squeezed(slope * x, u, scale)):
                break
            i, state = i + uint64(1), after
        while i < count and shape == 1:
            out[i], is_in_core, _, after = _exponential_point(state)
            if not is_in_core:
                break
            i, state = i + uint64(1), after
        if i < count:
            out[i], state = _exponential(state) if shape == 1 else _gamma(state, shape, scale, slope)
            i += uint64(1)
    bits[0], bits[1], bits[2], bits[3] = state
