"""From a base fit to its spectrum."""

import numpy as np

from ridgedist import spectrum
from ridgedist.fits.interface import Fitted
from ridgedist.formula.tree import Node
from ridgedist.kernels.layout import padded


def spectrum_values(
    fitted: Fitted, n: int, intercept: bool, with_vectors: bool = True, true_beta: np.ndarray | None = None
) -> dict[Node, np.ndarray]:
    """The symbols that rules see, and TRUE_ALPHA if beta is known. They are NaN where there is no fit."""
    p, predictors, basis = len(fitted.factor), len(fitted.coefficients), fitted.basis
    carried = [fitted.coefficients[None]]
    if true_beta is not None:
        carried.append(true_beta[None])
    if with_vectors:
        carried.append(np.eye(predictors)[..., None])
    if basis is not None:
        carried = [basis.T @ group for group in carried]
    lam, alpha, *rest = _decompose(fitted.factor, carried, basis)
    if fitted.penalty is not None:  # so that ridge's factor at this k gives the penalised coefficients back
        alpha = alpha * (lam + np.minimum(fitted.penalty, 1e100)) / lam
    origin = None if basis is None else fitted.coefficients - basis @ (basis.T @ fitted.coefficients)
    vectors = np.stack(rest[-predictors:], axis=1) if with_vectors else None
    df = np.full(1, float(n - intercept - p)) if fitted.df is None else fitted.df
    values = spectrum.values(lam, alpha, fitted.s2 * df, df, n=n, intercept=intercept, vectors=vectors, origin=origin)
    values[spectrum.PREDICTORS] = np.full((1, 1), float(predictors))
    return values if true_beta is None else values | {spectrum.TRUE_ALPHA: rest[0]}


def _decompose(factor: np.ndarray, carried: list[np.ndarray], basis: np.ndarray | None) -> list[np.ndarray]:
    """The eigenvalues of factor factor', and each vector of each group (count, p, batch or 1) in the eigenbasis."""
    p, _, batch = factor.shape
    if batch == 1:  # real data, or a fixed X
        if np.isfinite(factor).all():
            _, lam, axes = spectrum.decompose(factor[..., 0].T, basis)
        else:
            lam, axes = np.full(p, np.nan), np.full((p, p), np.nan)
        return [lam[:, None], *(vector for group in carried for vector in axes.T @ group)]
    from ridgedist.kernels.spectra import spectra

    # A NaN would keep the eigensolver from converging in its whole tile.
    is_finite = np.isfinite(factor).all(axis=(0, 1))
    whole = np.empty((p, p, padded(batch)))
    whole[..., :batch] = factor
    whole[..., batch:] = np.eye(p)[..., None]
    whole[..., np.flatnonzero(~is_finite)] = np.eye(p)[..., None]
    widened = (group if group.shape[-1] == 1 else _widened(group, padded(batch)) for group in carried)
    out = spectra(whole, p, 0, *widened)[..., :batch]
    out[..., np.flatnonzero(~is_finite)] = np.nan
    return list(out)


def _widened(values: np.ndarray, width: int) -> np.ndarray:
    spare = width - values.shape[-1]
    return np.pad(values, [(0, 0), (0, 0), (0, spare)]) if spare else values
