"""The catalogue as scikit-learn estimators."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from ridgedist.errors import InputError
from ridgedist.estimators.catalogue import catalogue
from ridgedist.experiment.keys import plain
from ridgedist.fitting.base_fits import BaseFits
from ridgedist.fitting.choices import choose_estimators, choose_family
from ridgedist.fitting.data import Data, from_arrays, make_data
from ridgedist.fitting.estimates import OK, apply_estimators
from ridgedist.fitting.fit import describe
from ridgedist.fitting.regression import Convention
from ridgedist.transforms import Scale

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError('this needs scikit-learn 1.6 or newer: pip install "scikit-learn>=1.6"') from error

Rule = str | float | Mapping[str, Any]


class RidgeRegressor(RegressorMixin, BaseEstimator):
    """Ridge regression whose k is chosen by a rule.

    `k` is a name from the catalogue, perhaps with a base fit as in "HKB@huber", a number, a formula such as
    "2 * HKB", or a whole definition such as `{"shrink": "(lam + 0.5) / (lam + 1)"}`. "auto" is HKB, or REML where
    there are too few rows for HKB. In a family other than the normal, a number penalises the likelihood.
    `scale`, `intercept`, `df`, `family`, `link` and `fits` are those of `ridgedist.fit`.

    Fitting sets `k_`, `convention_`, `coef_` and `intercept_`, the last two in the data's units. The normal family
    takes several responses, each with its own k. `sample_weight` is the `weights` of `ridgedist.fit`.
    A k that is negative or undefined on the data raises InputError.
    """

    k_: Any
    coef_: np.ndarray
    intercept_: Any

    def __init__(
        self,
        k: Rule = "auto",
        scale: Scale = "unit-length",
        intercept: bool = True,
        df: float | str | None = None,
        *,
        family: str | Mapping[str, Any] = "normal",
        link: str | None = None,
        fits: Mapping[str, Any] | None = None,
    ) -> None:
        self.k = k
        self.scale = scale
        self.intercept = intercept
        self.df = df
        self.family = family
        self.link = link
        self.fits = fits

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, y_numeric=True, multi_output=self.family == "normal", **_CHECKS)
        self.family_ = choose_family(self.family, self.link)
        convention = Convention(self.scale, self.intercept, self.df, family=self.family_)
        _fit_each(self, x, _dense(y).reshape(y.shape[0], -1).T, sample_weight, convention, self.fits)
        if y.ndim == 1:
            self.k_, self.coef_, self.intercept_ = self.k_.item(), self.coef_[0], self.intercept_.item()
        return self

    def predict(self, X: Any) -> np.ndarray:
        eta = _linear_predictor(self, X)
        return self.family_.mean(eta) if self.family_ else eta

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self.family == "normal"
        tags.target_tags.positive_only = self.family != "normal"
        return tags


class RidgeClassifier(ClassifierMixin, BaseEstimator):
    """Logistic ridge regression whose k is chosen by a rule.

    `k` is as in `RidgeRegressor`. A number penalises the likelihood, and so does "auto", with HKB's k from
    Firth's fit. Both exist where the classes are separated.
    `link` is "logit", "probit" or "cloglog", and Firth's fit needs the first.
    With more than two classes, each is fitted against the rest, and has its own row of `coef_` and its own `k_`.
    """

    def __init__(
        self, k: Rule = "auto", scale: Scale = "unit-length", intercept: bool = True, *, link: str = "logit"
    ) -> None:
        self.k = k
        self.scale = scale
        self.intercept = intercept
        self.link = link

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, **_CHECKS)
        check_classification_targets(y)
        labels, codes = np.unique(y, return_inverse=True)
        weighted = make_data(from_arrays(codes, codes, weights=_weights(sample_weight, len(y))))
        self.classes_ = labels[np.unique(weighted.y).astype(int)]  # those with any weight
        if len(self.classes_) < 2:
            raise InputError("y has only one class. A classifier needs two classes or more")
        self.family_ = choose_family("logistic", self.link)
        events = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        convention = Convention(self.scale, self.intercept, family=self.family_)
        _fit_each(self, x, y == events[:, None], sample_weight, convention, None)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The linear predictor, less its value at a probability of one half."""
        eta = _linear_predictor(self, X) - (np.log(np.log(2)) if self.link == "cloglog" else 0)
        return eta[:, 0] if len(self.classes_) == 2 else eta

    def predict_proba(self, X: Any) -> np.ndarray:
        eta = _linear_predictor(self, X)
        assert self.family_ is not None
        means = self.family_.mean(eta)
        return np.hstack([1 - means, means]) if len(self.classes_) == 2 else means / means.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


_CHECKS: dict[str, Any] = {"dtype": np.float64, "accept_sparse": "csr", "ensure_min_samples": 2}


def _dense(values: Any) -> np.ndarray:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def _linear_predictor(model: Any, X: Any) -> np.ndarray:
    check_is_fitted(model)
    x = validate_data(model, X, dtype=np.float64, accept_sparse="csr", reset=False)
    return x @ model.coef_.T + model.intercept_


def _fit_each(
    model: Any, x: Any, responses: np.ndarray, weights: Any, convention: Convention, tables: Mapping[str, Any] | None
) -> None:
    """Set the model's fitted attributes, with a row for each response."""
    x, found = _dense(x), []
    for y in responses:
        data = make_data(from_arrays(x, y, weights=_weights(weights, len(y))))
        data = replace(data, names=tuple(getattr(model, "feature_names_in_", data.names)))
        fits = BaseFits(_merged_if_wide(data, bool(convention.intercept)), convention)
        names, define = _rule(plain(model.k), fits)
        chosen = choose_estimators(names, define, tables, fits)
        if len(chosen) > 1:
            raise InputError(
                f"k must give one estimator, and {model.k!r} gives {len(chosen)}, such as {chosen[0].name}"
            )
        estimates = apply_estimators(chosen, fits)
        if estimates.status[0] != OK:
            raise InputError(f"k = {model.k!r} gives no fit on these data ({estimates.status[0]}). Choose another rule")
        found.append((estimates.k[0], estimates.coef[0], estimates.intercept[0]))
        model.convention_ = describe(convention, fits.principal(chosen)[1])
    model.k_, model.coef_, model.intercept_ = map(np.array, zip(*found, strict=True))


def _weights(given: Any, n: int) -> Any:
    return np.full(n, given) if isinstance(given, Real) else given


def _rule(k: Any, fits: BaseFits) -> tuple[list[str], dict[str, Any]]:
    """The names and the definitions that `k` stands for."""
    family = fits.convention.family
    if k == "auto":
        if family and (family.name, family.link) == ("logistic", "logit"):
            return [], {"rule": {"k": "HKB", "fit": "firth", "penalised": True}}
        return ["HKB" if family or fits.linear.df else "REML"], {}
    if isinstance(k, str) and ("@" in k or k in catalogue().tables or k in catalogue().names()):
        return [k], {}
    if family and isinstance(k, Real):
        return [], {"rule": {"k": k, "penalised": True}}
    return [], {"rule": k}


def _merged_if_wide(data: Data, intercept: bool) -> Data:
    """Copies of a row as one row with their weight, where there are too few different rows for residuals.

    Resampling makes such copies. Least squares would fit them exactly, and every rule would then see no noise.
    """
    most = data.x.shape[1] + intercept
    if len(np.unique(data.y[: most + 1])) == min(most + 1, len(data.y)):
        return data
    firsts: dict[tuple[float, bytes], int] = {}
    places = []
    for i, (value, row) in enumerate(zip(data.y, data.x, strict=True)):
        places.append(firsts.setdefault((value, row.tobytes()), i))
        if len(firsts) > most:
            return data
    if len(firsts) == len(data.y):
        return data
    kept = np.array(list(firsts.values()))
    return replace(data.take(kept), weights=np.bincount(places, data.weights)[kept].astype(float))
