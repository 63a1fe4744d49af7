"""Tables, plots and the HTML report, from a store, a Dataset of results or any slice of one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ridgedist.report.page.html import html as html
    from ridgedist.report.plots.plot import plot as plot
    from ridgedist.report.published.compare import compare as compare
    from ridgedist.report.ranks import ranking as ranking
    from ridgedist.report.summary import findings as findings
    from ridgedist.report.tables.table import table as table

# Imported on first use, so that a table never waits for matplotlib.
_HOMES = {
    "compare": "published.compare",
    "findings": "summary",
    "html": "page.html",
    "plot": "plots.plot",
    "ranking": "ranks",
    "table": "tables.table",
}

__all__ = ["compare", "findings", "html", "plot", "ranking", "table"]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
