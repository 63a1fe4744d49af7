"""What tables, rankings and the report must all say about the meaning of results."""

import numpy as np

from ridgedist.report.view import View, described

INFINITE = "An entry of inf has no finite mean, by theory. A simulated mean would grow with the replications."
INFINITE_RATIO = "An MSE that is infinite by theory gives a ratio of inf or 0, and two of them give none."
NOT_APPLICABLE = "n/a: the rule does not exist in that cell, as when it needs s2 and no degree of freedom is left."
EXCEEDS_SIZE = (
    "The test does not hold its size: in this cell it rejects a true 0 more often than 5%, by over 3 standard errors. "
    "That also inflates its power."
)

_TESTS = {
    "sandwich": "the base fit's s2 and degrees of freedom",
    "halawa": "Halawa and El Bassiouni's s2",
    "cule": "Cule's s2 and the normal distribution",
}
_CAUSES = {"separated": "separation", "not_converged": "no convergence"}
_MOST_NAMED = 4
_MOST_SHARES = 12


def criterion_name(view: View) -> str:
    return "MSE" if view.criterion == "mse" else view.criterion.replace("_", " ")


def on_test(view: View, measure: str) -> list[str]:
    what = "Tests are two-sided at 5%" if measure == "rejection_rate" else "Intervals are at 95%"
    how = _TESTS.get(view.experiment.get("test", ""))
    found = [f"{what}, with k taken as fixed" + (f", and use {how}." if how else ".")]
    if measure == "rejection_rate":
        found.append("The rate is a size where the true coefficient is 0, and a power elsewhere.")
    return found


def conditions(view: View) -> list[str]:
    """What the results are conditional on: that a base fit exists, or one draw of X."""
    return [*_on_base_fits(view), *_on_one_x(view)]


def _on_base_fits(view: View) -> list[str]:
    missing = view.no_base_fit
    if not missing.any():
        return []
    shares = 1 - missing[missing > 0] / (view["replications"] + view["failed"])[missing > 0]
    low, high = _percent(shares.min()), _percent(shares.max())
    causes = ", ".join(text for name, text in _CAUSES.items() if view.flag(name).any())
    causes = f" ({causes})" if causes else ""
    share = low if low == high else f"{low} to {high}"
    found = [
        f"Where a base fit does not always exist{causes}, the MSE and other measures of its rules are conditional "
        f"on the replications in which it does: {share} of them."
    ]
    if low != high:
        found.append(_shares_by_cell(view))
    if len(set(view.along_estimators("fit", "").tolist())) > 1:
        found.append("Rules on base fits that fail in different replications are compared unpaired.")
    return found


def _shares_by_cell(view: View) -> str:
    """Which cell has which share. Where a cell's base fits differ in it, an estimator stands for each."""
    missing, done, parts = view.no_base_fit, view["replications"] + view["failed"], []
    for place in np.flatnonzero(missing.any(axis=1)).tolist():
        cell = described({key: value for key, value in view.cell(place).items() if len(view.factors[key]) > 1})
        shares: dict[str, str] = {}
        for i in np.flatnonzero(missing[place]).tolist():
            shares.setdefault(_percent(1 - missing[place, i] / done[place, i]), view.estimators[i])
        for share, name in shares.items():
            whose = f" for the fit of {name}" if len(shares) > 1 else ""
            parts.append(share + whose + (f" at {cell}" if cell else ""))
        if len(parts) > _MOST_SHARES:
            return "The measure no_base_fit counts the replications that each entry lacks."
    return f"That is {'; '.join(parts)}."


def _percent(share: float) -> str:
    """Rounded down, so that a share just short of the whole is not shown as 100%."""
    return f"{np.floor(share * 1000 + 1e-9) / 10:g}%"


def _on_one_x(view: View) -> list[str]:
    if not (names := view.models_with_one_x):
        return []
    where = ""
    if len(names) < len(view.factors.get("model", names)):
        where = f" in {', '.join(names[:_MOST_NAMED])}" + (" and others" if len(names) > _MOST_NAMED else "")
    return [
        f"X is fixed{where}, so the results hold for one draw of X. "
        "Another seed can change them by far more than their standard errors."
    ]
