"""The shipped studies beyond least squares run, and the simplex one gives its published table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ridgedist
from tests.assertions import assert_below

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize("name", ["logistic", "poisson", "robust", "roozbeh-stochastic"])
def test_it_runs(name):
    results = ridgedist.simulate(EXPERIMENTS / f"{name}.toml", replications=40)
    assert (results.replications > 30).all() and results.tied_with_best.any("estimator").all()


def test_the_simplex_table_reproduces():
    printed = pd.read_csv(EXPERIMENTS / "simplex-printed.csv", index_col=["n", "rho"])
    results = ridgedist.simulate(EXPERIMENTS / "simplex.toml", replications=500).squeeze().sel(estimator=list(printed))
    ours, error = (results[name].values.reshape(printed.shape) for name in ("mse", "mse_se"))
    within = abs(ours - printed.values) < 3 * error * np.sqrt(1 + 500 / 1000)
    assert_below(0.95, [within[:, :5].mean(), within[:, 5:].mean()])
