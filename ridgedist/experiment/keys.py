"""Read TOML files and check their values, with messages that name the key."""

import math
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from ridgedist.errors import InputError, unknown
from ridgedist.usercode.loading import name_of

MAX_BYTES = 20_000_000
MAX_NESTING = 8

Record = TypeVar("Record", bound=msgspec.Struct)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"the file is over {MAX_BYTES // 10**6} MB, which is the limit")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}. `ridgedist init` writes one to start from") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text. Save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"lists and tables may be nested {MAX_NESTING} deep at most") from None
    except ValueError as error:
        raise InputError(f"this is not valid TOML: {error}") from None


def plain(value: Any, depth: int = 0) -> Any:
    """A value from Python as TOML would give it: arrays, Series, NumPy's numbers, tuples and ranges are converted."""
    if depth > MAX_NESTING:
        raise InputError(f"lists and tables may be nested {MAX_NESTING} deep at most")
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return [plain(item, depth + 1) for item in value]
    return str(value) if isinstance(value, Path) else value


def table(value: Any, keys: Iterable[str] | None = None) -> dict[str, Any]:
    """`value`, which must be a table with none but these keys."""
    if not isinstance(value, dict):
        raise InputError(f"expected a table, not {_short(value)}")
    for key in value:
        if keys is not None and key not in keys:
            raise unknown("key", key, keys)
    return value


def convert(value: Any, kind: Any, wanted: str) -> Any:
    """`value` as the type `kind`, which `wanted` describes. 1e4 is a whole number; nan and inf are no numbers."""
    try:
        return msgspec.convert(_whole(value), kind)
    except msgspec.ValidationError:
        raise InputError(f"expected {wanted}, not {_short(value)}") from None


def record(value: Any, kind: type[Record]) -> Record:
    """A table as a record with the same keys."""
    try:
        return msgspec.convert(_whole(table(value, kind.__struct_fields__)), kind, dec_hook=_loaded)
    except msgspec.ValidationError as error:
        text, _, key = str(error).partition(" - at `$.")
        if "Expected `array`" in text and key.endswith("]`"):
            text = "expected a list of rows, such as [[1, 2], [3, 4]]"
        elif "got `object`" in text:
            text = "{each = [..]} goes around the whole table, as in {each = [{..}, {..}]}"
        text = text.replace("`float`", "a number").replace("`array`", "a list").replace("`str`", "text")
        raise InputError(f"{key.rstrip('`')}: {text}" if key else text) from None


def _loaded(kind: type, value: Any) -> Any:
    """A user's function, which has been loaded beforehand."""
    return value


def tagged(value: Any, kinds: Sequence[Any], example: str) -> tuple[dict[str, Any], Any]:
    """The other keys of a table, and the record that its `kind` names. A bare name is a table with no other keys."""
    keys = {"kind": value} if isinstance(value, str) else dict(table(value))
    if isinstance(value, str) and set(value) & set("(."):
        raise InputError(f"{value!r} is no kind's name. Write a table, such as {{kind = {example}}}")
    by_name = {kind.__struct_config__.tag: kind for kind in kinds}
    if "kind" not in keys:
        raise InputError(f"kind is missing. Choose from: {', '.join(by_name)}")
    return keys, by_name[choice(keys.pop("kind"), by_name)]


def with_names(value: Any) -> Any:
    """A table that can be stored: each function in it is replaced by its name."""
    if isinstance(value, dict):
        return {key: with_names(item) for key, item in value.items()}
    return name_of(value) if callable(value) else value


def choice(value: Any, options: Iterable[str]) -> str:
    """One of `options`, in any letter case."""
    if not isinstance(value, str) or value.strip().lower() not in options:
        raise unknown("value", value, options)
    return value.strip().lower()


def _whole(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"expected finite numbers, not {value}")
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
