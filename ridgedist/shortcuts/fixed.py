"""The route for one X that all replications share. It is decomposed once, and only the errors are drawn."""

import numpy as np

from ridgedist import spectrum, transforms
from ridgedist.kernels.bartlett import bartlett
from ridgedist.kernels.layout import LANES, aligned, padded
from ridgedist.models.design import Design, Stream
from ridgedist.models.errors import Heteroscedastic
from ridgedist.models.predictors import Given
from ridgedist.shortcuts.products import Products, draw_rows
from ridgedist.shortcuts.sample import (
    Response,
    Sample,
    Wanted,
    noise_along,
    random_beta,
    reduced,
    scaled,
    side_normals,
)


def fixed_x(design: Design) -> np.ndarray:
    """The one X, before scaling."""
    model, n = design.model, design.n
    if isinstance(model.predictors, Given):
        return model.predictors.x
    rng = design.rng(Stream.FIXED_X)
    z = rng.standard_normal((n, model.p))
    z[rng.choice(n, int(design.law.x_outliers), replace=False)] *= design.law.x_outlier_scale
    root = np.linalg.cholesky(model.predictors.covariance_at(model.p, design.rho))
    return z @ root.T + model.predictors.means(model.p)


class Fixed:
    """`frame` is orthonormal: the left singular vectors, then whatever else y's mean can lie along.

    The errors enter only through their coordinates in it and the length of what is left. For normal errors
    without differencing, the shortcut draws just those.
    """

    def __init__(self, design: Design, shortcut: bool = True) -> None:
        self.design = design
        model, basis = design.model, design.space.basis
        self.shortcut = shortcut and design.is_normal and not design.order
        self.x = scaled(design, fixed_x(design))
        self.beta = design.beta
        if design.eigenvector is not None:
            axes = spectrum.decompose(self.x - self.x.mean(axis=0) * model.intercept)[2]
            self.beta = axes[:, [design.eigenvector]]
        x = reduced(design, self.x)
        u, lam, axes = spectrum.decompose(x @ basis if model.restriction else x, basis)
        self.lam, self.vectors = lam[:, None], (basis @ axes).T[..., None]

        ones = [np.full((design.n, 1), design.n**-0.5)] * design.centred
        smooth = [reduced(design, design.smooth()[:, None])] if model.smooth is not None else []
        others = [x @ np.linalg.qr(basis, mode="complete")[0][:, design.p :]] * design.is_false + smooth
        rest = [np.linalg.qr(np.hstack([*ones, u, *others]))[0][:, len(ones) + design.p :]] if others else []
        self.given = np.ascontiguousarray(np.hstack([u, *rest, *ones]))
        self.frame = self.given[:, : self.given.shape[1] - len(ones)]
        self.x_coordinates = self.frame.T @ x
        self.smooth = {"smooth": self._response(self.frame.T @ smooth[0])} if smooth else {}

        z = None
        self.error_sds = np.empty(0)
        if isinstance(model.errors, Heteroscedastic):
            z = (self.x[:, :1, None] - self.x[:, 0].mean()) / self.x[:, 0].std()
            self.error_sds = np.sqrt(model.errors.variances(z.ravel()))
        self.noise = noise_along(design, u[..., None], z)
        self.df = None
        if design.order:
            self.df = np.full((1, 1), design.rows - np.sum(transforms.difference_transposed(u, model.difference) ** 2))

    def _response(self, coordinates: np.ndarray, left: np.ndarray | None = None) -> Response:
        left = np.zeros_like(coordinates[:1]) if left is None else left
        p = self.design.p
        return Response(coordinates[:p], np.concatenate([coordinates[p:], left]))

    def _errors(self, block: int, count: int, keep: slice = slice(0, 0)) -> Products:
        design = self.design
        law = design.law._replace(strength=0.0, x_outliers=0.0)
        bits, weights = design.bits(Stream.ERRORS, block), design.model.difference
        return draw_rows(
            bits, law, design.n, count, error_sds=self.error_sds, weights=weights, given=self.given, keep=keep
        )

    def _coordinates(self, block: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        design, size = self.design, self.frame.shape[1]
        if self.shortcut:
            row, scratch = aligned(1, size + 1, count), aligned(1, size + 1, LANES)
            bartlett(design.bits(Stream.MAIN, block), design.n - design.centred, np.ones((1, 1)), scratch, row)
            return row[0, :-1], row[0, -1:]
        drawn = self._errors(block, count)
        along = drawn.with_given[0]
        return along[:size], np.sqrt(np.maximum(drawn.own[0] - np.einsum("kb,kb->b", along, along), 0))

    def sample(self, block: int, count: int, wanted: Wanted) -> Sample:
        design = self.design
        beta = random_beta(design, block, count) if self.beta is None else self.beta
        outside = {"outside": self._response(self.x_coordinates @ design.outside(beta))} if design.is_false else {}
        responses = {**outside, **self.smooth, "errors": self._response(*self._coordinates(block, count))}
        vectors = self.vectors if wanted.vectors else None
        return Sample(self.lam, self.vectors[..., 0] @ beta, responses, beta, vectors, self.df, self.noise)

    def rows(self, sample: Sample, block: int, part: slice) -> tuple[np.ndarray, np.ndarray]:
        if not self.shortcut:
            return self.x[None], self._errors(block, padded(part.stop), part).kept[..., 0]
        coordinates = np.concatenate([values[:, part] for values in sample.responses["errors"]]).T
        along, left = coordinates[:, :-1], coordinates[:, -1:]
        normals = side_normals(self.design, block, part, self.design.n)
        rest = normals - normals @ self.given @ self.given.T
        mean = normals.mean(axis=1, keepdims=True) * self.design.centred
        return self.x[None], along @ self.frame.T + left * rest / np.linalg.norm(rest, axis=1, keepdims=True) + mean
