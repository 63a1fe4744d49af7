"""Users' functions never mix replications, never store a fault of the machine, and are saved by the clock."""

import json
import os
import signal
import time
from dataclasses import fields
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import ridgedist
from ridgedist.distributions import histogram
from ridgedist.estimators import calls
from ridgedist.execution import checkpoints, driver, local, timings
from ridgedist.kernels.pairwise import summarise_pairwise
from ridgedist.moments import (
    BATCHED,
    COUNT,
    K_NEGATIVE,
    K_SUM,
    M2,
    M3,
    MEAN,
    NARROW,
    WIDE,
    WITH_HISTOGRAM,
    Span,
    push,
    tree_nodes,
)
from ridgedist.spectrum import Spectrum
from tests.assertions import assert_close

P, BATCH = 9, 300


def hkb(s):
    return s.p * s.s2 / (s.alpha**2).sum(axis=0)


def until_converged(s):
    k = np.zeros_like(s.s2)
    for _ in range(50):
        old, k = k, s.p * s.s2 / ((s.alpha * s.lam / (s.lam + k / 50 / (1 + k))) ** 2).sum(axis=0)
        if np.abs(k - old).max() < 1e-3:
            break
    return k


def in_place(s):
    k = np.zeros(len(s.s2))
    for lam, alpha in zip(s.lam, s.alpha, strict=True):
        k += lam * alpha
    k[k < 0] = 0
    return k


def handles_an_error(s):
    try:
        with np.errstate(invalid="raise"):
            return np.sqrt(3 - s.s2)
    except FloatingPointError:
        return 0 * s.s2


def hides_the_refusal(s):
    try:
        return np.minimum(s.s2, np.asarray(s.lam).max())
    except BaseException:
        return s.s2


def stacked(s):
    matrices = s.lam.T[:, :, None] * np.eye(s.p) + 1
    return np.linalg.solve(matrices, s.alpha.T[..., None])[..., 0].T.sum(axis=0)


VECTORISED = {
    "hkb": hkb,
    "a cap that forgets the axis": lambda s: np.minimum(s.s2 * 2, s.lam.max()),
    "a switch that forgets it": lambda s: np.where(s.lam.max() / s.lam.min() > 30, hkb(s), 0),
    "a norm that forgets it": lambda s: s.s2 / np.linalg.norm(s.alpha),
    "a rare branch": lambda s: 0 * s.s2 if (s.s2 > 3).any() else hkb(s),
    "a loop": until_converged,
    "in place": in_place,
    "order statistics": lambda s: np.sort(s.alpha, axis=0)[-2] + np.quantile(s.lam, [0.2, 0.7], axis=0)[1],
    "a row for each": lambda s: s.lam[abs(s.alpha).argmax(axis=0), np.arange(s.lam.shape[1])],
    "take": lambda s: np.take_along_axis(s.lam, np.argsort(s.alpha, axis=0), axis=0)[0],
    "products": lambda s: np.einsum("ib,ib->b", s.lam, s.alpha) + np.arange(s.p) @ s.lam,
    "joined": lambda s: np.median(np.vstack([s.s2, s.lam[:2], np.stack([s.rss, s.df])]), axis=0).clip(0, 2),
    "a grid": lambda s: (
        (1 / (s.lam[None] + np.arange(1, 4)[:, None, None])).sum(axis=1, keepdims=True).max(axis=(0, 1))
    ),
    "moved": lambda s: np.moveaxis(s.lam, 0, 1).cumsum(axis=1)[:, 3] * np.ones(s.s2.shape),
    "matrices": stacked,
    "a constant": lambda s: 2,
}
MIXING = {
    "a rare cap, on a plain array": lambda s: np.minimum(s.s2, np.nanmax(np.asarray(s.lam))),
    "the batch's length": lambda s: np.minimum(s.s2 / 3, len(s.s2)),
    "its size": lambda s: np.minimum(s.s2 * 3, s.lam.size),
    "the wrong axis": lambda s: np.minimum(s.s2, s.lam.max(axis=1)[0]),
    "the default axis": lambda s: np.sort(s.lam)[0],
    "the first replication": lambda s: np.minimum(s.s2, s.lam[0, 0]),
    "a reversal": lambda s: s.s2[::-1],
    "an outer product": lambda s: (s.lam.T @ s.lam).max(axis=0),
    "a broadcast across": lambda s: np.minimum(s.s2, s.s2[:, None]).min(axis=0),
    "a mask": lambda s: s.s2 + s.alpha[s.alpha > 2.5].sum(),
    "a handled error": handles_an_error,
    "a hidden refusal": hides_the_refusal,
}


@pytest.fixture(scope="module")
def spectra():
    rng = np.random.default_rng(1)
    arrays = {each.name: rng.exponential(size=(P, BATCH)) for each in fields(Spectrum)}
    return (
        arrays
        | {name: arrays[name][:1] for name in ("s2", "rss", "df")}
        | {"n": np.array([[20]]), "p": np.array([[P]])}
    )


class Given:
    """A function as `calls` takes it, which counts its calls."""

    takes_rows, returns, name = False, "k", "mine"

    def __init__(self, function):
        self.function, self.fingerprint, self.calls = function, os.urandom(8).hex(), 0

    def load(self):
        return self

    def __call__(self, spectrum):
        self.calls += 1
        return self.function(spectrum)

    def on(self, spectra, start=0, stop=BATCH):
        seen, wanted = [spectra[name][:, :stop] for name in calls.SEEN], slice(start, None)
        return calls.call(self, lambda *_: seen, None, wanted)[0][0, wanted]


@pytest.mark.parametrize("name", VECTORISED | MIXING)
def test_each_replication_gets_what_it_would_alone_wherever_the_batch_is_cut(spectra, name, caplog):
    def alone(i):
        arrays = {key: value[:, i : i + 1] for key, value in spectra.items()}
        arrays |= {key: arrays[key][0] for key in ("s2", "rss", "df")} | {"n": 20, "p": P}
        return np.asarray(function.function(Spectrum(**arrays))).item()

    function = Given((VECTORISED | MIXING)[name])
    whole = function.on(spectra)
    assert_close(whole, [alone(i) for i in range(BATCH)], rtol=1e-12)
    assert (function.calls < BATCH) == (name in VECTORISED) == ("one replication at a time" not in caplog.text)
    parts = [function.on(spectra, *each) for each in pairwise([0, 1, 2, 11, 11 + P, 77, BATCH])]
    assert np.concatenate(parts).tolist() == whole.tolist()


def test_a_random_draw_is_not_shared_by_a_batch(spectra):
    rng = np.random.default_rng(0)
    assert len(set(Given(lambda s: 0 * s.s2 + rng.random()).on(spectra))) == BATCH


def study(function, replications=200, **keys):
    grid, models = {"n": 20, "rho": 0.9, "sigma2": [1, 2]}, {"m": {"p": P}}
    define = {"mine": {"function": function}}
    return {
        "replications": replications,
        "estimators": ["OLS"],
        "grid": grid,
        "models": models,
        "define": define,
    } | keys


def wraps_the_error(x, y):
    try:
        return float(Path("factor.txt").read_text()) * x[0]
    except OSError as error:
        raise ValueError("no factor") from error


@pytest.mark.parametrize(
    ("function", "content"),
    [
        (lambda s: float(np.loadtxt("factor.txt")) * s.s2, None),
        (lambda s: float(np.loadtxt("factor.txt")) * s.s2, "two"),
        (wraps_the_error, None),
        (lambda s: json.loads(Path("factor.txt").read_text()) * s.s2, "{"),
    ],
)
def test_an_error_from_outside_the_data_stops_the_run(tmp_path, monkeypatch, function, content):
    monkeypatch.chdir(tmp_path)
    if content:
        Path("factor.txt").write_text(content)
    with pytest.raises(ridgedist.RunError, match=r"Error.*run the same command again"):
        ridgedist.simulate(study(function), "s.zarr")
    Path("factor.txt").write_text("2")
    results = ridgedist.simulate(study(function), "s.zarr")
    assert (results.replications == 200).all()
    xr.testing.assert_identical(results, ridgedist.simulate(study(function)))


def test_a_function_that_always_failed_is_tried_again(tmp_path, monkeypatch):
    settings = study(lambda s: float(os.getenv("FACTOR")) * s.s2, measures=["beats_baseline"], baseline="mine")
    assert (ridgedist.simulate(settings, tmp_path / "s.zarr").failed.sel(estimator="mine") == 200).all()
    monkeypatch.setenv("FACTOR", "2")
    results = ridgedist.simulate(settings, tmp_path / "s.zarr")
    assert (results.replications == 200).all()
    xr.testing.assert_identical(results, ridgedist.simulate(settings))


def slow(values):
    """It notes each call, and is interrupted in the one that STOP_AT names."""
    if stop_at := os.getenv("STOP_AT"):
        with Path("calls").open("a") as file:
            file.write(".")
        if Path("calls").stat().st_size == int(stop_at):
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.03)
    return values


@pytest.mark.parametrize("function", [lambda x, y: slow(x.T @ y), lambda s: float(s.s2[0]) * slow(1.0)])
def test_ctrl_c_loses_only_the_call_in_progress(tmp_path, monkeypatch, function):
    monkeypatch.chdir(tmp_path)
    settings = study(function, measures=["bias"], grid={"n": 20, "rho": 0.9, "sigma2": 1})
    expected = ridgedist.simulate(settings)
    monkeypatch.setattr(checkpoints, "_CHECKPOINT_SECONDS", 1000)
    monkeypatch.setenv("STOP_AT", "38")
    with pytest.raises(KeyboardInterrupt):
        ridgedist.simulate(settings, "s.zarr", workers=1)
    saved = ridgedist.load("s.zarr").replications.sel(estimator="mine")
    assert saved == 37
    monkeypatch.delenv("STOP_AT")
    xr.testing.assert_identical(ridgedist.simulate(settings, "s.zarr"), expected)


def test_a_function_whose_every_call_is_slow_still_gets_large_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STOP_AT", "150")  # one replication for each call would take 60,000
    results = ridgedist.simulate(
        study(lambda s: slow(s.s2), 20_000, grid={"n": 20, "rho": 0.9, "sigma2": 1}), workers=1
    )
    assert (results.replications == 20_000).all()


def test_each_costly_call_is_saved_before_the_next_begins(tmp_path, monkeypatch):
    def looks(x, y):
        if Path("s.zarr").exists():
            with Path("seen").open("a") as file:
                file.write(f"{ridgedist.load('s.zarr').replications.sel(estimator='mine').sum().item()} ")
        return x[0]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoints, "_CHECKPOINT_SECONDS", 1000)
    monkeypatch.setattr(driver, "_COSTLY_SECONDS", 0)
    monkeypatch.setattr(timings, "_ROWS_TRIAL_SECONDS", 0)
    monkeypatch.setattr(local, "TASK_SECONDS", 1e-9)
    ridgedist.simulate(study(looks, 3), "s.zarr", workers=1)
    assert Path("seen").read_text().split() == list("012345")


@settings(max_examples=25)
@given(st.lists(st.integers(1, 4095), max_size=6), st.sampled_from([NARROW, BATCHED, WIDE, WITH_HISTOGRAM]))
def test_pairwise_summaries_are_right_and_the_same_wherever_they_are_cut(cuts, width):
    def summary(edges):
        stack = []
        for start, stop in (node for pair in pairwise(edges) for node in tree_nodes(*pair)):
            out = np.zeros((1, width))
            summarise_pairwise(values[:, start:stop], 0, start, out)
            push(stack, Span(start, stop, out))
        (whole,) = stack
        return whole.summary[0]

    rng = np.random.default_rng(cuts)
    loss, k = values = np.array([rng.exponential(size=4096), rng.normal(size=4096)])
    loss[rng.random(4096) < 0.1] = np.nan
    whole, kept = summary([0, 4096]), loss[np.isfinite(loss)]
    assert summary([0, *sorted(cuts), 4096]).tolist() == whole.tolist()
    deviations = kept - kept.mean()
    assert_close(whole[[COUNT, MEAN, M2, M3]], [len(kept), kept.mean(), sum(deviations**2), sum(deviations**3)], 1e-9)
    if width == WIDE:
        assert_close(whole[[K_SUM, K_NEGATIVE]], [k[np.isfinite(loss)].sum(), (k < 0).sum()], 1e-9)
    if width in (WIDE, BATCHED):
        assert_close(whole[-64:], np.nansum(loss.reshape(-1, 64), axis=0), 1e-12)
    if width == WITH_HISTOGRAM:
        assert_close(histogram.median(whole[NARROW:])[0], np.median(kept), 0.005)


def test_each_kind_of_summary_of_a_function_is_that_of_its_formula():
    results = ridgedist.simulate(
        study(hkb, 5000, estimators=["OLS", "HKB"], measures=["median_loss", "geometric_mean_loss", "bias"])
    )
    formula, function = (results.sel(estimator=name) for name in ("HKB", "mine"))
    for name in ("mse", "ratio_se", "median_loss", "geometric_mean_loss", "geometric_mean_loss_se", "bias"):
        assert_close(function[name], formula[name], 1e-9)
