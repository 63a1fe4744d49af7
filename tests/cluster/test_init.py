"""`ridgedist init`."""

import shutil
import sys
import tomllib

import pytest
from click.testing import CliRunner

from ridgedist.cli import main
from tests.cluster.site import HERE

ROOT = HERE.parents[1]
SHIPPED = [path for folder in ("cluster", "experiments") for path in (ROOT / folder).glob("[!.]*") if path.is_file()]


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, ["init", *words])


@pytest.mark.parametrize("source", SHIPPED, ids=lambda path: path.name)
def test_each_shipped_file_is_listed_and_written_once(init, tmp_path, source):
    assert source.name in init("--help").output.split()
    # A name without its ending means the TOML file, where there are two.
    name = source.name if source.with_suffix(".toml") in set(SHIPPED) - {source} else source.stem
    assert init(name).output.startswith(f"Wrote {source.name}\n")
    assert (tmp_path / source.name).read_bytes() == source.read_bytes()
    (tmp_path / source.name).write_text("mine")
    for again in (init(name), init(source.name), init(source.name, "--from", "slurm")):
        assert (again.exit_code, "is left as it is" in again.output) == (2, True)
    assert (tmp_path / source.name).read_text() == "mine"


def test_names(init, tmp_path):
    for words, written, source in [
        ((), "study.toml", "experiments/study.toml"),
        (("new/mine.toml",), "new/mine.toml", "experiments/study.toml"),
        (("big", "--from", "PBS"), "big.toml", "cluster/pbs.toml"),
    ]:
        assert init(*words).exit_code == 0
        assert (tmp_path / written).read_bytes() == (ROOT / source).read_bytes()
    assert "Did you mean 'slurm'" in init("slrum").output
    (tmp_path / "link.toml").symlink_to("elsewhere")
    assert init("link.toml").exit_code == 2 and not (tmp_path / "elsewhere").exists()


def test_it_finds_them_where_a_wheel_puts_them(site):
    installed = site.folder / "installed"
    shutil.copytree(ROOT / "ridgedist", installed / "ridgedist")
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    for source, target in wheel["force-include"].items():
        shutil.copytree(ROOT / source, installed / target)
    script = (
        "import sys, ridgedist.templates as t\nfor name in sys.argv[1:]: t.write_template(t.Path('out', name, name))"
    )
    site.start(sys.executable, "-c", script, *(path.name for path in SHIPPED), PYTHONPATH=str(installed)).ends()
    assert all((site.folder / "out" / path.name / path.name).read_bytes() == path.read_bytes() for path in SHIPPED)
