"""Which shortcut a design takes."""

from functools import lru_cache

from ridgedist.models.design import Design
from ridgedist.shortcuts.fixed import Fixed
from ridgedist.shortcuts.sample import Shortcut
from ridgedist.shortcuts.streamed import Streamed
from ridgedist.shortcuts.wishart import Wishart

SHORTCUTS: tuple[type[Shortcut], ...] = (Fixed, Wishart, Streamed)  # the fastest first


def has_shortcut(design: Design) -> bool:
    return any(kind.applies(design) for kind in SHORTCUTS)


@lru_cache(maxsize=4)
def shortcut_for(design: Design) -> Shortcut | None:
    """None where the rows must be drawn and then fitted."""
    return next((kind(design) for kind in SHORTCUTS if kind.applies(design)), None)
