"""Which rules exist where least squares is not unique, or leaves no residuals."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.calls import call
from ridgedist.estimators.definition import Estimator
from ridgedist.estimators.functions import Function
from ridgedist.formula.evaluate import evaluate, evaluator
from ridgedist.formula.tree import Node, ordered

if TYPE_CHECKING:
    from ridgedist.models.design import Design


@lru_cache(maxsize=16384)
def why_not_applicable(
    estimator: Estimator, *, has_residuals: bool, has_full_rank: bool, has_other_s2: bool = False
) -> str | None:
    """None if the rule exists.

    Least squares `has_residuals` if the rank of X is below n, less 1 for an intercept. X `has_full_rank` if that
    is the number of predictors. `has_other_s2` says that another estimate is given as the value of `spectrum.S2`.
    """
    hidden = [spectrum.S2] if has_other_s2 else []
    nodes = ordered([estimator.k, estimator.estimate], hidden, lambda node: () if node.kind == "call" else node.args)
    if not has_residuals:
        in_formulas = spectrum.DF in nodes or (spectrum.RSS in nodes and _is_undefined(estimator, nodes))
        if in_formulas or any(_needs_residuals(function, has_other_s2) for function in estimator.functions):
            return "it needs the residuals of least squares, which fits every row exactly"
    if not has_full_rank and spectrum.VIF in nodes:
        return "it needs the variance inflation factors, which are infinite"
    return None


def applies_in(estimator: Estimator, design: Design) -> bool:
    """Whether the rule exists in a design's cells."""
    if not design.is_wide:
        return True
    has_other_s2 = design.model.wide_s2 is not None
    return estimator.min_p <= design.p and not why_not_applicable(
        estimator, has_residuals=design.has_residuals, has_full_rank=False, has_other_s2=has_other_s2
    )


def _probe(rss: float, df: float) -> dict[Node, np.ndarray]:
    """A small spectrum to try a rule on."""
    lam, alpha = np.array([[7.0], [3.0], [0.6]]), np.array([[0.9], [0.5], [1.3]])
    given = spectrum.values(lam, alpha, rss, df, n=3 + int(df), intercept=False, vectors=np.eye(3)[..., None])
    return given | spectrum.oracle_values(alpha / 2, 1.0, lam)


def _is_undefined(estimator: Estimator, nodes: list[Node]) -> bool:
    """Whether rss = 0 breaks it, as it does where the formula divides by rss or spells out s2."""
    stand_ins = [spectrum.K, spectrum.PRESS, spectrum.S2, *(node for node in nodes if node.kind in ("search", "call"))]
    given = _probe(0, 0) | dict.fromkeys(stand_ins, np.ones((1, 1)))
    criteria = [node.args[0] for node in nodes if node.kind == "search"]
    return not all(np.isfinite(value).all() for value in evaluate([estimator.estimate, *criteria], given))


def _needs_residuals(function: Function, has_other_s2: bool) -> bool:
    """Whether a function of the spectrum has a value with residuals, and none without."""
    if function.takes_rows:
        return False
    without = _probe(0, 0) | ({spectrum.S2: np.ones((1, 1))} if has_other_s2 else {})
    fails_with, fails_without = (call(function, evaluator(given), None)[1] for given in (_probe(5, 4), without))
    return bool(fails_without and not fails_with)
