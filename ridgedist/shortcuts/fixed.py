"""The shortcut for one X that all replications share. It is decomposed once, and only the errors are drawn."""

import numpy as np

from ridgedist import spectrum, transforms
from ridgedist.kernels.bartlett import bartlett
from ridgedist.kernels.layout import LANES, aligned, padded
from ridgedist.models import truth
from ridgedist.models.design import Design
from ridgedist.models.errors import Heteroscedastic
from ridgedist.models.rows import fixed_x, reduced
from ridgedist.models.streams import Stream
from ridgedist.shortcuts.sample import (
    Response,
    Rows,
    Sample,
    Wanted,
    error_products,
    noise_along,
    rows_to_keep,
    side_normals,
)


class Fixed:
    """`frame` is orthonormal: the left singular vectors, then whatever else y's mean can lie along.

    The errors enter only through their coordinates in it and the length of what is left. For normal errors
    without differencing, just those are drawn.
    """

    @staticmethod
    def applies(design: Design) -> bool:
        return design.is_linear_in_errors and not design.model.redraw

    def __init__(self, design: Design) -> None:
        self.design = design
        model, basis = design.model, design.space.basis
        self.draws_coordinates = design.has_normal_errors and not design.order
        self.x, self.z = fixed_x(design)
        self.beta = None if model.coefficients == "random" else truth.slopes(design, self.x[None], 0, slice(0, 1))
        x = reduced(design, self.x)
        u, lam, axes = spectrum.decompose(x @ basis if model.restriction else x, basis)
        self.lam, self.vectors = lam[:, None], (basis @ axes).T[..., None]

        smooth = None if model.smooth is None else reduced(design, design.smooth()[:, None])
        self.given = self._orthonormal_columns(x, u, smooth)
        self.frame = self.given[:, :-1] if design.centred else self.given
        self.x_coordinates = self.frame.T @ x
        self.smooth = {} if smooth is None else {"smooth": self._response(self.frame.T @ smooth)}

        self.error_sds = np.sqrt(model.errors.variances(self.z)) if isinstance(model.errors, Heteroscedastic) else None
        self.noise = noise_along(design, u[..., None], self.z[None])
        self.df = self.spread = None
        if design.order:
            undifferenced = transforms.difference_transposed(u, model.difference)
            self.df = np.full((1, 1), design.rows - np.sum(undifferenced**2))
            root = np.linalg.cholesky(undifferenced.T @ undifferenced)
            self.spread = (basis @ axes * np.sqrt(lam) @ root)[..., None]

    def _orthonormal_columns(self, x: np.ndarray, u: np.ndarray, smooth: np.ndarray | None) -> np.ndarray:
        """The frame, and then the direction of the ones if the data are centred."""
        design = self.design
        ones = np.full((design.rows, int(design.centred)), design.n**-0.5)
        others = []
        if design.restriction_may_be_violated:
            others.append(x @ np.linalg.qr(design.space.basis, mode="complete")[0][:, design.p :])
        if smooth is not None:
            others.append(smooth)
        if others:
            others = [np.linalg.qr(np.hstack([ones, u, *others]))[0][:, design.centred + design.p :]]
        return np.ascontiguousarray(np.hstack([u, *others, ones]))

    def _response(self, coordinates: np.ndarray, left: np.ndarray | None = None) -> Response:
        left = np.zeros_like(coordinates[:1]) if left is None else left
        p = self.design.p
        return Response(coordinates[:p], np.concatenate([coordinates[p:], left]))

    def _errors(self, block: int, count: int, wanted: Wanted) -> tuple[Response, np.ndarray | None]:
        """The errors' coordinates, and the errors themselves if they are kept."""
        design, size = self.design, self.frame.shape[1]
        if self.draws_coordinates:
            row, scratch = aligned(1, size + 1, count), aligned(1, size + 1, LANES)
            bartlett(design.streams.bits(Stream.MAIN, block), design.n - design.centred, np.ones((1, 1)), scratch, row)
            return self._response(row[0, :-1], row[0, -1:]), None
        drawn = error_products(design, block, count, self.given, rows_to_keep(design, count, wanted), self.error_sds)
        along = drawn.with_given[0]
        left = np.sqrt(np.maximum(drawn.own[0] - np.einsum("kb,kb->b", along, along), 0))
        return self._response(along[:size], left), drawn.kept if len(drawn.kept) else None

    def sample(self, block: int, count: int, wanted: Wanted) -> Sample:
        design = self.design
        beta = truth.slopes(design, self.x[None], block, slice(0, count)) if self.beta is None else self.beta
        responses = {}
        if design.restriction_may_be_violated:
            responses["outside"] = self._response(self.x_coordinates @ design.outside(beta))
        errors, kept = self._errors(block, count, wanted)
        return Sample(
            lam=self.lam,
            truth=self.vectors[..., 0] @ beta,
            responses=responses | self.smooth | {"errors": errors},
            beta=beta,
            vectors=self.vectors if wanted.vectors else None,
            df=self.df,
            noise=self.noise,
            spread=self.spread,
            kept=kept,
        )

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        design = self.design
        if self.draws_coordinates:
            errors = self._errors_with_coordinates(sample, block, part)
        elif sample.kept is not None:
            errors = sample.kept[part, :, 0]
        else:
            errors = error_products(design, block, padded(part.stop), None, part, self.error_sds).kept[..., 0]
        return Rows(self.x[None], errors, self.z[None])

    def _errors_with_coordinates(self, sample: Sample, block: int, part: slice) -> np.ndarray:
        """Normal errors that have the coordinates that were drawn. What is left of them points a random way."""
        coordinates = np.concatenate([values[:, part] for values in sample.responses["errors"]]).T
        along, left = coordinates[:, :-1], coordinates[:, -1:]
        errors = side_normals(self.design, block, part, self.design.n)
        own = errors @ self.given
        errors -= own @ self.given.T
        errors *= left / np.sqrt(np.vecdot(errors, errors))[:, None]
        own[:, : along.shape[1]] = along  # the mean stays as it was drawn, since centring removes it
        errors += own @ self.given.T
        return errors
