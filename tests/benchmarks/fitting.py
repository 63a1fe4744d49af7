"""Fitting one data set, against scikit-learn."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

import ridgedist
from ridgedist.tabular import read_table

HALD = Path(__file__).parents[2] / "experiments/hald.csv"


def data(n, p):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p))
    x += 3 * rng.normal(size=(n, 1))
    return x, x @ rng.normal(size=p) / p + rng.normal(size=n)


def leave_one_out(n, p):
    x, y = data(n, p)
    ours = partial(ridgedist.fit, x, y, "LOOCV", scale="none", folds=0)
    theirs = RidgeCV(np.geomspace(1e-3, 1e6, 100))
    name = f"leave-one-out selection, {n:,} by {p:,}"
    return name, ours, "RidgeCV with 100 values", partial(theirs.fit, x, y)


def whole_catalogue():
    """The baseline is handed each k, so it is spared the rules, the searches and every statistic."""
    table = np.loadtxt(HALD, delimiter=",", skiprows=1)
    x, y = table[:, 1:], table[:, 0]
    ours = partial(ridgedist.fit, x, y, "all", folds=0)
    ks = ours().k.fillna(0).clip(0, 1e9).values
    return (
        "the whole catalogue on the Hald data",
        ours,
        "one Ridge fit for each",
        lambda: [Ridge(k).fit(x, y) for k in ks],
    )


def fixed_k(n, p):
    x, y = data(n, p)
    ours, theirs = ridgedist.RidgeRegressor(1.0, scale="none"), Ridge(1.0, solver="svd")
    return f"fixed k, {n:,} by {p}", partial(ours.fit, x, y), "Ridge by SVD", partial(theirs.fit, x, y)


def logistic(n, p):
    x, y = data(n, p)
    ours, theirs = ridgedist.RidgeClassifier(1.0, scale="none"), LogisticRegression(solver="newton-cholesky", tol=1e-10)
    name = f"penalised logistic fit, {n:,} by {p}"
    return name, partial(ours.fit, x, y > 0), "LogisticRegression", partial(theirs.fit, x, y > 0)


def refitted(n, p):
    x, y = data(n, p)

    def loop():
        for i in range(n):
            ridgedist.fit(np.delete(x, i, axis=0), np.delete(y, i), "all", folds=0)

    name = f"the whole catalogue with refitted leave-one-out, {n} by {p}"
    return name, partial(ridgedist.fit, x, y, "all", folds="loo"), "a loop over the rows", loop


def reading(n, p):
    folder = TemporaryDirectory()
    path = Path(folder.name, "data.csv")
    header = ",".join(f"x{j}" for j in range(p + 1))
    np.savetxt(path, np.column_stack(data(n, p)), "%.17g", ",", header=header, comments="")

    def ours(folder=folder):  # the folder lasts as long as this function
        table = read_table(path)
        return table.numbers(table.names)

    return f"reading a CSV file, {n:,} by {p + 1}", ours, "pandas.read_csv", partial(pd.read_csv, path)


def cases(quick=False):
    """Each case is (name, ours, the baseline's name, the baseline)."""
    large = (500, 10) if quick else (100_000, 50)
    return [
        leave_one_out(200, 8),
        leave_one_out(*large),
        leave_one_out(*((10, 200) if quick else (100, 20_000))),
        whole_catalogue(),
        logistic(*((500, 10) if quick else (20_000, 20))),
        fixed_k(*large),
        refitted(12 if quick else 200, 8),
        reading(*large),
    ]
