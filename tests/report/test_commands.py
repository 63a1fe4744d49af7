"""The commands on a store: where they write, and what they refuse."""

import re
import shutil
import subprocess
import sys

import pytest

from ridgedist import InputError
from ridgedist.report import table
from tests.report.made import by_hand, command


@pytest.fixture
def here(tmp_path, lone, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(lone, "s.zarr")
    attributes = shutil.copytree(lone, tmp_path / "newer.zarr") / ".zattrs"
    for file in (attributes, attributes.with_name(".zmetadata")):
        file.write_text(re.sub(r'"format_version": ?\d+', '"format_version": 999', file.read_text()))
    (tmp_path / "folder").mkdir()
    (tmp_path / "s.toml").touch()
    return tmp_path


@pytest.mark.parametrize(
    ("line", "name", "start"),
    [
        ("table s.zarr -o t.tex", "t.tex", b"% Needs"),
        ("table s.zarr -o t.md", "t.md", b"**MSE"),
        ("table s.zarr -o t.dat -f CSV", "t.dat", b"model,p,n,sigma2,estimator,mse,"),
        ("plot s.zarr", "s-lines.pdf", b"%PDF"),
        ("plot s.zarr --kind nested -o n.svg", "n.svg", b"<?xml"),
        ("report s.zarr/", "s.html", b"<!doctype html>"),
    ],
)
def test_files(here, line, name, start):
    result = command(*line.split())
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", f"Wrote {name}\n")
    assert (here / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("table none.zarr", "none.zarr: there is no such store"),
        ("plot folder", "folder: this is not a ridgedist store"),
        ("report s.toml", "then give s.zarr"),
        ("report newer.zarr", "Upgrade ridgedist"),
        ("compare s.zarr none.csv", "none.csv: there is no such file"),
        ("table s.zarr -w n=21", "s.zarr: no cell has n = '21'. Choose from: 20, 40"),
        ("table s.zarr -w sigma=1", "Did you mean 'sigma2'?"),
        ("table s.zarr -w n>5", "Write it like n=10,20"),
        ("table s.zarr -w n=", "the selection is empty"),
        ("table s.zarr -e HBK", "Did you mean 'HKB'?"),
        ("table s.zarr -m bias", "in its key `measures`"),
        ("table s.zarr -m ratio --summary", "ranks by mse"),
        ("table s.zarr -o t.docx", "its ending names no format"),
        ("plot s.zarr -o p.jpg", "must end in .pdf, .svg or .png"),
        ("plot s.zarr -x rho", "unknown factor 'rho'"),
        ("plot s.zarr -x k", "needs estimators with a fixed k"),
        ("plot s.zarr --kind winners", "two estimators or more"),
        ("plot s.zarr --dpi 100000", "from 30 to 1200"),
        ("report s.zarr -o s.toml", "must end in .html"),
        ("table s.zarr -o s.toml/t.md", "cannot write there"),
    ],
)
def test_bad_input(here, line, message):
    before = sorted(here.iterdir())
    result = command(*line.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert sorted(here.iterdir()) == before


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (by_hand().mse, "expected a store, or a Dataset"),
        (by_hand()[["mse"]], "keep the variables"),
        (by_hand().isel(n=[]), "the selection is empty"),
        (by_hand().sel(estimator="A", drop=True), "without drop=True"),
        (by_hand().expand_dims(run=2), "the dimension 'run'"),
        (by_hand().assign_attrs(format_version=999), "Upgrade ridgedist"),
    ],
)
def test_bad_datasets(results, message):
    with pytest.raises(InputError, match=message):
        table(results)


def test_a_table_waits_for_neither_plots_nor_a_compiler(lone):
    script = f"import sys, ridgedist; ridgedist.report.table({str(lone)!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "xarray" in loaded and not {"matplotlib", "numba", "distributed"} & set(loaded)
