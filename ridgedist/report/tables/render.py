"""The one renderer of tables: to text, Markdown, LaTeX, CSV and HTML."""

import csv
import io
import math
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise, starmap

from ridgedist.errors import unknown
from ridgedist.report import escape
from ridgedist.report.tables.grid import Cell, Grid, Number, most_marks, numeric_columns, written_rows
from ridgedist.report.tables.latex import LATEX_ROWS, LATEX_WIDTH, floats, latex_sizes

_FORMATS = ("text", "markdown", "latex", "csv", "html")


class Text(str):
    """Text that a notebook shows as HTML."""

    as_html: Callable[[], str] | None = None

    def __reduce__(self) -> tuple[type, tuple]:
        return str, (str(self),)

    def _repr_html_(self) -> str | None:
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return self.as_html and f'<div class="tex2jax_ignore mathjax_ignore">{self.as_html()}</div>'


def displayed(text: str, as_html: Callable[[], str]) -> Text:
    shown = Text(text)
    shown.as_html = as_html
    return shown


def render(grids: Grid | Sequence[Grid], format: str = "text", width: int | None = None, label: str = "") -> str:
    """The tables, with no final line break. One that is wider than `width` characters is cut into panels.

    CSV has neither titles nor notes. `label` is the first LaTeX float's, and the others have -2, -3 and so on after it.
    """
    grids = [grids] if isinstance(grids, Grid) else grids
    match format:
        case "text":
            width = width or text_width()
            return "\n\n".join(_text(*part, width) for part in _noted_once(_fitted(grids, width, _text_sizes)))
        case "markdown":
            parts = [part for grid in grids for part in _panels(grid, panel_starts(grid, width or 160, _text_sizes))]
            return "\n\n".join(starmap(_markdown, _noted_once(parts)))
        case "latex":  # each float keeps its notes, since floats drift apart
            parts = _fitted(grids, width or LATEX_WIDTH, latex_sizes, LATEX_ROWS)
            return floats(parts, label)
        case "csv":
            return "\n\n".join(map(_csv, grids))
        case "html":
            return "\n".join(starmap(_html, _noted_once(grids)))
    raise unknown("format", format, _FORMATS)


def text_width() -> int:
    """The terminal's, or one that suits a file."""
    return shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else 132


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(escape.plain(text), min(width, 110), break_on_hyphens=False, break_long_words=False)


def _text_sizes(grid: Grid) -> list[float]:
    return [escape.width(column[0]) for column in grid.texts]


def panel_starts(grid: Grid, width: int, measure: Callable[[Grid], list[float]]) -> list[int]:
    """The first column of each panel. Panels are as few as can be, and then as even, so no column is left alone."""
    sizes = [size + 2 for size in measure(grid)]
    room = width + 2 - sum(sizes[: grid.labels])

    def cut(most: int) -> list[int]:
        starts, used = [grid.labels], 0.0
        for j in range(grid.labels, len(sizes)):
            if used and (used + sizes[j] > room or j - starts[-1] == most):
                starts.append(j)
                used = 0
            used += sizes[j]
        return starts

    fewest = cut(len(sizes))
    even = cut(math.ceil((len(sizes) - grid.labels) / len(fewest)))
    return even if len(even) == len(fewest) else fewest


def _fitted(
    grids: Sequence[Grid], width: int, measure: Callable[[Grid], list[float]], height: int | None = None
) -> list[Grid]:
    cuts = [panel_starts(grid, width, measure) for grid in grids]
    if any(len(starts) > 1 for starts in cuts) and all(grid.may_stack for grid in grids):
        stacked = list(map(stacked_errors, grids))
        if all(len(panel_starts(grid, width, measure)) == 1 for grid in stacked):
            return [part for grid in stacked for part in _panels(grid, [grid.labels], height)]
    return [part for grid, starts in zip(grids, cuts, strict=True) for part in _panels(grid, starts, height)]


def stacked_errors(grid: Grid) -> Grid:
    rows: list[list[Cell]] = []
    for row in grid.rows:
        rows.append([cell._replace(error="") if isinstance(cell, Number) else cell for cell in row])
        rows.append([Number("", cell.error) if isinstance(cell, Number) and cell.error else None for cell in row])
    return replace(grid, rows=rows)


def _noted_once(grids: Sequence[Grid]) -> list[tuple[Grid, Sequence[str]]]:
    """Notes that a run of tables share stand under the last of them."""
    following = [*(grid.notes for grid in grids[1:]), ()]
    return [(a, () if a.notes == notes else a.notes) for a, notes in zip(grids, following, strict=False)]


def row_groups(grid: Grid, most: int) -> list[range]:
    """Runs of rows with the same first label. If one has over `most` rows, those with the same first two, and so on."""
    named = [i for i, row in enumerate(grid.rows) if not i or any(cell is not None for cell in row[: grid.labels])]
    for depth in range(1, grid.labels + 1):
        starts = [0, *(i for before, i in pairwise(named) if grid.rows[i][:depth] != grid.rows[before][:depth])]
        groups = list(starmap(range, pairwise([*starts, len(grid.rows)])))
        if max(map(len, groups)) <= most:
            return groups
    return list(starmap(range, pairwise([*(named if grid.labels else range(len(grid.rows))), len(grid.rows)])))


def _pages(grid: Grid, height: int | None) -> list[slice]:
    """About equal parts of at most `height` rows, which are cut between groups."""
    count = len(grid.rows)
    if not height or count <= height:
        return [slice(None)]
    even, tops = math.ceil(count / math.ceil(count / height)), [0]
    for group in row_groups(grid, height):
        if group.start - tops[-1] >= even or group.stop - tops[-1] > height:
            tops.append(group.start)
    return list(starmap(slice, pairwise([*tops, count])))


def panel(grid: Grid, first: int, stop: int | None, rows: slice = slice(None)) -> Grid:
    """The labels, and these columns."""
    header, *body = ([*row[: grid.labels], *row[first:stop]] for row in (grid.header, *grid.rows[rows]))
    return replace(grid, header=list(map(str, header)), rows=body)


def _panels(grid: Grid, starts: list[int], height: int | None = None) -> Iterator[Grid]:
    cuts = [(a, b, rows) for a, b in zip(starts, [*starts[1:], None], strict=True) for rows in _pages(grid, height)]
    if len(cuts) == 1:
        yield grid
        return
    for i, cut in enumerate(cuts, 1):
        yield replace(panel(grid, *cut), title=f"{grid.heading} (part {i} of {len(cuts)})".lstrip(), block="")


def _text(grid: Grid, notes: Sequence[str], width: int) -> str:
    columns = grid.texts
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    lines.insert(1, "  ".join("-" * escape.width(column[0]) for column in columns))
    title = [wrapped(grid.heading, width)] if grid.heading else []
    return "\n".join([*title, *lines, *(wrapped(note, width) for note in notes)])


def _markdown(grid: Grid, notes: Sequence[str]) -> str:
    def number(cell: Number) -> str:
        value = f"**{cell.value}**" if cell.bold else cell.value
        return value + (f" ({cell.error})" if cell.error else "") + f" {escape.markdown(cell.marks)}".rstrip()

    rule = ["---:" if is_numeric else ":---" for is_numeric in numeric_columns(grid)]
    rows = [list(map(escape.markdown, grid.header)), rule, *written_rows(grid, escape.markdown, number)]
    title = [f"**{escape.markdown(grid.heading.strip())}**"] if grid.heading else []
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([*title, table, *map(escape.markdown, notes)])


def _csv(grid: Grid) -> str:
    as_text = cache(escape.spreadsheet)

    def field(cell: Cell) -> str | float | None:
        if isinstance(cell, str):
            return as_text(cell)
        if isinstance(cell, Number):
            return cell.value
        return cell if cell == cell else None  # NaN is blank

    rows = [list(map(field, row)) for row in (grid.header, *grid.rows)]
    # Spreadsheets in many countries split at semicolons, which could expose a formula in unquoted text.
    has_semicolon = any(isinstance(cell, str) and ";" in cell for row in rows for cell in row)
    file = io.StringIO()
    csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL if has_semicolon else csv.QUOTE_MINIMAL).writerows(rows)
    return file.getvalue().removesuffix("\n")


def _html(grid: Grid, notes: Sequence[str]) -> str:
    def number(cell: Number) -> str:
        value = f"<b>{cell.value}</b>" if cell.bold else cell.value
        error = f" <small>({cell.error})</small>" if cell.error else ""
        return value + error + (f"<sup>{cell.marks}</sup>" if cell.marks else "")

    kinds = [
        (' class="marked"' if marks > 2 else "") if is_numeric else ' class="text"'
        for is_numeric, marks in zip(numeric_columns(grid), most_marks(grid), strict=True)
    ]

    def line(tag: str, row: Sequence[str]) -> str:
        cells = (f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in zip(kinds, row, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    return "\n".join(
        [
            f'<p class="title">{escape.html(grid.heading)}</p>' if grid.heading else "",
            '<div class="scroll" tabindex="0"><table>',
            f"<thead>{line('th', list(map(escape.html, grid.header)))}</thead><tbody>",
            *(line("td", row) for row in written_rows(grid, escape.html, number)),
            "</tbody></table></div>",
            *(f'<p class="note">{escape.html(note)}</p>' for note in notes),
        ]
    )
