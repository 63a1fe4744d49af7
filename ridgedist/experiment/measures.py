"""The keys `measures`, `test` and `[measure.NAME]`."""

import re
from typing import Any

from ridgedist.errors import InputError, at
from ridgedist.experiment.keys import choice, convert, table
from ridgedist.experiment.models import DEFAULTS
from ridgedist.measures.builtin import ASKED_AS, MEASURES
from ridgedist.measures.intervals import TRUE_ZERO
from ridgedist.measures.own import OwnMeasure, define_measure
from ridgedist.measures.variables import CELL, ESTIMATOR_LABELS, LONG_NAMES, setting_coordinate

MAX_OWN_MEASURES = 100

MEASURE_NAME = re.compile(r"[a-z][a-z0-9_]{0,59}")  # it also names a folder of the store
LABELS = {*CELL, *ESTIMATOR_LABELS, *map(setting_coordinate, DEFAULTS), "coefficient"}  # the results' coordinates
_TAKEN = {*LONG_NAMES, *MEASURES, *LABELS, "best", "ridgedist"}  # the last two are a CSV column and a store's folder


def resolve_own_measures(written: Any) -> dict[str, OwnMeasure]:
    with at("measure"):
        if isinstance(written, list | str):
            raise InputError("this key is for [measure.NAME] tables. To list built-in measures, write measures")
        if len(table(written)) > MAX_OWN_MEASURES:
            raise InputError(f"a study may define {MAX_OWN_MEASURES} measures at most")
    found: dict[str, OwnMeasure] = {}
    for name, keys in written.items():
        with at(f"measure.{name}"):
            _check_name(name)
            keys = table({"formula": keys} if isinstance(keys, str) else keys, ("formula", "about"))
            if "formula" not in keys:
                raise InputError('it needs a formula, such as formula = "sum(abs(error))"')
            with at("about"):
                about = convert(keys.get("about", ""), str, "text in quotes")
            with at("formula"):
                found[name] = define_measure(convert(keys["formula"], str, "a formula in quotes"), about)
    return found


def _check_name(name: str) -> None:
    if not MEASURE_NAME.fullmatch(name):
        raise InputError("a measure's name is up to 60 small letters, digits and _, and begins with a letter")
    if name.endswith("_se"):
        raise InputError("names that end in _se are kept for standard errors. Choose another")
    if name in _TAKEN:
        raise InputError("the results already use this name. Choose another")


def resolve_measures(asked: list[str] | str, own: dict[str, OwnMeasure]) -> set[str]:
    """The measures to compute. The user's own are among them whether or not they are listed."""
    known = ASKED_AS | {name: name for name in own}
    with at("measures"):
        measures = {known[choice(name, known)] for name in ([asked] if isinstance(asked, str) else asked)}
    if "rejection_rate" in measures:
        measures.add(TRUE_ZERO)
    return measures | own.keys()
