"""Assertions that fail on NaN. NumPy's and xarray's own take NaN on both sides as agreement."""

import numpy as np
import xarray as xr


def assert_below(values, limits):
    values, limits = np.broadcast_arrays(np.asarray(values, float), np.asarray(limits, float))
    holds = values < limits
    assert holds.size and holds.all(), f"{values[~holds]} is not below {limits[~holds]}"


def assert_close(actual, expected, rtol=1e-7, atol=0.0):
    assert np.size(actual)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=False)


def assert_equal(actual, expected):
    assert_close(actual, expected, rtol=0)


def _assert_has_losses(results):
    """Other variables are rightly NaN in places, as `mse_exact` is for a rule that depends on y."""
    applicable = results.get("applicable", results.mse.size > 0)
    assert np.any(applicable) and (results.mse.notnull() == applicable).all(), f"an MSE is NaN:\n{results.mse}"


def assert_identical_results(actual, expected):
    """The same bits, coordinates and attributes."""
    _assert_has_losses(expected)
    xr.testing.assert_identical(actual, expected)


def assert_equal_results(actual, expected):
    """The same bits and coordinates."""
    _assert_has_losses(expected)
    xr.testing.assert_equal(actual, expected)


def assert_close_results(actual, expected, rtol, atol=0.0):
    _assert_has_losses(expected)
    xr.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)
