"""Nothing about the schedule, or about what else is in a study, changes an entry."""

import socket

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ridgedist
from ridgedist.execution.simulate import run_study
from tests.assertions import assert_equal, assert_identical_results
from tests.simulation import plain
from tests.simulation.models import MODELS

OWN = ["mse", "mse_se", "replications", "failed", "k_mean", "k_negative"]
SOME = ["toeplitz", "t", "everything", "random, false, fixed X"]


def study(name, **keys):
    return plain.study(MODELS[name], **{"replications": 40_001} | keys)


@pytest.mark.parametrize("name", SOME)
def test_one_and_two_workers_give_the_same_bits(name):
    experiment = study(name, estimators=["OLS", "GCV", "oracle_fixed_k"], measures=["bias", "mse_exact"])
    assert_identical_results(*(ridgedist.simulate(experiment, workers=count) for count in (1, 2)))


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.randoms(use_true_random=False), st.sampled_from([None, 0.004]))
def test_tasks_of_any_size_in_any_order_give_the_same_bits(random, precision):
    def shuffled(work):
        out = []
        while not work.finished:
            for _ in range(random.randint(1, 4)):
                if graph := work.take(random.choice([1e-6, 0.003, 0.02]), random.randint(1, 9)):
                    out.append(graph)
            graph = out.pop(random.randrange(len(out)))
            work.give(dask.get(graph.tasks, graph.output))

    experiment = ridgedist.Experiment.load(
        study("toeplitz", sigma2=[1, 9], n=[9, 30], replications=150_000, precision=precision)
    )
    assert_identical_results(run_study(experiment, shuffled, None, False), ridgedist.simulate(experiment))


@pytest.mark.parametrize("name", SOME)
def test_additions_change_no_entry(name):
    small = study(name, replications=3000)
    large = study(
        name, replications=3000, n=[12, 30], rho=[0.1, 0.8], sigma2=[0.5, 2, 3], measures=["bias", "mse_exact"]
    )
    large["estimators"] = ["MI1", "GCV", "LOOCV", *reversed(small["estimators"])]
    large["models"] = {"first": {"p": 4}, "renamed": small["models"]["m"]}
    before = ridgedist.simulate(small).squeeze()
    after = ridgedist.simulate(large).sel(model="renamed", n=30, rho=0.8, sigma2=2, estimator=before.estimator.values)
    for variable in OWN:
        assert_equal(after[variable], before[variable])


def test_seeds_and_blocks_give_independent_draws():
    first, second = (ridgedist.Experiment.load(study("toeplitz", seed=seed)) for seed in (1, 2))
    block = first.designs[0][0].block
    ys = [ridgedist.replay(*each).y for each in ((first, 0), (first, 1), (first, block), (second, 0))]
    assert len(np.unique(ys)) == np.size(ys)


def test_a_failure_counts_for_its_own_estimator_only():
    define = {"half": {"k": "sqrt(s2 - 2)"}, "never": {"k": "log(-1)"}, "null": {"k": "inf"}, "minus": {"k": "s2 - 2"}}
    results = ridgedist.simulate(study("toeplitz", define=define, estimators=["OLS"], replications=9000)).squeeze()
    alone = ridgedist.simulate(study("toeplitz", define={}, estimators=["OLS"], replications=9000))
    half, never, null, minus = (results.sel(estimator=name) for name in define)
    assert results.mse.sel(estimator="OLS") == alone.mse
    assert (results.failed + results.replications == 9000).all()
    assert half.failed == minus.k_negative > 4000
    assert never.replications == 0 and np.isnan(never.mse) and np.isnan(never.k_mean)
    assert (null.mse, null.failed, null.k_mean) == (pytest.approx(1), 0, np.inf)


def test_the_default_run_opens_no_socket(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("a socket was opened")

    monkeypatch.setattr(socket.socket, "__init__", refuse)
    assert ridgedist.simulate(study("toeplitz", n=[20, 30])).replications.min() == 40_001
