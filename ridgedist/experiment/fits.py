"""Check the `[fits.NAME]` tables, and make each a base fit."""

from pathlib import Path
from typing import Any

from ridgedist.errors import InputError, at
from ridgedist.experiment.keys import record, table, tagged
from ridgedist.fits import kinds
from ridgedist.fits.kinds import BaseFit
from ridgedist.usercode.loading import UserFunction, load

MAX_FITS = 1000


def resolve_fits(tables: Any, folder: Path = Path()) -> dict[str, BaseFit]:
    """By name: the user's own, and the kinds that need no table."""
    fits: dict[str, BaseFit] = {
        str(kind.__struct_config__.tag): kind()
        for kind in kinds.KINDS
        if len(kind.__struct_defaults__) == len(kind.__struct_fields__)
    }
    with at("fits"):
        if len(table(tables)) > MAX_FITS:
            raise InputError(f"there may be {MAX_FITS:,} at most")
    for name, written in tables.items():
        with at(f"fits.{name}"):
            if not name.strip() or "@" in name:
                raise InputError("a fit's name cannot be empty, or have @ in it")
            fits[name] = _resolve(name, written, folder)
    return fits


def _resolve(name: str, written: Any, folder: Path) -> BaseFit:
    if callable(written):
        written = {"function": written}
    if isinstance(written, dict) and "kind" not in written and "function" in written:
        written = {"kind": "function"} | written
    elif isinstance(written, dict) and "kind" not in written:
        names = [str(kind.__struct_config__.tag) for kind in kinds.KINDS]
        if name in names:
            written = {"kind": name} | written
    keys, kind = tagged(written, kinds.KINDS, example='"huber", c = 2')
    if "function" in keys:
        with at("function"):
            keys["function"] = _function(keys["function"], folder)
    return record(keys, kind)


def _function(given: Any, folder: Path) -> UserFunction:
    function = load(given, folder)
    if len(function.parameters or ()) != 2:
        raise InputError(f"{function.name} must be a function of X and y. Give any further arguments a default")
    return function
