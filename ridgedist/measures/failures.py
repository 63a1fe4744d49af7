"""Counts of the replications that have no base fit. A study gets them whenever one of its fits can fail."""

from functools import partial

import numpy as np

from ridgedist import spectrum
from ridgedist.formula.tree import Node
from ridgedist.measures.measure import Measure, Subject
from ridgedist.moments import COUNT, MEAN


def _indicator(symbol: Node, subject: Subject) -> Node:
    return symbol


def _count(name: str, summary: np.ndarray, mse: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.rint(summary[:, :, 0, MEAN] * summary[:, :, 0, COUNT]).astype(np.int64)}


FAILURE_COUNTS = tuple(
    Measure(symbol.value, partial(_indicator, symbol), {symbol.value: about}, further=partial(_count, symbol.value))
    for symbol, about in {
        spectrum.NO_BASE_FIT: "failed replications that have no base fit, for any cause",
        spectrum.SEPARATED: "replications whose likelihood has no maximum, because the data are separated",
        spectrum.NOT_CONVERGED: "replications whose base fit did not converge",
    }.items()
)
