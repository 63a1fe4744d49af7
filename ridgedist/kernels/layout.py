"""How the kernels want their arrays: replications on the last axis, in whole tiles."""

import ctypes
import math
from functools import cache

import numpy as np

# Replications in a tile. Enough to hide the latency of a square root and a division; few enough for the
# registers and the L1 cache. The order of the draws depends on it.
LANES = 32


@cache
def keep_freed_memory() -> None:
    """Freeing one large array makes glibc keep freed memory of up to that size, for this process.

    Without this, each block's arrays go back to the system and are faulted in again, which takes a fifth of a run.
    """
    np.empty(30_000_000, dtype=np.uint8)


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def pieces(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    """A range of replications, cut at each multiple of `size`."""
    return [(max(edge, start), min(edge + size, stop)) for edge in range(start - start % size, stop, size)]


def aligned(*shape: int, value: float | None = None) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + 7)
    if value is not None:
        memory.fill(value)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64 // 8
    return memory[start : start + size].reshape(shape)
