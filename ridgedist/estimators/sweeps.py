"""Lists of values that make one estimator, or one model, for each combination."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from ridgedist.errors import InputError
from ridgedist.usercode.loading import name_of


def label(value: Any) -> str:
    """A swept value as it stands in a name."""
    if isinstance(value, bool):
        return str(value).lower()
    if callable(value):
        return name_of(value)
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}={label(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(label, value))}]" if isinstance(value, list | tuple) else str(value)


def sweep(name: str, table: Mapping[str, Any], lists: Mapping[str, list], limit: int) -> dict[str, dict]:
    """One copy of `table` for each combination of the values in `lists`, named like `ridge(k=1)`.

    A key of the table that is written as `{each = [..], labels = [..]}` is swept too, and its values go by the labels.
    """
    swept = {key: value for key, value in table.items() if isinstance(value, Mapping) and "each" in value}
    options = {
        key: _by_label(key, swept.get(key) or {"each": lists[key]}) for key in table if key in lists or key in swept
    }
    if math.prod(map(len, options.values())) > limit:
        raise InputError(f"its lists make more than {limit:,} combinations, which is the limit")
    copies = {}
    for combination in product(*options.values()):
        chosen = dict(zip(options, combination, strict=True))
        suffix = ", ".join(f"{key}={text}" for key, text in chosen.items())
        values = {key: options[key][text] for key, text in chosen.items()}
        copies[f"{name}({suffix})" if chosen else name] = {**table, **values}
    return copies


def _by_label(key: str, written: Mapping[str, Any]) -> dict[str, Any]:
    values = written["each"]
    if not isinstance(values, list) or written.keys() - {"each", "labels"}:
        raise InputError(f'{key}: write it like {{each = [4, 8], labels = ["small", "large"]}}')
    own = list(map(label, values))
    if not values or len(set(own)) < len(values):
        raise InputError(f"{key}: the list must not be empty, nor repeat a value")
    if "labels" not in written:
        return dict(zip(own, values, strict=True))
    labels = written["labels"]
    are_text = isinstance(labels, list) and all(isinstance(text, str) and text.strip() for text in labels)
    if not are_text or not len(values) == len(labels) == len(set(labels)):
        raise InputError(f"{key}: labels: give {len(values)} different names in quotes, one for each value")
    if any("," in text for text in labels):
        raise InputError(f"{key}: labels: a comma divides the parts of a name, so a label cannot have one")
    return dict(zip(labels, values, strict=True))
