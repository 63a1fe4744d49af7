"""The wide shortcut whose cost does not depend on p.

Under the McDonald-Galarneau and equicorrelated designs, the rows are spherical at right angles to the ones vector
and the last predictor. With beta those make at most three directions Q. Then XX' is (XQ)(XQ)' plus an independent
Wishart matrix, and X beta and the eigenvectors' signs follow from XQ.
"""

import numpy as np

from ridgedist.kernels.layout import LANES, aligned, padded
from ridgedist.kernels.variates import normals
from ridgedist.kernels.wide import add_columns, wishart_factors
from ridgedist.models import truth
from ridgedist.models.design import Design
from ridgedist.models.rows import draw_errors
from ridgedist.models.streams import Stream
from ridgedist.shortcuts.sample import Rows, Sample, cut, side_normals
from ridgedist.shortcuts.wide import Wide


class Spiked(Wide):
    @staticmethod
    def applies(design: Design) -> bool:
        return design.is_wide and design.has_spiked_rows

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        model, p = design.model, design.model.p
        self.is_random = model.coefficients == "random"
        self.beta = None if design.beta is None else truth.given_or_random(design, 0, slice(0, 1))
        known = [np.ones((p, 1)), np.arange(p)[:, None] == p - 1, *([] if self.beta is None else [self.beta])]
        # A random beta's own direction is drawn only if the rows are wanted.
        self.directions = np.linalg.qr(np.hstack(known))[0]
        self.count = len(known) + self.is_random
        self.variance = model.predictors.spherical_variance(design.rho)
        self.covariance = self.variance * np.eye(self.count)  # of XQ
        self.covariance[:2, :2] = model.predictors.covariance_between(self.directions[:, :2], design.rho)
        self.last = np.append(self.directions[-1], [0.0] if self.is_random else [])[:, None]
        self.coordinates = None if self.beta is None else self.directions.T @ self.beta

    def _draw(self, block: int, part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """For the start of a piece: the Wishart matrices' factors, XQ (direction, row, batch) and Q'beta."""
        design, size, batch = self.design, self.design.p, part.stop - part.start
        number, factors = part.start // design.piece, aligned(size, size, batch)
        bits, dof = design.streams.bits(Stream.MAIN, block, number), design.model.p - self.count
        wishart_factors(bits, dof, self.variance**0.5, aligned(size * LANES), factors)
        z = np.empty((batch, self.count, size))
        normals(design.streams.bits(Stream.SPIKES, block, number), z.reshape(-1))
        columns = np.ascontiguousarray((np.linalg.cholesky(self.covariance) @ z).transpose(1, 2, 0))
        return factors, columns, self._random_coordinates(block, number, batch) if self.is_random else self.coordinates

    def _random_coordinates(self, block: int, number: int, batch: int) -> np.ndarray:
        design, rng = self.design, self.design.streams.rng(Stream.BETA, block, number)
        rest = np.sqrt(rng.chisquare(design.model.p - 2, design.piece))
        beta = np.vstack([rng.standard_normal((2, design.piece)), rest])[:, :batch]
        beta /= np.linalg.norm(beta, axis=0)
        if design.model.signal_to_noise:
            return truth.with_unit_signal(beta, np.einsum("ib,ij,jb->b", beta, self.covariance, beta))
        return beta

    def _errors(self, block: int, part: slice) -> np.ndarray:
        """On a part of a piece. Here a piece has a stream, and not a slab, whose size depends on p."""
        number, skipped = divmod(part.start, self.design.piece)
        return draw_errors(self.design, block, number, skipped + part.stop - part.start)[skipped:]

    def _sample_of_piece(self, block: int, part: slice, with_left: bool) -> tuple[Sample, np.ndarray]:
        factors, columns, beta = self._draw(block, part)
        add_columns(factors, columns.copy())
        squares = None if beta is None else (beta**2).sum(axis=0)
        errors = self._errors(block, part)
        sample, spikes = self._from_factors(factors, columns, (self.last, beta), squares, errors, with_left)
        sample.spikes = spikes
        sample.outside_spikes = (
            np.zeros((self.count, 1)) if beta is None else beta - (spikes * sample.truth).sum(axis=1)
        )
        return sample, np.zeros((1, self.design.n))

    def row_variance(self, sample: Sample, part: slice, error: np.ndarray, beta_scale: float) -> np.ndarray:
        """The variance of a new row times the coefficients' errors, given those (rank, batch) in the eigenbasis."""
        assert sample.spikes is not None and sample.outside_spikes is not None and sample.outside_loss is not None
        along = (sample.spikes[..., part] * error).sum(axis=1) - beta_scale * cut(sample.outside_spikes, part)
        loss = (error**2).sum(axis=0) + beta_scale**2 * cut(sample.outside_loss, part)[0]
        excess = self.covariance - self.variance * np.eye(self.count)
        return self.variance * loss + np.einsum("ib,ij,jb->b", along, excess, along)

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        """Put a random orthonormal frame, at right angles to Q, around the Wishart matrix's factor."""
        design, size, p = self.design, self.design.p, self.design.model.p
        first = part.start - part.start % design.piece
        own = slice(part.start - first, part.stop - first)
        factors, columns, coordinates = self._draw(block, slice(first, padded(part.stop)))
        z, known = side_normals(design, block, part, size + 2, p), self.directions.shape[1]
        directions = np.broadcast_to(self.directions.T, (len(z), known, p))
        spanning = np.concatenate([directions, z[:, : size + self.is_random]], axis=1)
        to_frame = np.linalg.inv(_gram_factor(spanning))  # this times `spanning` has orthonormal rows, Q' first
        in_frame = np.concatenate([columns[..., own].T, factors[..., own].transpose(2, 0, 1)], axis=2)
        x = self.centred_rows((in_frame @ to_frame).mT).mT @ spanning
        if design.centred:
            x += design.model.predictors.correlated(z[:, -1, :, None].copy(), design.rho).mT / design.n**0.5
        if self.is_random:
            assert coordinates is not None
            beta = (coordinates[:, own].T[:, None] @ to_frame[:, : self.count] @ spanning)[:, 0].T
        else:
            beta = self._beta_from_truth(sample, part, x) if self.beta is None else self.beta
        return Rows(x, self._errors(block, part), x[..., 0], beta)


def _gram_factor(rows: np.ndarray) -> np.ndarray:
    """Cholesky's factor of rows rows'. Random rows are well conditioned unless they are nearly square."""
    if rows.shape[2] >= 2 * rows.shape[1]:
        return np.linalg.cholesky(rows @ rows.mT)
    upper = np.asarray(np.linalg.qr(rows.mT, mode="r"))
    return upper.mT * np.sign(np.diagonal(upper, axis1=1, axis2=2))[:, None]
