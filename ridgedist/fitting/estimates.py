"""Apply estimators to one data set, each on its base fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ridgedist.errors import InputError
from ridgedist.estimators.applicability import why_not_applicable
from ridgedist.estimators.definition import NO_K, Estimator
from ridgedist.estimators.prepare import Prepared, prepare
from ridgedist.fits.kinds import BaseFit
from ridgedist.fitting import rivals
from ridgedist.fitting.base_fits import BaseFits
from ridgedist.fitting.base_spectrum import BaseSpectrum, NoFit
from ridgedist.formula.evaluate import Evaluator
from ridgedist.formula.tree import Node, number
from ridgedist.spectrum import Rows

OK = "ok"


@dataclass(frozen=True)
class Shrunk:
    """The estimators on one base fit. The first axis of each array counts them."""

    base: BaseSpectrum
    places: list[int]  # among all the estimators
    shrink: np.ndarray  # NaN where a function gives the coefficients
    alpha: np.ndarray


@dataclass(frozen=True)
class Estimates:
    """The first axis of each array counts the estimators."""

    k: np.ndarray  # NaN where there is no single k
    coef: np.ndarray  # in the data's units
    intercept: np.ndarray
    status: list[str]  # OK, or why it is no ordinary fit
    note: list[str]  # what else a reader should know of an ordinary one
    groups: list[Shrunk] = field(default_factory=list)


def evaluate_estimators(
    estimators: Sequence[Estimator],
    evaluate: Evaluator,
    rows: Rows | None,
    shape: tuple[int, int],
    penalty: float | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Prepared]:
    """k, the factor and the estimate, each (estimator, p, batch), on spectra whose `shape` is (p, batch).

    A penalised fit's k came from another spectrum, and is given as `penalty`.
    """
    prepared = prepare(estimators, evaluate, rows)
    known: dict[Node, np.ndarray] = {}
    if penalty is not None:
        known = {each.k: np.full((1, 1), penalty) for each in estimators}
    nodes = [node for each in estimators for node in (each.k, each.shrink or NO_K, each.estimate)]
    table = np.empty((len(nodes), *shape))
    for row, value in zip(table, evaluate(nodes, prepared.values | known), strict=True):
        row[:] = value
    return table[0::3], table[1::3], table[2::3], prepared


def why_not(estimator: Estimator, base: BaseSpectrum) -> str | None:
    """Why the rule does not exist on wide or collinear data, if it does not."""
    if base.is_regular or base.penalty is not None:
        return None
    if base.collinearity and estimator.k == number(0) and "call" not in estimator.inputs:
        return base.collinearity
    if reason := why_not_applicable(estimator, has_residuals=base.df > 0, has_full_rank=base.has_full_rank):
        return f"{estimator.name} does not exist on these data: {reason}. Try a fixed k, GCV, Cule or REML"
    return None


def apply_estimators(estimators: Sequence[Estimator], fits: BaseFits) -> Estimates:
    """It raises NoFit, with the first cause, if the data allow none of them."""
    count, predictors = len(estimators), len(fits.regression.x_scale)
    empty = np.full(count, np.nan), np.full((count, predictors), np.nan), np.full(count, np.nan)
    estimates = Estimates(*empty, [OK] * count, [""] * count)
    places: dict[BaseFit, list[int]] = {}
    refused = {}
    for i, estimator in enumerate(estimators):
        if estimator.oracle:
            raise InputError(f"{estimator.name} is an oracle, and real data have no known truth. Leave it out")
        base = fits.base_of(estimator)
        try:
            if rivals.is_rival(estimator):
                estimates.coef[i], estimates.intercept[i], error = rivals.fit(estimator, fits.spectrum(base), fits)
                estimates.status[i] = f"undefined: {error}" if error else OK
            elif reason := why_not(estimator, fits.spectrum(base)):
                refused[i] = reason
            else:
                places.setdefault(base, []).append(i)
        except NoFit as error:
            refused[i] = str(error)
    if len(refused) == count:
        raise NoFit(refused[0])
    for i, reason in refused.items():
        estimates.status[i] = f"undefined: {reason}"
    for base, own in places.items():
        _shrink([estimators[i] for i in own], fits.spectrum(base), own, estimates)
    return estimates


def _shrink(estimators: list[Estimator], base: BaseSpectrum, places: list[int], estimates: Estimates) -> None:
    """Fill in these `places` of the estimates."""
    functions = [function for each in estimators for function in each.functions]
    rows = None
    if any(estimator.needs_rows for estimator in estimators):
        rows = base.rows(0, base.regression.n, may_rotate=not any(function.takes_rows for function in functions))
    evaluate = base.evaluator(with_vectors=any("vectors" in each.inputs for each in estimators))
    *tables, prepared = evaluate_estimators(estimators, evaluate, rows, (len(base.lam), 1), base.penalty)
    ks, shrink, alpha = (table[..., 0] for table in tables)
    finite = np.asarray(np.isfinite(alpha).all(axis=1))
    alpha[~finite] = shrink[~finite] = np.nan
    for i, estimator, k, defined in zip(places, estimators, ks, finite, strict=True):
        if estimator.name in prepared.errors:
            estimates.status[i] = f"undefined: {prepared.errors[estimator.name][1]}"
        else:
            estimates.status[i] = "negative k" if k.min() < 0 else OK if defined else "undefined"
        if estimator.k.kind == "search" and k[0] in (0, np.inf):
            estimates.note[i] = "minimum at the edge"
        elif not base.has_full_rank and not k.any():
            estimates.note[i] = "minimum norm"
        if estimator.k.axis is NO_K.axis:
            estimates.k[i] = k[0]
    estimates.coef[places], estimates.intercept[places] = base.coefficients(alpha)
    estimates.groups.append(Shrunk(base, places, shrink, alpha))
