"""The shortcut that draws the factor of the cross products itself (Bartlett 1933).

That takes (p + 1)(p + 2) / 2 variates whatever n is. Of errors that are not normal, only the length matters.
"""

import numpy as np

from ridgedist.kernels.bartlett import bartlett
from ridgedist.kernels.frames import build_rows, frame_scratch
from ridgedist.kernels.layout import LANES, aligned, padded
from ridgedist.models.design import Design
from ridgedist.models.rows import scaled
from ridgedist.models.streams import Stream
from ridgedist.shortcuts.redrawn import Factors, Redrawn
from ridgedist.shortcuts.sample import Noise, Rows, Sample, Wanted, error_products, rows_to_keep


class Wishart(Redrawn):
    @staticmethod
    def applies(design: Design) -> bool:
        return design.has_wishart_products

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.is_spherical = design.model.restriction is None and design.model.scale == "none"

    def _draw_factors(self, block: int, count: int, wanted: Wanted, with_spread: bool) -> Factors:
        design, size = self.design, len(self.mix)
        factor, bits = aligned(size, size, count), design.streams.bits(Stream.MAIN, block)
        bartlett(bits, design.n - design.centred, self.mix, aligned(size, size, LANES), factor)
        if design.has_normal_errors:
            return Factors(factor)
        ones = np.ones((design.n, 1)) if design.centred else None
        drawn = error_products(design, block, count, ones, rows_to_keep(design, count, wanted))
        squared_length = drawn.centred(design.n) if design.centred else drawn.own
        factor[-1] *= np.sqrt(squared_length[0] / np.einsum("kb,kb->b", factor[-1], factor[-1]))
        return Factors(factor, kept=drawn.kept if len(drawn.kept) else None)

    def _coloured_noise(self, sample: Sample, block: int, count: int) -> Noise:
        design, errors = self.design, self.design.model.errors
        along_ones = errors.quadratic(np.ones(design.n), None) / design.n if design.centred else 0
        variance = (design.n * errors.mean_square(design.n) - along_ones) / (design.n - design.centred)
        return Noise(np.zeros((design.p, 1)), np.full((design.p, 1), variance))

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        """Put a random orthonormal frame around the factor, reflected so that it gives the errors drawn."""
        design = self.design
        assert sample.factor is not None and sample.vectors is not None
        factor = sample.factor[..., part].copy()
        if self.is_spherical:  # the errors' row was taken to be in the eigenbasis
            fitted = np.einsum("jb,jib->ib", factor[-1, :-1] / np.sqrt(sample.lam[:, part]), sample.vectors[..., part])
            factor[-1, :-1] = np.einsum("ib,ikb->kb", fitted, factor[:-1, :-1])
        lower = np.ascontiguousarray(np.tensordot(np.linalg.inv(self.mix), factor, 1).transpose(2, 0, 1))
        n, p, count = design.n, design.model.p, part.stop - part.start
        has_errors = not design.has_normal_errors
        errors = np.ascontiguousarray(self._drawn_errors(sample, block, part)) if has_errors else np.empty((count, n))
        x, (slab, skipped) = np.empty((count, p, n)), divmod(part.start, design.slab)
        bits, root = design.streams.bits(Stream.SIDE, block, slab), np.ascontiguousarray(self.root)
        build_rows(bits, skipped, lower, root, design.centred, has_errors, errors, x, *frame_scratch(n, p))
        return Rows(scaled(design, x.mT + self.means if self.means.any() else x.mT), errors, x[:, 0])

    def _drawn_errors(self, sample: Sample, block: int, part: slice) -> np.ndarray:
        if sample.kept is not None:
            return sample.kept[part, :, 0]
        return error_products(self.design, block, padded(part.stop), None, part).kept[..., 0]
