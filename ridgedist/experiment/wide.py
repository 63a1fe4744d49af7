"""What a study may ask of its cells that have at least as many predictors as rows."""

from collections.abc import Sequence

from ridgedist import spectrum
from ridgedist.errors import InputError, at, some
from ridgedist.estimators.applicability import applies_in
from ridgedist.estimators.bases import base_of, setting_of
from ridgedist.estimators.catalogue import entries
from ridgedist.estimators.definition import Estimator
from ridgedist.fits.kinds import LeastSquares
from ridgedist.formula.tree import number, ordered
from ridgedist.measures.builtin import TEST_ERRORS
from ridgedist.measures.measure import Measure, Subject
from ridgedist.models.coefficients import Eigenvectors
from ridgedist.models.design import Design
from ridgedist.wording import counted

MAX_REDRAWN_ROWS = 1000  # a tile of n by n matrices then takes 256 MB
MAX_WIDE_HELD = 2 * 10**7  # n p, where X is held
MAX_COEFFICIENT_ENTRIES = 500_000  # p times estimators, for a measure of each coefficient


def check_design(design: Design) -> None:
    model, n = design.model, design.n
    if design.rows - design.centred < 1:
        raise InputError(f"n = {n} leaves no row after differencing of order {design.order}. Use more rows")
    refused = {
        f"the {model.family and model.family.name} family": model.family,
        "the model's fit": model.fit not in (None, LeastSquares()),
        "restriction": model.restriction,
        'intercept = "shrunk" with x_scale or signal_to_noise': model.shrunk_intercept
        and (model.x_scale != number(1) or model.signal_to_noise),
    }
    for what in (what for what, is_given in refused.items() if is_given):
        raise InputError(f"{what} {_needs_more_rows(design)}")
    if model.redraw and n > MAX_REDRAWN_ROWS:
        raise InputError(
            f"with as many predictors as rows, n may be {MAX_REDRAWN_ROWS:,} at most. Lower n, or set redraw = false"
        )
    if not design.has_spiked_rows:
        _check_held(design, "this model")
    if not design.p:
        raise InputError("predictors: X has no variation. Give columns that are not constant")
    if isinstance(model.coefficients, Eigenvectors) and len(model.coefficients.weights) > design.eigenvectors:
        raise InputError(f"coefficients: X has only {counted(design.eigenvectors, 'eigenvector')}. Give fewer weights")


def check_analysis(design: Design, estimators: Sequence[Estimator], measures: Sequence[Measure]) -> None:
    with at("estimators"):
        for estimator in estimators:
            _check_estimator(design, estimator)
        if not any(applies_in(each, design) for each in estimators):
            working = [each.name for each in entries() if not each.oracle and applies_in(each, design)]
            names = some([each.name for each in estimators], most=3)
            other = (
                "" if design.model.wide_s2 else ', or name another estimate of s2 in the model, as in wide_s2 = "Cule"'
            )
            raise InputError(
                f"none of them ({names}) exists here, where least squares fits every row exactly or is not unique. "
                f"Add any of {', '.join(working[:12])}{other}"
            )
    subject = Subject(entries()[0], True, is_wide=True)
    for measure in measures:
        with at("measures"):
            if measure.formula(subject).inputs & {"vectors", "df"}:
                raise InputError(f"{measure.mean_name} {_needs_more_rows(design)}")
            if measure.per_coefficient or (measure in TEST_ERRORS and _test_error_needs_x(design)):
                _check_held(design, measure.mean_name)
            if measure.per_coefficient and design.model.p * len(estimators) > MAX_COEFFICIENT_ENTRIES:
                raise InputError(
                    f"{measure.mean_name} is kept for each coefficient, so p times the number of estimators may be "
                    f"{MAX_COEFFICIENT_ENTRIES:,} at most. Leave it out, or split the study"
                )


def _check_estimator(design: Design, estimator: Estimator) -> None:
    if base_of(estimator, setting_of(design.model)) != LeastSquares():
        raise InputError(f"the base fit of {estimator.name} {_needs_more_rows(design)}")
    if not applies_in(estimator, design):
        return
    if any(each.returns == "coefficients" and not each.takes_rows for each in estimator.functions):
        raise InputError(
            f"{estimator.name} returns coefficients from the spectrum, which {_needs_more_rows(design)}, "
            "or make it a function of X and y"
        )
    pooled = [node for node in ordered([estimator.estimate]) if node.kind == "search" and node.value]
    if any(spectrum.VECTORS.value in node.inputs for node in pooled):
        raise InputError(f"{estimator.name} pools a criterion that uses beta, which {_needs_more_rows(design)}")
    if estimator.inputs & {"vectors", "call"}:
        _check_held(design, estimator.name)


def _test_error_needs_x(design: Design) -> bool:
    from ridgedist.models import new_rows  # late, since it loads Numba

    return new_rows.needs_data(design, True)


def _needs_more_rows(design: Design) -> str:
    least = design.free + design.centred + design.order + 1
    return f"needs more rows than free coefficients. Use an n of {least:,} or more, or fewer predictors"


def _check_held(design: Design, what: str) -> None:
    if design.n * design.model.p > MAX_WIDE_HELD:
        raise InputError(f"{what} needs all of X, so with this many predictors n p may be {MAX_WIDE_HELD:,} at most")
