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
    """One copy of `table` for each combination of the values in `lists`, named like `ridge(k=1)`."""
    if math.prod(map(len, lists.values())) > limit:
        raise InputError(f"its lists make more than {limit:,} combinations, which is the limit")
    for key, values in lists.items():
        if not values or len(set(map(label, values))) < len(values):
            raise InputError(f"{key}: the list must not be empty, nor repeat a value")
    copies = {}
    for combination in product(*lists.values()):
        chosen = dict(zip(lists, combination, strict=True))
        suffix = ", ".join(f"{key}={label(value)}" for key, value in chosen.items())
        copies[f"{name}({suffix})" if chosen else name] = {**table, **chosen}
    return copies
