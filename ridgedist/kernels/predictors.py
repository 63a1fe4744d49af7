"""Draw the normal rows of X, one data set after another."""

import numpy as np
from numba import float64

from ridgedist.kernels.jit import kernel
from ridgedist.kernels.variates import BITS, fill_normal


@kernel(BITS, float64[:, ::1], float64[:, :, ::1])
def draw_predictors(bits: np.ndarray, root: np.ndarray, out: np.ndarray) -> None:
    """Fill out (data set, column, row) with rows of mean 0 and covariance root root'. `root` is lower triangular."""
    for each in range(len(out)):
        x = out[each]
        for j in range(len(x)):
            fill_normal(bits, x[j])
        for j in range(len(x) - 1, -1, -1):  # from the last column, so that the earlier ones are still independent
            column, weight = x[j], root[j, j]
            for i in range(len(column)):
                column[i] *= weight
            for k in range(j):
                other, weight = x[k], root[j, k]
                for i in range(len(column)):
                    column[i] += weight * other[i]
