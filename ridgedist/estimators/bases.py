"""Which base fit an estimator shrinks, and which estimators have no meaning on which."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ridgedist.estimators.definition import Estimator, own_nodes
from ridgedist.fits.kinds import BaseFit, Firth, LeastSquares, Likelihood, Penalised, Restricted

if TYPE_CHECKING:
    from ridgedist.models.families import Family
    from ridgedist.models.model import Model


class Setting(NamedTuple):
    """What the choice depends on, in a model or on real data."""

    family: Family | None
    linear: BaseFit  # least squares, under any restriction
    own: BaseFit | None = None  # what a bare rule uses, in place of that or of maximum likelihood


def setting_of(model: Model) -> Setting:
    restriction = model.restriction
    return Setting(model.family, Restricted(restriction.R, restriction.r) if restriction else LeastSquares(), model.fit)


def base_of(estimator: Estimator, setting: Setting) -> BaseFit:
    if estimator.ignores_base_fit:
        return setting.linear  # so that it does not fail where another fit does
    base = estimator.base or setting.own or (setting.linear if setting.family is None else Likelihood())
    # In the normal family the penalised likelihood is ridge regression itself.
    return Penalised(estimator.k, base) if estimator.is_penalised and setting.family else base


def objection(estimator: Estimator, setting: Setting) -> str | None:
    """Why the estimator has no meaning in this setting, if it has none."""
    base, family = estimator.base or setting.own, setting.family.name if setting.family else "normal"
    if base is not None and (reason := family_objection(base, setting.family)):
        return reason
    base = base_of(estimator, setting)
    if "press" in estimator.inputs and not base.minimises_rss:
        fit = f"the {family} family" if setting.family else "this base fit"
        return f"press is the leave-one-out error of least squares, and is not exact for {fit}. GCV is an alternative"
    if estimator.is_penalised and not (setting.family or base.is_linear):
        return "penalised applies to a likelihood, and not to a robust fit or a function"
    if not base.is_linear and _uses_moments_of_alpha(estimator):
        return "mean_alpha and var_alpha are known only for least squares and its restricted and mixed forms"
    return None


def family_objection(base: BaseFit, family: Family | None) -> str | None:
    name, kind = family.name if family else "normal", base.__struct_config__.tag
    if base.families is not None and name not in base.families:
        return f"the {kind} fit is for the {' or '.join(base.families)} family, and this is the {name} family"
    if isinstance(base, Firth) and family and family.link != "logit":
        return f"Firth's fit needs the logit link, and this is {family.link}"
    return None


def _uses_moments_of_alpha(estimator: Estimator) -> bool:
    """Outside a pooled search, where the mean over a pilot sample can stand for them."""
    nodes = [*own_nodes(estimator.estimate)]
    while nodes:
        node = nodes.pop()
        if node.kind == "symbol" and node.value in ("mean_alpha", "var_alpha"):
            return True
        if node.kind == "search" and not node.value:
            nodes += own_nodes(node.args[0])
    return False
