"""Try estimators on sample data, for the faults that published rules have had."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ridgedist import spectrum
from ridgedist.errors import InputError, some
from ridgedist.estimators.catalogue import entries, select
from ridgedist.estimators.definition import Estimator
from ridgedist.estimators.findings import Audit, Finding, Kind
from ridgedist.estimators.poles import PoleSearch, Spectra
from ridgedist.estimators.prepare import pool, prepare
from ridgedist.formula.evaluate import Evaluator, evaluator

MAX_P = 100_000
_MOST_P_TRIED = 100  # a formula has the same faults at any larger p
_MOST_P_TRIED_BY_FUNCTIONS = 1000  # a function may be written for the study's own p
_MOST_SIZES = 5  # values of p that are tried
_SPARE_ROWS = 12  # n - p, unless n is given
_MOST_SPARE_ROWS = 1000
_UNIT = 8.0  # a power of 2, so that a change of units rounds nothing


@dataclass(frozen=True)
class _Sample:
    """Data sets, (batch, n, p) and (batch, n), with their true beta (batch, p) and error variance (batch,)."""

    x: np.ndarray
    y: np.ndarray
    beta: np.ndarray
    sigma2: np.ndarray


def audit(
    estimators: str | Sequence[str] = (), *, define: Mapping[str, Any] | None = None, p: int | Sequence[int] = 6
) -> Audit:
    """Try estimators on sample data, and say what a researcher should know of each.

    Args:
        estimators: names from the catalogue, or "all".
        define: further estimators, as in an experiment file: `{"mine": {"k": "2 * HKB"}}`.
        p: the number of coefficients, or several.
    """
    sizes = np.ravel(p).tolist()
    if not sizes or not all(type(size) is int and 1 <= size <= MAX_P for size in sizes):
        raise InputError(f"p: expected a whole number from 1 to {MAX_P:,}, or a list of them, not {p!r}")
    return audit_estimators(
        select(estimators, define or {}, min(sizes)), [(size + _SPARE_ROWS, size) for size in sizes]
    )


def audit_estimators(estimators: Sequence[Estimator], shapes: Sequence[tuple[int, int]]) -> Audit:
    """The audit at each p among the pairs (n, p), or at a few if there are many. Rules fail first at the least n."""
    rows = _least_rows(estimators, shapes)
    every = sorted(rows)
    tried = sorted({every[round(place)] for place in np.linspace(0, len(every) - 1, _MOST_SIZES)})
    found: dict[tuple[str, Kind, str], Finding] = {}
    for p in tried:
        for name, kind, detail in _faults(estimators, rows[p], p):
            # Twins differ with p, and are listed apart. Of a frequency, that at the first p will do.
            key = name, kind, detail if kind == "duplicate" else ""
            first = found.setdefault(key, Finding(name, kind, (), detail))
            found[key] = first._replace(p=(*first.p, p))
    return Audit(
        tuple(each.name for each in estimators),
        tuple(map(rows.__getitem__, tried)),
        tuple(tried),
        tuple(found.values()),
    )


def may_depend_on_units_of_y(estimators: Sequence[Estimator], shapes: Sequence[tuple[int, int]]) -> bool:
    """Whether some rule's fit does, on sample data. Functions and other base fits are not tried, and so may."""
    if any(each.functions or each.base for each in estimators):
        return True
    p, n = max(_least_rows(estimators, shapes).items())
    sample = _draw(n, p)
    plain, scaled = _Trial(estimators, sample), _Trial(estimators, sample, y_unit=_UNIT)
    return not all(_same(plain.estimate(e), plain.alpha, _tolerance(e), scaled.estimate(e)) for e in estimators)


def _tolerance(estimator: Estimator) -> float:
    """Searches, and perhaps functions, are less exact than a closed form."""
    return 1e-4 if estimator.inputs & {"search", "call"} else 1e-7


def _least_rows(estimators: Sequence[Estimator], shapes: Sequence[tuple[int, int]]) -> dict[int, int]:
    """The n at which to try each p. A large p is capped, and n is always above p, so that least squares exists."""
    most = _MOST_P_TRIED_BY_FUNCTIONS if any(each.functions for each in estimators) else _MOST_P_TRIED
    most = max(most, *(each.min_p for each in estimators))
    rows: dict[int, int] = {}
    for n, p in shapes:
        tried = min(p, most)
        count = tried + (min(n - p, _MOST_SPARE_ROWS) if n > p else _SPARE_ROWS)
        rows[tried] = min(count, rows.get(tried, count))
    return rows


def _faults(estimators: Sequence[Estimator], n: int, p: int) -> Iterator[tuple[str, Kind, str]]:
    sample, known = _draw(n, p), entries(p)
    plain = _Trial([*estimators, *known], sample)
    again = _Trial([each for each in estimators if each.functions], sample)
    changed: dict[Kind, _Trial] = {
        "signs": _Trial(estimators, sample, flip=True),
        "units of X": _Trial(estimators, sample, x_unit=_UNIT),
        "units of y": _Trial(estimators, sample, y_unit=_UNIT),
    }
    known_estimates = np.stack([plain.estimate(entry) for entry in known])
    for estimator in estimators:
        name, estimate = estimator.name, plain.estimate(estimator)
        same = partial(_same, estimate, plain.alpha, _tolerance(estimator))
        if (undefined := ~np.isfinite(estimate).all(axis=0)).any():
            error = plain.prepared.errors.get(name)
            yield name, "undefined", _share(undefined) + (f"; {error[1]}" if error else "")
        if (negative := (plain.k(estimator) < 0).any(axis=0)).any():
            yield name, "negative", _share(negative)
        if estimator.functions and not same(again.estimate(estimator)):
            yield name, "random", ""
            continue  # it would fail every comparison
        if where := plain.poles.where_unbounded(estimator):
            yield name, "unbounded", where
        for kind, trial in changed.items():
            if not same(trial.estimate(estimator)):
                yield name, kind, ""
        if estimator.definition.get("penalised"):
            continue  # its fit is not its rule's estimate, so it is no entry's twin
        # A rule is tried on least squares, whatever its base fit.
        suffix = f"@{estimator.fit}" if estimator.fit else ""
        twins = []
        for entry, agrees in zip(known, same(known_estimates), strict=True):
            is_namesake = name.removesuffix(suffix) in (entry.name, *entry.definition.get("aliases", ()))
            if agrees and not is_namesake:
                twins.append(entry.name + suffix)
            elif is_namesake and not agrees:
                yield name, "hides", ""
        if twins:
            yield name, "duplicate", some(twins, most=3)


def _share(flags: np.ndarray | np.bool) -> str:
    return f"in {flags.sum()} of {flags.size} data sets"


def _draw(n: int, p: int) -> _Sample:
    """Designs from mild to severe collinearity, and from a clear signal to almost none."""
    random = np.random.default_rng(1970)
    batch = int(np.clip(min(20_000 // p**2, 200_000 // (n * p)), 8, 200))
    rho = 1 - 10 ** random.uniform(-3, -0.3, (batch, 1, 1))
    z = random.standard_normal((batch, n, p + 1))
    x = np.sqrt(1 - rho**2) * z[..., 1:] + rho * z[..., :1]
    beta, sigma = random.standard_normal((batch, p)) / p**0.5, 10 ** random.uniform(-1.5, 1, (batch, 1))
    # Chance seldom gives every alpha, or every beta, one sign. A rule such as max(alpha) is negative only then.
    beta[:2], beta[2:4] = spectrum.decompose(x[:2])[2].mean(axis=-1), abs(beta[2:4])
    beta[1:4:2], sigma[:4] = -beta[1:4:2], 1e-4
    return _Sample(x, np.vecdot(x, beta[:, None]) + sigma * random.standard_normal((batch, n)), beta, sigma[:, 0] ** 2)


class _Trial:
    """Estimators on the sample, in other units or with other signs. Estimates are turned back."""

    def __init__(
        self,
        estimators: Sequence[Estimator],
        sample: _Sample,
        x_unit: float = 1,
        y_unit: float = 1,
        flip: bool = False,
    ) -> None:
        x, y = sample.x * x_unit, sample.y * y_unit
        batch, n, p = x.shape
        u, lam, axes = spectrum.decompose(x)
        signs = np.random.default_rng(1975).choice([-1.0, 1.0] if flip else [1.0], (batch, p))
        u, axes = u * signs[:, None], axes * signs[:, None]
        scores = np.vecdot(u.mT, y[:, None])
        self.alpha, self._back = (scores / np.sqrt(lam)).T, signs.T * x_unit / y_unit
        truth = np.vecdot(axes.mT, sample.beta[:, None]).T * y_unit / x_unit
        rss = ((y - np.vecdot(u, scores[:, None])) ** 2).sum(axis=1)
        values = spectrum.values(lam.T, self.alpha, rss, n - p, n=n, intercept=False, vectors=axes.T)
        self._evaluate: Evaluator = evaluator(values | spectrum.oracle_values(truth, sample.sigma2 * y_unit**2, lam.T))
        self.poles = PoleSearch(Spectra(lam.T, self.alpha, rss), axes.T[..., -1:], n)
        rows = spectrum.Rows(x, y, axes)
        self.prepared = prepare(estimators, self._evaluate, rows, pool(estimators, self._evaluate))

    def k(self, estimator: Estimator) -> np.ndarray:
        return np.broadcast_to(self._evaluate([estimator.k], self.prepared.values)[0], self.alpha.shape)

    def estimate(self, estimator: Estimator) -> np.ndarray:
        return self._evaluate([estimator.estimate], self.prepared.values)[0] * self._back


def _same(estimate: np.ndarray, alpha: np.ndarray, part: float, others: np.ndarray) -> np.ndarray:
    """Whether they agree on every data set, to a `part` of their distance from least squares."""
    with np.errstate(all="ignore"):
        allowed = part * abs(estimate - alpha).max(axis=0) + 1e-9 * abs(alpha).max(axis=0)
        close = abs(others - estimate).max(axis=-2) <= allowed
    defined = np.isfinite(estimate).all(axis=0)
    return np.where(defined, close, ~np.isfinite(others).all(axis=-2)).all(axis=-1)
