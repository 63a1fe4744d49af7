"""Say how a study was run: its design in words, its estimators' formulas, and its experiment file."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tomli_w

from ridgedist import spectrum
from ridgedist.estimators.catalogue import catalogue
from ridgedist.estimators.definition import formulas, label
from ridgedist.formula.latex import latex, mathml, names_in
from ridgedist.formula.parse import CONSTANTS
from ridgedist.report import escape
from ridgedist.report.notes import conditions, criterion_name
from ridgedist.report.page import base_fits
from ridgedist.report.view import View, symbol, written
from ridgedist.wording import counted

_MOST_MODELS, _MOST_NAMED = 12, 100  # models and estimators in the prose; the experiment file has them all
_GIVEN = {*spectrum.NAMES, *spectrum.ORACLE_NAMES, *CONSTANTS, "press", "k", "shrink"}
_RHO = symbol("rho")

_SCHEME = (
    f"predictors x_j = √(1 - {_RHO}²) z_j + {_RHO} z_{{}} from independent standard normals z "
    "(McDonald and Galarneau's scheme, with {} column as the shared one)"
)
_ALONG = "true coefficients of length 1 along the eigenvector of X'X with the {} eigenvalue"
_VALUES = {
    ("predictors", "mcdonald-galarneau"): _SCHEME.format("(p+1)", "an extra"),
    ("predictors", "mcdonald-galarneau-last"): _SCHEME.format("p", "the last"),
    ("predictors", "equicorrelated"): f"standard normal predictors of which every pair correlates at {_RHO}",
    ("predictors", "toeplitz"): f"standard normal predictors with Toeplitz correlations {_RHO}^|i - j|",
    ("redraw", "true"): "X drawn anew in each replication",
    ("redraw", "false"): "one X for all replications",
    ("coefficients", "equal"): "every true coefficient 1/√p",
    ("coefficients", "ones"): "every true coefficient 1",
    ("coefficients", "largest-eigenvector"): _ALONG.format("largest"),
    ("coefficients", "smallest-eigenvector"): _ALONG.format("smallest"),
    ("coefficients", "random"): "true coefficients of length 1 in a uniformly random direction",
    ("errors", "normal"): "normal errors",
    ("intercept", "true"): "an unpenalised intercept",
    ("intercept", "false"): "no intercept",
    ("intercept", "shrunk"): "an intercept that is shrunk with the slopes and counts in the loss",
    ("errors", "cauchy"): "Cauchy errors",
    ("errors", "laplace"): "Laplace errors",
    ("family", "normal"): "",
    ("true_intercept", "0"): "",
    ("scale", "none"): "no standardising",
    ("x_scale", "1"): "",
}
_KEYS = {
    "p": "p = {} predictors",
    "coefficients": "true coefficients {}",
    "family": "a response of the {} family",
    "fit": "{} as its own base fit",
    "link": "the {} link",
    "true_intercept": "a true intercept of {}",
    "signal_to_noise": "the true coefficients rescaled to a signal-to-noise ratio of {}",
    "errors": "{} errors",
    "error_variance": "error variance {}",
    "clean_variance": "error variance {} in the clean rows, and not in the outlying ones",
    "error_scale": "the errors multiplied by the square root of {}, which is thus a scale and not their variance",
    "x_scale": "X multiplied by {}",
    "x_outliers": "outliers in X {}",
    "scale": "columns scaled to {}",
    "df": "the residual sum of squares divided by {}",
    "smooth": "the smooth term {}",
    "difference": "differencing of order {}",
    "restriction": "a linear restriction {}",
}
_MSE = (
    "The loss is the summed squared error of the coefficients. The MSE is its mean over replications, and is given "
    "with its Monte Carlo standard error. A replication in which an estimator gave no finite estimate is left out "
    "for that estimator."
)
_CAPPED_TEST = (
    "Oracles, and entries with failures of their own, a negative k or an infinite mean, take no part. An entry is tied "
    "with the best if a one-sided t test on the paired differences of 64 batch means, at 5% with Bonferroni's "
    "allowance for the number of rivals, cannot tell them apart. The differences are capped at the fifth largest. "
    "If the best's loss has a heavy tail of index a, its part of the error is multiplied by a/(a - 1)."
)
_PLAIN_TEST = (
    "Oracles and entries with failures of their own take no part. An entry is tied with the best if a one-sided {} "
    "cannot tell them apart, at 5% with Bonferroni's allowance for the number of rivals."
)
_TESTS = {
    "geometric_mean_loss": _PLAIN_TEST.format("paired t test on the logarithm of the loss"),
    "median_loss": _PLAIN_TEST.format("unpaired test on the two medians"),
}


def _analysis(view: View) -> str:
    best = f"The best entry of a cell has the least {criterion_name(view)}."
    return " ".join([_MSE, best, _TESTS.get(view.criterion, _CAPPED_TEST), *conditions(view)])


def _as_meant(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with `error_variance` under another key where it is no variance."""
    errors = settings.get("errors", "normal")
    law = errors if isinstance(errors, dict) else {"kind": errors}
    is_users_own = "function" in law or ":" in law.get("kind", "")
    has_variance = not is_users_own and law.get("kind") != "cauchy" and law.get("df", np.inf) > 2
    is_as_it_is = law.get("standardise") is False and law.get("kind") in ("t", "laplace", "skewed")  # others have 1
    meaning = "error_variance" if has_variance and not is_as_it_is else "error_scale"
    if law.get("kind") == "contaminated":
        meaning = "clean_variance"
    if settings.get("family", "normal") != "normal":
        meaning = "dispersion"
    return {meaning if key == "error_variance" else key: value for key, value in settings.items()}


def _phrases(settings: Mapping[str, Any]) -> str:
    texts = {key: label(value) for key, value in settings.items()}
    for key in texts.keys() & {"error_variance", "clean_variance", "error_scale", "dispersion", "x_scale"}:
        texts[key] = texts[key].replace("sigma2", symbol("sigma2"))
    return "; ".join(filter(None, (_phrase(key, settings[key], text) for key, text in texts.items())))


def _phrase(key: str, value: Any, text: str) -> str:
    if key == "difference" and isinstance(value, list):
        return f"differencing with the weights {text}"
    if isinstance(value, dict):
        parts = " and ".join(f"{name} = {label(each)}" for name, each in value.items() if name != "kind")
        text = f"with {parts}" if parts else ""
        if key == "family":
            return f"a response of a family defined in the experiment, {text}"
        if kind := value.get("kind"):
            return f"{key} {'from a file' if kind == 'file' else f'of the kind {kind}'} {text}".rstrip()
    return _VALUES.get((key, text), _KEYS[key].format(text) if key in _KEYS else f"{key.replace('_', ' ')} {text}")


def paragraphs(view: View) -> list[str]:
    """Of the whole study, also where the view is a part of it."""
    if not (study := view.experiment):
        return ["These results have lost their attributes, so the design, seed and versions are not known."]
    models = {name: _as_meant(settings) for name, settings in study["models"].items()}
    first = next(iter(models.values()))
    common = {key: value for key, value in first.items() if all(each.get(key) == value for each in models.values())}
    grid = "; ".join(f"{symbol(key)} = {', '.join(map(written, values))}" for key, values in study["grid"].items())
    design = [f"Data were simulated from {counted(len(models), 'model')}, at every combination of {grid}."]
    if common:
        design.append(f"{'Every' if len(models) > 1 else 'The'} model has {_phrases(common)}.")
    for name, settings in list(models.items())[:_MOST_MODELS]:
        if own := _phrases({key: value for key, value in settings.items() if key not in common}):
            design.append(f"Model “{name}” has {own}.")
    if len(models) > _MOST_MODELS:
        design.append("The other models are in the experiment file below.")

    count = counted(study["replications"], "replication")
    if precision := study.get("precision"):
        goal = f"every relative standard error was under {precision * 100:g}%"
        count = f"replications until {goal}, with a cap of {count}"
    versions = ", ".join(" ".join(item) for item in json.loads(view.dataset.attrs.get("versions", "{}")).items())
    names = ", ".join(study["estimators"][:_MOST_NAMED]) + (", ..." if len(study["estimators"]) > _MOST_NAMED else "")
    design.append(f"The estimators were {names}, with {study['baseline']} as the baseline.")
    if any("@" in name for name in study["estimators"]):
        design.append("A name of the form RULE@FIT is that rule applied to that base fit.")
    design += base_fits.methods(study, _definitions(study, view))
    design.append(f"Each cell was given {count}, and all its estimators saw the same data sets.")
    done = view["replications"] + view["failed"]
    if other := np.count_nonzero(
        view.unfinished if precision else (done != study["replications"]) & ~view.not_applicable
    ):
        design.append(
            f"Here {counted(other, 'entry has', 'entries have')} another count, as the study was stopped or grown. "
            "The table in CSV gives every count."
        )
    design.append(f"The seed was {study['seed']}, and the software was {versions}.")
    return [escape.plain(" ".join(design)), escape.plain(_analysis(view))]


def _definitions(study: Mapping[str, Any], view: View) -> dict[str, Mapping[str, Any]]:
    """Of the study's estimators. Those outside the view are known by their names and the study's own tables."""
    by_name = {}
    for name in study["estimators"]:
        rule, _, fit = name.partition("@")
        by_name[name] = study.get("define", {}).get(rule, {}) | ({"fit": fit} if fit else {})
    return by_name | {name: each for name, each in zip(view.estimators, view.definitions, strict=True) if each}


def experiment_file(view: View) -> tuple[str, list[str]]:
    """The TOML, and the files and functions that it needs beside it."""
    study = view.experiment
    designs = [settings.get("predictors") for settings in study.get("models", {}).values()]
    needs = [each["path"] for each in designs if isinstance(each, dict) and "path" in each]
    settings = [value for model in study.get("models", {}).values() for value in model.values()]
    tables = [*settings, *study.get("fits", {}).values(), *study.get("define", {}).values()]
    needs += [each[key] for each in tables if isinstance(each, dict) for key in ("function", "draw") if key in each]
    return tomli_w.dumps(study), list(dict.fromkeys(needs))


@dataclass(frozen=True)
class Rule:
    """An estimator, as the report shows it."""

    name: str
    definition: Mapping[str, Any]
    lines: list[tuple[str, str]]  # (MathML, LaTeX)


def rules(view: View) -> Iterator[Rule]:
    """The estimators, and then those of the catalogue that their formulas refer to."""
    own = view.experiment.get("define", {})
    queue = [(name, each, name in own) for name, each in zip(view.estimators, view.definitions, strict=True)]
    seen = {(name, is_own) for name, _, is_own in queue}
    for name, definition, is_own in queue:
        parts = {key: value for key, value in formulas(definition).items() if key != "function"}
        used = [each for formula in parts.values() for each in names_in(formula)]
        others = [each for each in used if each not in _GIVEN and each not in parts]
        shown = base_fits.with_base_fit(definition, view.experiment) if name in view.estimators else definition
        yield Rule(name, shown, [_line(key, formula, others) for key, formula in parts.items()])
        for other in others:
            other = other if is_own and other in own else catalogue().aliases.get(other, other)
            key = other, is_own and other in own
            if key not in seen and (table := (own if key[1] else catalogue().tables).get(other)):
                seen.add(key)
                queue.append((f"{other} ({'' if key[1] else 'of the catalogue, '}used above)", table, key[1]))


def _line(key: str, formula: Any, others: list[str]) -> tuple[str, str]:
    markup, source = mathml(formula, others), latex(formula, others)
    if key == "minimize":
        left = '<mi>k</mi><mtext>&#xa0;minimises&#xa0;</mtext><mspace width="0.2em"></mspace>'
        return left + markup, rf"k \;\mathrm{{minimises}}\; {source}"
    return f"{mathml(key)}<mo>=</mo>{markup}", f"{latex(key)} = {source}"
