"""All the blocks of a measure as one LaTeX table that runs over pages."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ridgedist.report import escape
from ridgedist.report.tables.grid import Grid
from ridgedist.report.tables.latex import LATEX_ROWS, LATEX_WIDTH, latex_parts, latex_sizes
from ridgedist.report.tables.render import panel, panel_starts, row_groups, stacked_errors


def long_table(grids: Sequence[Grid], width: int | None = None, label: str = "") -> str:
    """A block that fits a page stays on one, and a longer one breaks between its groups.

    Columns that do not fit the line follow as further parts, under the same table number.
    """
    runs = (list(run) for _, run in groupby(grids, lambda grid: grid.header))
    parts = [part for run in runs for part in _fitted(run, width or LATEX_WIDTH)]
    title, notes = escape.latex(grids[0].title), " ".join(map(escape.latex, grids[-1].notes))
    lines = [r"% Needs \usepackage{booktabs,longtable}", r"\begingroup\footnotesize\setlength{\LTcapwidth}{\linewidth}"]
    for i, part in enumerate(parts):
        continued = rf"\caption[]{{{title} (continued)}}"
        caption = continued if i else rf"\caption{{{title}}}" + (rf"\label{{{label}}}" if label else "")
        if i:
            lines.append(r"\addtocounter{table}{-1}")
        lines += _part(part, caption, continued)
    if notes:
        lines.append(rf"\noindent {notes}\par")
    return "\n".join([*lines, r"\endgroup"])


def _joined(grids: Sequence[Grid]) -> Grid:
    return replace(grids[0], rows=[row for grid in grids for row in grid.rows])


def _fitted(grids: list[Grid], width: int) -> list[list[Grid]]:
    """Every block is cut at the same columns."""
    starts = panel_starts(_joined(grids), width, latex_sizes)
    if len(starts) > 1 and grids[0].may_stack:
        stacked = list(map(stacked_errors, grids))
        if len(panel_starts(_joined(stacked), width, latex_sizes)) == 1:
            return [stacked]
    return [[panel(grid, a, b) for grid in grids] for a, b in zip(starts, [*starts[1:], None], strict=True)]


def _part(grids: list[Grid], caption: str, continued: str) -> list[str]:
    columns, header, rows = latex_parts(_joined(grids))
    head = [r"\toprule", header, r"\midrule"]
    lines = [rf"\begin{{longtable}}{{{columns}}}", rf"{caption} \\", *head, r"\endfirsthead"]
    lines += [rf"{continued} \\", *head, r"\endhead", r"\bottomrule", r"\endfoot"]
    top = 0
    for grid in grids:
        if top:
            lines.append(r"\addlinespace")
        if grid.block:  # with no width of its own, a long name cannot stretch the last column
            name = rf"\makebox[0pt][l]{{\itshape {escape.latex(grid.block)}}}"
            lines.append(rf"\multicolumn{{{len(grid.header)}}}{{@{{}}l}}{{{name}}} \\*")
        count = len(grid.rows)
        for group in [range(count)] if count <= LATEX_ROWS else row_groups(grid, LATEX_ROWS):
            # The star forbids a page break after its row.
            lines += [rows[top + i] + ("" if i == group[-1] else "*") for i in group]
        top += count
    return [*lines, r"\end{longtable}"]
