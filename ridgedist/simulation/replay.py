"""The data behind any one replication."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from ridgedist.errors import InputError, unknown
from ridgedist.experiment.load import MAX_REPLICATIONS, Experiment, Source
from ridgedist.shortcuts.sample import Wanted
from ridgedist.simulation.draws import Draws


class Replay(NamedTuple):
    """X (n, p) after `scale` and `x_scale`, y (n) and the true beta (p). Rows are in the order of u."""

    X: np.ndarray
    y: np.ndarray
    beta: np.ndarray


def replay(
    experiment: Source,
    replication: int = 0,
    *,
    model: str | None = None,
    n: int | None = None,
    rho: float | None = None,
    sigma2: float | None = None,
) -> Replay:
    """Data on which a plain calculation gives one replication's k and loss. Replications count from 0.

    The keywords choose the cell. One may be left out where the experiment has a single value for it.
    """
    study = Experiment.load(experiment)
    if not isinstance(replication, Integral) or not 0 <= replication < MAX_REPLICATIONS:
        raise InputError(f"replication: expected a whole number, 0 or more, not {replication!r}")
    factors = {"model": tuple(study.models), **study.grid}
    chosen = {"model": model, "n": n, "rho": rho, "sigma2": sigma2}
    for key, value in chosen.items():
        values = factors.get(key, ())
        if value is None and len(values) > 1:
            raise InputError(f"say which {key} to replay: {', '.join(map(str, values[:20]))}")
        if value is not None and value not in values:
            raise unknown(key, value, map(str, values)) if values else InputError(f"the grid has no {key}")
    wanted = tuple(values[0] if chosen[key] is None else chosen[key] for key, values in factors.items())
    design, cell = next((design, each) for design, cells in study.designs for each in cells if each.key == wanted)
    number, place = divmod(int(replication), design.block)
    draws = Draws(design, number, place + 1, Wanted(vectors=True))
    (drawn,) = draws.data([cell], slice(place, place + 1))
    return Replay(drawn.x[0].copy(), drawn.y[0].copy(), drawn.beta[:, 0].copy())
