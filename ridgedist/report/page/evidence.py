"""What a referee must know of a study's estimators: which formulas are not confirmed, and what the audit finds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ridgedist.errors import InputError, some
from ridgedist.estimators.audit import audit_estimators
from ridgedist.estimators.catalogue import catalogue, entries
from ridgedist.estimators.definition import Definitions, Estimator
from ridgedist.estimators.findings import shortened
from ridgedist.report.page.methods import Rule
from ridgedist.report.view import View

_MOST_AUDITED = 200
_MOST_NAMED = 40
_NOT_RUN = {"k": "a Python function"}  # no formula, so that it and whatever refers to it cannot be built


def is_unconfirmed(definition: Mapping[str, Any]) -> bool:
    return definition.get("checked", "").startswith("Not confirmed")


def unconfirmed(rules: Sequence[Rule]) -> list[str]:
    if not (names := [rule.name for rule in rules if is_unconfirmed(rule.definition)]):
        return []
    flags = [is_unconfirmed(each.definition) for each in entries() if not each.oracle]
    return [
        f"Not confirmed against their sources: the formulas of {some(names, most=_MOST_NAMED)}. That holds for "
        f"{sum(flags)} of the catalogue's {len(flags)} estimators. Check them before you publish a comparison."
    ]


def audit_of(view: View) -> dict[str, Any]:
    """Its title and sections. The estimators are built again from the stored formulas; no stored code is run."""
    study, estimators = view.experiment, _rebuilt(view)
    title, sections = "No estimator could be audited.", {}
    if estimators:
        n = min(study["grid"]["n"])
        audit = audit_estimators(estimators, [(n, model["p"]) for model in study["models"].values()])
        title, sections = f"{audit.title}. Each rule was tried on least squares.", audit.sections()
    audited = {each.name for each in estimators}
    if others := [name for name in view.estimators if name not in audited]:
        reason = f"a report runs no Python function, and tries {_MOST_AUDITED} rules at most"
        sections[f"Not audited, since {reason}. The command ridgedist check audits them:"] = others
    return {"title": title, "sections": {heading: shortened(names) for heading, names in sections.items()}}


def _rebuilt(view: View) -> list[Estimator]:
    if not view.experiment:
        return []
    own = {
        name: _NOT_RUN if "function" in table else {key: value for key, value in table.items() if key != "aliases"}
        for name, table in view.experiment.get("define", {}).items()
    }
    definitions, found = Definitions(own, catalogue()), list[Estimator]()
    for name, stored in zip(view.estimators, view.definitions, strict=True):
        if len(found) < _MOST_AUDITED:
            with suppress(InputError):
                rule, *_ = definitions.find(name if name in definitions else name.rpartition("@")[0])
                found.append(replace(rule, name=name, definition=stored))
    return found
