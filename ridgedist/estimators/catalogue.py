"""The catalogue of published estimators, and choosing among them."""

import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from math import inf
from pathlib import Path
from typing import Any

from ridgedist.errors import InputError, at, unknown
from ridgedist.estimators.definition import MAX_ESTIMATORS, Definitions, Estimator
from ridgedist.fits.kinds import BaseFit


@cache
def catalogue() -> Definitions:
    """Every entry of catalogue.toml, each built once so that threads can share them."""
    text = files("ridgedist.estimators").joinpath("catalogue.toml").read_text(encoding="utf-8")
    definitions = Definitions(tomllib.loads(text)["define"])
    for name in definitions.members:
        definitions.find(name)
    return definitions


def entries(p: float = inf) -> list[Estimator]:
    """Those that apply to p free coefficients, oracles included."""
    return [each for name in catalogue().members for each in catalogue().find(name) if each.min_p <= p]


def select(
    names: str | Sequence[str],
    define: Mapping[str, Any],
    p: int,
    folder: Path = Path(),
    fits: Mapping[str, BaseFit] | None = None,
    objection: Callable[[Estimator], str | None] | None = None,
) -> tuple[Estimator, ...]:
    """The named estimators and then the defined ones, for data with at least `p` free coefficients.

    `fits` has the base fits that RULE@FIT can name. "all" leaves out what `objection` gives a reason against.
    """
    definitions, known = Definitions(define, catalogue(), folder), fits or {}

    def refusal(estimator: Estimator) -> str | None:
        if objection and (reason := objection(estimator)):
            return reason if reason.startswith(estimator.name) else f"{estimator.name}: {reason}"
        if estimator.min_p > p:
            return too_few_coefficients(estimator, p)
        return None

    own = [estimator for name in definitions.members for estimator in definitions.find(name)]
    chosen: dict[str, Estimator] = {}
    with at("estimators"):
        for typed in names if isinstance(names, Iterable) and not isinstance(names, str) else [names]:
            name, fit = _rule_and_fit(typed, definitions, known)
            if name == "all":
                rules = [each for entry in catalogue().members for each in definitions.find(entry) if not each.oracle]
                found = [_on_fit(each, each.name, fit, known) for each in rules]
                found = [each for each in found if not refusal(each)] or found
            else:
                rules = definitions.find(name)
                found = [_on_fit(each, _label(each, name), fit, known) for each in rules]
            chosen |= {each.name: each for each in found}
            own = own if fit else [each for each in own if each not in rules]
    for estimator in own:
        with at(f"define.{estimator.name}"):
            chosen[estimator.name] = _on_fit(estimator, estimator.name, None, known)
    with at("estimators"):
        if not 1 <= len(chosen) <= MAX_ESTIMATORS:
            raise InputError(f'name from 1 to {MAX_ESTIMATORS:,} estimators, such as ["OLS", "HKB"]')
        for reason in filter(None, map(refusal, chosen.values())):
            raise InputError(reason)
    return tuple(chosen.values())


def too_few_coefficients(estimator: Estimator, p: int) -> str:
    return (
        f"{estimator.name} needs at least {estimator.min_p} free coefficients, and there are {p}. "
        "Leave it out, or use more predictors"
    )


def find_fit(typed: Any, fits: Mapping[str, BaseFit]) -> str:
    """A base fit's name as it is defined."""
    if isinstance(typed, str) and typed in fits:
        return typed
    matches = [name for name in fits if name.casefold() == str(typed).strip().casefold()]
    if len(matches) != 1:
        raise unknown("fit", typed, fits)
    return matches[0]


def _rule_and_fit(typed: str, definitions: Definitions, fits: Mapping[str, BaseFit]) -> tuple[str, str | None]:
    name = spelling(typed, definitions)
    if name not in definitions and name.strip().casefold() in map(str.casefold, fits):
        raise InputError(f'{name!r} is a base fit. Put a rule before it, such as "OLS@{name}" for the fit itself')
    if name in definitions or "@" not in name:
        return name, None
    rule, _, fit = name.rpartition("@")
    return spelling(rule, definitions), find_fit(fit, fits)


def _on_fit(estimator: Estimator, name: str, fit: str | None, fits: Mapping[str, BaseFit]) -> Estimator:
    """The estimator under this name, on the named base fit or else on its definition's."""
    if fit is None and estimator.fit is None:
        return estimator if name == estimator.name else replace(estimator, name=name)
    if estimator.ignores_base_fit:
        raise InputError(
            f"{name} computes its own coefficients from X and y, so a base fit would have no effect. Leave the fit out"
        )
    chosen = fit or find_fit(estimator.fit, fits)
    definition = {**estimator.definition, "fit": chosen}
    return replace(estimator, name=f"{name}@{fit}" if fit else name, definition=definition, base=fits[chosen])


def spelling(typed: str, definitions: Definitions) -> str:
    """A name as it is defined, where it was typed in another letter case or with spaces around it."""
    if not isinstance(typed, str):
        raise InputError(f'expected a name in quotes, such as "HKB", not {typed!r}')
    if typed in definitions:
        return typed
    known = {"all", *definitions.names(), *definitions.tables}
    matches = sorted(name for name in known if name.casefold() == typed.strip().casefold())
    if len(matches) > 1:
        raise InputError(f"{typed!r} could be {' or '.join(matches)}. Write it as one of these")
    return matches[0] if matches else typed


def _label(estimator: Estimator, name: str) -> str:
    """The name that was asked for, which may be an alias, followed by the values of a sweep."""
    if name not in estimator.definition.get("aliases", ()):
        return estimator.name
    return name + "".join(estimator.name.partition("(")[1:])
