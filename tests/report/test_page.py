"""The report, and every output on slices and on unfinished results."""

import json
import re
import tomllib
from html import unescape
from itertools import count

import numpy as np
import pytest
import xarray as xr

import ridgedist
from ridgedist.execution import chunk
from ridgedist.report import html, plot, ranking, table
from ridgedist.report.page.methods import paragraphs
from ridgedist.report.view import view_of
from tests.report.made import LONE, by_hand

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def findings(results):
    return re.findall(r"<li>(.*)</li>", html(results).partition('id="plots"')[0])


def test_findings():
    assert findings(by_hand())[:3] == [
        "B has the lowest mean rank, 1.75 among 3 estimators. It is the best, or tied with the best, in 3 of 4 cells.",
        "A falls least behind: at most 4.00 times the best MSE of a cell.",
        "In the 3 cells where both are compared, the MSE of B is from 0.25 to 1.02 times that of A, "
        "with a median of 0.4.",
    ]


def test_no_leader_is_named_among_equals():
    assert findings(by_hand().sel(n=20))[:2] == [
        "These findings are on a part of the study.",
        "The study cannot tell 2 estimators apart, as each is the best or tied in every cell: A, B.",
    ]


def test_the_papers_report(paper):
    page = html(paper)
    assert re.findall(r'<h2 id="(\w+)"', page) == ["findings", "plots", "tables", "estimators", "audit", "methods"]
    assert page.count("<img") == 5 and page.count("<article>") == 6
    assert all(target.startswith(("data:", "#")) for target in re.findall(r'(?:src|href)="([^"]*)', page))
    for fact in ("seed was 2016", "9,000 replications", f"numpy {np.__version__}", "n = 10, 20, 70, 150", "n - p - 1"):
        assert fact in page


@pytest.mark.parametrize("name", ["troubled", "swept", "lone", "catalogue"])
def test_the_report_is_enough_to_run_the_study_again(name, request):
    results = ridgedist.load(request.getfixturevalue(name))
    page = html(results.isel(dict.fromkeys(results.mse.dims, 0)))
    study = tomllib.loads(unescape(re.search(r'<pre id="experiment">(.*?)</pre>', page, re.S)[1]))
    xr.testing.assert_equal(ridgedist.simulate(study).mse.reset_coords(drop=True), results.mse.reset_coords(drop=True))


@pytest.mark.parametrize(
    "part",
    [
        lambda results: results.isel(model=0, n=1).squeeze(),
        lambda results: results.isel(model=0).sel(estimator="HKB"),
        lambda results: results.isel(model=0, n=0, drop=True),
        lambda results: results.isel(model=0, n=0).drop_attrs(),
        lambda results: results.isel(model=0, estimator=[1, 0]).where(results.n > 20),
    ],
    ids=["cell", "estimator", "dropped", "no attributes", "masked"],
)
def test_slices(swept, part):
    results = part(xr.open_zarr(swept))
    hkb = results.sel(estimator="HKB") if "estimator" in results.dims else results
    last = hkb.mse.values.ravel()[-1].item()
    assert f",HKB,{last!r}," in table(results, "csv")
    assert "HKB" in ranking(results).estimator
    assert all("HKB" in table(results, measure=measure) for measure in ("ratio", "bias", "mse_exact", "variance"))
    assert "<img" in html(results)


def test_an_unfinished_store(tmp_path, monkeypatch):
    run, calls = chunk.run_chunk, count()

    def stopping(work):
        if next(calls) >= 12:
            raise KeyboardInterrupt
        return run(work)

    monkeypatch.setattr(chunk, "run_chunk", stopping)
    with pytest.raises(KeyboardInterrupt):
        ridgedist.simulate(LONE | {"estimators": ["OLS", "HKB"]}, store := tmp_path / "s.zarr", 10**8, workers=1)
    assert "(u) Unfinished" in table(store)
    assert "unfinished" in table(store, summary=True)
    assert "unfinished" in plot(store).get_suptitle()
    assert findings(store)[0].startswith("The study is unfinished")


def test_cells_that_are_not_computed_are_left_out_and_counted():
    results = by_hand().where(by_hand().n < 30)
    text = table(results)
    assert re.findall(r"^(\d0) ", text, re.M) == ["10", "20"] and "not been computed: 2 of 4 cells" in text
    assert ranking(results).cells == 2


def test_results_with_nothing_computed():
    results = by_hand().where(False)
    assert "A blank entry has not been computed" in table(results)
    assert "no results to plot yet" in html(results)
    with pytest.raises(ridgedist.InputError, match="nothing to plot"):
        plot(results)


def test_the_methods_describe_families_and_errors_with_no_variance():
    models = {"counts": {"p": 2, "family": "gamma", "link": "log"}, "heavy": {"p": 2, "errors": "cauchy"}}
    results = by_hand()
    study = json.loads(results.experiment) | {"estimators": ["HKB@huber"]}
    study["models"] = {name: settings | {"error_variance": "sigma2"} for name, settings in models.items()}
    design, _ = paragraphs(view_of(results.assign_attrs(experiment=json.dumps(study))))
    assert "a response of the gamma family; the log link; dispersion \u03c3²." in design
    assert "Cauchy errors; the errors multiplied by the square root of \u03c3²." in design
