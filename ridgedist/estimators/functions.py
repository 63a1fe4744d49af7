"""Users' own estimators that are Python functions, or scikit-learn regressors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from ridgedist.errors import InputError, unknown
from ridgedist.estimators.regressors import as_function
from ridgedist.formula.tree import Axis, Node
from ridgedist.spectrum import NAMES, Spectrum
from ridgedist.usercode import loading

RETURNS = ("k", "shrink", "coefficients")
SEEN = {each.name: NAMES[each.name] for each in fields(Spectrum)}


@dataclass(frozen=True)
class Function:
    """A user's function of a Spectrum, or of one (X, y) if it `takes_rows`."""

    name: str
    fingerprint: str
    takes_rows: bool
    returns: str  # one of RETURNS
    pickled: bytes = field(compare=False, repr=False)  # by value, with all of the user's code that it needs

    @property
    def node(self) -> Node:
        """What it returns, with coefficients in the eigenbasis. The arguments say what must be at hand."""
        needs = () if self.takes_rows else tuple(SEEN.values())
        return Node("call", self.fingerprint, needs, Axis.NONE if self.returns == "k" else Axis.EIGEN)

    def load(self) -> Callable[..., Any]:
        return loading.unpickle(self.pickled)


def load_function(
    given: Any, returns: str | None, folder: Path, arguments: Mapping[str, Any] | None = None
) -> Function:
    """Take a callable, a regressor, "file.py:name" (relative to `folder`) or "module:name" as it stands now."""
    if returns is not None and returns not in RETURNS:
        raise unknown("value of returns", returns, RETURNS)
    loaded = loading.load(given, folder, partial(as_function, arguments=arguments or {}))
    name, parameters = loaded.name, loaded.parameters or ()
    if len(parameters) not in (1, 2):
        raise InputError(
            f"{name} must be a function of one argument (the spectrum) or of two (X and y). "
            "Give any further ones a default"
        )
    takes_rows = len(parameters) == 2
    if takes_rows and (seen := [each for each in parameters if each in SEEN]):
        raise InputError(
            f"{name} has two arguments, so it would be given X and y, and not {seen[0]}. "
            f"Take one argument s, and use s.{seen[0]}"
        )
    returns = returns or ("coefficients" if takes_rows else "k")
    return Function(name, f"{loaded.digest} {returns}", takes_rows, returns, loaded.pickled)
