"""Rules on a wide design's spectra. What needs the predictors' coordinates is worked out from the rows of X."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from ridgedist import spectrum
from ridgedist.estimators.calls import Error, Results
from ridgedist.estimators.definition import Estimator
from ridgedist.estimators.functions import Function
from ridgedist.estimators.prepare import Prepared, prepare
from ridgedist.formula.evaluate import Evaluator, Values
from ridgedist.formula.tree import Axis, Node, ordered
from ridgedist.kernels.search import add_press
from ridgedist.measures.measure import ERRORS, OUTSIDE_LOSS
from ridgedist.models import new_rows
from ridgedist.models.design import Cell
from ridgedist.models.rows import Drawn, reduced
from ridgedist.shortcuts.sample import cut
from ridgedist.shortcuts.spiked import Spiked
from ridgedist.shortcuts.wide import coefficients
from ridgedist.simulation.draws import Draws
from ridgedist.simulation.inputs import cell_values
from ridgedist.simulation.prediction import from_errors


class WideSpectra:
    """One cell on a part of a block. It is an Evaluator."""

    def __init__(self, draws: Draws, cell: Cell, part: slice, drawn: Drawn | None, inputs: frozenset[str]) -> None:
        """`inputs` are those of all the formulas that it will be asked for."""
        self.draws, self.design, self.cell, self.part, self.drawn = draws, draws.design, cell, part, drawn
        self._evaluate = draws.machine(part).evaluator(cell_values(cell))
        self._returned: dict[Node, np.ndarray] = {}  # the coefficients that functions gave
        self.given: dict[Node, np.ndarray] = {}
        if "vectors" in inputs:
            self.given[spectrum.BETA] = self._coefficients(self._evaluate([spectrum.ALPHA], {})[0])
            self.given[spectrum.VIF] = np.full((self.design.model.p, 1), np.inf)
        if "df" in inputs and (s2 := self.design.model.wide_s2) and not self.design.has_residuals:
            searches = prepare([_as_rule(s2)], self._evaluate).values
            self.given[spectrum.S2] = self._evaluate([s2], searches)[0]

    def __call__(self, outputs: Sequence[Node], extra: Values, /) -> Sequence[np.ndarray]:
        # Values with a row for each predictor are large, so the machine sees only those that it must.
        known = {**self.given, **extra}
        wanted = tuple(node for node in outputs if node not in known or node.axis is not Axis.PREDICTOR)
        needed = {node: known[node] for node in _used(wanted, tuple(known))}
        found = known | dict(zip(wanted, self._evaluate(wanted, needed), strict=True))
        return [found[node] for node in outputs]

    def prepare(self, estimators: Sequence[Estimator], pooled: dict[Node, np.ndarray], wanted: slice) -> Prepared:
        on_rows = dict.fromkeys(function for each in estimators for function in each.functions if function.takes_rows)
        called = {function: self._call(function, wanted) for function in on_rows}
        rows = self._rotated_rows() if any("press" in each.inputs for each in estimators) else None
        evaluate: Evaluator = self
        return prepare(estimators, evaluate, rows, pooled, add_press, wanted, called)

    def derive(self, node: Node, known: Values) -> np.ndarray:
        """The value of one of `measure.derived`'s nodes."""
        (estimate,), shortcut = node.args, self.draws.shortcut
        if estimate in self._returned:
            assert self.drawn is not None
            errors = self._returned[estimate] - self.drawn.beta
            if node.value == OUTSIDE_LOSS:
                inside = self([estimate - spectrum.TRUE_ALPHA], known)[0]
                return np.maximum(_squared_length(errors) - _squared_length(inside), 0)[None]
        elif node.value != ERRORS and isinstance(shortcut, Spiked):
            error = self([estimate - spectrum.TRUE_ALPHA], known)[0]
            variance = shortcut.row_variance(self.draws.sample, self.part, error, self.cell.beta_scale)
            if not new_rows.needs_data(self.design, True):
                return new_rows.from_row_variance(self.design, self.cell, variance)[None]
            errors = self._errors(estimate, known)
        else:
            errors = self._errors(estimate, known)
        if node.value == ERRORS:
            return errors
        return from_errors(self.draws, self.cell, self.part, errors, self.drawn, None)[None]

    def _errors(self, estimate: Node, known: Values) -> np.ndarray:
        assert self.drawn is not None
        return self._coefficients(self([estimate], known)[0]) - self.drawn.beta

    @cached_property
    def _left(self) -> np.ndarray:
        assert self.draws.sample.left is not None
        return cut(self.draws.sample.left, self.part)

    @cached_property
    def _lam(self) -> np.ndarray:
        return cut(self.draws.sample.lam, self.part) * self.cell.x_scale**2

    def _coefficients(self, estimate: np.ndarray) -> np.ndarray:
        assert self.drawn is not None
        return coefficients(self.design, self.drawn.x, self._left, self._lam, estimate)

    def _rotated_rows(self) -> spectrum.Rows:
        """The regression in the eigenbasis, which has the same leave-one-out errors and only `rank` columns."""
        x, alpha = self._left.T * np.sqrt(self._lam).T[:, None], self([spectrum.ALPHA], {})[0]
        y = (x * alpha.T[:, None]).sum(axis=2)
        if self.design.has_residuals:
            sigma = self.cell.error_variance**0.5
            for name, response in self.draws.sample.responses.items():
                y += cut(response.residual, self.part).T * (sigma if name == "errors" else 1)
        rank = len(alpha)
        axes = np.broadcast_to(np.eye(rank), (len(y), rank, rank))
        return spectrum.Rows(np.broadcast_to(x, (*y.shape, rank)), y, axes)

    def _call(self, function: Function, wanted: slice) -> tuple[np.ndarray, Error | None]:
        """A function of X and y. Its coefficients, like the lasso's, need not lie in the span of the rows."""
        assert self.drawn is not None
        design, run = self.design, function.load()
        x, y = reduced(design, self.drawn.x), reduced(design, self.drawn.y[..., None])[..., 0]
        results = Results(function, design.model.p if function.returns == "coefficients" else design.p, len(y))
        with np.errstate(all="ignore"):
            results.fill_one_by_one(range(len(y))[wanted], lambda i: run(x[i % len(x)].copy(), y[i].copy()))
            values = results.values
            if function.returns == "coefficients":
                self._returned[function.node] = values
                fitted = x @ np.ascontiguousarray(values.T)[..., None]
                values = (np.ascontiguousarray(self._left.transpose(2, 0, 1)) @ fitted)[..., 0].T / np.sqrt(self._lam)
        return values, results.first_error(wanted)


def _squared_length(columns: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(columns.T)
    return np.vecdot(rows, rows)


@lru_cache(maxsize=1024)
def _used(outputs: tuple[Node, ...], known: tuple[Node, ...]) -> list[Node]:
    ends = set(known)
    return [node for node in ordered(outputs, args=lambda node: () if node in ends else node.args) if node in ends]


@lru_cache(maxsize=16)
def _as_rule(s2: Node) -> Estimator:
    return Estimator("wide_s2", {}, s2, None, s2, (), 1)
