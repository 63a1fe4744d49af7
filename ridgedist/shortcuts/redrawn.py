"""The routes for an X that is drawn anew in each replication.

Both give the lower triangular factor F of the cross products of [columns of X | Df | e]. The general route
draws rows. The shortcut draws the factor itself (Bartlett 1933), and of other errors only the length.
"""

import numpy as np

from ridgedist import transforms
from ridgedist.kernels.bartlett import bartlett
from ridgedist.kernels.eigen import cholesky, solve
from ridgedist.kernels.layout import LANES, aligned, padded
from ridgedist.models.design import Design, Stream
from ridgedist.shortcuts.factors import framed, refactor, spectra
from ridgedist.shortcuts.mixing import mixing
from ridgedist.shortcuts.products import Products, draw_rows
from ridgedist.shortcuts.sample import (
    Noise,
    Response,
    Sample,
    Wanted,
    noise_along,
    random_beta,
    reduced,
    scaled,
    side_normals,
    slabs,
)


class Redrawn:
    """What the two routes share: everything after the factor."""

    is_spherical = False  # whether the errors' coordinates may be taken as they are drawn, in the eigenbasis

    def __init__(self, design: Design) -> None:
        self.design = design
        self.root, self.means, self.is_narrowed, self.q, self.mix = mixing(design.model, design.rho)
        self.names = ["outside"] * design.is_false + ["smooth"] * (design.model.smooth is not None) + ["errors"]

    def _factor(self, block: int, count: int, carry_back: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
        """F (d, d, batch) and, if asked, the factor of the cross products of D'DX, for the same columns of X."""
        raise NotImplementedError

    def _undifferenced(self, block: int, count: int) -> np.ndarray:
        raise NotImplementedError

    def _noise(self, sample: Sample, block: int, count: int) -> Noise:
        """For errors that are not white."""
        raise NotImplementedError

    def _standard_rows(self, sample: Sample, block: int, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """All of z (batch, n, predictors), with the narrowed columns first, and the errors."""
        raise NotImplementedError

    def sample(self, block: int, count: int, wanted: Wanted) -> Sample:
        design, model, basis = self.design, self.design.model, self.design.space.basis
        carry_back = bool(design.order) and (wanted.noise or (wanted.df and design.df is None))
        drawn, back = self._factor(block, count, carry_back)
        factor = drawn if model.scale == "none" else drawn.copy()
        beta = random_beta(design, block, count) if model.coefficients == "random" else design.beta
        if model.scale != "none" or (beta is None and (design.order or model.restriction)):
            whole = (self._undifferenced(block, count) if design.order else factor)[: model.p, : model.p]
            if model.scale != "none":
                lengths = np.sqrt(np.einsum("ikb,ikb->ib", whole, whole))
                multipliers = transforms.column_length(model.scale, design.n) / lengths
                factor[: model.p] *= multipliers[:, None]
                back = None if back is None else back * multipliers[:, None]
                whole = whole * multipliers[:, None] if design.order else whole
            if beta is None and (design.order or model.restriction):
                beta = spectra(np.ascontiguousarray(whole), model.p, 0, np.eye(model.p)[..., None])[
                    1:, design.eigenvector
                ]
        if model.restriction and not self.is_narrowed:
            factor = refactor(factor, basis, design.outside(beta) if design.is_false else None)  # type: ignore[arg-type]
            back = None if back is None else refactor(back, basis, None)

        needs_vectors = wanted.vectors or (wanted.noise and (design.order or not model.errors.is_white))
        carried = [] if beta is None else [(basis.T @ beta)[None] if model.restriction else beta[None]]
        p, first = design.p, 1 if self.is_spherical else 1 + len(self.names)
        out = spectra(factor, p, first - 1, *carried, *([basis[..., None]] if needs_vectors else []))
        along = factor[p:, :p] if self.is_spherical else out[1:]
        sample = Sample(
            lam=out[0],
            truth=np.eye(p)[design.eigenvector][:, None] if beta is None else out[first],
            responses={name: Response(along[i], factor[p + i, p:]) for i, name in enumerate(self.names)},
            beta=beta,
            factor=drawn,
            vectors=out[first + len(carried) :].swapaxes(0, 1) if needs_vectors else None,
        )
        if wanted.noise and not model.errors.is_white:
            sample.noise = self._noise(sample, block, count)
        elif wanted.noise and back is not None:  # |D'u|^2 for each left singular vector u
            assert sample.vectors is not None
            axes = np.ascontiguousarray(sample.vectors.transpose(2, 0, 1)) @ basis
            carried_back = axes @ np.ascontiguousarray(back[:p, :p].transpose(2, 0, 1))
            sample.noise = Noise(np.zeros((p, 1)), np.einsum("bji,bji->jb", carried_back, carried_back) / sample.lam)
        if back is not None:  # their sum, tr(D'HD), needs no eigenvectors
            solve(factor, back, p)
            sample.df = design.rows - np.einsum("ijb,ijb->b", back[:p, :p], back[:p, :p])[None]
        return sample

    def rows(self, sample: Sample, block: int, part: slice) -> tuple[np.ndarray, np.ndarray]:
        z, errors = self._standard_rows(sample, block, part)
        return self._x(z), errors

    def _x(self, z: np.ndarray) -> np.ndarray:
        x = z @ np.ascontiguousarray(self.root.T)
        return scaled(self.design, x + self.means if self.means.any() else x)


class General(Redrawn):
    """Draw rows. It serves every model, and the shortcut is tested against it."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.z_means = np.linalg.solve(self.root, self.means)[: self.q]
        given = [np.ones((design.n, 1))] * design.centred
        if design.model.smooth is not None:
            given.append(reduced(design, design.smooth()[:, None]))
        self.given = np.ascontiguousarray(given[0]) if given else None  # a smooth part rules out centring

    def _draw(self, block: int, count: int, with_means: bool = False, **options: object) -> Products:
        design = self.design
        means = self.z_means * with_means
        return draw_rows(design.bits(Stream.MAIN, block), design.law, design.n, count, means=means, **options)  # type: ignore[arg-type]

    def _factor(self, block: int, count: int, carry_back: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
        design, q = self.design, self.q
        with_means = not (design.centred or design.order)
        drawn = self._draw(
            block, count, with_means, weights=design.model.difference, given=self.given, carry_back=carry_back
        )
        products = drawn.own
        if design.centred:
            products = _centred(drawn, design.n)
        elif self.given is not None:  # Df goes before e
            products = np.zeros((q + 2, q + 2, count))
            products[:q, :q], products[q, :q] = drawn.own[:q, :q], drawn.with_given[:q, 0]
            products[q, q], products[-1, q] = np.vdot(self.given, self.given), drawn.with_given[q, 0]
            products[-1, :q], products[-1, -1] = drawn.own[q, :q], drawn.own[q, q]
        return _mixed(self.mix, products), _mixed(self.mix[:q, :q], drawn.carried_back) if carry_back else None

    def _undifferenced(self, block: int, count: int) -> np.ndarray:
        n, intercept = self.design.n, self.design.model.intercept
        drawn = self._draw(block, count, not intercept, given=np.ones((n, 1)))
        return _mixed(self.mix[: self.q + 1, : self.q + 1], _centred(drawn, n) if intercept else drawn.own)

    def _standard_rows(self, sample: Sample, block: int, part: slice) -> tuple[np.ndarray, np.ndarray]:
        kept = self._draw(block, padded(part.stop), keep=part).kept
        rest = side_normals(self.design, block, part, self.design.n, self.design.model.p - self.q)
        return np.concatenate([kept[..., :-1], rest], axis=-1), kept[..., -1]

    def _noise(self, sample: Sample, block: int, count: int) -> Noise:
        assert sample.vectors is not None
        parts = []
        for part in slabs(self.design, slice(0, count)):
            z, _ = self._standard_rows(sample, block, part)
            x = reduced(self.design, self._x(z))
            u = x @ (sample.vectors[..., part] / np.sqrt(sample.lam[:, None, part])).T
            parts.append(noise_along(self.design, u.transpose(1, 2, 0), z[..., :1].transpose(1, 2, 0)))
        return Noise(*np.concatenate(parts, axis=-1))


def _centred(drawn: Products, n: int) -> np.ndarray:
    return drawn.own - drawn.with_given * drawn.with_given.swapaxes(0, 1) / n


def _mixed(mix: np.ndarray, products: np.ndarray) -> np.ndarray:
    cholesky(products)
    return (mix @ products.reshape(len(mix), -1)).reshape(products.shape)


class Wishart(Redrawn):
    """Draw the factor itself, from (p + 1)(p + 2) / 2 variates whatever n is."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.is_spherical = design.model.restriction is None and design.model.scale == "none"

    def _factor(self, block: int, count: int, carry_back: bool = False) -> tuple[np.ndarray, None]:
        design, size = self.design, len(self.mix)
        factor = aligned(size, size, count)
        bartlett(
            design.bits(Stream.MAIN, block),
            design.n - design.centred,
            self.mix,
            aligned(size, size, LANES),
            factor,
        )
        if not design.is_normal:
            # X is spherical and independent of e, so only the length of e matters.
            drawn = self._errors(block, count)
            squared = _centred(drawn, design.n) if design.centred else drawn.own
            factor[-1] *= np.sqrt(squared[0] / np.einsum("kb,kb->b", factor[-1], factor[-1]))
        return factor, None

    def _errors(self, block: int, count: int, keep: slice = slice(0, 0)) -> Products:
        design = self.design
        ones = np.ones((design.n, 1)) if design.centred else None
        return draw_rows(design.bits(Stream.ERRORS, block), design.law, design.n, count, given=ones, keep=keep)

    def _noise(self, sample: Sample, block: int, count: int) -> Noise:
        design, errors = self.design, self.design.model.errors
        along_ones = errors.quadratic(np.ones(design.n), None) / design.n * design.centred
        variance = (design.n * errors.mean_square(design.n) - along_ones) / (design.n - design.centred)
        return Noise(np.zeros((design.p, 1)), np.full((design.p, 1), variance))

    def _standard_rows(self, sample: Sample, block: int, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """Put a random orthonormal frame around the factor, reflected so that it gives the errors drawn."""
        design, size = self.design, len(self.mix)
        assert sample.factor is not None and sample.vectors is not None
        factor = sample.factor[..., part].copy()
        if self.is_spherical:  # the errors' row was taken to be in the eigenbasis
            fitted = np.einsum("jb,jib->ib", factor[-1, :-1] / np.sqrt(sample.lam[:, part]), sample.vectors[..., part])
            factor[-1, :-1] = np.einsum("ib,ikb->kb", fitted, factor[:-1, :-1])
        lower = np.tensordot(np.linalg.inv(self.mix), factor, 1)
        normals = side_normals(design, block, part, design.n, design.model.p + 1)
        # The means of normal columns are independent of what centring leaves.
        columns, means = normals[..., :size], np.zeros((1, 1, size))
        if design.centred:
            means = np.full((1, design.n), 1 / design.n) @ columns
            columns = columns - means
        columns = framed(columns, lower)
        errors = columns[..., -1] + means[..., -1]
        if not design.is_normal:
            errors = self._errors(block, padded(part.stop), part).kept[..., 0]
            mirror = columns[..., -1:] - reduced(design, errors[..., None])
            columns -= 2 * mirror @ (mirror.mT @ columns / (mirror.mT @ mirror))
        z = (columns + means if design.centred else columns)[..., :-1]
        return np.concatenate([z, normals[..., size:]], axis=-1) if self.is_narrowed else z, errors
