"""The measures of 95% intervals, and of the test at 5% that a coefficient is 0. The factor is taken as fixed."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ridgedist import inference, spectrum
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, combine, mapped
from ridgedist.inference import Test
from ridgedist.measures.measure import VARIANCES, Measure, Subject, derived, rounding_in
from ridgedist.spectrum import LAM, VECTORS

TRUE_ZERO = "true_zero"  # comes with rejection_rate, to tell size from power


def _half_length(subject: Subject, test: Test) -> Node:
    if subject.shrink is None:
        return subject.coefficient_errors * math.nan
    s2, df = inference.reference(subject.shrink, test, subject.s2_is_known)
    is_free = mapped(Op.LESS, 1e-20, combine(VECTORS * VECTORS, LAM / LAM))  # of any restriction
    critical = mapped(Op.WHERE, is_free, inference.critical_value(df), math.nan)
    s2 += subject.nan_if_failed
    if subject.is_differenced:
        return critical * (s2 * derived(VARIANCES, subject.shrink, Axis.PREDICTOR)) ** 0.5
    return critical * inference.standard_errors(subject.shrink, s2)


def _exceeds(value: Node, limit: Node) -> Node:
    """1 or 0, and NaN if either is."""
    gap = value - limit
    return mapped(Op.MULTIPLY_ADD, gap, 0, mapped(Op.LESS, 0, gap))


def _covers(subject: Subject, test: Test) -> Node:
    # A rule that shrinks all the way has the interval [0, 0], which covers a true 0.
    allowance = mapped(Op.MAXIMUM, rounding_in(subject.true_beta), 1e-300)
    return _exceeds(_half_length(subject, test) + allowance, mapped(Op.ABS, subject.coefficient_errors))


def _length(subject: Subject, test: Test) -> Node:
    return _half_length(subject, test) * 2


def _rejects(subject: Subject, test: Test) -> Node:
    estimate = spectrum.coefficients(subject.estimator.estimate)
    return _exceeds(mapped(Op.ABS, estimate), _half_length(subject, test))


def _is_zero(subject: Subject) -> Node:
    return mapped(Op.EQUAL, subject.true_beta, 0) + subject.true_beta * 0


_FORMULAS: dict[str, tuple[Callable[..., Node], str]] = {
    "coverage": (_covers, "share of 95% intervals that hold the true coefficient"),
    "interval_length": (_length, "mean length of the 95% interval"),
    "rejection_rate": (_rejects, "share of tests at 5% that reject a coefficient of 0"),
}
BY_TEST = tuple(_FORMULAS)  # the measures whose meaning depends on the study's `test`

ZERO_SHARE = Measure(
    TRUE_ZERO, _is_zero, {TRUE_ZERO: "share of replications in which the true coefficient is 0"}, per_coefficient=True
)


@cache
def interval_measure(name: str, test: Test) -> Measure:
    formula, about = _FORMULAS[name]
    variables = {name: about, f"{name}_se": f"Monte Carlo standard error of {name}"}
    return Measure(name, partial(formula, test=test), variables, per_coefficient=True)


def exceeds_size(found: dict[str, np.ndarray]) -> np.ndarray:
    """For each entry, whether it rejects some coefficient that is truly 0 too often for chance to be the cause."""
    least_error = np.sqrt(inference.LEVEL * (1 - inference.LEVEL) / np.maximum(found["replications"], 1))
    error = np.fmax(found["rejection_rate_se"], least_error[..., None])
    return ((found[TRUE_ZERO] == 1) & (found["rejection_rate"] > inference.LEVEL + 3 * error)).any(axis=-1)
