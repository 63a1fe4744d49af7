"""A study's base fits in words, with their constants and sources."""

from collections.abc import Mapping
from typing import Any

from ridgedist.errors import some
from ridgedist.estimators.definition import formulas, label
from ridgedist.fits.kinds import MM, Bisquare, Huber

_MEDIAN_SCALE = "whose scale is the median absolute residual over 0.6745, taken anew in each step"
_ROBUST = "; the eigenvalues are those of the unweighted X'X, and s² is the A² of Silvapulle (1991)"
_AT_THE_FIT = "; the eigenvalues are those of X'WX at that fit"
_KINDS = {
    "least-squares": "least squares",
    "likelihood": f"maximum likelihood{_AT_THE_FIT} (Schaefer, Roi and Wolfe 1984)",
    "firth": f"Firth's (1993) logistic fit, which is the likelihood penalised by Jeffreys' prior{_AT_THE_FIT}",
    "huber": f"Huber's M-estimate with c = {{c}}, as in R's MASS::rlm, {_MEDIAN_SCALE}{_ROBUST}",
    "bisquare": f"Tukey's bisquare M-estimate with c = {{c}}, started at least squares, {_MEDIAN_SCALE}{_ROBUST}",
    "mm": "the MM-estimate (Yohai 1987), which is Tukey's bisquare with c = {c}, started at an S-estimate of "
    f"breakdown point 1/2 and held at that estimate's scale{_ROBUST}",
    "restricted": "least squares under the restriction R beta = r, with R = {R} and r = {r}",
    "mixed": "Theil and Goldberger's (1961) mixed estimator, for r = R beta + bias + u with R = {R} and bias = {bias}, "
    "where each replication draws a normal u whose covariance is {covariance} times the error variance",
    "function": "the Python function {function}",
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "huber": {"c": Huber().c},
    "bisquare": {"c": Bisquare().c},
    "mm": {"c": MM().c},
    "restricted": {"r": "the true R beta"},
    "mixed": {"bias": 0},
}
_PLAIN = _KINDS["least-squares"]
_PENALISED = (
    "maximises the log-likelihood less k/2 times the squared slopes (le Cessie and van Houwelingen 1992), "
    "in place of shrinking a fit"
)

Study = Mapping[str, Any]
Table = Mapping[str, Any]


def _in_words(settings: Table) -> str:
    kind = settings["kind"]
    values = _DEFAULTS.get(kind, {}) | dict(settings)
    return _KINDS[kind].format_map({key: label(value) for key, value in values.items()})


def _named(name: str, study: Study) -> str:
    """A fit's name may have been typed in any letter case."""
    fits = {kind: {"kind": kind} for kind in ("least-squares", "huber", "bisquare", "mm", "firth")}
    fits |= study.get("fits", {})
    by_folded_name = {key.casefold(): settings for key, settings in fits.items()}
    settings = fits.get(name) or by_folded_name.get(name.strip().casefold())
    return _in_words(settings) if settings else name


def _has_family(model: Table) -> bool:
    return model.get("family", "normal") != "normal"


def _of_model(model: Table, study: Study) -> str:
    """What a rule that names no fit shrinks there."""
    if model.get("fit"):
        return _named(model["fit"], study)
    if model.get("restriction"):
        return _in_words({"kind": "restricted", **model["restriction"]})
    return _KINDS["likelihood"] if _has_family(model) else _PLAIN


def _by_fit(study: Study) -> dict[str, list[str]]:
    """The models that have each base fit."""
    found: dict[str, list[str]] = {}
    for name, model in study.get("models", {}).items():
        found.setdefault(_of_model(model, study), []).append(name)
    return found


def _of_models(study: Study) -> str:
    fits = _by_fit(study)
    if len(fits) <= 1:
        return next(iter(fits), _PLAIN)
    parts = (f"In {some([f'model “{name}”' for name in names])} that is {words}" for words, names in fits.items())
    return ". ".join(["its model's own", *parts])


def _penalty(study: Study) -> str:
    families = [_has_family(model) for model in study.get("models", {}).values()]
    if not any(families):
        return "is penalised least squares, which is ridge regression itself"
    return _PENALISED if all(families) else f"{_PENALISED}. In the normal family that is ridge regression itself"


def with_base_fit(definition: Table, study: Study) -> Table:
    """The definition, with notes that are true of the fit on which it was run. The catalogue's are of least squares."""
    fit = definition.get("fit")
    words = _named(fit, study) if fit else _of_models(study)
    sentences = []
    if is_penalised := definition.get("penalised"):
        sentences.append(f"The estimate {_penalty(study)}.")
    if is_penalised and all(map(_has_family, study.get("models", {}).values())):
        if not isinstance(definition.get("k"), int | float):
            sentences.append(f"Its k is computed from the base fit, which is {words}.")
    elif words != _PLAIN and (fit or "function" not in definition):
        sentences.append(f"The base fit{f', “{fit}”,' if fit else ''} is {words}.")
    if not sentences:
        return definition
    if formulas(definition) in ({"k": 0}, {"k": "0"}) and "checked" in definition:
        return {"k": 0, "about": " ".join([*sentences, "It is not shrunk."])}
    if "about" in definition:
        sentences.append(f"The rule, as it is described for least squares: {definition['about']}")
    notes = {"about": " ".join(sentences)}
    if "checked" in definition and not definition["checked"].startswith("Not confirmed"):
        notes["checked"] = f"Checked on least squares: {definition['checked']}"
    return dict(definition) | notes


def methods(study: Study, definitions: Mapping[str, Table]) -> list[str]:
    """A sentence on each base fit that these estimators use, unless they all use least squares."""
    users: dict[str, list[str]] = {}
    for name, definition in definitions.items():
        if fit := definition.get("fit"):
            users.setdefault(fit, []).append(name)
    sentences = []
    if (own := _of_models(study)) != _PLAIN or users:
        sentences.append(f"A rule shrinks a base fit, which unless it names another is {own}.")
    for fit, names in users.items():
        sentences.append(f"The base fit “{fit}”, of {some(names)}, is {_named(fit, study)}.")
    if penalised := [name for name, definition in definitions.items() if definition.get("penalised")]:
        sentences.append(f"The estimate of {some(penalised)} {_penalty(study)}.")
    return sentences
