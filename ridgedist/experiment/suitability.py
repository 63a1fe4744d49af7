"""Whether a study's estimators, base fits and measures suit its models."""

from collections.abc import Collection, Mapping, Sequence

from ridgedist.errors import InputError, at
from ridgedist.estimators.bases import base_of, objection, setting_of
from ridgedist.estimators.catalogue import too_few_coefficients
from ridgedist.estimators.definition import Estimator
from ridgedist.experiment.model_keys import MAX_NARROW_P
from ridgedist.experiment.models import Resolved
from ridgedist.fits.kinds import LeastSquares, Mixed
from ridgedist.measures.builtin import TEST_ERRORS
from ridgedist.models.model import Model
from ridgedist.models.predictors import FromFunction


def objection_in(estimator: Estimator, models: Mapping[str, Resolved]) -> str | None:
    """Why one of the models cannot have this estimator, if one cannot."""
    for name, (model, *_) in models.items():
        setting = setting_of(model)
        if reason := objection(estimator, setting):
            return f"in models.{name}, {reason}"
        if model.p > MAX_NARROW_P and base_of(estimator, setting) != LeastSquares():
            return f"in models.{name}, its base fit allows a p of {MAX_NARROW_P} at most, and needs more rows than that"
        with at(f"fits.{estimator.fit or models[name].settings.get('fit')}, in models.{name}"):
            basis = base_of(estimator, setting).free_directions(model.p)
        if estimator.min_p > (free := model.p if basis is None else basis.shape[1]):
            return too_few_coefficients(estimator, free)
    return None


def check_fits(estimators: Sequence[Estimator], models: Mapping[str, Resolved]) -> None:
    named = {each.fit: each.base for each in estimators if each.base}
    for name, resolved in models.items():
        own = {resolved.settings["fit"]: resolved.model.fit} if resolved.model.fit else {}
        for fit, base in (named | own).items():
            with at(f"fits.{fit}, in models.{name}"):
                base.check(resolved.model.p)
                if isinstance(base, Mixed) and base.r is not None:
                    raise InputError("a study draws r anew in each replication. Leave r out; bias makes it false")


def check_measures(measures: Collection[str], estimators: Sequence[Estimator], models: Mapping[str, Resolved]) -> None:
    if "mse_exact" in measures and not any(_linear_fits(estimators, models)):
        raise InputError(
            "measures: mse_exact is known only for least squares and its restricted and mixed forms. "
            "mse_nominal gives the papers' approximation"
        )
    if any(measure.name in measures for measure in TEST_ERRORS):
        for name, (model, *_) in models.items():
            with at(f"test_error, in models.{name}"):
                _check_test_error(model, estimators)


def _check_test_error(model: Model, estimators: Sequence[Estimator]) -> None:
    if model.errors.moments <= 2:
        raise InputError("these errors have no variance, so it is infinite for every estimator. Use prediction_error")
    if model.family and model.family.variance_formula is None:
        raise InputError("it needs the variance of y. Give the family a formula for `variance`")
    for estimator in estimators if model.family and model.intercept else ():
        if base_of(estimator, setting_of(model)).is_linear:
            raise InputError(f'{estimator.name} gives no intercept to predict with. Use intercept = "shrunk"')


def may_lack_a_base_fit(estimators: Sequence[Estimator], models: Mapping[str, Resolved]) -> bool:
    """Iterative fits can, and so can least squares on an X that a user's function draws."""
    has_own_design = any(isinstance(each.model.predictors, FromFunction) for each in models.values())
    return has_own_design or not all(_linear_fits(estimators, models))


def _linear_fits(estimators: Sequence[Estimator], models: Mapping[str, Resolved]) -> list[bool]:
    settings = {setting_of(resolved.model) for resolved in models.values()}
    return [base_of(estimator, setting).is_linear for setting in settings for estimator in estimators]
