"""Which rules exist where least squares is not unique, or leaves no residuals."""

from functools import lru_cache

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.definition import Estimator
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.tree import Node, ordered


@lru_cache(maxsize=16384)
def why_not_applicable(
    estimator: Estimator, *, has_residuals: bool, has_full_rank: bool, has_other_s2: bool = False
) -> str | None:
    """None if the rule exists.

    Least squares `has_residuals` if the rank of X is below n, less 1 for an intercept. X `has_full_rank` if that
    is the number of predictors. `has_other_s2` says that another estimate is given as the value of `spectrum.S2`.
    """
    nodes = ordered([estimator.k, estimator.estimate], [spectrum.S2] if has_other_s2 else [])
    if not has_residuals and (spectrum.DF in nodes or (spectrum.RSS in nodes and _is_undefined(estimator, nodes))):
        return "it needs the residuals of least squares, which fits every row exactly"
    if not has_full_rank and spectrum.VIF in nodes:
        return "it needs the variance inflation factors, which are infinite"
    return None


def _is_undefined(estimator: Estimator, nodes: list[Node]) -> bool:
    """Whether rss = 0 breaks it, as it does where the formula divides by rss or spells out s2."""
    lam, alpha, one = np.array([[7.0], [3.0], [0.6]]), np.array([[0.9], [0.5], [1.3]]), np.ones((1, 1))
    given = spectrum.values(lam, alpha, 0.0, 0.0, n=3, intercept=False, vectors=np.eye(3)[..., None])
    given |= spectrum.oracle_values(alpha / 2, 1.0, lam) | {spectrum.K: one, spectrum.PRESS: one, spectrum.S2: one}
    given |= {node: one for node in nodes if node.kind in ("search", "call")}
    criteria = [node.args[0] for node in nodes if node.kind == "search"]
    return not all(np.isfinite(value).all() for value in evaluate([estimator.estimate, *criteria], given))
