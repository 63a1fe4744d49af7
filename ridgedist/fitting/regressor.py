"""The catalogue as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from ridgedist.errors import InputError
from ridgedist.estimators.catalogue import catalogue, select
from ridgedist.experiment.keys import plain
from ridgedist.fitting.data import from_arrays, make_data
from ridgedist.fitting.estimates import OK, apply_estimators
from ridgedist.fitting.fit import describe
from ridgedist.fitting.reduction import reduce
from ridgedist.fitting.regression import Convention, make_regression
from ridgedist.transforms import Scale

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError('RidgeRegressor needs scikit-learn 1.6 or newer: pip install "scikit-learn>=1.6"') from error


class RidgeRegressor(RegressorMixin, BaseEstimator):
    """Ridge regression whose k is chosen by a rule.

    `k` is a name from the catalogue, a number, a formula such as "2 * HKB", or a whole definition such as
    `{"shrink": "(lam + 0.5) / (lam + 1)"}`. `scale`, `intercept` and `df` are those of `ridgedist.fit`.
    Fitting sets `k_`, `convention_`, `coef_` and `intercept_`, the last two in the data's units.
    `sample_weight` gives case weights, as `weights` does there.
    A k that is negative or undefined on the data raises InputError.
    """

    def __init__(
        self,
        k: str | float | Mapping[str, Any] = "HKB",
        scale: Scale = "unit-length",
        intercept: bool = True,
        df: float | str | None = None,
    ) -> None:
        self.k = k
        self.scale = scale
        self.intercept = intercept
        self.df = df

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        data = make_data(from_arrays(x, y, weights=sample_weight))
        data = replace(data, names=tuple(getattr(self, "feature_names_in_", data.names)))
        convention = Convention(self.scale, self.intercept, self.df)
        regression = make_regression(data, convention)
        k = plain(self.k)
        named = isinstance(k, str) and (k in catalogue().tables or k in catalogue().names())
        chosen = select([str(k)], {}, regression.p) if named else select([], {"rule": k}, regression.p)
        if len(chosen) > 1:
            raise InputError(f"k must give one estimator, and {k!r} gives {len(chosen)}, such as {chosen[0].name}")
        reduction = reduce(regression, self.df)
        estimates = apply_estimators(chosen, reduction)
        if estimates.status[0] != OK:
            raise InputError(f"k = {k!r} gives no fit on these data ({estimates.status[0]}). Choose another rule")
        self.k_, self.convention_ = estimates.k.item(), describe(convention, reduction)
        self.coef_, self.intercept_ = estimates.coef[0], estimates.intercept.item()
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ + self.intercept_
