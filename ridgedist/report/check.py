"""What `ridgedist check` says of a study: its size, its time and the audit of its estimators."""

import os
from dataclasses import dataclass

from dask.system import cpu_count

from ridgedist.estimators.audit import audit_estimators
from ridgedist.estimators.findings import Audit, Finding, html_table, listed
from ridgedist.execution.estimate import estimate
from ridgedist.execution.progress import duration
from ridgedist.experiment.load import Experiment, Source
from ridgedist.kernels.layout import LANES
from ridgedist.measures.builtin import LOSS
from ridgedist.report import escape
from ridgedist.simulation.analysis import Analysis
from ridgedist.wording import counted

_LONGEST_TRIAL = 0.05  # guessed seconds for the fewest replications that can be run. The guess is low for a large p


@dataclass(frozen=True, repr=False)
class Check:
    """Print it, show it in a notebook, or go through its `findings`."""

    name: str
    scope: dict[str, list[str]]  # its cells, models, estimators and so on, by heading
    seconds: float  # on one core
    audit: Audit

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.audit.findings

    def __repr__(self) -> str:
        scope = [listed(list(map(escape.plain, items)), f"{heading:<14}") for heading, items in self.scope.items()]
        audit = map(escape.plain, str(self.audit).split("\n"))
        return "\n".join([f"{escape.plain(self.name)} is valid.", *scope, "", *audit])

    def _repr_html_(self) -> str:
        return html_table(f"{self.name} is valid.", self.scope) + self.audit._repr_html_()


def check(experiment: Source, replications: int | None = None) -> Check:
    """Validate a study, estimate its time and audit its estimators. Nothing is stored.

    Args:
        experiment: the path of a TOML file, a dict with the same keys, or an Experiment.
        replications: in place of the experiment's own.
    """
    study = Experiment.load(experiment, replications)
    name = os.fspath(experiment) if isinstance(experiment, str | os.PathLike) else "The study"
    seconds, is_timed = _seconds(study)
    scope = _scope(study) | {"Time": _time(study, seconds, is_timed)}
    shapes = [(design.rows, design.p) for design, _ in study.designs]
    return Check(name, scope, seconds, audit_estimators(study.estimators, shapes))


def _scope(study: Experiment) -> dict[str, list[str]]:
    factors = [counted(len(study.models), "model"), *(f"{len(values)} {key}" for key, values in study.grid.items())]
    count = f"{study.replications:,} in each cell"
    if study.precision:
        count = f"until a precision of {study.precision:g} is reached, and at most {count}"
    first, *others = (each.name for each in study.estimators)
    return {
        "Cells": [f"{study.cells:,} ({' x '.join(factors)})"],
        "Models": list(study.models),
        "Estimators": [f"{len(study.estimators):,}: {first}", *others],
        "Baseline": [study.baseline],
        "Measures": ["mse", *study.measures],
        "Replications": [count],
    }


def _seconds(study: Experiment) -> tuple[float, bool]:
    """The CPU time, and whether a trial gave it. Where even the shortest trial is slow, it is a guess."""
    baseline = next(each for each in study.estimators if each.name == study.baseline)
    analysis = Analysis(tuple(study.estimators), tuple(map(study.measure, (LOSS, *study.measures))), baseline)
    each = [analysis.guess_seconds(design, len(cells), study.replications) for design, cells in study.designs]
    if LANES * max(each) > _LONGEST_TRIAL:
        return sum(each) * study.replications, False
    return max(estimate(study), 0.1), True


def _time(study: Experiment, seconds: float, is_timed: bool) -> list[str]:
    about = "about" if is_timed else "very roughly"
    parts = [f"{'up to ' if study.precision else ''}{about} {duration(seconds)} on one core"]
    if not is_timed:
        parts.append("from its size alone (`run --dry-run` times a trial)")
    elif (cores := cpu_count()) > 1 and seconds > 2:
        parts.append(f"or {duration(seconds / cores)} if {cores} cores share it evenly")
    return parts
