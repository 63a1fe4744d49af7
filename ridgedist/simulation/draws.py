"""The model stage on one block: its data sets, and least squares on them where a shortcut gives that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ridgedist import spectrum, transforms
from ridgedist.fits.interface import DataSets, Fitted
from ridgedist.fits.kinds import BaseFit, Problem
from ridgedist.fits.least_squares import Regression
from ridgedist.formula.tree import Node
from ridgedist.kernels.layout import padded
from ridgedist.kernels.machine import Machine
from ridgedist.models import new_rows
from ridgedist.models.design import Cell, Design
from ridgedist.models.rows import Drawn, draw_data, times_beta, times_x_scale
from ridgedist.models.streams import Stream
from ridgedist.shortcuts.choice import shortcut_for
from ridgedist.shortcuts.sample import Wanted, cut
from ridgedist.simulation.inputs import cell_values, meanings, sample_values


class Draws:
    def __init__(self, design: Design, block: int, stop: int, wanted: Wanted) -> None:
        """The first `stop` replications of a block."""
        self.design, self.block, self.shortcut = design, block, shortcut_for(design)
        if self.shortcut:
            self.sample = self.shortcut.sample(block, padded(stop), wanted)
            self._values = sample_values(design, self.sample)
        self._machine: tuple[slice, Machine] | None = None
        self._on_errors: Problem | None = None  # the regressions of the errors alone, on the latest slab
        self._new_x: tuple[Cell, slice, np.ndarray] | None = None

    def machine(self, part: slice) -> Machine:
        """Formulas on the shortcut's spectra, given the `cell_values`."""
        if self._machine is None or self._machine[0] != part:
            design, values = self.design, {node: cut(value, part) for node, value in self._values.items()}
            of_inputs = meanings(tuple(self.sample.responses), design.model.signal_to_noise is not None, design.is_wide)
            self._machine = part, Machine(values, of_inputs, design.p, design.model.p, part.stop - part.start)
        return self._machine[1]

    def vectors(self, part: slice) -> np.ndarray:
        """The shortcut's eigenvectors, (eigenvalue, predictor, batch or 1)."""
        assert self.sample.vectors is not None
        return cut(self.sample.vectors, part)

    def data(self, cells: Sequence[Cell], part: slice) -> Iterator[Drawn]:
        """Each cell's data sets on a part of one slab."""
        design = self.design
        if not self.shortcut:
            yield from draw_data(design, self.block, cells, part)
            return
        rows = self.shortcut.rows(self.sample, self.block, part)
        beta = self._beta(part) if rows.beta is None else rows.beta
        signal = cache(partial(times_beta, rows.x, beta))
        zero = np.zeros((design.model.p, 1))
        self._on_errors = Problem(partial(self._data_sets, part, lambda: (rows.x, rows.errors), zero, 0.0, 1.0))
        for cell in cells:
            make_x, make_y = partial(times_x_scale, rows.x, cell), partial(self._response, cell, signal, rows.errors)
            yield Drawn(make_x, make_y, beta * cell.beta_scale, rows.z)

    def _response(self, cell: Cell, signal: Callable[[], np.ndarray], errors: np.ndarray) -> np.ndarray:
        model, size = self.design.model, cell.x_scale * cell.beta_scale
        intercept = 0.0 if model.shrunk_intercept else model.true_intercept
        y = cell.error_variance**0.5 * errors
        y += signal() if size == 1 else size * signal()
        if model.smooth is not None or intercept:
            y += self.design.smooth() + intercept
        return y

    def new_x(self, cell: Cell, part: slice) -> np.ndarray:
        """The rows on which the estimates of a part of one slab are tested."""
        if self._new_x is None or self._new_x[:2] != (cell, part):
            self._new_x = cell, part, new_rows.draw(self.design, cell, self.block, part)
        return self._new_x[2]

    def problem(self, cell: Cell, part: slice, drawn: Drawn | None, is_linear: bool) -> Problem:
        """What base fits are given. `is_linear` says whether any of them needs the cross products."""
        design, regression = self.design, None
        if is_linear and self.shortcut and not design.model.restriction:
            regression = self._regression(cell, part)
        beta = self._beta(part) * cell.beta_scale if drawn is None else drawn.beta
        intercept = design.model.true_intercept if design.centred else 0.0
        data = partial(self._data_sets, part, partial(_x_and_y, drawn), beta, intercept, cell.error_variance)
        by_equivariance = None
        if self._on_errors and design.model.smooth is None:
            by_equivariance = partial(_from_fit_of_errors, self._on_errors, cell, beta, intercept)
        prior_errors = partial(self._prior_errors, cell, part)
        return Problem(data, design.model.family, regression, beta, prior_errors, by_equivariance)

    def _beta(self, part: slice) -> np.ndarray:
        if self.sample.beta is not None:
            return cut(self.sample.beta, part)
        return (self.vectors(part) * cut(self.sample.truth, part)[:, None]).sum(axis=0)

    def _regression(self, cell: Cell, part: slice) -> Regression:
        design, sample = self.design, self.sample
        nodes: list[Node] = [spectrum.ALPHA, spectrum.RSS]
        alpha, rss = self.machine(part).evaluator(cell_values(cell))(nodes, {})
        lengths = cell.x_scale * np.sqrt(cut(sample.lam, part))
        x = self.vectors(part).swapaxes(0, 1) * lengths
        spread = None if sample.spread is None else cell.x_scale * cut(sample.spread, part)
        return Regression(x, lengths * alpha, rss[0], design.rows - design.centred, spread)

    def _data_sets(
        self,
        part: slice,
        x_and_y: Callable[[], tuple[np.ndarray, np.ndarray]],
        beta: np.ndarray,
        intercept: float,
        dispersion: float,
    ) -> DataSets:
        design, model, (x, y) = self.design, self.design.model, x_and_y()
        x = transforms.centre_or_difference(x, False, model.difference)
        y = transforms.centre_or_difference(y[..., None], False, model.difference)[..., 0]
        slab, skipped = divmod(part.start, design.slab)
        seeds = design.streams.rng(Stream.SUBSAMPLES, self.block, slab).bit_generator.random_raw(skipped + len(y))
        return DataSets(
            x.mT,
            y,
            design.centred,
            seeds=seeds[skipped:],
            difference=model.difference,
            true_beta=beta,
            true_intercept=intercept,
            true_dispersion=dispersion,
        )

    def _prior_errors(self, cell: Cell, part: slice, rows: int) -> np.ndarray:
        normals = self.design.streams.rng(Stream.PRIOR, self.block).standard_normal((part.stop, rows))
        return cell.error_variance**0.5 * normals[part].T


def _x_and_y(drawn: Drawn | None) -> tuple[np.ndarray, np.ndarray]:
    assert drawn is not None
    return drawn.x, drawn.y


def _from_fit_of_errors(on_errors: Problem, cell: Cell, beta: np.ndarray, intercept: float, base: BaseFit) -> Fitted:
    """An equivariant fit in one cell. One fit of the errors thus serves every sigma2."""
    fitted, sigma = on_errors.fitted(base), cell.error_variance**0.5
    return replace(
        fitted,
        coefficients=beta + sigma / cell.x_scale * fitted.coefficients,
        intercept=intercept + sigma * fitted.intercept,
        factor=cell.x_scale * fitted.factor,
        s2=cell.error_variance * fitted.s2,
        dispersion=sigma * fitted.dispersion,
    )
