"""Estimators, definitions and restrictions as they are typed on a command line."""

import json
import re
import sys
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ridgedist.errors import InputError, at
from ridgedist.experiment.keys import read_toml, table
from ridgedist.experiment.models import DEFAULTS
from ridgedist.fitting.regression import Convention


def names(texts: Sequence[str], whole: Container[str] = ()) -> list[str]:
    """Split at commas, but not in brackets, as in `own(k=1, d=2)`, nor a text that is in `whole`."""
    parts = ([text] if text in whole else re.split(r",(?![^(]*\))", text) for text in texts)
    return [name.strip() for part in parts for name in part if name.strip()]


def value(text: str | None) -> Any:
    """A number or a list of numbers where the text is one, and otherwise the text."""
    for written in (text, f"[{text}]") if text else ():
        with suppress(ValueError, RecursionError):
            return json.loads(re.sub(r"(?<!\d)\.(?=\d)", "0.", written))
    return text


def definitions(texts: Sequence[str]) -> dict[str, dict[str, Any]]:
    """`NAME=FORMULA` gives a k, and `NAME.KEY=VALUE` any other key of a definition. A study gives all of its own."""
    tables: dict[str, dict[str, Any]] = {}
    for text in texts:
        if _is_study(text):
            tables |= _study_definitions(Path(text))
            continue
        if not (match := re.fullmatch(r"\s*([\w-]+)(?:\.(\w+))?\s*=\s*(.+)", text, re.DOTALL)):
            raise InputError(f"--define: expected NAME=FORMULA, such as 'mine=2*HKB', not {text!r}")
        name, key, keys = match[1], match[2] or "k", tables.setdefault(match[1], {})
        if key in keys:
            raise InputError(f"--define: the {key} of {name} is given twice. Use another name")
        keys[key] = value(match[3].strip())
        if isinstance(keys[key], list) and not match[3].startswith("["):
            raise InputError(f"--define: in {text!r}, put a list in [brackets], or use a decimal point")
    return tables


def _study_definitions(path: Path) -> dict[str, dict[str, Any]]:
    with at(path):
        study = read_toml(path)
        if not (written := table(study.get("define", {}))) and "fits" not in study:
            raise InputError("it has no [define.NAME] or [fits.NAME] table")
    return {
        name: with_paths(keys if isinstance(keys, dict) else {"k": keys}, path.parent) for name, keys in written.items()
    }


def base_fits(texts: Sequence[str]) -> dict[str, Any]:
    """The `[fits.NAME]` tables of the studies among the definitions."""
    tables: dict[str, Any] = {}
    for path in map(Path, filter(_is_study, texts)):
        with at(path), at("fits"):
            tables |= {
                name: with_paths(keys, path.parent) for name, keys in table(read_toml(path).get("fits", {})).items()
            }
    return tables


def family(text: str) -> tuple[str | dict[str, Any], str | None]:
    """A family's name, or the family and the link in a TOML file: its `[family]`, or that of a study's models."""
    if not _is_study(text):
        return text, None
    path = Path(text)
    with at(path):
        study = read_toml(path)
        holders = [study] if "family" in study else map(table, table(study.get("models", {})).values())
        found = [(each["family"], each.get("link")) for each in holders if "family" in each]
        if not found or any(each != found[0] for each in found):
            raise InputError("it must have a [family] table, or models that all have the same family and link")
    return with_paths(found[0][0], path.parent), found[0][1]


def with_paths(keys: Any, folder: Path) -> Any:
    """A table whose Python files are named from `folder`, so that it can be used from any other."""
    if not isinstance(keys, dict):
        return keys
    files = {key: keys[key] for key in ("function", "draw") if isinstance(keys.get(key), str) and ".py:" in keys[key]}
    return keys | {key: str(folder / file) for key, file in files.items()}


def convention_notes(texts: Sequence[str], convention: Convention) -> list[str]:
    """Remarks on each study among the definitions whose models give k another meaning than the fit does."""
    notes = []
    family = convention.family.name if convention.family else "normal"
    for path in filter(_is_study, texts):
        with at(path):
            models = [table(model) for model in table(read_toml(Path(path)).get("models", {})).values()]
        families = [each or "normal" for each in _values(models, "family")]
        named = [each.get("name", "its own") if isinstance(each, dict) else each for each in families]
        is_shared = family in map(_setting, named) or (convention.family and "its own" in named)
        if families and not is_shared:
            option = path if isinstance(families[0], dict) else named[0]
            notes.append(
                f"{path} has family = {_either(named)}, and this fit has {family}: --define takes only its rules and "
                f"base fits. For that family, give --family {option}."
            )
        differences = []
        for key in ("scale", "intercept", "df"):
            ours, theirs = _setting(getattr(convention, key)), _values(models, key)
            if theirs and ours not in map(_setting, theirs):
                differences.append(f"{key} = {_either(theirs)} where this fit has {ours}")
        if differences:
            notes.append(
                f"{path} has {', and '.join(differences)}, so the same rule gives another k here. "
                "--scale, --no-intercept and --df set the fit's scaling."
            )
    return notes


def _values(models: Sequence[Mapping[str, Any]], key: str) -> list[Any]:
    """Every value that a key takes in these models."""
    values: list[Any] = []
    for model in models:
        given = model.get(key, DEFAULTS[key])
        is_varied = isinstance(given, dict) and isinstance(given.get("each"), list)
        values += given["each"] if is_varied else [given]
    return values


def _either(values: Sequence[Any]) -> str:
    return " or ".join(dict.fromkeys(each if each == "its own" else _setting(each) for each in values))


def _setting(given: Any) -> str:
    return "unbiased" if given is None else "".join(str(given).lower().split())


def _is_study(text: str) -> bool:
    return "=" not in text and text.lower().endswith(".toml")


def row_numbers(texts: Sequence[str]) -> Container[int] | None:
    """Rows such as `2-30,35`. A range with no end runs to the end of the file."""
    ranges = []
    for part in names(texts):
        if not (match := re.fullmatch(r"(\d{1,12})(\s*-\s*(\d{1,12})?)?", part)):
            raise InputError(f"--rows: expected the file's row numbers, as in 2-30,35, not {part!r}")
        ranges.append(range(int(match[1]), int(match[3] or (sys.maxsize if match[2] else match[1])) + 1))
    return _Ranges(ranges) if ranges else None


@dataclass(frozen=True)
class _Ranges:
    ranges: list[range]

    def __contains__(self, row: object) -> bool:
        return any(row in each for each in self.ranges)


def restriction(texts: Sequence[str]) -> dict[str, list] | None:
    """Each text is a row of R and its r, as in `1,-1,0=0`."""
    rows, targets = [], []
    for text in texts:
        row, _, target = text.partition("=")
        try:
            rows.append([float(number) for number in row.replace(",", " ").split()])
            targets.append(float(target))
        except ValueError:
            raise InputError(f"--restrict: expected a row of R, = and a value, as in 1,-1,0=0, not {text!r}") from None
    return {"R": rows, "r": targets} if rows else None
