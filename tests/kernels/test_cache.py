"""The compiled kernels' cache, in fresh processes on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import ridgedist
from ridgedist.kernels import jit

SCRIPT = """
import sys
import numpy as np
from ridgedist.kernels.summary import summarise
out = np.zeros((1, 4))
summarise(np.full((1, 32), np.inf), 0, 0, out)
print(out[0, 0], "with" if "numba.np.arraymath" in sys.modules else "without", "the compiler")
"""


@pytest.fixture
def run(tmp_path):
    shutil.copytree(Path(ridgedist.__file__).parent, tmp_path / "ridgedist")

    def run(cache):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )
        return done.stdout.strip(), done.stderr

    return run


def test_it_compiles_once_says_so_and_never_goes_stale(run, tmp_path):
    cache = tmp_path / "cache"
    notice = "Compiling the kernels that this needs, for a few seconds. They are kept for later runs.\n"
    assert run(cache) == ("0.0 with the compiler", notice)
    assert list(cache.glob("ridgedist/*/*/summary.*.nbi"))  # so Numba heeded its CACHE_DIR
    assert run(cache) == ("0.0 without the compiler", "")  # by `Dispatcher._cache._load_overload`
    callee = tmp_path / "ridgedist/kernels/vectors.py"
    callee.write_text(callee.read_text().replace('("<", "<=",', '("<=", "<=",'))
    assert run(cache)[0] == "32.0 with the compiler"


def test_it_runs_where_no_cache_can_be_written(run, tmp_path):
    (tmp_path / "file").touch()
    printed, notes = run(tmp_path / "file" / "cache")
    assert printed == "0.0 with the compiler"
    assert "no cache can be written" in notes


def test_numba_still_heeds_the_options_that_its_manual_leaves_out():
    """They are `no_cpython_wrapper`, `no_cfunc_wrapper` and `_nrt`."""
    double = jit.step(lambda x: 2 * x)
    double.compile((numba.float64,))
    (code,) = double.inspect_llvm().values()
    assert "cpython" not in code
    assert "cfunc" not in code
    with pytest.raises(numba.NumbaError, match="NRT"):
        jit.step(lambda n: np.empty(n)).compile((numba.int64,))


def test_a_disabled_compiler_is_named():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert "InputError: NUMBA_DISABLE_JIT is set" in done.stderr
