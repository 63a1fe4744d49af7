"""What every base fit takes and gives. `simulate` passes many data sets at once, and `fit` passes one."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class Failure(IntEnum):
    """Why a data set has no base fit."""

    NONE = 0
    SEPARATED = 1  # the likelihood rises for ever along some direction
    NOT_CONVERGED = 2
    ZERO_SCALE = 3  # half of the residuals or more are 0, so a robust fit has no scale
    UNDEFINED = 4  # the data or the information matrix are not finite, or X is singular


@dataclass(frozen=True)
class DataSets:
    """A batch of regressions, after scaling and differencing. X has no column for a free intercept."""

    x: np.ndarray  # (batch, predictor, row), or (1, predictor, row) if they share it
    y: np.ndarray  # (batch, row)
    intercept: bool  # whether a free one is fitted too
    weights: np.ndarray | None = None  # (row,): a row of weight 2 counts as two rows
    seeds: np.ndarray | None = None  # (batch,) of uint64, for a fit that draws subsamples
    difference: tuple[float, ...] = (1.0,)  # the weights with which the rows were differenced

    # A simulation knows the truth, from which a likelihood is maximised in fewer steps.
    true_beta: np.ndarray | None = None  # (predictor, batch or 1)
    true_intercept: float = 0.0
    true_dispersion: float = 1.0


@dataclass(frozen=True)
class Fitted:
    """A base fit of each data set. The last axis counts them. Where there is a `failure`, the numbers are NaN."""

    coefficients: np.ndarray  # (predictor, batch)
    intercept: np.ndarray  # (batch,); 0 where none is fitted
    factor: np.ndarray  # (predictor, predictor, batch): lower triangular, with factor factor' = X'WX, centred with W
    s2: np.ndarray  # (batch,): the coefficients' covariance is about s2 (X'WX)^-1
    failure: np.ndarray  # (batch,) of Failure
    dispersion: np.ndarray  # (batch,): a family's estimate of sigma2, or a robust fit's scale
    df: np.ndarray | None = None  # (batch or 1,): the divisor of s2, if that is not n less the coefficients
    basis: np.ndarray | None = None  # (predictor, free): a restricted fit's free directions, of which `factor` is
    penalty: np.ndarray | None = None  # (batch,): a penalised fit's k
