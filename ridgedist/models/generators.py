"""Users' functions that draw X, errors or y. Each takes a generator first, and then what it names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ridgedist.errors import InputError
from ridgedist.usercode.faults import failure, stop_if_outside_the_data
from ridgedist.usercode.loading import UserFunction

_SYNONYMS = {"size": "n", "x": "X", "phi": "sigma2", "dispersion": "sigma2", "mean": "mu"}


def arguments(function: UserFunction, offered: Sequence[str]) -> list[str]:
    """Which of the offered values it takes after the generator: by their names, or else in this order."""
    names = [_SYNONYMS.get(name, name) for name in (function.parameters or ())[1:]]
    if not function.parameters or len(names) > len(offered):
        raise InputError(
            f"{function.name} must take a random generator, and then any of {', '.join(offered)}. "
            "Give further arguments a default"
        )
    unnamed = (name for name in offered if name not in names)
    return [name if name in offered else next(unnamed) for name in names]


def generate(
    function: UserFunction, rng: np.random.Generator, shape: tuple[int, ...], offered: dict[str, Any]
) -> np.ndarray:
    """One call's result, checked. A failure stops the run, since data that are left out would bias every estimator."""
    values = [offered[name] for name in arguments(function, list(offered))]
    run = function.load()
    try:
        drawn = np.asarray(run(rng, *values), dtype=float)
    except (Exception, SystemExit) as error:
        stop_if_outside_the_data(function.name, error)
        raise InputError(f"{function.name} could not draw: {failure(error)}") from None
    if drawn.shape != shape and not (shape[1:] == (1,) and drawn.shape == shape[:1]):
        raise InputError(f"{function.name} must return an array of shape {shape}, but returned {drawn.shape}")
    if not np.isfinite(drawn).all():
        raise InputError(f"{function.name} returned a value that is not finite")
    return drawn.reshape(shape)
