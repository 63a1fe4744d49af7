"""Call a user's function on a batch, with the value that each replication would have alone.

A failure costs only the replications in which it happens, unless its cause is outside the data: that stops the run.
"""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ridgedist.estimators.functions import SEEN, Function
from ridgedist.estimators.traced import NotSeparable, Trace, Traced, columns
from ridgedist.formula.evaluate import Evaluator
from ridgedist.spectrum import ORIGIN, VECTORS, Rows, Spectrum
from ridgedist.usercode.faults import failure, stop_if_outside_the_data

log = logging.getLogger("ridgedist")

Error = tuple[int, str]  # the place in the batch, and what happened
Identity = tuple[str, int, int]  # a function's fingerprint, n and p

_WORTH_A_WARNING = 16  # replications run one at a time
_never_separable: dict[Identity, str] = {}  # why
_checked_constants: dict[Identity, str] = {}
_warned: set[str] = set()


def call(
    function: Function, evaluate: Evaluator, rows: Rows | None, wanted: slice = slice(None)
) -> tuple[np.ndarray, Error | None]:
    """The value of the function's node, (row, batch), and its first error. Places that are not `wanted` are NaN."""
    with np.errstate(all="ignore"):
        if function.takes_rows:
            assert rows is not None
            results = _on_rows(function, rows, wanted)
        else:
            results = _on_spectra(function, evaluate, wanted)
    return results.values, results.first_error(wanted)


class Results:
    """A column for each replication. `length` is how many coefficients or factors there are."""

    def __init__(self, function: Function, length: int, batch: int) -> None:
        self.function = function
        self.sizes = {"k": [1], "shrink": [length, 1], "coefficients": [length]}[function.returns]
        self.values = np.full((self.sizes[0], batch), np.nan)
        self.errors: dict[int, str] = {}

    def fill_one_by_one(self, places: Iterable[int], run: Callable[[int], Any]) -> None:
        for place in places:
            try:
                result = _numbers(run(place))
                if result.size not in self.sizes:
                    raise ValueError(
                        f"it returned {result.size} numbers for one data set, not {self.sizes[0]} "
                        f'(returns = "{self.function.returns}"). Correct the function, or set returns'
                    )
                self.values[:, place] = result.ravel()
            except (Exception, SystemExit) as error:
                stop_if_outside_the_data(self.function.name, error)
                self.errors[place] = failure(error)

    def first_error(self, wanted: slice) -> Error | None:
        places = np.arange(self.values.shape[1])[wanted]
        for place in places[np.isnan(self.values[:, wanted]).any(axis=0)][:1].tolist():
            return place, f"{self.function.name}: {self.errors.get(place, 'it returned NaN')}"
        return None


def _on_rows(function: Function, rows: Rows, wanted: slice) -> Results:
    batch, _, p = rows.x.shape
    length = p if function.returns == "coefficients" else rows.axes.shape[2]  # wide data have fewer eigenvalues
    run, results = function.load(), Results(function, length, batch)
    results.fill_one_by_one(range(batch)[wanted], lambda place: run(rows.x[place].copy(), rows.y[place].copy()))
    if function.returns == "coefficients":
        results.values = _rotated(rows.axes.transpose(2, 1, 0), results.values)
    return results


def _on_spectra(function: Function, evaluate: Evaluator, wanted: slice) -> Results:
    spectra = _Spectra(function, evaluate)
    length = len(spectra.arrays["beta"]) if function.returns == "coefficients" else spectra.p
    results = Results(function, length, spectra.batch)
    identity = function.fingerprint, spectra.n, spectra.p
    places = np.arange(spectra.batch)[wanted]
    while len(places):
        # One call serves the replications that take the same way through the function's `if` and `while`.
        if reason := _never_separable.get(identity):
            done = places
        else:
            done, reason = _fill_together(spectra, results, places, identity)
        if reason:
            results.fill_one_by_one(done.tolist(), spectra.call_alone)
            _warn_of_single_calls(function, reason, sum(place not in results.errors for place in done.tolist()))
        places = np.setdiff1d(places, done, assume_unique=True) if len(done) < len(places) else places[:0]
    if function.returns == "coefficients":
        vectors, origin = evaluate([VECTORS, ORIGIN], {})
        results.values = _rotated(vectors.reshape(spectra.p, length, -1), results.values - origin)
    return results


class _Spectra:
    """A batch of spectra, and the ways to call a function on some of them."""

    def __init__(self, function: Function, evaluate: Evaluator) -> None:
        seen = dict(zip(SEEN, evaluate(list(SEEN.values()), {}), strict=True))
        self.n, self.p = (int(seen.pop(name).flat[0]) for name in ("n", "p"))
        self.batch = seen["alpha"].shape[-1]
        self.arrays = {name: np.broadcast_to(value, (len(value), self.batch)) for name, value in seen.items()}
        self.arrays |= {name: self.arrays[name][0] for name in ("s2", "rss", "df")}
        self._run = function.load()

    def _copies(self, places: np.ndarray | range) -> dict[str, Any]:
        is_range = places[-1] - places[0] + 1 == len(places)
        index = slice(places[0], places[-1] + 1) if is_range else places
        copies = {name: value[..., index].copy() for name, value in self.arrays.items()}
        for copy in copies.values():
            copy.flags.writeable = False
        return copies

    def call_alone(self, place: int) -> Any:
        return self._run(Spectrum(**self._copies(range(place, place + 1)), n=self.n, p=self.p))

    def call_traced(self, places: np.ndarray, trace: Trace) -> np.ndarray:
        arrays: dict[str, Any] = {name: Traced(value, -1, trace) for name, value in self._copies(places).items()}
        values = _numbers(columns(self._run(Spectrum(**arrays, n=self.n, p=self.p)), trace))
        if trace.refused:  # the function caught the refusal
            raise NotSeparable
        return values


def _fill_together(
    spectra: _Spectra, results: Results, places: np.ndarray, identity: Identity
) -> tuple[np.ndarray, str]:
    """Call the function once. Gives the places that the call was for, and why they must be run alone, if they must."""
    # NumPy sums a single column in another order, and the bits must not depend on where a batch was cut.
    given = places if len(places) > 1 else places.repeat(2)
    trace, reason = Trace(len(given)), ""
    try:
        values = spectra.call_traced(given, trace)
        if not _is_as_alone(spectra, given, trace, values, identity):
            reason = "numbers that depend on the batch, or on chance"
        elif len(values) not in results.sizes:
            reason = "a result of the wrong size"
        else:
            kept = slice(None) if trace.following.all() else trace.following
            results.values[:, given[kept]] = values[:, kept]
    except (NotSeparable, Exception, SystemExit) as error:
        reason = trace.refused or f"something that fails on a batch ({type(error).__name__})"
        if trace.refused and not trace.depends_on_data:
            _never_separable[identity] = reason
    return places[trace.following[: len(places)]], reason


def _is_as_alone(spectra: _Spectra, places: np.ndarray, trace: Trace, values: np.ndarray, identity: Identity) -> bool:
    """Whether a call's plain numbers, such as a batch's length or a random draw, are those of a replication alone.

    The trace sees them used, but not where they come from.
    """
    constants = repr(trace.constants)
    if _checked_constants.get(identity) == constants and not trace.depends_on_data:
        return True
    first, alone = int(trace.following.argmax()), Trace(1)
    spectra.call_traced(places[first : first + 1], alone)
    expected = _numbers(spectra.call_alone(places[first])).ravel()
    if repr(alone.constants) != constants or len(values) != len(expected):
        return False
    if not np.allclose(values[:, first], expected, rtol=1e-6, atol=1e-12, equal_nan=True):
        return False
    _checked_constants[identity] = constants
    return True


def _warn_of_single_calls(function: Function, reason: str, count: int) -> None:
    if count >= _WORTH_A_WARNING and function.fingerprint not in _warned:
        _warned.add(function.fingerprint)
        log.warning(
            "%s is called on one replication at a time, which is slower. It uses %s, so a batch might mix them.",
            function.name,
            reason,
        )


def _numbers(result: Any) -> np.ndarray:
    values = np.asarray(result)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"it returned {result!r:.60}, not real numbers")
    return values.astype(float, copy=False)


def _rotated(vectors: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Coefficients (predictor, batch) in the eigenbasis, given as (eigenvalue, predictor, batch)."""
    return np.ascontiguousarray(sum(vectors[:, row] * values for row, values in enumerate(coefficients)))
