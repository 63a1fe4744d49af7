"""Exact fits through random rows, from which an S-estimate starts."""

import numpy as np
from numba import float64, types, uint64

from ridgedist.kernels.jit import kernel
from ridgedist.kernels.lanes import entries
from ridgedist.kernels.variates import next_uniform, seeded


def _given(kind: types.Type, axes: int) -> types.Array:
    return types.Array(kind, axes, "C", readonly=True)


@kernel(_given(uint64, 1), _given(float64, 3), _given(float64, 2), float64[:, ::1], float64[:, :, ::1])
def elemental_fits(seeds: np.ndarray, x: np.ndarray, y: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """x is (set or 1, predictor, row), y (set, row), scratch (q, q + 1), and out (set, subsample, q), all zeros.

    A row that depends on those already taken is passed over, so that a rare dummy variable spoils no subsample.
    """
    sets, n = y.shape
    q = out.shape[2]
    first = q - x.shape[1]  # 1 if there is an intercept
    basis = entries(scratch, 0)  # the rows taken, made orthogonal, each with the inverse of its squared length
    for i in range(sets):
        state, columns = seeded(seeds[i]), entries(x[min(i, len(x) - 1)], 0)
        for subsample in range(out.shape[1]):
            b, taken, row = entries(out[i, subsample], 0), 0, 0
            for attempt in range(2 * q + n):
                # After many misses, go through the rows in turn. That finds any rare one, and ends if X is singular.
                u, state = next_uniform(state)
                row = int(u * n) if attempt < 2 * q else (row + 1) % n
                residual, size = entries(y[i], 0)[row], 0.0
                for j in range(q):
                    value = basis[taken, j] = columns[j - first, row] if j >= first else 1.0
                    residual, size = residual - value * b[j], size + value * value
                for k in range(taken):
                    along = 0.0
                    for j in range(q):
                        along += basis[taken, j] * basis[k, j]
                    for j in range(q):
                        basis[taken, j] -= along * basis[k, q] * basis[k, j]
                left = 0.0
                for j in range(q):
                    left += basis[taken, j] * basis[taken, j]
                if left > 1e-20 * size:
                    basis[taken, q] = 1 / left
                    for j in range(q):
                        b[j] += residual * basis[taken, q] * basis[taken, j]
                    taken += 1
                    if taken == q:
                        break
