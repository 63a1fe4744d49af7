"""Measures that a user defines as a formula."""

import math
from functools import lru_cache, partial

from msgspec import Struct

from ridgedist import spectrum
from ridgedist.errors import InputError
from ridgedist.estimators.definition import NO_K
from ridgedist.formula.parse import parse
from ridgedist.formula.tree import Axis, Node, substituted, symbol
from ridgedist.measures.measure import Measure, Subject

# These stand for parts of an estimator's own formulas.
_K, _LOSS, _SHRINK = symbol("k"), symbol("loss"), symbol("shrink", Axis.EIGEN)
_ESTIMATE, _ERROR, _TRUE_BETA = (symbol(name, Axis.PREDICTOR) for name in ("estimate", "error", "true_beta"))
_NAMES = spectrum.NAMES | {
    node.value: node
    for node in (_ESTIMATE, _ERROR, _LOSS, _K, _SHRINK, _TRUE_BETA, spectrum.TRUE_ALPHA, spectrum.SIGMA2)
}


class OwnMeasure(Struct, frozen=True):
    formula: str
    about: str
    fingerprint: str  # changes with the mathematics, and not with spacing or `about`
    per_coefficient: bool

    def table(self) -> dict[str, str]:
        """As in an experiment's file."""
        return {"formula": self.formula, "about": self.about} if self.about else {"formula": self.formula}

    def measure(self, name: str) -> Measure:
        about = self.about or f"mean of {self.formula}"
        variables = {name: about, f"{name}_se": f"Monte Carlo standard error of {name}"}
        return Measure(name, partial(_of_subject, self.formula), variables, self.per_coefficient)


def define_measure(formula: str, about: str = "") -> OwnMeasure:
    tree = _tree(formula)
    if tree.axis is Axis.EIGEN:
        raise InputError(f"it gives {tree.axis}, not {Axis.NONE} or one for each coefficient. Is a sum missing?")
    return OwnMeasure(formula, about, tree.digest, tree.axis is Axis.PREDICTOR)


@lru_cache(maxsize=256)
def _tree(formula: str) -> Node:
    return parse(formula, _NAMES)


def _of_subject(formula: str, subject: Subject) -> Node:
    estimator = subject.estimator
    parts = {
        _K: estimator.k if estimator.k.axis is Axis.NONE else NO_K,
        _LOSS: subject.loss,
        _SHRINK: spectrum.LAM * math.nan if subject.shrink is None else subject.shrink,
        _ESTIMATE: spectrum.coefficients(estimator.estimate),
        _ERROR: subject.coefficient_errors,
        _TRUE_BETA: subject.true_beta,
    }
    tree = _tree(formula)
    value = substituted(tree, parts) + subject.nan_if_failed
    # A comparison turns NaN into 0, which would pass for a result of a rule that has no k or no factor.
    lacks_k = _K.value in tree.inputs and parts[_K] == NO_K
    lacks_shrink = _SHRINK.value in tree.inputs and subject.shrink is None
    return value * math.nan if lacks_k or lacks_shrink else value
