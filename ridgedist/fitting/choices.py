"""The family, the base fits and the estimators that a user asks for, checked against the data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ridgedist.errors import InputError, at
from ridgedist.estimators.bases import objection
from ridgedist.estimators.catalogue import select
from ridgedist.estimators.definition import Estimator
from ridgedist.experiment import model_keys
from ridgedist.experiment.fits import resolve_fits
from ridgedist.experiment.keys import plain
from ridgedist.fits.kinds import BaseFit, Mixed, Restricted
from ridgedist.fitting.base_fits import BaseFits
from ridgedist.fitting.estimates import why_not

if TYPE_CHECKING:
    from ridgedist.models.families import Family

Tables = Mapping[str, Any] | None


def choose_family(family: str | Mapping[str, Any], link: str | None) -> Family | None:
    """None for the normal. A fit draws nothing, so a user's table needs no `draw`."""
    if not isinstance(family, Mapping):
        return model_keys.family(family, link, Path())[0]
    from ridgedist.models.families import resolve_family

    with at("family"):
        return resolve_family({key: value for key, value in plain(family).items() if key != "draw"}, link)


def is_binary(family: Family | None) -> bool:
    """Whether the response may be 0 and 1, and so two labels."""
    return family is not None and str(family.range) == "[0, 1]"


def default_estimators(fits: BaseFits, has_own: bool) -> list[str]:
    if fits.convention.family:
        names = ["ML", "HKB", "LW", "GCV"]
    elif fits.regression.is_wide:
        names = ["OLS", "Cule", "REML", "LOOCV"]
    else:
        names = ["OLS", "HKB", "LW", "GCV"]
    if fits.linear.collinearity and not has_own:  # it is more often a mistake than a choice
        raise InputError(f"{fits.linear.collinearity}. Or name estimators that shrink, such as HKB and GCV")
    return names


@cache
def _built_in_fits() -> Mapping[str, BaseFit]:
    return resolve_fits({})


def choose_estimators(
    names: str | Sequence[str], define: Tables, tables: Tables, fits: BaseFits
) -> tuple[Estimator, ...]:
    """`tables` define base fits, as `[fits.NAME]` does. "all" leaves out the rules that do not exist on these data."""
    if not isinstance(define, Mapping | None):
        raise InputError('define: expected names with definitions, such as {"mine": {"k": "2 * HKB"}}')
    bases = _built_in_fits() if tables is None else resolve_fits(plain(tables))
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    has_all = any(str(name).strip().lower() == "all" for name in names)

    def reason_against(estimator: Estimator) -> str | None:
        reason = objection(estimator, fits.setting)
        is_plain = fits.convention.family is None and estimator.base is None
        if not reason and has_all and is_plain and estimator.name.partition("(")[0] not in (define or {}):
            reason = why_not(estimator, fits.linear)
            return None if reason == fits.linear.collinearity else reason
        return reason

    chosen = select(names, plain(define or {}), len(fits.linear.lam), fits=bases, objection=reason_against)
    for name, base in {estimator.fit: estimator.base for estimator in chosen if estimator.base}.items():
        with at(f"fits.{name}"):
            if isinstance(base, Restricted | Mixed) and base.r is None:
                raise InputError("r is missing. Real data have no true beta to take it from, so give it")
            if isinstance(base, Mixed) and base.bias not in (0, (0,) * len(base.R)):
                raise InputError("bias makes a simulated r false, and has no meaning where r is given. Leave it out")
            if isinstance(base, Restricted):
                fits.regression.under({"R": base.R, "r": base.r})
            else:
                base.check(len(fits.regression.x_scale))
    return chosen
