"""Ratios to a baseline where the MSE is infinite, or where the two cover different replications."""

import io

import numpy as np
import pandas as pd

import ridgedist
from ridgedist.report import html, plot, table
from ridgedist.report.tables.blocks import rounded
from tests.assertions import assert_close


def simulate(model, estimators, n):
    grid = {"n": n, "rho": 0.9, "sigma2": 1}
    return ridgedist.simulate({"replications": 300, "estimators": estimators, "grid": grid, "models": {"m": model}})


def test_a_named_baseline_gives_ratios_of_the_studys_criterion():
    results = simulate({"p": 3, "errors": "cauchy"}, ["OLS", "HKB", "HKB@huber"], [20, 40])
    loss = results.geometric_mean_loss
    for baseline in ("HKB@huber", "OLS"):
        rows = pd.read_csv(io.StringIO(table(results, "csv", baseline=baseline)))
        assert_close(rows.criterion_ratio, (loss / loss.sel(estimator=baseline)).values.ravel())
        text = table(results, baseline=baseline, estimators="HKB")
        assert text.startswith(f"Geometric mean loss relative to {baseline}") and "inf" not in text
    assert "relative to HKB@huber" in plot(results, baseline="HKB@huber").get_suptitle()
    assert "Geometric mean loss relative to HKB@huber" in html(results, baseline="HKB@huber")


def test_under_separation_a_ratio_has_an_error_and_each_cell_its_share():
    results = simulate({"p": 3, "family": "logistic"}, ["ML", "HKB@firth"], [10, 20]).squeeze("model")
    text = " ".join(table(results, measure="ratio").split())
    for n in (10, 20):
        cell = results.sel(n=n).squeeze()
        assert cell.ratio_se[1].isnull()
        error = cell.ratio[1].item() * np.hypot(*(cell.mse_se / cell.mse).values)
        assert "{} ({})".format(*rounded(cell.ratio[1].item(), error)) in text
        assert f"{1000 * cell.replications[0].item() // 300 / 10:g}% at n = {n}" in text
    assert "the error is unpaired" in text
