"""Users' names stay text in every format."""

import csv
import io
from html import escape as as_html
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ridgedist.report import escape, html, plot, table
from ridgedist.report.plots.figures import encode
from tests.report.made import HOSTILE, by_hand, command


class Texts(HTMLParser):
    """The text that directly follows each tag."""

    def __init__(self, page):
        super().__init__()
        self.found, self._tag = {}, None
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self._tag = tag

    def handle_data(self, data):
        self.found.setdefault(self._tag, []).append(data)


def test_terminal(troubled):
    for options in ([], ["--summary"]):
        text = command("table", troubled, *options).stdout
        assert all(name in text for name in HOSTILE)
    results = by_hand().assign_coords(estimator=["\x1b[2J", "a\nb", "c"])
    assert table(results).splitlines()[1].split() == ["n", r"\x1b[2J", r"a\nb", "c"]


def test_markdown(troubled):
    header = r"| OLS | a\_b &amp; 50% | &lt;b&gt; | a\|b | =1+1 | \$x\$ | \[bold\] |"
    assert header in table(troubled, "markdown")


def test_latex(troubled):
    header = r"OLS & a\_b \& 50\% & \textless{}b\textgreater{} & a\textbar{}b & =1+1 & \$x\$ & {[}bold] \\"
    assert header in table(troubled, "latex", width=200)


@pytest.mark.parametrize("summary", [False, True])
def test_csv(troubled, summary):
    names = {row["estimator"] for row in csv.DictReader(io.StringIO(table(troubled, "csv", summary=summary)))}
    assert names == {"OLS", "a_b & 50%", "<b>", "a|b", "'=1+1", "$x$", "[bold]"}


def test_report(troubled):
    page = html(troubled, title="<script>alert(1)</script>", where={"n": 40})
    texts = Texts(page).found
    assert "script" not in texts and as_html("<script>alert(1)</script>") in page
    assert all(set(HOSTILE) <= set(texts[tag]) for tag in ("th", "td", "h3"))
    assert page.count("<b>") == page.count("</b>")


@pytest.mark.parametrize("kind", ["lines", "nested", "winners", "one cell"])
def test_plots(kind):
    for names in (HOSTILE[:3], HOSTILE[3:], ["_first", r"$\frac$", "x"]):
        results = by_hand().assign_coords(estimator=names, model=names[1])
        results.mse[0, 2] = 0.5  # so that each wins somewhere
        figure = plot(results.sel(n=10)) if kind == "one cell" else plot(results, kind)
        with mpl.rc_context({"svg.fonttype": "none"}):
            drawn = [each.text or "" for each in ElementTree.fromstring(encode(figure, "svg")).iterfind(".//{*}text")]
        assert all(any(name in text for text in drawn) for name in [*names, f"model = {names[1]}"])


def test_they_can_be_selected(troubled):
    for name in HOSTILE:
        assert len(table(troubled, "csv", estimators=name, where=["model=<b>", "n=7"]).splitlines()) == 1 + 2


@settings(max_examples=40)
@given(st.text(min_size=1, max_size=12) | st.text("=+-@\t\r\n ,;\"'|<>&\\a", min_size=1, max_size=6))
def test_any_name_fills_one_cell(name):
    results = by_hand().assign_coords(estimator=["AA", "BB", name + "."])
    shown = escape.plain(name + ".")
    rows = list(csv.DictReader(io.StringIO(table(results, "csv"))))
    assert len(rows) == 12 and rows[2]["estimator"] in (shown, "'" + shown)
    assert not rows[2]["estimator"].lstrip().startswith(tuple("=+-@"))
    assert shown in Texts(table(results, "html")).found["th"]
    assert escape.latex(name).isascii()
