"""Results that are small enough to check by hand, and studies of every shape."""

import json
from pathlib import Path

import numpy as np
import xarray as xr
from click.testing import CliRunner

from ridgedist.cli import main

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
HOSTILE = ["a_b & 50%", "<b>", "a|b", "=1+1", "$x$", "[bold]"]

# Failures, negative k, heavy tails and capped entries, under names that mean something in some format.
TROUBLED = {
    "seed": 1,
    "replications": 2000,
    "precision": 0.03,
    "estimators": ["OLS"],
    "grid": {"n": [7, 40], "rho": [0.8, 0.99], "sigma2": 1},
    "models": {"a_b & 50%": {"p": 4}, "<b>": {"p": 3}},
    "define": {
        name: {"k": k, "about": name}
        for name, k in zip(
            HOSTILE, ["HKB", "2 * LW", "sqrt(max(alpha) - 0.3)", "s2 / min(alpha)", 1, "log(-s2)"], strict=True
        )
    },
}
SWEPT = {
    "seed": 2,
    "replications": 300,
    "estimators": ["OLS", "HKB"],
    "measures": ["mse_exact", "bias", "prediction_error", "beats_baseline"],
    "grid": {"n": [20, 50], "rho": 0.9, "sigma2": 1},
    "models": {"m": {"p": {"each": [3, 5]}, "errors": {"each": ["normal", {"kind": "t", "df": 5}]}}},
    "define": {"ridge": {"k": [0, 0.1, 1, 10]}},
}
LONE = {
    "seed": 3,
    "replications": 500,
    "estimators": ["HKB"],
    "grid": {"n": [20, 40], "sigma2": 1},
    "models": {"m": {"predictors": {"kind": "normal", "mean": [0, 0], "covariance": [[1, 0.9], [0.9, 1]]}}},
}


def by_hand():
    """Four cells, n = 10 to 40, of the estimators A, B and C.

    n = 10: B is the best.           n = 30: C looks the best, but its k was negative.
    n = 20: A is, tied with B.       n = 40: B looks the best, but has failed five times.
    """
    mse = np.array([[4, 1, 2], [1, 1.02, 3], [5, 2, 0.5], [2, 0.1, 8]])
    none = np.zeros(mse.shape, int)
    failed, heavy, tied = none.copy(), none.astype(bool), none.astype(bool)
    failed[3, 1], heavy[2, 2], tied[[0, 1, 1, 2, 3], [1, 0, 1, 1, 0]] = 5, True, True
    variables = {
        "mse": mse,
        "mse_se": np.full(mse.shape, 0.04),
        "replications": 1000 - failed,
        "failed": failed,
        "requested": none + 1000,
        "k_negative": 3 * heavy,
        "heavy_tail": heavy,
        "tied_with_best": tied,
        "ratio": mse / mse[:, :1],
        "ratio_se": np.tile([0, 0.004, 0.004], (4, 1)),
    }
    coords = {"model": "m", "n": [10, 20, 30, 40], "sigma2": 1.0, "estimator": ["A", "B", "C"]}
    results = xr.Dataset({name: (("n", "estimator"), values) for name, values in variables.items()}, coords)
    study = {"seed": 1, "replications": 1000, "baseline": "A", "estimators": coords["estimator"]}
    study |= {"grid": {"n": coords["n"], "sigma2": [1.0]}, "models": {"m": {"p": 2}}}
    return results.assign_attrs(baseline="A", experiment=json.dumps(study))


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
