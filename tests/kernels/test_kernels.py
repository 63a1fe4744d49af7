import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgedist import spectrum
from ridgedist.formula.evaluate import evaluate
from ridgedist.formula.parse import parse
from ridgedist.kernels.bartlett import bartlett
from ridgedist.kernels.laws import Law
from ridgedist.kernels.layout import LANES
from ridgedist.kernels.machine import Machine
from ridgedist.kernels.spectra import spectra
from ridgedist.kernels.summary import summarise
from ridgedist.models.products import draw_rows
from ridgedist.moments import BATCHES, COUNT, M2, M3, MEAN, SUMS, WIDE, Span, collapse, push

quick = settings(derandomize=True, deadline=None, max_examples=200)


def generator():
    return np.random.Generator(np.random.SFC64(7))


def bits():
    return generator().bit_generator.state["state"]["state"]


def test_normals_are_numpys_own_stream():
    kept = draw_rows(bits(), Law(), 60_000, LANES, keep=slice(0, LANES)).kept
    expected = generator().standard_normal((60_000, LANES))
    assert abs(expected).max() > 4.5  # so the tail was drawn
    np.testing.assert_allclose(kept[..., 0].T, expected, rtol=1e-12)


@pytest.mark.parametrize("dof", [2, 3, 11, 2000, 10**9])
def test_chi_squares_are_numpys_own_stream(dof):
    out = np.empty((1, 1, 6400 * LANES))
    bartlett(bits(), dof, np.ones((1, 1)), np.empty((1, 1, LANES)), out)
    np.testing.assert_allclose(out.ravel() ** 2, generator().chisquare(dof, out.size), rtol=1e-9)


@pytest.mark.parametrize("shape", [0.25, 0.5, 0.9])
def test_gammas_of_small_shape_follow_their_law(shape):
    errors = draw_rows(bits(), Law(skewness=2 / shape**0.5), 10_000, LANES, keep=slice(0, LANES)).kept.ravel()
    law = scipy.stats.gamma(shape, loc=-(shape**0.5), scale=shape**-0.5)
    assert scipy.stats.kstest(errors, law.cdf).pvalue > 0.001


def awkward_matrices(p, rng):
    turn = np.linalg.qr(rng.standard_normal((p, p)))[0]
    yield np.eye(p)
    yield np.diag(rng.permutation(np.arange(1.0, p + 1)))
    yield 0.5 * np.eye(p) + 0.5
    yield np.eye(p) * 2 - np.eye(p, k=1) - np.eye(p, k=-1)
    for values in (np.geomspace(1, 1e-8, p), 1 + 1e-14 * np.arange(p), 1.0 + np.arange(p) // 2):
        yield turn * values @ turn.T
    for scale in (1e-200, 1e200, *[1] * (LANES - 9)):
        x = rng.standard_normal((p + 2, p))
        yield x.T @ x * scale


@pytest.mark.parametrize("p", [1, 2, 3, 4, 5, 7, 8, 9, 16, 31, 32, 33, 64, 130])
def test_eigensolver_on_lanes_that_converge_at_different_times(p):
    matrices = np.array(list(awkward_matrices(p, np.random.default_rng(p))))
    factors = np.ascontiguousarray(np.linalg.cholesky(matrices).transpose(1, 2, 0))
    out = spectra(factors, p, 0, np.eye(p)[..., None])
    lam, vectors = out[0].T, out[1:].transpose(2, 0, 1)
    top = lam[:, :1]
    np.testing.assert_allclose(lam / top, np.linalg.eigvalsh(matrices)[:, ::-1] / top, atol=1e-13)
    np.testing.assert_allclose(vectors * (lam / top)[:, None] @ vectors.mT, matrices / top[..., None], atol=1e-13)
    np.testing.assert_allclose(vectors.mT @ vectors, np.broadcast_to(np.eye(p), vectors.shape), atol=1e-13)
    assert (vectors[:, -1] >= -1e-12).all()


def _joined(template, *parts):
    return st.tuples(template, *parts).map(lambda drawn: drawn[0].format(*drawn[1:]))


def _formulas(parts):
    functions = ["sqrt({})", "log({})", "abs({})", "-({})", "({})^2", "({})^-0.5", "sin(minimum({}, 1)^2 < 2)"]
    reductions = [f"{name}(({{}}) * lam)" for name in ("sum", "prod", "min", "max", "mean", "hmean", "median")]
    pairs = [f"({{}}) {sign} ({{}})" for sign in ("+", "-", "*", "/", "^")]
    others = [
        "maximum({}, {})",
        "where(alpha < 0, {}, {})",
        "quantile(({}) + ({}) * lam, 0.3)",
        "lam / (lam + {}) * ({})",
    ]
    return _joined(st.sampled_from(functions + reductions), parts) | _joined(
        st.sampled_from(pairs + others), parts, parts
    )


LEAVES = [
    "lam",
    "alpha",
    "s2",
    "k",
    "p",
    "index",
    "2",
    "0",
    "inf",
    "max(beta)",
    "min(vif)",
    "exp(cos(alpha))",
    "(index <= 2)",
    "(index == 1)",
]


@quick
@given(
    st.lists(st.recursive(st.sampled_from(LEAVES), _formulas, max_leaves=5), min_size=1, max_size=4), st.integers(1, 9)
)
def test_the_machine_gives_what_numpy_gives(texts, p):
    rng, batch = np.random.default_rng(p), 37
    data = spectrum.sizes(20, p, p + 1, False) | {
        spectrum.LAM: rng.exponential(size=(p, batch)),
        spectrum.ALPHA: rng.standard_normal((p, batch)),
        spectrum.RSS: rng.exponential(size=(1, batch)),
        spectrum.DF: np.full((1, 1), 5.0),
        spectrum.VECTORS: rng.standard_normal((p * (p + 1), batch)),
        spectrum.ORIGIN: rng.standard_normal((p + 1, 1)),
    }
    swept = {spectrum.K: rng.exponential(size=(3, 1, batch))}
    outputs = [parse(text, spectrum.NAMES | {"k": spectrum.K}) for text in texts]
    got = Machine(data, {}, p, p + 1, batch).evaluator({})(outputs, swept)
    for text, value, expected in zip(texts, got, evaluate(outputs, data | swept), strict=True):
        np.testing.assert_allclose(value, np.broadcast_to(expected, value.shape), rtol=1e-8, atol=1e-11, err_msg=text)


@quick
@given(st.integers(1, 40), st.lists(st.integers(0, 40)), st.integers(0, 99))
def test_moments_are_right_and_do_not_depend_on_the_tasks(blocks, cuts, seed):
    rng = np.random.default_rng(seed)
    losses = 1e6 + rng.exponential(size=blocks * LANES)
    losses[rng.random(losses.size) < rng.choice([0, 0.1, 0.97])] = np.nan
    losses[0] = 1e6

    def task(first, last):
        stack = []
        for start in range(first * LANES, last * LANES, LANES):
            out = np.zeros((1, WIDE))
            summarise(np.tile(losses[start : start + LANES], (2, 1)), 0, start, out)
            push(stack, Span(start, start + LANES, out))
        return stack

    stack, edges = [], sorted({0, blocks, *(min(cut, blocks) for cut in cuts)})
    for first, last in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        for span in task(first, last):
            push(stack, span)
    (summary,) = collapse(stack).summary
    np.testing.assert_array_equal(summary, collapse(task(0, blocks)).summary[0])
    kept = losses[~np.isnan(losses)]
    deviations = kept - kept.mean()
    assert summary[[COUNT, MEAN]] == pytest.approx([len(kept), kept.mean()], rel=1e-14)
    assert summary[[M2, M3]] == pytest.approx([(deviations**2).sum(), (deviations**3).sum()], rel=1e-6, abs=1e-6)
    assert summary[SUMS:] == pytest.approx([np.nansum(losses[i::BATCHES]) for i in range(BATCHES)])
