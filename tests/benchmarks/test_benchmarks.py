"""The benchmarks keep working, and their baselines compute what ridgedist does."""

import re

import numpy as np
import pytest

import ridgedist
from tests.assertions import assert_below
from tests.benchmarks import batched, iterative, looped, simulation, wide
from tests.benchmarks.__main__ import GROUPS, rows


@pytest.mark.parametrize("group", GROUPS)
def test_the_quick_form_gives_a_table(group):
    table = list(rows(group, quick=True))
    assert table and all(re.fullmatch(r"\| [^|]+ \| [\d.e+]+ m?s[^|]* \| (?:[^|]*: [\d,.]+)? \|", row) for row in table)


@pytest.mark.parametrize("method", [batched, looped], ids=["batched", "looped"])
def test_the_baselines_do_the_same_job(method):
    for model in simulation.DESIGNS.values():
        if model.get("redraw", True):  # a baseline draws another fixed X
            study = ridgedist.Experiment.load(simulation.study(4000, **model))
            ((design, (level,)),) = study.designs
            ours = ridgedist.simulate(study).squeeze()[["mse", "mse_se"]].isel(estimator=slice(4))
            theirs = method.cell(design, level, 4000)["mse"][:4]
            assert_below(abs(ours.mse - theirs), 4 * np.sqrt(2) * ours.mse_se)


@pytest.mark.parametrize("name", [*iterative.FAMILIES, *iterative.ROBUST, "mixed"])
def test_the_iterative_baselines_do_the_same_job(name):
    ours = ridgedist.simulate(iterative.study(name, 100, 4, 1000)).squeeze()
    assert_below(abs(ours.mse - iterative.batched(name, 100, 4, 2)), 4 * np.sqrt(2) * ours.mse_se)


@pytest.mark.parametrize("kind", ["mcdonald-galarneau", "toeplitz"])
def test_the_wide_baseline_does_the_same_job(kind):
    ours = ridgedist.simulate(wide.study(kind, 10, 40, 1000)).squeeze()
    assert_below(abs(ours.mse - wide.batched(kind, 10, 40, 50)), 4 * np.sqrt(2) * ours.mse_se)
