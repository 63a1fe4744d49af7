"""A function's chunks are sized by the clock, so the bits of an iterative fit must not depend on where they end."""

import numpy as np
import pytest

import ridgedist
from ridgedist.execution import chunk
from ridgedist.kernels.layout import LANES
from ridgedist.simulation.block import Block
from tests.assertions import assert_close


def hkb(spectrum):
    return spectrum.p * spectrum.s2 / (spectrum.alpha**2).sum(axis=0)


@pytest.mark.parametrize("model", [{"family": "logistic"}, {"fit": "huber"}])
def test_a_function_on_an_iterative_fit_gives_the_same_bits_however_it_is_cut(monkeypatch, model):
    chunks, run = [], chunk.run_chunk
    monkeypatch.setattr(chunk, "run_chunk", lambda each: chunks.append(each) or run(each))
    study = {"seed": 7, "estimators": ["OLS", "HKB"], "grid": {"n": 60, "rho": 0.9, "sigma2": 1}, "measures": ["bias"]}
    study |= {"models": {"m": {"p": 3} | model}, "define": {"mine": {"function": hkb}}}
    results = ridgedist.simulate(study, replications=256, workers=1)
    assert_close(results.bias.sel(estimator="mine"), results.bias.sel(estimator="HKB"), 1e-9)

    work = next(each for each in chunks if each.analysis.calls_functions)
    block = Block(work.design, 0, 256, work.analysis)
    whole = next(block.measure(work.cells, slice(0, 256))).values.copy()
    for last in range(256):
        first = last - last % LANES
        alone = next(block.measure(work.cells, slice(first, last + 1), last - first)).values[:, last - first]
        assert np.isfinite(alone).all() and alone.tolist() == whole[:, last].tolist()
