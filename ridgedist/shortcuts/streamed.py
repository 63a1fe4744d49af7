"""The shortcut that adds up cross products as the rows are drawn, in memory that does not grow with n."""

from typing import Any

import numpy as np

from ridgedist.kernels.eigen import cholesky
from ridgedist.kernels.layout import aligned, padded
from ridgedist.kernels.rows import Products
from ridgedist.models.design import Design
from ridgedist.models.products import draw_rows
from ridgedist.models.rows import outlier_inflation, reduced, scaled
from ridgedist.models.streams import Stream
from ridgedist.shortcuts.redrawn import Factors, Redrawn
from ridgedist.shortcuts.sample import Noise, Rows, Sample, Wanted, noise_along, rows_to_keep, side_normals

_COLUMNS_AT_ONCE = 16


class Streamed(Redrawn):
    @staticmethod
    def applies(design: Design) -> bool:
        model = design.model
        return design.is_linear_in_errors and model.redraw and model.predictors.is_normal and model.errors.is_compiled

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.z_means = np.linalg.solve(self.root, self.means)[: self.q]
        self.given = np.ones((design.n, 1)) if design.centred else None
        if design.model.smooth is not None:  # which rules out centring
            self.given = np.ascontiguousarray(reduced(design, design.smooth()[:, None]))

    def _draw(self, block: int, count: int, with_means: bool, **options: Any) -> Products:
        design = self.design
        means = self.z_means if with_means else np.zeros(self.q)
        return draw_rows(design.streams.bits(Stream.MAIN, block), design.law, design.n, count, means=means, **options)

    def _draw_factors(self, block: int, count: int, wanted: Wanted, with_spread: bool) -> Factors:
        design, q = self.design, self.q
        with_means = not (design.centred or design.order)
        options = {"weights": design.model.difference, "given": self.given, "carry_back": with_spread}
        drawn = self._draw(block, count, with_means, keep=rows_to_keep(design, count, wanted), **options)
        products = drawn.own
        if design.centred:
            products = drawn.centred(design.n)
        elif self.given is not None:  # Df goes before e
            products = np.zeros((q + 2, q + 2, count))
            products[:q, :q], products[q, :q] = drawn.own[:q, :q], drawn.with_given[:q, 0]
            products[q, q], products[-1, q] = np.vdot(self.given, self.given), drawn.with_given[q, 0]
            products[-1, :q], products[-1, -1] = drawn.own[q, :q], drawn.own[q, q]
        spread = _mixed(self.mix[:q, :q], drawn.carried_back) if with_spread else None
        is_kept = len(drawn.kept) and not (with_means and self.z_means.any())
        return Factors(_mixed(self.mix, products), spread, drawn.kept if is_kept else None)

    def _undifferenced_factor(self, block: int, count: int) -> np.ndarray:
        n, intercept = self.design.n, self.design.model.intercept
        drawn = self._draw(block, count, not intercept, given=np.ones((n, 1)))
        return _mixed(self.mix[: self.q + 1, : self.q + 1], drawn.centred(n) if intercept else drawn.own)

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        design = self.design
        kept = self._draw(block, padded(part.stop), False, keep=part).kept if sample.kept is None else sample.kept[part]
        z = kept[..., :-1]
        if self.q < design.model.p:
            z = np.concatenate([z, side_normals(design, block, part, design.n, design.model.p - self.q)], axis=-1)
        x = (self.root @ z.mT).mT
        x = scaled(design, x + self.means if self.means.any() else x)
        return Rows(x, kept[..., -1], z[..., 0] / outlier_inflation(design))

    def _coloured_noise(self, sample: Sample, block: int, count: int) -> Noise:
        assert sample.vectors is not None
        parts = []
        for part in self.design.slabs(slice(0, count)):
            x, _, z, _ = self.rows(sample, block, part)
            u = reduced(self.design, x) @ (sample.vectors[..., part] / np.sqrt(sample.lam[:, None, part])).T
            parts.append(noise_along(self.design, u.transpose(1, 2, 0), z))
        return Noise(*np.concatenate(parts, axis=-1))


def _mixed(mix: np.ndarray, products: np.ndarray) -> np.ndarray:
    """The factors of the mixed columns' cross products. `products` is overwritten."""
    cholesky(products)
    size, mixed = len(mix), aligned(*products.shape, value=0)
    for first in range(0, size, _COLUMNS_AT_ONCE):  # both are lower triangular, so most terms are 0
        columns = np.s_[first:, first : first + _COLUMNS_AT_ONCE]
        source, target = (each[columns].reshape(size - first, -1) for each in (products, mixed))
        np.matmul(mix[first:, first:], source, out=target)
    return mixed
