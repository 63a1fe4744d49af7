"""Roozbeh's Table 1 for one simulated data set, with the true risk added."""

import tomllib
from typing import Any

import numpy as np

from ridgedist import risk
from ridgedist.experiment.load import Experiment
from ridgedist.report.tables.grid import Grid, Number
from ridgedist.report.tables.render import render
from ridgedist.simulation.replay import replay
from ridgedist.templates import shipped

_PANEL = 6  # values of k in each half of the printed table


def table_1(seed: int | None = None, order: int = 3, format: str = "text") -> str:
    """The data are the first replication of the shipped roozbeh.toml, under its own seed by default."""
    document = tomllib.loads(shipped()["roozbeh.toml"].read_text(encoding="utf-8"))
    model = document["models"]["restricted"]
    model["difference"] = order
    study = Experiment.load(document if seed is None else document | {"seed": seed})
    x, y, beta = replay(study)
    ks, sigma2 = document["define"]["ridge"]["k"], document["grid"]["sigma2"]
    matrix = np.array(model["restriction"]["R"])
    nominal: dict[str, Any] = {"difference": order, "R": matrix}
    exact: dict[str, Any] = nominal | {"f": study.designs[0][0].smooth()}

    estimates = risk.estimate(x, y, ks, r=matrix @ beta, **nominal)
    paper = np.trace(risk.mse_nominal(x, beta, sigma2, ks, **nominal), axis1=1, axis2=2)
    unshrunk, *true = np.trace(risk.mse_exact(x, beta, sigma2, [0, *ks], **exact), axis1=1, axis2=2)
    lines = [(f"beta{j}", values, ".6f") for j, values in enumerate(estimates.T, 1)] + [
        ("tr(MSE)", paper, ".8f"),
        ("Delta", risk.delta(x, beta, sigma2, ks, **nominal), ".3e"),
        ("true tr(MSE)", true, ".8f"),
        ("true Delta", unshrunk - np.array(true), ".3e"),
    ]
    if format == "csv":
        return render(Grid(["k", *map(str, ks)], [[name, *map(float, row)] for name, row, _ in lines]), format)
    title = f"Roozbeh's Table 1 for one data set: n = {len(y)}, order {order}, seed {study.seed}"
    notes = [
        "The estimates are eq. 9. tr(MSE) is the trace of eq. 11, and Delta its gain over k = 0. "
        f"The best k is {risk.best_k(x, beta, sigma2, **nominal):.4f}.",
        "The true rows also count the correlation of differenced errors and the bias from f. "
        f"At k = 0 the true risk is {true[0] / paper[0]:.3f} times the paper's, "
        f"and its best k is {risk.best_k_exact(x, beta, sigma2, **exact):.4f}.",
    ]
    panels = [
        Grid(
            ["k", *map(str, ks[at : at + _PANEL])],
            [
                [name, *(Number(f"{value:{digits}}" if value else "0") for value in row[at : at + _PANEL])]
                for name, row, digits in lines
            ],
            f"{title}, continued" if at else title,
            notes if at + _PANEL >= len(ks) else (),
        )
        for at in range(0, len(ks), _PANEL)
    ]
    return render(panels, format, width=100)
