"""A base fit that is a user's function of X and y."""

import logging
from dataclasses import replace

import numpy as np

from ridgedist.errors import InputError
from ridgedist.fits.interface import DataSets, Failure, Fitted
from ridgedist.usercode.faults import failure, stop_if_outside_the_data
from ridgedist.usercode.loading import UserFunction

_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745
_warned: set[tuple[str, type]] = set()


def by_function(
    function: UserFunction, is_robust: bool, data: DataSets, least_squares: Fitted, wanted: slice
) -> Fitted:
    """The spectrum is that of X'X. With a free intercept, the function's X has a first column of ones."""
    if data.weights is not None:
        raise InputError(f"{function.name} takes only X and y, so it cannot be given weights")
    batch, n = data.y.shape
    columns = data.x.shape[1] + data.intercept
    coefficients, s2, run = np.full((columns, batch), np.nan), np.full(batch, np.nan), function.load()
    df = np.broadcast_to(n - columns if least_squares.df is None else least_squares.df, batch)
    for i in range(batch)[wanted]:
        y = data.y[i]
        x = np.hstack([np.ones((n, int(data.intercept))), data.x[i % len(data.x)].T])
        try:
            with np.errstate(all="ignore"):
                result = run(x.copy(), y.copy())
        except (Exception, SystemExit) as error:
            stop_if_outside_the_data(function.name, error)
            _warn_once(function.name, type(error), failure(error))
            continue
        has_s2 = isinstance(result, tuple) and len(result) == 2 and np.ndim(result[0]) == 1
        own = np.ravel(result[0] if has_s2 else result)
        if own.size != columns or own.dtype.kind not in "iuf" or (has_s2 and np.size(result[1]) != 1):
            raise InputError(
                f"{function.name} must return a coefficient for each of the {columns} columns of X, "
                f"or those and s2 as a pair, but returned {result!r:.60}"
            )
        coefficients[:, i], residuals = own, y - x @ own
        if has_s2:
            s2[i] = np.ravel(result[1])[0]
        elif is_robust:
            s2[i] = (np.median(np.abs(residuals)) / _MEDIAN_OF_ABSOLUTE_NORMAL) ** 2
        else:
            s2[i] = residuals @ residuals / df[i]
    is_defined = np.isfinite(coefficients).all(axis=0) & np.isfinite(s2) & (least_squares.failure == Failure.NONE)
    return replace(
        least_squares,
        coefficients=coefficients[int(data.intercept) :],
        intercept=coefficients[0] if data.intercept else np.zeros(batch),
        s2=s2,
        dispersion=s2,
        failure=np.where(is_defined, Failure.NONE, Failure.UNDEFINED),
    )


def _warn_once(name: str, kind: type, text: str) -> None:
    if (name, kind) not in _warned:
        _warned.add((name, kind))
        logging.getLogger("ridgedist").warning("The base fit %s failed on a data set: %s", name, text)
