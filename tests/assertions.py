"""Assertions that fail on NaN. NumPy's and xarray's own take NaN on both sides as agreement."""

import numpy as np


def assert_below(values, limits):
    values, limits = np.broadcast_arrays(np.asarray(values, float), np.asarray(limits, float))
    holds = values < limits
    assert holds.size and holds.all(), f"{values[~holds]} is not below {limits[~holds]}"


def assert_close(actual, expected, rtol=1e-7, atol=0.0):
    assert np.size(actual)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=False)
