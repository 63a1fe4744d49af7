"""Damage a store at random, and check what is read and kept. `python -m tests.durability.damage` runs 200 trials."""

import json
import logging
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import ridgedist
from ridgedist import report
from ridgedist.results.status import status
from tests.assertions import assert_close_results

STUDY = {
    "replications": 300,
    "estimators": ["OLS", "HKB", "LW"],
    "measures": ["bias"],
    "grid": {"n": [10, 20], "rho": 0.9, "sigma2": [1, 4]},
    "models": {"a": {"p": 3}, "b": {"p": 2}},
}
VERDICTS = ["heavy_tail", "tied_with_best"]


def format_1(path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "results" / "format-1.zip") as archive:
        archive.extractall(path)
    return path


def spoil(store, random):
    """Cut one file short or flip one of its bits. Half the time it is the journal, which is most of a large store."""
    files = sorted(path for path in store.rglob("*") if path.is_file())
    file = store / "state" / "journal" if random.random() < 0.5 else files[random.integers(len(files))]
    data = bytearray(file.read_bytes())
    place = random.integers(len(data))
    if random.random() < 0.5:
        del data[place:]
    else:
        data[place] ^= 1 << random.integers(8)
    file.write_bytes(data)
    return file.relative_to(store).as_posix()


class Warnings(logging.Handler):
    def __enter__(self):
        self.text = ""
        logging.getLogger("ridgedist").addHandler(self)
        return self

    def __exit__(self, *_):
        logging.getLogger("ridgedist").removeHandler(self)

    def emit(self, record):
        self.text += record.getMessage() + "\n"


def assert_same(results, truth, but=()):
    names = [name for name in truth.data_vars if name not in but]
    assert_close_results(results[names].reset_coords(drop=True), truth[names].reset_coords(drop=True), rtol=1e-9)


def trial(sound, store, seed):
    """Whether the damage was named. It fails if a number is wrong or a result is lost."""
    truth = ridgedist.load(sound)
    # The arrays of format 1 have the verdicts of their day, and those are all that is left of a lost summary.
    unsure = [] if (sound / "state" / "checksums").exists() else VERDICTS
    shutil.rmtree(store, ignore_errors=True)
    shutil.copytree(sound, store)
    file = spoil(store, np.random.default_rng(seed))
    with Warnings() as said:
        assert_same(ridgedist.load(store), truth, unsure if file == "state/journal" else [])
    is_named = "damaged" in said.text and (file in said.text or f" {file.partition('/')[0]}." in said.text)
    assert is_named == ("damaged" in status(store)), (file, said.text)
    if not (unsure and file == "state/journal"):
        assert report.table(store) == report.table(truth)

    whole = json.loads(truth.experiment)
    whole["models"] = {name: model for name, model in whole["models"].items() if model["redraw"]}
    first = next(iter(whole["models"]))
    part = whole | {"models": {first: whole["models"][first]}, "estimators": ["OLS"], "define": {}, "measures": []}
    for study in (part, whole):
        try:
            ridgedist.simulate(study, store, workers=1)
        except ridgedist.InputError as error:
            assert unsure and "no longer describes" in str(error)
        results = ridgedist.load(store)
        assert results.complete
        names = [name for name in truth.data_vars if name not in [*unsure, "ratio_se", "tied_with_best"]]
        assert_close_results(results[names].reset_coords(drop=True), truth[names].reset_coords(drop=True), rtol=1e-5)
    if not unsure:
        with Warnings() as said:
            assert_same(ridgedist.load(store), truth)
        assert not said.text
    return file, is_named


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logging.getLogger("ridgedist").addHandler(logging.NullHandler())
        ridgedist.simulate(STUDY, folder / "new.zarr")
        stores = folder / "new.zarr", format_1(folder / "old.zarr")
        count = int(sys.argv[1]) if sys.argv[1:] else 200
        for seed in range(count):
            file, is_named = trial(stores[seed % 2], folder / "s.zarr", seed)
            if not is_named:
                print(f"Trial {seed}: the damage to {file} of {stores[seed % 2].name} was not named.", flush=True)
        print(f"{count} trials gave no wrong number and lost no result.")
