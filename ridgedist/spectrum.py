"""The spectrum: the few numbers to which every data set is reduced, and the names that formulas see.

Where X is wide or collinear, the spectrum has only the non-zero eigenvalues, and alpha is the minimum-norm fit.
Then `p` is the rank, `predictors` still counts the columns, and `df` is n less the rank and any intercept. If that
is 0, `rss` is exactly 0 too. `estimators.applicability` says which rules are left.
"""

from dataclasses import dataclass

import numpy as np

from ridgedist.formula.parse import LENGTHS
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Axis, Node, combine, mapped, symbol, total

# What a simulation or a fit supplies.
LAM = symbol("lam", Axis.EIGEN)
ALPHA = symbol("alpha", Axis.EIGEN)
INDEX = symbol("index", Axis.EIGEN)
RSS = symbol("rss")
DF = symbol("df")
N = symbol("n")
P = LENGTHS[Axis.EIGEN]
PREDICTORS = LENGTHS[Axis.PREDICTOR]
INTERCEPT = symbol("intercept")
VECTORS = symbol("vectors", Axis.BOTH)  # the eigenvectors, in the predictors' coordinates
ORIGIN = symbol("origin", Axis.PREDICTOR)  # the shortest beta that meets the restriction

# What only a simulation knows.
TRUE_ALPHA = symbol("true_alpha", Axis.EIGEN)
SIGMA2 = symbol("sigma2")
MEAN_ALPHA = symbol("mean_alpha", Axis.EIGEN)  # the mean and variance of alpha, given X
VAR_ALPHA = symbol("var_alpha", Axis.EIGEN)
BASELINE_LOSS = symbol("baseline_loss")

# Only where a part of beta is at right angles to every eigenvector, by a false restriction or p above n.
OUTSIDE = symbol("outside", Axis.PREDICTOR)  # that part
OUTSIDE_LOSS = symbol("outside_loss")  # its squared length
OUTSIDE_FITTED = symbol("outside_fitted", Axis.EIGEN)  # the least-squares fit of X times it, in the eigenbasis
OUTSIDE_RSS = symbol("outside_rss")  # and that fit's residual sum of squares

# Only for a base fit that no shortcut gave, whose lam need not be that of X'X. X is condensed to p rows.
FITTED_VECTORS = symbol("fitted_vectors", Axis.BOTH)  # X times each eigenvector
FITTED_OUTSIDE = symbol("fitted_outside", Axis.PREDICTOR)  # X times OUTSIDE

# 1 in the replications that have no base fit, for any cause or for this one.
NO_BASE_FIT, SEPARATED, NOT_CONVERGED = symbol("no_base_fit"), symbol("separated"), symbol("not_converged")

# What a search supplies to its criterion.
K = symbol("k")
PRESS = symbol("press")
EM_STEPS = symbol("em_steps")  # where a search may start: see `estimators.em`


def coefficients(estimate: Node) -> Node:
    """An estimate in the eigenbasis, carried to the predictors' coordinates."""
    return ORIGIN + combine(VECTORS, estimate)


def risk(shrink: Node, mean: Node = MEAN_ALPHA, variance: Node = VAR_ALPHA) -> Node:
    """The expected squared error of `shrink * alpha` given X, for a factor that does not depend on y."""
    return total(shrink**2 * variance) + total((shrink * mean - TRUE_ALPHA) ** 2)


def _vif() -> Node:
    # Dividing by the weights' sum changes nothing without a restriction, and keeps vif >= 1 with one.
    squares = VECTORS * VECTORS
    weight = combine(squares, LAM / LAM)
    free = mapped(Op.LESS, 1e-20, weight)
    return mapped(Op.WHERE, free, combine(squares, LAM**-1) * combine(squares, LAM) / weight**2, 1)


S2 = RSS / DF  # an evaluator that is given a value for this node uses that instead
BETA, VIF = coefficients(ALPHA), _vif()
NAMES = {node.value: node for node in (LAM, ALPHA, INDEX, RSS, DF, N, P, PREDICTORS, INTERCEPT)} | {
    "s2": S2,
    "beta": BETA,
    "vif": VIF,
}
ORACLE_NAMES = {node.value: node for node in (TRUE_ALPHA, SIGMA2, MEAN_ALPHA, VAR_ALPHA)}


@dataclass(frozen=True)
class Spectrum:
    """A batch of data sets, as a user's function sees it. The last axis counts the replications.

    `lam` and `alpha` are (p, batch); `beta` and `vif` (predictors, batch); `s2`, `rss` and `df` (batch,).
    """

    lam: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    vif: np.ndarray
    s2: np.ndarray
    rss: np.ndarray
    df: np.ndarray
    n: int
    p: int


@dataclass(frozen=True)
class Rows:
    """The reduced regressions behind a batch, for the estimators that need more than the spectrum.

    `x` is (batch, n, p) and `y` (batch, n), after centring, differencing and restriction.
    `axes` is (batch, p, rank), with the eigenvectors of x'x as its columns, in the order and signs of `alpha`.
    """

    x: np.ndarray
    y: np.ndarray
    axes: np.ndarray


def sizes(n: int, p: int, predictors: int, intercept: bool) -> dict[Node, np.ndarray]:
    """The values of the symbols that only count things."""
    counts = {N: n, P: p, PREDICTORS: predictors, INTERCEPT: intercept}
    index = np.arange(1.0, p + 1)[:, None]
    return {node: np.array(count, float, ndmin=2) for node, count in counts.items()} | {INDEX: index}


def values(
    lam: np.ndarray,
    alpha: np.ndarray,
    rss: np.ndarray | float,
    df: np.ndarray | float,
    *,
    n: int,
    intercept: bool,
    vectors: np.ndarray | None,
    origin: np.ndarray | None = None,
) -> dict[Node, np.ndarray]:
    """The value of every symbol that a rule may see, for a batch of data sets.

    lam and alpha are (p, batch); rss and df (batch,); vectors (p, predictors, batch); origin (predictors, batch),
    and 0 if not given. Any batch may be 1. Without `vectors`, formulas cannot use beta or vif.
    """
    p = len(lam)
    predictors = p if vectors is None else vectors.shape[1]
    found = sizes(n, p, predictors, intercept) | {LAM: lam, ALPHA: alpha}
    found |= {RSS: np.array(rss, float, ndmin=2), DF: np.array(df, float, ndmin=2)}
    if vectors is not None:
        found[VECTORS] = vectors.reshape(p * predictors, -1)
        found[ORIGIN] = np.zeros((predictors, 1)) if origin is None else origin
    return found


def oracle_values(truth: np.ndarray, sigma2: np.ndarray | float, lam: np.ndarray) -> dict[Node, np.ndarray]:
    """What an oracle may see, where alpha is unbiased and has the variance sigma2 / lam."""
    sigma2 = np.array(sigma2, float, ndmin=2)
    return {TRUE_ALPHA: truth, MEAN_ALPHA: truth, SIGMA2: sigma2, VAR_ALPHA: sigma2 / lam}


def signs(vectors: np.ndarray) -> np.ndarray:
    """The sign that makes the last non-zero component of each unit column positive. Rounding counts as 0."""
    last = vectors.shape[-2] - 1 - np.argmax(np.abs(vectors[..., ::-1, :]) > 1e-12, axis=-2, keepdims=True)
    return np.sign(np.take_along_axis(vectors, last, axis=-2))


def decompose(x: np.ndarray, basis: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (u, lam, axes) with x = u sqrt(lam) axes', by SVD. `x` may be a stack of matrices.

    `basis` takes the columns of x to the predictors' coordinates, in which the signs are set.
    """
    # With the longest columns first, small eigenvalues keep their digits when the columns differ in scale.
    # Columns within a factor of 10 keep their order, which usually spares a copy.
    sizes = np.log10(np.einsum("...ij,...ij->...j", x, x)[..., None, :] + np.finfo(float).tiny) / 2
    longest = np.argsort(np.floor(sizes.max(axis=-1, keepdims=True) - sizes), kind="stable")
    if (np.diff(longest) < 0).any():
        x = np.take_along_axis(x, longest, axis=-1)
    u, singular, axes = np.linalg.svd(x, full_matrices=False)
    axes = np.take_along_axis(axes, np.argsort(longest), axis=-1)
    sign = signs(axes.mT if basis is None else basis @ axes.mT)
    u *= sign
    return u, singular**2, axes.mT * sign
