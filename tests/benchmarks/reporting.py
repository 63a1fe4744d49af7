"""Tables, plots and the report, against the few lines of pandas or xarray that a user would write instead.

Those baselines do less: they know of no heavy tails, ties or failures, and do not fit a table to the page.
"""

import io
import subprocess
import sys
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

import ridgedist
from ridgedist import report
from ridgedist.report.plots.figures import encode
from tests.benchmarks.timing import Wall, user_environment

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
PRINTED = EXPERIMENTS / "iguernane2016-printed.csv"


def study(times):
    """The first paper's, with that many times the cells."""
    paper = tomllib.loads((EXPERIMENTS / "iguernane2016.toml").read_text())
    paper["grid"]["n"] = [n + step for n in paper["grid"]["n"] for step in range(times)]
    return paper


def pandas_table(results, method):
    """Rounded by the error, with the least of each cell starred."""
    frame = results[["mse", "mse_se"]].to_dataframe()
    places = (-np.floor(np.log10(frame.mse_se / 3))).clip(lower=0).astype(int)
    is_least = frame.mse == frame.mse.groupby(["model", "n", "rho", "sigma2"]).transform("min")
    parts = zip(frame.mse, frame.mse_se, places, is_least, strict=True)
    entries = pd.Series(
        [f"{mse:.{d}f} ({se:.{d}f}){'*' * least}" for mse, se, d, least in parts], frame.index
    ).unstack()
    return [getattr(block, method)() for _, block in entries.groupby(["model", "sigma2"])]


def pandas_csv(results):
    return results.reset_coords()[["p", *results.data_vars]].to_dataframe().to_csv()


def pandas_ranking(results):
    wide = results.mse.to_series().unstack()
    ratios = wide.div(wide.min(axis=1), axis=0)
    return pd.DataFrame({"wins": (ratios == 1).sum(), "rank": wide.rank(axis=1).mean(), "worst": ratios.max()})


def pandas_gaps(results):
    printed = pd.read_csv(PRINTED).melt(["p", "rho", "sigma2", "n"], var_name="estimator")
    both = printed.merge(results[["mse", "mse_se"]].to_dataframe().reset_index())
    return both.assign(gap=(both.mse - both.value) / both.mse_se / np.sqrt(2)).sort_values("gap", key=abs)


def xarray_plot(results):
    grid = results.mse.sel(sigma2=1).plot.line(
        x="rho", hue="estimator", row="model", col="n", yscale="log", sharey=False
    )
    grid.fig.savefig(io.BytesIO(), format="pdf")
    pyplot.close(grid.fig)


def our_plot(results, kind="lines", **options):
    return encode(report.plot(results, kind, **options), "pdf")


def in_python(results):
    label = f"{results.mse[..., 0].size:,} cells"
    for format, method in (("text", "to_string"), ("latex", "to_latex")):
        ours = partial(report.table, results, format)
        yield f"table as {format}, {label}", ours, f"pandas {method}", partial(pandas_table, results, method)
    yield f"table as CSV, {label}", partial(report.table, results, "csv"), "pandas", partial(pandas_csv, results)
    yield f"ranking, {label}", partial(report.ranking, results), "pandas", partial(pandas_ranking, results)
    yield f"compare, {label}", partial(report.compare, results, PRINTED), "pandas", partial(pandas_gaps, results)
    for kind in ("nested", "winners"):
        yield f"{kind} plot, {label}", partial(our_plot, results, kind)


def fixed_x_compare(folder):
    paper = study(1)
    paper["models"] = {name: model | {"redraw": False} for name, model in paper["models"].items()}
    results = ridgedist.simulate(paper).sel(n=[20, 70])
    results.mse.to_series().to_csv(path := Path(folder, "fixed.csv"))
    return "compare under a fixed X, 64 cells", partial(report.compare, results, path)


def robust_measures(replications):
    for measure in ("median_loss", "geometric_mean_loss"):
        run = partial(ridgedist.simulate, study(1) | {"measures": measure}, replications=replications, workers=1)
        yield f"the first paper's study with {measure}", run


def cases(quick=False):
    yield from robust_measures(100 if quick else None)
    with tempfile.TemporaryDirectory() as folder:

        def command(*words):
            line = [sys.executable, "-m", "ridgedist", *map(str, words)]
            environment = None if quick else user_environment(Path(folder, "bytecode"))
            return Wall(partial(subprocess.run, line, env=environment, check=True, capture_output=True))

        if not quick:
            yield fixed_x_compare(folder)
        for times in (1,) if quick else (1, 10):
            store = Path(folder, f"{times}.zarr")
            results = ridgedist.simulate(study(times), store, 200 if quick else None)
            yield from in_python(results)
            if times == 1:
                ours = partial(our_plot, results, where={"sigma2": 1})
                yield "lines plot, 8 panels", ours, "xarray's facets", partial(xarray_plot, results)
            label = f"{128 * times:,} cells"
            yield f"the table command, {label}", command("table", store)
            yield (
                f"a long LaTeX table with another baseline, {label}",
                partial(report.table, store, "latex", baseline="HKB", long=True),
            )
            yield f"the report command, {label}", command("report", store, "-o", Path(folder, "report.html"))
            if not quick:
                yield f"the plot command, {label}", command("plot", store, "-o", Path(folder, "plot.pdf"))
                yield f"the compare command, {label}", command("compare", store, PRINTED)
