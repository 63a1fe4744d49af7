"""The catalogue in words: a list for the terminal, one entry in full, and the page in the docs."""

import json
from itertools import groupby
from textwrap import fill

from ridgedist.estimators.catalogue import catalogue, entries, spelling
from ridgedist.estimators.definition import Estimator, formulas

_WIDTH = 100
_INTRODUCTION = """\
# The catalogue of estimators

<!-- Generated from ridgedist/estimators/catalogue.toml by: ridgedist estimators --format markdown -->

There are {count} estimators, and {oracles} oracles that see the true coefficients and so show how much room is left.
Name them in `estimators = [...]`, in any letter case. `"all"` takes every one that applies, except the oracles.
[Formulas](formulas.md) explains the notation, and how to define your own.

```console
$ ridgedist estimators
$ ridgedist estimators HKB
```

Each estimator multiplies `alpha` by `shrink`, which is `lam / (lam + k)` unless it is given.
Source names who proposed it, as the literature cites them. Checked says what the formula was compared with:
apart from Iguernane's and Roozbeh's, the proposing papers were not consulted, so check an entry before you
publish with it. The values for the Hald data have X centred and of unit length, and `df = n - p`. They are from
Ullah, Aslam and Altaf, The R Journal 10(2), 2018. The tests also compare every entry with a separate, plain
calculation.
"""


def overview() -> str:
    """One line for each estimator, by family."""
    lines = []
    for family, members in _families():
        lines += [family, *(f"  {each.name:<16}{each.definition['source']}" for each in members), ""]
    return "\n".join([*lines, "For a formula and its evidence: ridgedist estimators NAME"])


def explanation(name: str, markdown: bool = False) -> str:
    """What an estimator is, and a definition to copy."""
    rule = name.partition("@")[0]  # its formula is the same on any base fit
    (estimator,) = catalogue().find(spelling(rule, catalogue()))
    if markdown:
        return _table([estimator])
    entry = estimator.definition
    facts = {
        estimator.name: entry["about"],
        "Also called": ", ".join(entry.get("aliases", ())),
        "Family": entry["family"],
        "Source": entry["source"],
        "Checked": entry["checked"],
        "Needs": f"at least {estimator.min_p} coefficients" if estimator.min_p > 1 else "",
    }
    keys = formulas(entry) | {key: entry[key] for key in ("oracle", "pooled", "min_p") if key in entry}
    lines = [fill(f"{key}: {text}", _WIDTH, subsequent_indent="  ") for key, text in facts.items() if text]
    definition = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    return "\n".join([*lines, "", f"[define.my_{estimator.name}]", *definition])


def page() -> str:
    """The text of docs/estimators.md."""
    oracles = [each.oracle for each in entries()]
    introduction = _INTRODUCTION.format(count=oracles.count(False), oracles=oracles.count(True))
    return "\n\n".join(
        [introduction.strip(), *(f"## {family}\n\n{_table(members)}" for family, members in _families())]
    )


def _families() -> list[tuple[str, list[Estimator]]]:
    return [(family, list(group)) for family, group in groupby(entries(), lambda each: each.definition["family"])]


def _table(estimators: list[Estimator]) -> str:
    lines = ["| Name | Definition | About | Source | Checked |", "| --- | --- | --- | --- | --- |"]
    for estimator in estimators:
        entry = estimator.definition
        cells = [
            ", ".join(f"`{name}`" for name in (estimator.name, *entry.get("aliases", ()))),
            "<br>".join(f"`{key} = {value}`" for key, value in formulas(entry).items()),
            entry["about"] + (f" It needs p of {estimator.min_p} or more." if estimator.min_p > 1 else ""),
            entry["source"],
            entry["checked"],
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
