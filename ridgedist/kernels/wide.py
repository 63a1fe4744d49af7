"""Draws for more predictors than rows."""

import numpy as np
from numba import float64, int64

from ridgedist.kernels.jit import kernel
from ridgedist.kernels.lanes import tile
from ridgedist.kernels.layout import LANES
from ridgedist.kernels.variates import BITS, fill_gamma, fill_normal


@kernel(BITS, int64, float64, float64[::1], float64[:, :, ::1])
def wishart_factors(bits: np.ndarray, dof: int, sd: float, scratch: np.ndarray, out: np.ndarray) -> None:
    """Bartlett's factor of ZZ', where Z has `dof` columns of independent normals with this standard deviation.

    scratch (size * LANES); out (size, size, batch). Tiles are drawn in turn, so a short batch starts a longer one.
    """
    size, _, batch = out.shape
    for start in range(0, batch, LANES):
        factor = tile(out, start)
        for i in range(size):
            fill_normal(bits, scratch[: i * LANES])
            fill_gamma(bits, 0.5 * (dof - i), scratch[i * LANES : (i + 1) * LANES])
            for j in range(i):
                factor[i, j] = sd * tile(scratch, j * LANES)[0]
            factor[i, i] = sd * np.sqrt(2.0 * tile(scratch, i * LANES)[0])
            for j in range(i + 1, size):
                factor[i, j] = 0.0


@kernel(float64[:, :, ::1], float64[:, :, ::1])
def add_columns(factors: np.ndarray, columns: np.ndarray) -> None:
    """Make each triangular F the factor of FF' + CC', by rotations that use up C. Both are (any, size, batch)."""
    count, size, batch = columns.shape
    for start in range(0, batch, LANES):
        factor, extra = tile(factors, start), tile(columns, start)
        for j in range(size):
            for c in range(count):
                inverse = 1.0 / np.sqrt(factor[j, j] * factor[j, j] + extra[c, j] * extra[c, j])
                cos, sin = factor[j, j] * inverse, extra[c, j] * inverse
                for i in range(j, size):
                    x, y = factor[i, j], extra[c, i]
                    factor[i, j], extra[c, i] = cos * x + sin * y, cos * y - sin * x


@kernel(float64, float64[:, :, ::1])
def autoregress(rho: float, z: np.ndarray) -> None:
    """Give independent normals (data set, column, row) the correlation rho^|i - j| between columns."""
    rest = np.sqrt(1 - rho * rho)
    for each in range(len(z)):
        for j in range(1, z.shape[1]):
            before, column = z[each, j - 1], z[each, j]
            for i in range(len(column)):
                column[i] = rho * before[i] + rest * column[i]
