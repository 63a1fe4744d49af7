"""What the shortcuts for a redrawn X share: everything after the cross products of [X | Df | e] are drawn."""

from typing import NamedTuple

import numpy as np

from ridgedist import transforms
from ridgedist.kernels.eigen import solve
from ridgedist.kernels.spectra import spectra
from ridgedist.models import truth
from ridgedist.models.design import Design
from ridgedist.shortcuts.factors import refactor
from ridgedist.shortcuts.mixing import mixing
from ridgedist.shortcuts.sample import Noise, Response, Rows, Sample, Wanted


class Factors(NamedTuple):
    """Lower triangular factors (d, d, batch) of cross products."""

    data: np.ndarray  # of [columns of X | Df | e]
    spread: np.ndarray | None = None  # of D'DX, for the same columns of X
    kept: np.ndarray | None = None  # as in a Sample


class Redrawn:
    is_spherical = False  # whether the errors' coordinates may be taken as they are drawn, in the eigenbasis

    def __init__(self, design: Design) -> None:
        self.design = design
        self.root, self.means, self.is_narrowed, self.q, self.mix = mixing(design.model, design.rho)
        has = {"outside": design.restriction_may_be_violated, "smooth": design.model.smooth is not None, "errors": True}
        self.responses = [name for name in has if has[name]]

    def _draw_factors(self, block: int, count: int, wanted: Wanted, with_spread: bool) -> Factors:
        raise NotImplementedError

    def _undifferenced_factor(self, block: int, count: int) -> np.ndarray:
        raise NotImplementedError

    def _coloured_noise(self, sample: Sample, block: int, count: int) -> Noise:
        """For errors that are not white."""
        raise NotImplementedError

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        raise NotImplementedError

    def sample(self, block: int, count: int, wanted: Wanted) -> Sample:
        design, model, basis = self.design, self.design.model, self.design.space.basis
        with_spread = bool(design.order) and (wanted.noise or (wanted.df and design.df is None))
        drawn = self._draw_factors(block, count, wanted, with_spread)
        factors, beta = self._scaled_with_beta(drawn, block, count)
        factor, spread = self._restricted(factors, beta)

        carried = [] if beta is None else [(basis.T @ beta if model.restriction else beta)[None]]
        needs_vectors = wanted.vectors or (wanted.noise and (design.order or not model.errors.is_white))
        if needs_vectors:
            carried.append(basis[..., None])
        p, rotated_responses = design.p, 0 if self.is_spherical else len(self.responses)
        out = spectra(factor, p, rotated_responses, *carried)
        along = factor[p:, :p] if self.is_spherical else out[1:]
        sample = Sample(
            lam=out[0],
            truth=truth.along_eigenvectors(design, out[0]) if beta is None else out[1 + rotated_responses],
            responses={name: Response(along[i], factor[p + i, p:]) for i, name in enumerate(self.responses)},
            beta=beta,
            vectors=out[-model.p :].swapaxes(0, 1) if needs_vectors else None,
            spread=None if spread is None else spread[:p, :p],
            factor=drawn.data,
            kept=drawn.kept,
        )
        if wanted.noise and not model.errors.is_white:
            sample.noise = self._coloured_noise(sample, block, count)
        elif wanted.noise and design.order:
            sample.noise = self._differenced_noise(sample)
        if sample.spread is not None:  # tr(D'HD) needs no eigenvectors
            whitened = sample.spread.copy()
            solve(factor, whitened, p)
            sample.df = design.rows - np.einsum("ijb,ijb->b", whitened, whitened)[None]
        return sample

    def _scaled_with_beta(self, drawn: Factors, block: int, count: int) -> tuple[Factors, np.ndarray | None]:
        """The factors under the model's `scale`, and beta unless the spectrum's own eigenvectors will give it."""
        design, model, p = self.design, self.design.model, self.design.model.p
        follows_x = design.eigenvector_weights is not None
        beta = None if follows_x else truth.given_or_random(design, block, slice(0, count))
        needs_own_eigenvectors = follows_x and (design.order or model.restriction)
        if model.scale == "none" and not needs_own_eigenvectors:
            return drawn, beta
        whole = (self._undifferenced_factor(block, count) if design.order else drawn.data)[:p, :p]
        if model.scale != "none":
            lengths = np.sqrt(np.einsum("ikb,ikb->ib", whole, whole))
            multipliers = (transforms.column_length(model.scale, design.n) / lengths)[:, None]
            data = drawn.data.copy()
            data[:p] *= multipliers
            drawn = Factors(data, None if drawn.spread is None else drawn.spread * multipliers)
            whole = whole * multipliers if needs_own_eigenvectors else whole
        if needs_own_eigenvectors:
            out = spectra(np.ascontiguousarray(whole), p, 0, np.eye(p)[..., None])
            beta = (out[1:] * truth.along_eigenvectors(design, out[0])).sum(axis=1)
        return drawn, beta

    def _restricted(self, factors: Factors, beta: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
        design = self.design
        if self.is_narrowed or not design.model.restriction:
            return factors.data, factors.spread
        assert beta is not None
        outside = design.outside(beta) if design.restriction_may_be_violated else None
        spread = None if factors.spread is None else refactor(factors.spread, design.space.basis, None)
        return refactor(factors.data, design.space.basis, outside), spread

    def _differenced_noise(self, sample: Sample) -> Noise:
        """Of white errors: |D'u|^2 for each left singular vector u."""
        assert sample.vectors is not None and sample.spread is not None
        axes = np.ascontiguousarray(sample.vectors.transpose(2, 0, 1)) @ self.design.space.basis
        spread = axes @ np.ascontiguousarray(sample.spread.transpose(2, 0, 1))
        return Noise(np.zeros((self.design.p, 1)), np.einsum("bji,bji->jb", spread, spread) / sample.lam)
