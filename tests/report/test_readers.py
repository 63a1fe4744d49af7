"""The outputs in the programs that read them: pdflatex and Chromium."""

import re
import subprocess

import pytest

import ridgedist
from ridgedist.report import compare, html, table
from ridgedist.report.page import methods
from ridgedist.report.published.compare import gaps_table
from ridgedist.report.view import view_of
from tests.report.browser import chromium
from tests.report.made import EXPERIMENTS, HOSTILE, by_hand

pytestmark = pytest.mark.system


def typeset(body, folder, packages="booktabs"):
    """The log, which must show no error, no lost character and nothing that runs off the page."""
    source = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}" + "\n\\end{document}\n"
    (folder / "t.tex").write_text(source, encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "t.tex"]
    for _ in range(2 if "longtable" in packages else 1):  # it finds its widths in the first pass
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)
        assert result.returncode == 0, result.stdout[-2000:]
    log = (folder / "t.log").read_text(errors="replace")
    assert [fault for fault in ("Overfull", "Missing character", "Float too large") if fault in log] == []
    assert (folder / "t.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", ["paper", "catalogue", "troubled", "swept"])
def test_tables_compile(name, request, tmp_path):
    store = request.getfixturevalue(name)
    choices = [{}, {"measure": "ratio"}, {"measure": "k_mean"}, {"summary": True}]
    typeset("\n\\clearpage\n".join(table(store, "latex", **options) for options in choices), tmp_path)


@pytest.mark.parametrize("name", ["paper", "catalogue", "troubled", "swept"])
def test_a_long_table_compiles_under_one_number(name, request, tmp_path):
    store = request.getfixturevalue(name)
    first = table(store, "latex", caption="50% of a_b", label="tab:one", long=True)
    second = table(store, "latex", label="tab:two", long=True, decimals=2, errors=False, baseline="OLS")
    typeset(f"{first}\n{second}", tmp_path, "booktabs,longtable")
    assert re.findall(r"newlabel\{(tab:\w+)\}\{\{(\d+)", (tmp_path / "t.aux").read_text()) == [
        ("tab:one", "1"),
        ("tab:two", "2"),
    ]


def test_a_worst_case_compiles(tmp_path):
    study = {"replications": 100, "estimators": ["OLS", "HK", "GM", "Roozbeh_bound", "MI1", "two_parameter", "KM4"]}
    study |= {"grid": {"n": [20, 100], "rho": [0.8, 0.99], "sigma2": [1, 5]}, "models": {"m": {"p": 3}}}
    typeset(table(ridgedist.worst_case(study), "latex"), tmp_path)


def test_gaps_and_odd_names_compile(paper, tmp_path):
    gaps = gaps_table(compare(paper, EXPERIMENTS / "iguernane2016-printed.csv"), "latex", 20)
    odd = by_hand().assign_coords(estimator=[r"\input{x}#~^", '*"é--ß`', "[λ岭"])
    typeset("\n".join([gaps, table(odd, "latex"), table(odd, "latex", across="cells")]), tmp_path)


def test_formulas_compile(catalogue, tmp_path):
    lines = [source for rule in methods.rules(view_of(catalogue)) for _, source in rule.lines]
    assert len(lines) > 60
    typeset("".join(rf"\noindent\rlap{{${line}$}}\par" + "\n" for line in lines), tmp_path)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.mark.parametrize("name", ["paper", "catalogue", "troubled"])
def test_the_report_opens_offline_and_fits_the_window(name, request, browser, tmp_path):
    store = request.getfixturevalue(name)
    html(store, path := tmp_path / "report.html")
    for width in (1300, 360):
        browser.open(path, width)
        assert browser.console == []
        assert browser.requests == [path.as_uri()]
        browser.evaluate("[...document.querySelectorAll('details')].map(each => each.open = true)")
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        widths = browser.evaluate("[...document.images].map(each => each.naturalWidth)")
        assert widths and all(widths)
    names = browser.evaluate("[...document.querySelectorAll('h3')].map(each => each.textContent)")
    assert len(names) >= ridgedist.load(store).sizes["estimator"]
    assert name != "troubled" or set(HOSTILE) <= set(names)


def test_the_browser_would_notice_a_fault(browser, tmp_path):
    (path := tmp_path / "broken.html").write_text('<img src="missing.png"><script>missing()</script>')
    browser.open(path, 800)
    assert browser.console and (tmp_path / "missing.png").as_uri() in browser.requests
