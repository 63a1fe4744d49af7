"""Tables as LaTeX, and how wide they are there."""

import re
from collections.abc import Sequence
from functools import cache

from ridgedist.report import escape
from ridgedist.report.tables.grid import Grid, Number, as_shown, most_marks, numeric_columns, written_rows

LATEX_ROWS = 40  # that fit an article's page
LATEX_WIDTH = 81  # in digits of \footnotesize, on an article's line
_LATEX_FLOATS = 12  # in a row; LaTeX stops when too many wait for a page


def floats(parts: Sequence[Grid], label: str) -> str:
    """A float for each part, which must fit a page."""
    return "% Needs \\usepackage{booktabs}\n" + "\n\n".join(
        _latex(part, f"{label}-{i}" if label and i > 1 else label) + ("" if i % _LATEX_FLOATS else "\n\\clearpage")
        for i, part in enumerate(parts, 1)
    )


def latex_sizes(grid: Grid) -> list[float]:
    """In digits, going by the widths of Computer Modern's characters."""

    @cache
    def size(text: str) -> float:
        sizes = (
            0.6 if c in "., " else 0.8 if c in "()" else 1.5 if c.isupper() or c in "mw=<>-%&" else 1 for c in text
        )
        return sum(sizes) + 8 * escape.latex(text).count("U+")

    def entry(cell: str | Number) -> float:
        if isinstance(cell, str):
            return size(cell)
        value, error, _, bold = cell
        wide = (len(value) - 0.4 * ("." in value) + 0.5 * ("-" in value)) * (1.15 if bold else 1)
        return wide + 0.94 * (len(error) - 0.4 * ("." in error) + 0.5 * ("-" in error)) + 1.8 if error else wide

    return [
        max(map(entry, [name, *(as_shown(row[j]) for row in grid.rows)])) + gap / 4.25 - 2
        for j, (name, gap) in enumerate(zip(grid.header, _latex_gaps(grid), strict=True))
    ]


def _latex_gaps(grid: Grid) -> list[int]:
    """The points after each column. Marks hang there."""
    *inner, last = most_marks(grid)
    return [*(max(6, 4 + 4 * marks) for marks in inner), 4 * last]


def latex_parts(grid: Grid) -> tuple[str, str, list[str]]:
    """The specification of its columns, its header, and its rows."""

    def digits(text: str) -> str:
        text = re.sub(r"e\+?(-?)0*(\d+)", r"e\1\2", text) if "e" in text else text
        return text.replace("-", "$-$").replace("%", r"\%")

    def number(cell: Number) -> str:
        value = rf"\textbf{{{digits(cell.value)}}}" if cell.bold else digits(cell.value)
        error = rf"\,{{\scriptsize({digits(cell.error)})}}" if cell.error else ""
        return value + error + (rf"\rlap{{\textsuperscript{{{cell.marks}}}}}" if cell.marks else "")

    header, *body = (
        " & ".join(row) + r" \\" for row in [map(escape.latex, grid.header), *written_rows(grid, escape.latex, number)]
    )
    kinds = zip(numeric_columns(grid), _latex_gaps(grid), strict=True)
    columns = "@{}" + "".join(rf"{'r' if is_numeric else 'l'}@{{\hspace{{{gap}pt}}}}" for is_numeric, gap in kinds)
    return columns, header, body


def _latex(grid: Grid, label: str) -> str:
    columns, header, body = latex_parts(grid)
    notes = " ".join(map(escape.latex, grid.notes))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{escape.latex(grid.heading)}}}\smallskip" if grid.heading else "",
        rf"\label{{{label}}}" if label else "",
        r"\footnotesize",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        rf"\par\smallskip\parbox{{\linewidth}}{{{notes}}}" if notes else "",
        r"\end{table}",
    ]
    return "\n".join(filter(None, lines))
