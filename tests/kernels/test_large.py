"""The ways that only large matrices take, against NumPy's own decompositions."""

import numpy as np
import pytest

from ridgedist.kernels import spectra
from ridgedist.kernels.frames import build_rows, frame_scratch
from ridgedist.kernels.layout import LANES
from tests.assertions import assert_close


@pytest.mark.parametrize("largest_in_tiles", [0, 100], ids=["LAPACK", "tiles"])
def test_spectra_agree_with_the_svd(largest_in_tiles, monkeypatch):
    monkeypatch.setattr(spectra, "_LARGEST_IN_TILES", largest_in_tiles)
    rng, p = np.random.default_rng(0), 6
    factors = np.linalg.qr(rng.standard_normal((LANES, 20, p + 2)), mode="r").mT.copy()
    factors[1, 0, 0] *= 1e-6  # too ill conditioned for X'X
    vectors = rng.standard_normal((2, p, LANES))
    given = np.ascontiguousarray(factors.transpose(1, 2, 0))
    given[2, 1, -1] = np.nan
    out = spectra.spectra(given, p, 2, vectors, np.eye(p)[..., None])

    assert np.isnan(out[..., -1]).all()
    for i in range(LANES - 1):
        u, singular, axes = np.linalg.svd(factors[i, :p, :p].T)
        signs = np.sign(axes[:, -1])
        assert_close(out[0, :, i], singular**2, rtol=1e-7)
        expected = np.vstack([factors[i, p:, :p] @ u, vectors[..., i] @ axes.T, axes.T]) * signs
        if i == 1:  # one last component is too small to decide a sign
            expected *= np.sign((expected * out[1:, :, i]).sum(axis=0))
        assert_close(out[1:, :, i], expected, atol=1e-9)


@pytest.mark.parametrize(("n", "p"), [(7, 6), (64, 3), (130, 40)])
@pytest.mark.parametrize("is_triangular", [True, False])
def test_built_rows_have_the_given_cross_products(n, p, is_triangular):
    rng, sets = np.random.default_rng(n), 5
    factors, root = np.tril(rng.standard_normal((sets, p + 1, p + 1))), rng.standard_normal((p, p))
    root = np.tril(root) if is_triangular else root
    bits, errors, x = np.random.SFC64(0).state["state"]["state"], np.empty((sets, n)), np.empty((sets, p, n))
    build_rows(bits, 0, factors.copy(), root, False, False, errors, x, *frame_scratch(n, p))
    columns, mixed = np.hstack([x, errors[:, None]]), np.hstack([root @ factors[:, :p], factors[:, p:]])
    assert_close(columns @ columns.mT, mixed @ mixed.mT, atol=1e-10)
