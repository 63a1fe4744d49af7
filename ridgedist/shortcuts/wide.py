"""What the shortcuts for at least as many predictors as rows share. None of them forms a p by p matrix.

They decompose XX' = U lam U', which has the non-zero eigenvalues of X'X. An estimate `a` in the eigenbasis has the
coefficients X'U (a / sqrt(lam)), so the eigenvectors themselves are never formed either.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ridgedist import transforms
from ridgedist.kernels.layout import pieces
from ridgedist.kernels.spectra import spectra
from ridgedist.models import truth
from ridgedist.models.design import Design
from ridgedist.models.rows import reduced
from ridgedist.shortcuts.sample import Noise, Response, Rows, Sample, Wanted, noise_along


class Wide:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.smooth = None if design.model.smooth is None else self.contrasts(design.smooth())

    def _sample_of_piece(self, block: int, part: slice, with_left: bool) -> tuple[Sample, np.ndarray]:
        """The sample, and the standardised first predictor (batch or 1, row) if the errors follow it."""
        raise NotImplementedError

    def rows(self, sample: Sample, block: int, part: slice) -> Rows:
        raise NotImplementedError

    def sample(self, block: int, count: int, wanted: Wanted) -> Sample:
        design, samples = self.design, []
        is_coloured = wanted.noise and bool(design.order or not design.model.errors.is_white)
        for piece in pieces(0, count, design.piece):
            sample, z = self._sample_of_piece(block, slice(*piece), wanted.vectors or is_coloured)
            if is_coloured:
                assert sample.left is not None
                sample.noise = noise_along(design, sample.left.swapaxes(0, 1), z)
            samples.append(sample)
        return Sample(**_joined([vars(sample) for sample in samples]))

    def contrasts(self, values: np.ndarray) -> np.ndarray:
        """values (..., row) as least squares sees them, in as many numbers as have a degree of freedom."""
        design = self.design
        if design.order:
            return reduced(design, values[..., None])[..., 0]
        if not design.centred:
            return values
        root = design.n**0.5  # reflect the ones onto the first row, and drop that
        return values[..., 1:] - (values.sum(axis=-1, keepdims=True) / root + values[..., :1]) / (root + 1)

    def centred_rows(self, contrasts: np.ndarray) -> np.ndarray:
        """From `contrasts` back to rows, which have mean 0 if the model has an intercept."""
        if not self.design.centred:
            return contrasts
        root, total = self.design.n**0.5, contrasts.sum(axis=-1, keepdims=True)
        return np.concatenate([-total / root, contrasts - total / (root * (root + 1))], axis=-1)

    def _from_factors(
        self,
        factors: np.ndarray,
        columns: np.ndarray,
        weights: Sequence[np.ndarray | None],
        beta_squares: np.ndarray | None,
        errors: np.ndarray,
        with_left: bool,
    ) -> tuple[Sample, np.ndarray]:
        """The sample with these triangular factors (size, size, batch) of XX' and these errors (batch, row).

        `columns` (any, size, batch) are X times some vectors, which are returned in the eigenbasis. `weights` has
        the two combinations (any, batch or 1) of them that are X's last column and X beta. The second is None, as is
        beta's squared length, where beta follows the eigenvectors.
        """
        size, count = len(factors), len(columns)
        responses = {"errors": self.contrasts(errors).T}
        if self.smooth is not None:
            responses = {"smooth": self.smooth[:, None]} | responses
        carried = [columns, *(response[None] for response in responses.values())]
        if with_left:
            carried.append(np.eye(size)[..., None])
        out = spectra(factors, size, 0, *carried)
        lam, rotated = out[0], out[1:]
        last, beta = weights
        rotated *= np.copysign(1.0, (rotated[:count] * np.asarray(last)[:, None]).sum(axis=0))
        with np.errstate(all="ignore"):
            vectors = rotated[:count] / np.sqrt(lam)
        true_alpha = (
            truth.along_eigenvectors(self.design, lam) if beta is None else (vectors * beta[:, None]).sum(axis=0)
        )
        sample = Sample(
            lam=lam,
            truth=true_alpha,
            responses={name: Response(rotated[count + i], np.zeros((1, 1))) for i, name in enumerate(responses)},
            beta=None,
            outside_loss=self._outside_loss(beta_squares, true_alpha),
            left=self.centred_rows(rotated[-size:].T).transpose(1, 2, 0) if with_left else None,
        )
        return sample, vectors

    def _outside_loss(self, beta_squares: np.ndarray | None, true_alpha: np.ndarray) -> np.ndarray:
        if beta_squares is None or self.design.p == self.design.model.p:
            return np.zeros((1, 1))
        return np.maximum(beta_squares - (true_alpha**2).sum(axis=0), 0)[None]

    def _beta_from_truth(self, sample: Sample, part: slice, x: np.ndarray) -> np.ndarray:
        """(predictor, batch), for a beta that follows the eigenvectors of x (batch, row, predictor)."""
        assert sample.left is not None
        true_alpha = np.broadcast_to(sample.truth, sample.lam.shape)[:, part]
        return coefficients(self.design, x, sample.left[..., part], sample.lam[:, part], true_alpha)


def coefficients(design: Design, x: np.ndarray, left: np.ndarray, lam: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """From alpha (rank, batch) to (predictor, batch), given x (batch or 1, row, predictor) and its `Sample.left`."""
    weights = (left * (alpha / np.sqrt(lam))[:, None]).sum(axis=0)
    if design.order:
        weights = transforms.difference_transposed(weights, design.model.difference)
    return (np.ascontiguousarray(weights.T)[:, None] @ x)[:, 0].T


def _joined(values: Sequence[Any]) -> Any:
    """The pieces' arrays side by side, within any dicts and named tuples. An array that they share stays as it is."""
    first = values[0]
    if isinstance(first, dict):
        return {key: _joined([each[key] for each in values]) for key in first}
    if isinstance(first, Response | Noise):
        return type(first)(*map(_joined, zip(*values, strict=True)))
    return first if first is None or first.shape[-1] == 1 else np.concatenate(values, axis=-1)
