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
from ridgedist.estimators.definition import label
from ridgedist.execution import chunk
from ridgedist.fits.kinds import KINDS
from ridgedist.report import html, plot, ranking, table
from ridgedist.report.page import base_fits
from ridgedist.report.page.methods import paragraphs, rules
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
    assert "Cauchy errors; the errors multiplied by the square root of \u03c3², which is thus a scale" in design


def entries(model, estimators, **keys):
    """Each estimator's entry in the report, and the first paragraph of the methods."""
    study = {"replications": 20, "estimators": estimators, "grid": {"n": 30, "rho": 0.5, "sigma2": 1}}
    view = view_of(ridgedist.simulate(study | {"models": {"m": {"p": 2} | model}} | keys))
    notes = {rule.name: " ".join(map(str, rule.definition.values())) for rule in rules(view)}
    return notes, paragraphs(view)[0]


def test_each_entry_and_the_methods_describe_the_base_fit():
    keys = {"define": {"mine": {"k": 1, "fit": "Huber"}}, "fits": {"soft": {"kind": "huber", "c": 2}}}
    notes, design = entries({}, ["OLS", "OLS@huber", "HKB@soft"], **keys)
    assert "NumPy" in notes["OLS"] and "Huber" not in notes["OLS"]
    assert "NumPy" not in notes["OLS@huber"] and "least squares" not in notes["OLS@huber"]
    for name, constant in {"OLS@huber": "1.345", "mine": "1.345", "HKB@soft": "2"}.items():
        assert f"Huber's M-estimate with c = {constant}," in notes[name]
        assert f"c = {constant}," in design
    assert "Hoerl" in notes["HKB@soft"] and "Silvapulle (1991)" in design


def test_a_family_and_a_penalty_are_not_described_as_least_squares():
    notes, design = entries({"family": "logistic"}, ["ML", "ML@firth"], define={"pen": {"k": 1, "penalised": True}})
    for name, words in {"ML": "maximum likelihood", "ML@firth": "Firth's (1993)", "pen": "less k/2 times"}.items():
        assert words in notes[name] and words in design
        assert "NumPy" not in notes[name] and "least squares" not in notes[name]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_base_fit_has_a_description(kind):
    given = {"R": [[1, -1]], "covariance": [[0.25]], "function": "lad.py:lad"}
    settings = {key: value for key, value in given.items() if key in kind.__struct_fields__}
    study = {"fits": {"own": {"kind": kind.__struct_config__.tag, **settings}}}
    sentence = base_fits.methods(study, {"HKB@own": {"fit": "own"}})[-1]
    assert sentence.startswith("The base fit “own”, of HKB@own, is ") and "{" not in sentence
    assert all(label(value) in sentence for value in settings.values())


@pytest.mark.parametrize(
    ("errors", "words"),
    [
        ({"kind": "contaminated"}, "error variance \u03c3² in the clean rows"),
        ({"kind": "t", "df": 5, "standardise": False}, "a scale and not their variance"),
        ({"kind": "t", "df": 2}, "a scale and not their variance"),
        ({"kind": "t", "df": 5}, "error variance \u03c3²;"),
    ],
)
def test_the_methods_say_what_sigma2_is(errors, words):
    assert words in entries({"errors": errors}, ["OLS"])[1]
