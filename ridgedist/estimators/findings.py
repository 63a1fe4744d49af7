"""What an audit found, and how it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Literal, NamedTuple

Kind = Literal[
    "undefined", "negative", "unbounded", "random", "signs", "units of X", "units of y", "duplicate", "hides"
]

_HEADINGS: dict[Kind, str] = {
    "undefined": "No finite estimate. A study leaves such replications out, and counts them in `failed`:",
    "negative": "Negative k. Near minus an eigenvalue the loss is unbounded, so the MSE may never settle:",
    "unbounded": "An unbounded factor on alpha, so the MSE may be infinite however calm a run looks:",
    "random": "A different fit each time. Seed the function's generator, or the study cannot be repeated:",
    "signs": "The fit depends on the signs of the eigenvectors, which are arbitrary. Is a square missing?",
    "units of X": "The fit depends on the units of X, so say how X was scaled:",
    "units of y": "The fit depends on the units of y:",
    "duplicate": "The same estimates as a catalogue entry:",
    "hides": "Not the same estimates as the catalogue's entry of that name:",
}
_WIDTH = 100
_MOST_LISTED = 100


class Finding(NamedTuple):
    estimator: str
    kind: Kind
    p: tuple[int, ...]  # the numbers of free coefficients at which it was found
    detail: str  # how often, where, the first error, or the catalogue's names; may be empty


@dataclass(frozen=True, repr=False)
class Audit:
    """Print it, or go through its `findings`."""

    estimators: tuple[str, ...]
    n: tuple[int, ...]  # the rows at each p
    p: tuple[int, ...]
    findings: tuple[Finding, ...]

    @property
    def title(self) -> str:
        shapes = "; ".join(f"n = {n}, p = {p}" for n, p in zip(self.n, self.p, strict=True))
        return f"Audit on sample data with {shapes}"

    def sections(self) -> dict[str, list[str]]:
        """The estimators under each heading that has any."""
        found = {
            heading: [self._item(each) for each in self.findings if each.kind == kind]
            for kind, heading in _HEADINGS.items()
        }
        faulted = {each.estimator for each in self.findings}
        found["Nothing found:"] = [name for name in self.estimators if name not in faulted]
        return {heading: items for heading, items in found.items() if items}

    def __repr__(self) -> str:
        sections = (f"{heading}\n{listed(items, '  ')}" for heading, items in self.sections().items())
        return "\n\n".join([self.title, *sections])

    def _repr_html_(self) -> str:
        return html_table(self.title, self.sections())

    def _item(self, finding: Finding) -> str:
        notes = [finding.detail] if finding.detail else []
        if finding.p != self.p:
            notes.append(f"at p = {_numbers(finding.p)}")
        return f"{finding.estimator} ({', '.join(notes)})" if notes else finding.estimator


def shortened(items: Sequence[str]) -> list[str]:
    if len(items) <= _MOST_LISTED:
        return list(items)
    return [*items[:_MOST_LISTED], f"and {len(items) - _MOST_LISTED:,} more"]


def html_table(title: str, rows: Mapping[str, Sequence[str]]) -> str:
    """For a notebook. The classes keep it from reading dollar signs in names as mathematics."""
    style = 'style="text-align: left; vertical-align: top"'
    cells = "".join(
        f"<tr><th {style}>{escape(heading)}</th><td {style}>{escape(', '.join(shortened(items)))}</td></tr>"
        for heading, items in rows.items()
    )
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(title)}</p><table>{cells}</table></div>'


def listed(items: Sequence[str], indent: str) -> str:
    """Items in lines that break between them. Later lines are indented as far as the first."""
    shown = shortened(items)
    lines = shown[:1]
    for item in shown[1:]:
        lines[-1] += ","
        if len(f"{indent}{lines[-1]} {item},") > _WIDTH:
            lines.append(item)
        else:
            lines[-1] += f" {item}"
    blank = " " * len(indent)
    return "\n".join(
        fill(line, _WIDTH, initial_indent=blank if row else indent, subsequent_indent=f"{blank}  ")
        for row, line in enumerate(lines)
    )


def _numbers(values: Sequence[int]) -> str:
    return ", ".join(map(str, values))
