"""What the plots draw, read back from their figures."""

from itertools import pairwise

import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from PIL import Image

import ridgedist
from ridgedist.report import plot
from ridgedist.report.plots.figures import encode, look
from tests.report.made import by_hand


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def curves(axes):
    return [line.get_ydata() for line in axes.lines if line.get_linestyle() != "None"]


def test_lines_have_intervals_except_where_doubtful():
    results = by_hand()
    figure = plot(results)
    (axes,) = figure.axes
    np.testing.assert_array_equal(curves(axes), results.mse.T)
    band = next(each for each in axes.collections if isinstance(each, PolyCollection)).get_paths()[0].vertices
    assert set(band[band[:, 0] == 0, 1]) == {4 - 1.96 * 0.04, 4 + 1.96 * 0.04}
    assert [line.get_ydata().tolist() for line in axes.lines if line.get_markerfacecolor() == "white"] == [[0.1], [0.5]]
    assert legend(figure) == ["A", "B", "C", "heavy tail or failures"]


def test_each_panel_shows_the_cells_that_it_names(paper):
    results = ridgedist.load(paper).sel(sigma2=1, n=[150, 70, 20])
    figure = plot(results, x="n")
    axes = figure.axes[7]
    assert figure.axes[3].get_title().endswith("= 0.99") and axes.texts[0].get_text() == "model = eight"
    assert [label.get_text() for label in axes.get_xticklabels()] == ["20", "70", "150"]
    np.testing.assert_array_equal(curves(axes), results.mse.sel(model="eight", rho=0.99, n=[20, 70, 150]).T)


def test_against_one_of_two_swept_settings(swept):
    results = ridgedist.load(swept).sel(n=20).squeeze()
    figure = plot(results, x="p", estimators="HKB")
    for axes, errors in zip(figure.axes, ["normal", "{kind=t, df=5}"], strict=True):
        assert axes.get_title() == f"errors={errors}"
        np.testing.assert_array_equal(curves(axes), [results.mse.sel(estimator="HKB")[results.errors == errors]])


def test_a_family_is_a_curve_in_k_and_its_rivals_are_level(swept):
    cell = ridgedist.load(swept).isel(model=0, n=0).squeeze()
    figure = plot(cell)
    assert legend(figure)[:3] == ["ridge", "OLS", "HKB"]
    (line,) = (line for line in figure.axes[0].lines if len(line.get_xdata()) == 4 and line.get_linestyle() != "None")
    np.testing.assert_array_equal(line.get_xydata().T, [[0, 0.1, 1, 10], cell.mse[2:]])
    assert [cell.mse[1].item()] * 2 in [list(each) for each in curves(figure.axes[0])]


def test_the_map_of_winners():
    figure = plot(by_hand(), "winners")
    assert [text.get_text() for text in figure.axes[0].texts] == ["2", "1=", "2", "1"]
    assert legend(figure)[:2] == ["1  A: 2 cells", "2  B: 2 cells"]
    colours = figure.axes[0].collections[0].get_array()[0]
    np.testing.assert_array_equal(colours, [to_rgb(look(i)["color"]) for i in (1, 0, 1, 0)])


def test_the_nested_loop_shows_every_cell_in_order(paper):
    steps = curves(plot(paper, "nested").axes[0])
    np.testing.assert_array_equal(np.array(steps)[:, ::2].T, ridgedist.load(paper).mse.values.reshape(-1, 6))


def test_thousands_of_cells_still_count_their_heavy_tails():
    results = by_hand().isel(n=np.arange(2000) % 4).assign_coords(n=np.arange(2000) + 10)
    assert "not drawn: 1,000 with a heavy tail or failures" in legend(plot(results, "nested"))


def test_a_huge_value_flattens_no_other():
    results = by_hand()
    results.mse[2, 2] = 1e12
    figure = plot(results)
    assert figure.axes[0].get_ylim()[1] < 20
    assert "off the scale" in legend(figure)


def test_of_many_estimators_the_leaders_are_named(catalogue):
    ranked = [name for name in ridgedist.report.ranking(catalogue).estimator.values if name != "OLS"]
    names = legend(plot(catalogue, "nested"))
    assert names[:10] == ["OLS", *ranked[:7], f"{len(ranked) - 7} others", "2 oracles"]


def test_lines_differ_without_colour():
    assert len({look(i)["marker"] for i in range(8)}) == 8


@pytest.mark.parametrize(("ending", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("PNG", b"\x89PNG")])
def test_files_are_the_same_each_time(tmp_path, ending, start):
    plot(by_hand(), out=(path := tmp_path / "figures" / f"a.{ending}"))
    assert path.read_bytes().startswith(start) and b"/Type3" not in path.read_bytes()
    assert path.read_bytes() == encode(plot(by_hand()), ending.lower())


def test_dpi(tmp_path):
    figure = plot(by_hand(), out=tmp_path / "a.png", dpi=100)
    with Image.open(tmp_path / "a.png") as image:
        assert image.width == 100 * figure.get_figwidth()


def test_labels_of_k_do_not_collide(swept):
    figure = plot(swept, estimators="ridge,OLS")
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[-1].get_xticklabels()]
    assert len(boxes) > 1 and all(a.x1 < b.x0 for a, b in pairwise(boxes))
