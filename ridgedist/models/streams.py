"""The random streams of a design. Each depends only on the seed, on what defines X, and on its own number."""

from enum import IntEnum
from hashlib import blake2b

import msgspec
import numpy as np

from ridgedist.models.model import Model

PILOT = 2**32 - 1  # the block on which a cell's best fixed k is chosen; no study reaches it


class Stream(IntEnum):
    MAIN = 0
    ERRORS = 1  # or a family's y
    BETA = 2
    FIXED_X = 3
    SIDE = 4  # for rows that a shortcut did not draw
    OUTLYING_ROWS = 5
    SUBSAMPLES = 6
    PRIOR = 7  # the errors of stochastic restrictions
    SPIKES = 8  # a wide X along the few directions in which its rows are not spherical


class Streams:
    def __init__(self, seed: int, n: int, rho: float, model: Model) -> None:
        key = (str(seed), n, rho, model.p, model.predictors)
        digest = blake2b(msgspec.msgpack.encode(key, enc_hook=lambda function: function.digest), digest_size=16)
        self._entropy = np.frombuffer(digest.digest(), dtype="<u4").tolist()

    def _bit_generator(self, stream: Stream, block: int, slab: int) -> np.random.SFC64:
        return np.random.SFC64(np.random.SeedSequence(np.array((*self._entropy, stream, block, slab), dtype=np.uint32)))

    def rng(self, stream: Stream, block: int = 0, slab: int = 0) -> np.random.Generator:
        return np.random.Generator(self._bit_generator(stream, block, slab))

    def bits(self, stream: Stream, block: int, slab: int = 0) -> np.ndarray:
        """A stream, as the kernels take it."""
        return self._bit_generator(stream, block, slab).state["state"]["state"]
