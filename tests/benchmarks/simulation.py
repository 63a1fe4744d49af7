"""Studies through a warm `ridgedist.simulate` with its defaults, against both baselines on the same cells."""

import tomllib
from functools import partial
from pathlib import Path

import numpy as np

import ridgedist
from tests.benchmarks import batched, looped
from tests.benchmarks.timing import Part

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
LAWS = {
    "t": {"kind": "t", "df": 5},
    "skewed": {"kind": "skewed"},
    "contaminated": {"kind": "contaminated"},
    "heteroscedastic": {"kind": "heteroscedastic"},
    "AR(1)": {"kind": "ar1", "phi": 0.7},
}
WITH_MEAN = {"kind": "normal", "mean": [1] * 8, "covariance": (0.2 * np.eye(8) + 0.8).tolist()}
DESIGNS = {
    "McDonald-Galarneau": {},
    "equicorrelated": {"predictors": "equicorrelated"},
    "Toeplitz": {"predictors": "toeplitz"},
    "given mean and covariance": {"predictors": WITH_MEAN},
    "intercept, unit length": {"intercept": True, "scale": "unit-length"},
    "outliers in X": {"x_outliers": {}},
    "random beta": {"coefficients": "random"},
    "beta on an eigenvector": {"coefficients": "smallest-eigenvector"},
    "restriction": {"restriction": {"R": [[1] * 8, [1, -1] * 4]}},
    "partial linear": {"smooth": "doppler", "difference": 2},
    **{f"{name} errors": {"errors": law} for name, law in LAWS.items()},
    "fixed X": {"redraw": False},
    **{f"fixed X, {name} errors": {"errors": law, "redraw": False} for name, law in LAWS.items()},
    "fixed X, partial linear": {"smooth": "doppler", "difference": 2, "redraw": False},
}


def shipped(name, **keys):
    return tomllib.loads((EXPERIMENTS / f"{name}.toml").read_text()) | keys


def paper():
    """The 96 printed cells."""
    experiment = shipped("iguernane2016")
    experiment["grid"]["sigma2"].remove(0.7)
    return experiment


def study(replications, n=50, p=8, rho=0.9, fixed_ks=None, measures=(), **model):
    grid = {"n": n, "sigma2": 1} | ({} if model.get("predictors") == WITH_MEAN else {"rho": rho})
    rules = {"estimators": batched.PAPER} if fixed_ks is None else {"estimators": [], "define": {"r": {"k": fixed_ks}}}
    models = {"m": {"p": p} | model}
    return {"replications": replications, "grid": grid, "models": models, "measures": list(measures)} | rules


def studies():
    ks = np.linspace(0, 4, 400).tolist()
    one_sigma2 = partial(study, 50_000, n=[20, 70, 150], predictors="mcdonald-galarneau-last")
    yield "the first paper: 96 cells of 9,000", paper()
    yield "one sigma2; n = 20, 70, 150; p = 4, 6, 8", one_sigma2(p={"each": [4, 6, 8]})
    yield "the same, p = 16", one_sigma2(p=16)
    yield "the second paper: n = 5,000, four orders", shipped("roozbeh", estimators=[], replications=1000)
    for p, replications in {1: 10**6, 2: 10**6, 32: 20_000, 64: 5000, 200: 300}.items():
        yield f"p = {p}, n = {max(50, 2 * p)}", study(replications, p=p, n=max(50, 2 * p))
    yield "p = 8, n = 10", study(300_000, n=10)
    yield "p = 100, n = 102", study(2000, p=100, n=102)
    yield "p = 50, n = 200, heteroscedastic", study(3000, p=50, n=200, errors=LAWS["heteroscedastic"])
    yield "p = 200, n = 1,000, partial linear", study(128, p=200, n=1000, **DESIGNS["partial linear"])
    yield "p = 100, n = 1,000, fixed X, t errors", study(50_000, p=100, n=1000, redraw=False, errors=LAWS["t"])
    yield "p = 1, n = 1,000, t errors", study(50_000, p=1, n=1000, errors=LAWS["t"])
    yield "n = 1,000,000", study(1000, n=10**6)
    yield "n = 1,000,000, t errors", study(64, n=10**6, errors=LAWS["t"])
    yield "n = 1,000,000, partial linear", study(32, n=10**6, p=5, **DESIGNS["partial linear"])
    for replications in (100, 1000, 10**7):
        yield f"one cell of {replications:,}", study(replications)
    for rows in (20, 200):
        grid = {"n": list(range(20, 20 + rows)), "rho": np.linspace(0, 0.99, 100).tolist()}
        yield f"{100 * rows:,} cells of 100", study(100, p=4, **grid)
    for count in (1, 40, 400):
        yield f"{count} fixed k", study(200_000, fixed_ks=ks[:count])
    for name, model in DESIGNS.items():
        yield name, study(200_000 if model.get("redraw", True) else 10**6, **model)
    for measure in ("bias", "prediction_error", "beats_baseline", "mse_exact", "mse_nominal"):
        yield f"measure {measure}", study(200_000, measures=[measure], fixed_ks=ks[:6] if "mse" in measure else None)
    for measure in batched.INTERVALS:
        yield f"measure {measure}", study(200_000, measures=[measure])
    yield "a measure of the user's", study(200_000) | {"measure": {"absolute_error": "sum(abs(error))"}}
    yield "mse_exact, AR(1) errors", study(200_000, measures=["mse_exact"], fixed_ks=ks[:6], errors=LAWS["AR(1)"])


def baseline(method, experiment, budget):
    """The method on each cell. Past the budget, on fewer replications and then on evenly spaced cells."""
    loaded = ridgedist.Experiment.load(experiment)
    cells = [(design, level) for design, levels in loaded.designs for level in levels]
    ks = next((rule["k"] for rule in experiment.get("define", {}).values() if isinstance(rule["k"], list)), None)
    numbers = sum(design.n * (design.model.p if design.model.redraw else 1) + design.p**3 / 10 for design, _ in cells)
    share = min(budget / (numbers * loaded.replications), 1)
    batch = int(np.clip(2_000_000 // (cells[-1][0].n * cells[-1][0].model.p), 1, min(1000, loaded.replications)))
    count = max(int(share * loaded.replications) // batch, 1) * batch
    some = cells[:: max(1, int(count / loaded.replications / share))]

    def run():
        return [method.cell(*cell, count, ks, loaded.measures) for cell in some]

    return Part(run, count / loaded.replications * len(some) / len(cells))


def cases(quick=False):
    for name, experiment in studies():
        if quick:
            grid = {key: np.atleast_1d(values)[:2].tolist() for key, values in experiment["grid"].items()}
            experiment |= {"replications": 32, "grid": grid | {"n": min(grid["n"][0], 1000)}}
        budget = 1e9 if "first paper" in name else 3e7
        yield (
            name,
            partial(ridgedist.simulate, experiment),
            *("NumPy", baseline(batched, experiment, budget)),
            *("Numba loop", baseline(looped, experiment, budget)),
        )
