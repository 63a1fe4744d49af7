"""Fast, reproducible Monte Carlo studies of ridge estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ridgedist.errors import InputError, RunError

if TYPE_CHECKING:
    from ridgedist.execution.simulate import simulate as simulate
    from ridgedist.experiment.load import Experiment as Experiment
    from ridgedist.fitting.fit import fit as fit
    from ridgedist.fitting.regressor import RidgeClassifier as RidgeClassifier
    from ridgedist.fitting.regressor import RidgeRegressor as RidgeRegressor
    from ridgedist.report.check import check as check
    from ridgedist.results.store import load as load
    from ridgedist.simulation.replay import replay as replay
    from ridgedist.worstcase.run import worst_case as worst_case

__version__ = "0.2.0"

# Imported on first use, because a short run is mostly start-up.
_HOMES = {
    "Experiment": "experiment.load",
    "RidgeClassifier": "fitting.regressor",
    "RidgeRegressor": "fitting.regressor",
    "check": "report.check",
    "fit": "fitting.fit",
    "load": "results.store",
    "replay": "simulation.replay",
    "simulate": "execution.simulate",
    "worst_case": "worstcase.run",
}
_MODULES = ("report", "risk")

__all__ = ["Experiment", "InputError", "RunError", "check", "fit", "load", "replay", "simulate", "worst_case"]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"ridgedist.{name}")
    if name in _HOMES:
        return getattr(import_module(f"ridgedist.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'ridgedist' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_MODULES})
