"""Which shortcut a design takes."""

from functools import lru_cache

from ridgedist.models.design import Design
from ridgedist.shortcuts.fixed import Fixed
from ridgedist.shortcuts.sample import Shortcut
from ridgedist.shortcuts.spiked import Spiked
from ridgedist.shortcuts.streamed import Streamed
from ridgedist.shortcuts.wide_rows import WideFixed, WideRows
from ridgedist.shortcuts.wishart import Wishart

# The first that applies is taken. Every wide design has one of the first three.
SHORTCUTS: tuple[type[Shortcut], ...] = (Spiked, WideRows, WideFixed, Fixed, Wishart, Streamed)


def has_shortcut(design: Design) -> bool:
    return any(kind.applies(design) for kind in SHORTCUTS)


@lru_cache(maxsize=4)
def shortcut_for(design: Design) -> Shortcut | None:
    """None where the rows must be drawn and then fitted."""
    return next((kind(design) for kind in SHORTCUTS if kind.applies(design)), None)
