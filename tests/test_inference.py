import numpy as np
import pytest
from scipy import stats

from ridgedist import inference, spectrum
from ridgedist.formula.evaluate import evaluate
from tests.assertions import assert_close


@pytest.mark.parametrize("df", [1, 2.5, 8, 60, 1e4, 1e9, np.inf])
def test_p_values(df):
    t = np.concatenate([[0, np.inf], np.geomspace(1e-3, 30, 1500), -np.geomspace(1, 1e4, 20) if df < 70 else []])
    assert_close(inference.p_values(t, df), 2 * stats.t.sf(abs(t), df), rtol=1e-9)
    assert np.isnan(inference.p_values(np.array([np.nan]), df)).all()


@pytest.mark.parametrize("test", ["sandwich", "halawa", "cule", "known"])
def test_the_formulas_equal_dense_matrices(test):
    rng, n, p, k = np.random.default_rng(0), 12, 3, 2.0
    x, y = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)), rng.normal(size=n)
    linear = np.linalg.solve(x.T @ x + k * np.eye(p), x.T)
    hat, (ols, (rss,), *_) = x @ linear, np.linalg.lstsq(x, y)
    shrunk_rss = np.sum((y - hat @ y) ** 2)
    s2, df = {
        "sandwich": (rss / (n - p), n - p),
        "halawa": (shrunk_rss / (n - p), n - p),
        "cule": (shrunk_rss / (n - np.trace(2 * hat - hat @ hat.T)), np.inf),
        "known": (1, np.inf),
    }[test]

    _, lam, axes = spectrum.decompose(x)
    alpha = (axes.T @ ols)[:, None]
    given = spectrum.values(lam[:, None], alpha, rss, n - p, n=n, intercept=False, vectors=axes.T[..., None])
    shrink = spectrum.LAM / (spectrum.LAM + k)
    found = inference.reference(shrink, "cule", True) if test == "known" else inference.reference(shrink, test)
    errors, own_df = evaluate([inference.standard_errors(shrink, found.s2), found.df], given)
    assert_close(errors[:, 0], np.sqrt(s2 * (linear**2).sum(axis=1)), rtol=1e-10)
    assert own_df.item() == df
