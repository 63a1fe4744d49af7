"""A scikit-learn regressor as a function of X and y."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ridgedist.errors import InputError


def is_regressor(value: Any) -> bool:
    """Whether it is a scikit-learn estimator, or the class of one."""
    return hasattr(value, "fit") and hasattr(value, "get_params")


def as_function(found: Any, arguments: Mapping[str, Any]) -> Any:
    """What a definition's `function` names, as a function, with the definition's `arguments` set."""
    if not is_regressor(found):
        return partial(found, **arguments) if arguments else found
    from sklearn.base import clone

    try:
        regressor = found(**arguments) if isinstance(found, type) else clone(found).set_params(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"arguments: {error}") from None
    # Left unseeded, a regressor that draws would give other results in each run.
    unseeded = [key for key, value in regressor.get_params().items() if key.endswith("random_state") and value is None]
    function = _Coefficients(regressor.set_params(**dict.fromkeys(unseeded, 0)))
    _refuse_if_not_linear(function)
    return function


def _refuse_if_not_linear(function: "_Coefficients") -> None:
    x = np.random.default_rng(0).standard_normal((40, 3))
    try:
        with warnings.catch_warnings(action="ignore"):
            function(x, 1.0 + (x[:, 0] > x[:, 1]))
    except InputError:
        raise
    except Exception:  # it may want other data than these, and the study's own will then tell
        return


@dataclass(frozen=True)
class _Coefficients:
    regressor: Any

    def __call__(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        from sklearn.base import clone

        fitted = clone(self.regressor).fit(X, y)
        if hasattr(fitted, "coef_"):
            return np.ravel(fitted.coef_)
        # A pipeline or a search has no coefficients of its own, but its predictions show them.
        predict = getattr(fitted, "decision_function", fitted.predict)
        steps = np.abs(X).max(axis=0)
        at_zero = predict(np.zeros((1, X.shape[1])))
        slopes, predictions = (predict(np.diag(steps)) - at_zero) / steps, predict(X)
        if np.abs(at_zero + X @ slopes - predictions).max() > 1e-6 * np.abs(predictions).max():
            raise InputError(f"{type(fitted).__name__} is not linear in X, so it has no coefficients to judge")
        return slopes
