"""Join a rerun with what a store holds, never mixing results that mean different things."""

import logging
from itertools import product

from ridgedist.errors import InputError
from ridgedist.estimators.definition import formulas, label
from ridgedist.measures.builtin import LOSS
from ridgedist.results.ledger import Ledger
from ridgedist.results.manifest import Manifest, union

log = logging.getLogger("ridgedist")


def reconcile(old: Manifest, ledger: Ledger, new: Manifest, overwrite: bool) -> tuple[Manifest, Ledger]:
    """The store's next manifest and ledger. Only `overwrite` discards anything, and only what changed."""
    everything = []
    if old.seed != new.seed:
        everything.append(f"seed was {old.seed} and is {new.seed}")
    if old.draws != new.draws:
        everything.append("this ridgedist or NumPy draws other random numbers than the one that wrote it")
    if list(old.grid) != list(new.grid):
        everything.append(f"the grid {'has gained' if 'rho' in new.grid else 'has lost'} rho")
    models = {
        name: _difference(f"models.{name}", old.models[name].settings, entry.settings, "its file's numbers")
        for name, entry in new.models.items()
        if old.models.get(name, entry).fingerprint != entry.fingerprint
    }
    estimators = {
        name: _difference(
            f"estimator {name}",
            formulas(old.estimators[name].definition),
            formulas(entry.definition),
            "its function, or an estimator that it refers to",
        )
        for name, entry in new.estimators.items()
        if old.estimators.get(name, entry).fingerprint != entry.fingerprint
    }
    changes = [*everything, *models.values(), *estimators.values()]
    rebased = "beats_baseline" in old.measures and (old.baseline != new.baseline or new.baseline in estimators)
    if rebased and old.baseline != new.baseline:
        changes.append(f"baseline was {old.baseline} and is {new.baseline}, which changes beats_baseline")
    listed = "; ".join(changes[:8]) + (f"; and {len(changes) - 8} more" if len(changes) > 8 else "")
    if changes and not overwrite:
        raise InputError(
            f"it holds results of another experiment: {listed}. "
            "Give another --out to keep them, or --overwrite to recompute what changed"
        )
    if changes:
        log.warning("Recomputing what changed: %s.", listed)
    if everything:
        return new, Ledger()
    if changes:
        ledger.discard(lambda cell, measure: cell[0] in models or (rebased and measure == "beats_baseline"), estimators)
    return union(old, new), ledger


def keep_only(asked: Manifest, ledger: Ledger) -> None:
    """Forget the cells, measures and estimators that the manifest does not have."""
    cells = set(product(asked.models, *asked.grid.values()))
    others = {name for _, _, accumulator in ledger for name in accumulator.estimators} - asked.estimators.keys()
    ledger.discard(lambda cell, measure: cell not in cells or measure not in (LOSS, *asked.measures), others)


def _difference(name: str, old: dict, new: dict, otherwise: str) -> str:
    def show(table: dict, key: str) -> str:
        return label(table[key])[:80] if key in table else "not given"

    keys = [key for key in old | new if old.get(key) != new.get(key)]
    described = ", ".join(f"{key} was {show(old, key)} and is {show(new, key)}" for key in keys)
    return f"in {name}, {described or otherwise + ' changed'}"
