"""Estimators that find their own coefficients from X and y, such as the lasso.

They do not go through the eigenbasis, which would lose whatever part of them a wide X cannot see.
"""

import numpy as np

from ridgedist.errors import InputError
from ridgedist.estimators.definition import Estimator
from ridgedist.fitting.base_fits import BaseFits
from ridgedist.fitting.base_spectrum import BaseSpectrum
from ridgedist.fitting.problems import best_intercept
from ridgedist.usercode.faults import failure, stop_if_outside_the_data


def is_rival(estimator: Estimator) -> bool:
    return estimator.shrink is None and estimator.functions[0].takes_rows


def fit(estimator: Estimator, base: BaseSpectrum, fits: BaseFits) -> tuple[np.ndarray, float, str]:
    """The slopes and the intercept in the data's units, and any error. A family's y is passed as it is."""
    function, regression, family = estimator.functions[0], base.regression, fits.convention.family
    x, y = regression.x_and_y(0, regression.n)
    if family:
        if regression.data.weights is not None:
            raise InputError(f"{estimator.name} takes only X and y, so in a family it cannot be given weights")
        y = regression.data.y.copy()
    run = function.load()
    try:
        with np.errstate(all="ignore"):
            free = np.asarray(run(x, y), float).ravel()
        if len(free) != regression.p:
            raise ValueError(f"it returned {len(free)} coefficients, not {regression.p}")
    except (Exception, SystemExit) as error:
        stop_if_outside_the_data(function.name, error)
        return np.full(len(regression.x_scale), np.nan), np.nan, f"{function.name}: {failure(error)}"
    coef, intercept = regression.in_data_units(free, regression.y_centre)
    if family and regression.intercept:
        intercept = np.array(best_intercept(family, regression.data, regression.data.x @ coef))
    if not (np.isfinite(coef).all() and np.isfinite(intercept)):
        return coef * np.nan, np.nan, f"{function.name}: it returned NaN, or coefficients that give no fit"
    return coef, float(intercept), ""
