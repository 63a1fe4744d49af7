"""The wide shortcuts that hold X: one that draws it for each replication, and one for a fixed X."""

import numpy as np

from ridgedist import spectrum, transforms
from ridgedist.kernels.eigen import cholesky
from ridgedist.kernels.layout import aligned
from ridgedist.models import truth
from ridgedist.models.design import Design
from ridgedist.models.errors import Heteroscedastic
from ridgedist.models.rows import draw_errors, draw_x, reduced, with_ones
from ridgedist.shortcuts.sample import Response, Rows, Sample
from ridgedist.shortcuts.wide import Wide

_DOUBTFUL = 1e-7  # a pivot's square over the largest's. Below this, XX' has lost too many digits
_SINGULAR = 1e-26


class WideRows(Wide):
    @staticmethod
    def applies(design: Design) -> bool:
        return design.is_wide and design.model.redraw

    def _draw(self, block: int, part: slice) -> Rows:
        """On a part of a slab. Beta is None where the spectrum's own eigenvectors will give it."""
        design, model = self.design, self.design.model
        slab, skipped = divmod(part.start, design.slab)
        count = skipped + part.stop - part.start
        x, z = (each[skipped:] if model.redraw else each for each in draw_x(design, block, slab, count))
        beta = None
        if design.eigenvector_weights is None or design.order or model.shrunk_intercept:
            beta = truth.slopes(design, x, block, part)
        if beta is not None and model.shrunk_intercept:
            x, beta = with_ones(design, x, beta)
        return Rows(x, self._errors(block, part, z), z, beta)

    def _errors(self, block: int, part: slice, z: np.ndarray) -> np.ndarray:
        slab, skipped = divmod(part.start, self.design.slab)
        errors, law = draw_errors(self.design, block, slab, skipped + part.stop - part.start), self.design.model.errors
        return errors[skipped:] * np.sqrt(law.variances(z)) if isinstance(law, Heteroscedastic) else errors[skipped:]

    def _sample_of_piece(self, block: int, part: slice, with_left: bool) -> tuple[Sample, np.ndarray]:
        design, size, batch = self.design, self.design.p, part.stop - part.start
        factors, columns, squares = aligned(size, size, batch), np.zeros((2, size, batch)), np.empty(batch)
        errors, z = np.empty((2, batch, design.n))
        for slab in design.slabs(part):
            own = slice(slab.start - part.start, slab.stop - part.start)
            x, errors[own], z[own], beta = self._draw(block, slab)
            x = self.contrasts(x.mT)
            factors[..., own], columns[0, :, own] = (x.mT @ x).T, x[:, -1].T
            if beta is not None:
                beta = np.ascontiguousarray(beta.T)
                columns[1, :, own], squares[own] = (beta[:, None] @ x)[:, 0].T, np.vecdot(beta, beta)
        cholesky(factors)
        pivots = np.diagonal(factors) ** 2
        for i in np.flatnonzero(~(pivots.min(axis=1) > _DOUBTFUL * pivots.max(axis=1))).tolist():
            factors[..., i] = self._accurate_factor(block, part.start + i)
        last, signal = np.eye(2)[..., None]
        if beta is None:
            return self._from_factors(factors, columns, (last, None), None, errors, with_left)[0], z
        return self._from_factors(factors, columns, (last, signal), squares, errors, with_left)[0], z

    def _accurate_factor(self, block: int, place: int) -> np.ndarray:
        """It is NaN if the rows are linearly dependent, as those of a user's function can be."""
        x = self.contrasts(self._draw(block, slice(place, place + 1)).x[0].T)
        factor = np.asarray(np.linalg.qr(x, mode="r")).T
        pivots = np.diagonal(factor) ** 2
        return factor if pivots.min() > _SINGULAR * pivots.max() else np.full_like(factor, np.nan)

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        rows = self._draw(block, part)
        return rows._replace(beta=self._beta_from_truth(sample, part, rows.x)) if rows.beta is None else rows


class WideFixed(WideRows):
    """X is decomposed once. A given X may have dependent rows, and then least squares does leave residuals."""

    @staticmethod
    def applies(design: Design) -> bool:
        return design.is_wide and not design.model.redraw

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.x, _, self.z, beta = self._draw(0, slice(0, 1))
        u, lam, axes = (each[..., : design.p] for each in spectrum.decompose(reduced(design, self.x[0])))
        self.u, self.lam, self.axes = np.ascontiguousarray(u), lam[:, None], np.ascontiguousarray(axes)
        self.beta = self.axes @ truth.along_eigenvectors(design, self.lam) if beta is None else beta
        self.df = None
        if design.df is None:
            self.df = np.full(
                (1, 1), design.rows - np.sum(transforms.difference_transposed(u, design.model.difference) ** 2)
            )

    def _response(self, values: np.ndarray) -> Response:
        """Of values (batch, row)."""
        values = np.ascontiguousarray(reduced(self.design, values[..., None]).mT)
        along = values @ self.u
        residual = (values - along @ self.u.T)[:, 0].T if self.design.has_residuals else np.zeros((1, 1))
        return Response(along[:, 0].T, residual)

    def _sample_of_piece(self, block: int, part: slice, with_left: bool) -> tuple[Sample, np.ndarray]:
        design, errors, squares = self.design, [], []
        truths: list[np.ndarray] = []
        for slab in design.slabs(part):
            errors.append(self._errors(block, slab, self.z))
            if design.model.coefficients == "random" or not truths:
                beta = np.ascontiguousarray(self._beta(block, slab).T)
                truths.append((beta[:, None] @ self.axes)[:, 0])
                squares.append(np.vecdot(beta, beta))
        true_alpha = np.concatenate(truths).T
        responses = {} if self.smooth is None else {"smooth": self._response(design.smooth()[None])}
        sample = Sample(
            lam=self.lam,
            truth=true_alpha,
            responses=responses | {"errors": self._response(np.concatenate(errors))},
            beta=None,
            df=self.df,
            outside_loss=self._outside_loss(np.concatenate(squares), true_alpha),
            left=self.u.T[..., None],
        )
        return sample, self.z

    def _beta(self, block: int, part: slice) -> np.ndarray:
        beta = self._draw(block, part).beta if self.design.model.coefficients == "random" else self.beta
        assert beta is not None
        return beta

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        return Rows(self.x, self._errors(block, part, self.z), self.z, self._beta(block, part))
