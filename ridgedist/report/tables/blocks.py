"""Lay one measure out as papers do: estimators across, n and rho down, a block for each model and sigma2."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from ridgedist.errors import InputError, unknown
from ridgedist.measures.builtin import ASKED_AS, MEASURES
from ridgedist.measures.intervals import BY_TEST, TRUE_ZERO
from ridgedist.measures.own import define_measure
from ridgedist.report import notes as note
from ridgedist.report.baseline import CRITERION_RATIO, unpaired_ratios
from ridgedist.report.tables.grid import Cell, Grid, Number
from ridgedist.report.view import View, described, symbol, written

_MOST_ACROSS = 12  # estimators; more of them go down the page

_TITLES = {
    "mse": "MSE",
    "sample_mse": "Sample MSE",
    "k_mean": "Mean k",
    "mse_exact": "Exact MSE",
    "mse_nominal": "Nominal MSE",
}
# Safe from heavy tails.
_ROBUST = ("geometric_mean_loss", "median_loss", "coverage", "rejection_rate", TRUE_ZERO, CRITERION_RATIO)
_NOT_MEASURES = ("heavy_tail", "tied_with_best", "capped", "applicable", "exceeds_size")


@dataclass(frozen=True)
class Digits:
    """How a table's numbers are written. By default each is rounded to its standard error, which follows it."""

    decimals: int | None = None
    errors: bool = True

    def of(self, value: float, error: float, digits: int = 4) -> tuple[str, str]:
        if self.decimals is None or not math.isfinite(value) or isinstance(value, int):
            text, error_text = rounded(value, error, digits)
        else:
            text, error_text = (_fixed(each, self.decimals) if math.isfinite(each) else "" for each in (value, error))
        return text, error_text if self.errors else ""


def _fixed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}{'f' if abs(value) < 1e9 else 'e'}}"


def check_measure(view: View, measure: str) -> None:
    known = [str(name) for name in view.dataset.data_vars if name not in _NOT_MEASURES]
    if measure not in known:
        hint = "The experiment must ask for it, in its key `measures`"
        raise (
            InputError(f"the results have no {measure}. {hint}")
            if measure in ASKED_AS
            else unknown("measure", measure, known)
        )


def measure_title(view: View, measure: str) -> str:
    if measure == "ratio":
        return f"MSE relative to {view.dataset.attrs.get('baseline', 'the baseline')}"
    if measure == CRITERION_RATIO:
        return f"{measure_title(view, view.criterion)} relative to {view.dataset.attrs['baseline']}"
    title = _TITLES.get(measure, measure.replace("_", " ").capitalize())
    coefficient = view.dataset.coords.get("coefficient")
    if coefficient is not None and not coefficient.ndim and _is_per_coefficient(view, measure):
        return f"{title} of coefficient {coefficient.item()}"
    return title


def _is_per_coefficient(view: View, measure: str) -> bool:
    """Also in a slice of one coefficient, where the arrays no longer show it."""
    name = measure.removesuffix("_se")
    if own := view.experiment.get("measure", {}).get(name):
        return define_measure(**own).per_coefficient
    return name in MEASURES and MEASURES[name].per_coefficient


def _is_criterion(view: View, measure: str) -> bool:
    return measure in (view.criterion, CRITERION_RATIO) or (measure, view.criterion) == ("ratio", "mse")


def shows_verdict(view: View, measure: str) -> bool:
    """A bold entry of any measure but the criterion would be taken for that measure's least."""
    return _is_criterion(view, measure) and len(view.estimators) + view.left_out > 1


def _unpaired_errors(view: View) -> np.ndarray:
    """Of the MSE ratios that have no paired error, as the two cover different replications. NaN elsewhere."""
    if "ratio_se" not in view.dataset or not (view.whole or view).baseline:
        return np.full(view.computed.shape, np.nan)
    return np.where(np.isnan(view["ratio_se"]), unpaired_ratios(view, "mse")[1], np.nan)


def errors_of(view: View, measure: str) -> np.ndarray:
    if measure == "ratio" and "ratio_se" in view.dataset:
        return np.fmax(view["ratio_se"], _unpaired_errors(view))
    return view[f"{measure}_se"] if f"{measure}_se" in view.dataset else np.full(view[measure].shape, np.nan)


def heavy_in(view: View, measure: str) -> np.ndarray:
    """A ratio's error cannot be trusted if either side's cannot."""
    is_count = view[measure].dtype.kind == "i"
    if is_count or measure.removesuffix("_se") in _ROBUST:
        return np.zeros(view.computed.shape, bool)
    heavy, wide = view.flag("heavy_tail"), view.whole or view
    baseline = view.dataset.attrs.get("baseline")
    if measure in ("ratio", "ratio_se") and baseline in wide.estimators:
        return heavy | wide.flag("heavy_tail")[:, [wide.estimators.index(baseline)]]
    return heavy


def rounded(value: float, error: float, digits: int = 4) -> tuple[str, str]:
    """Both, to the error's first digit, or to its second if the first is 1 or 2. With no error, to `digits`."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value), ""
    if not 1e-12 * abs(value) < error < math.inf:
        is_short = math.isclose(float(f"{value:.3g}"), value)  # such as a fixed k, which needs no trailing zeros
        text = (
            str(value) if isinstance(value, int) else f"{value:{'' if is_short else '#'}.{digits}g}".removesuffix(".")
        )
        return text, "0" if error < math.inf else ""
    places = -math.floor(math.log10(error / 3))
    size = max(abs(value), error)
    if 1e-4 <= size < 1e6:
        if places < 0:
            value, error, places = round(value, places), round(error, places), 0
        return f"{value:z.{places}f}", f"{error:.{places}f}"
    return _scientific(value, places), _scientific(error, places)


def _scientific(value: float, places: int) -> str:
    if not (value := round(value, places)):
        return "0"
    digits, power = f"{value:.{max(0, int(f'{value:e}'.partition('e')[2]) + places)}e}".split("e")
    return f"{digits}e{int(power)}"


def _digits(values: np.ndarray) -> np.ndarray:
    """For each row of values that have no errors: four, or as many as show how they differ."""
    finite = np.where(np.isfinite(values), values, np.nan)
    with np.errstate(all="ignore"):
        spread = (np.fmax.reduce(finite, axis=1) - np.fmin.reduce(finite, axis=1)) / np.fmax.reduce(abs(finite), axis=1)
        return np.where(spread > 1e-12, np.clip(2 - np.floor(np.log10(spread)), 4, 10), 4).astype(int)


def _marks(view: View, measure: str) -> tuple[np.ndarray, list[str]]:
    """Each entry's marks, and the notes that explain those in use."""
    is_compared = shows_verdict(view, measure)
    is_exact = np.isinf(view["mse"]) & (measure in ("mse", "ratio"))  # by theory, so it has no error to doubt
    if measure == "ratio":
        is_exact |= view[measure] == 0
    tied = view.flag("tied_with_best") & is_compared
    tie = "Tied with the best" if view.knows_best else "The best, or tied with it"
    test = "an unpaired" if view.criterion == "median_loss" else "a paired"
    negative_k = view.flag("k_negative")
    not_compared = ", so it is not compared" if is_compared and not (negative_k & view.takes_part).any() else ""
    whose = "Its loss, or the baseline's, has a" if measure == "ratio" else "Its loss has a"
    kinds = {
        "*": (f"The best: the least {note.criterion_name(view)}.", view.best & is_compared),
        "=": (f"{tie}, by {test} test at 5% over the cell.", tied & ~view.best),
        "?": (
            f"{whose} heavy tail, so the standard error cannot be trusted.",
            heavy_in(view, measure) & view.computed & ~is_exact,
        ),
        "k": (f"The ridge parameter was negative in some replications{not_compared}.", negative_k),
        "f": ("Failed in some replications, which are left out. It is not compared.", view.own_failures),
        "c": ("The cap on replications came before the precision.", view.flag("capped") & _is_criterion(view, measure)),
        "s": (note.EXCEEDS_SIZE, view.flag("exceeds_size") & (measure == "rejection_rate")),
        "u": ("Unfinished.", view.unfinished & view.computed),
        "o": ("An oracle, which is not compared.", view.oracle & view.computed),
    }
    marks = np.full(view.computed.shape, "", dtype=object)
    for mark, (_, flags) in kinds.items():
        marks[flags] += mark
    notes = [f"({mark}) {meaning}" for mark, (meaning, flags) in kinds.items() if flags.any()]
    if np.isinf(view[measure]).any() or (measure == "ratio" and (view.whole or view).has_infinite_mse):
        notes.append(note.INFINITE if measure != "ratio" else note.INFINITE_RATIO)
    if not is_compared and measure in ("mse", "ratio") and view.criterion != "mse":
        notes.append(f"The study is judged by {view.criterion}, whose table marks the best.")
    if view.not_applicable.any():
        notes.append(note.NOT_APPLICABLE)
    if measure in BY_TEST:
        notes += note.on_test(view, measure)
    notes += note.conditions(view)
    if view.left_out and is_compared:
        notes.append("Best and tied refer to all of the study's estimators, also those not shown.")
    if measure == "ratio" and view.dataset.attrs.get("baseline") not in (view.whole or view).estimators:
        notes.append("The baseline is not in this slice, so a heavy tail of its own goes unmarked.")
    if measure == CRITERION_RATIO:
        notes.append("The errors are unpaired: they take each estimator and the baseline as independent.")
    if measure == "ratio" and (_unpaired_errors(view) > 0).any():
        notes.append("Where an entry and the baseline cover different replications, the error is unpaired.")
    if measure == "ratio" and "ratio_se" not in view.dataset:
        notes.append("The paired errors of ratios to this baseline are in the store. Give its path to see them.")
    if (_lacks_value(view, measure) & view.computed).any():
        notes.append("A dash means that the estimator has no such value.")
    settled = view.computed | view.not_applicable
    begun = view.computed.any(axis=1)
    if begun.any() and not begun.all():
        notes.append(f"Left out, as they have not been computed: {np.sum(~begun):,} of {view.cells:,} cells.")
    if not (begun.any() and settled[begun].all()):
        notes.append("A blank entry has not been computed.")
    return marks, notes


def _has_coefficient(view: View) -> np.ndarray:
    """(cell, coefficient): false past the model's last."""
    p = np.array(view.settings.get("p", [np.inf]))
    return view.dataset.coefficient.values <= p.repeat(view.cells // len(p))[:, None]


def _lacks_value(view: View, measure: str) -> np.ndarray:
    lacks = np.isnan(view[measure])
    return lacks if lacks.ndim == 2 else (lacks & _has_coefficient(view)[:, None]).any(axis=2)


def _kinds_of_row(view: View, measure: str, rows: int) -> dict[str, np.ndarray]:
    """Which rows go in blocks of their own. A rejection rate is a size or a power, by the true coefficient."""
    if measure != "rejection_rate" or TRUE_ZERO not in view.dataset:
        return {"": np.ones(rows, bool)}
    is_zero = (view[TRUE_ZERO] == 1).any(axis=1).ravel()
    return {"size": is_zero, "power": ~is_zero}


def _entries(view: View, measure: str, marks: np.ndarray, style: Digits) -> list[list[Cell] | None]:
    """A row for each cell. Of a measure such as bias, a row for each coefficient, or None past the model's last.

    A cell that has not been begun is None too, unless that would leave no table.
    """
    values, errors, computed = view[measure], errors_of(view, measure), view.computed
    exists = np.asarray(computed.any(axis=1) | ~computed.any())
    absent = np.full(computed.shape, None)
    absent[view.not_applicable] = "n/a"
    if values.ndim == 3:
        marks, computed, absent = (each.repeat(values.shape[2], axis=0) for each in (marks, computed, absent))
        values, errors = (each.swapaxes(1, 2).reshape(marks.shape) for each in (values, errors))
        exists = (exists[:, None] & _has_coefficient(view)).ravel()
    parts = (each.tolist() for each in (exists, _digits(values), values, errors, marks, computed, absent))
    return [
        [
            Number(*style.of(value, error, digits), mark, mark[:1] in ("*", "=")) if is_computed else instead
            for value, error, mark, is_computed, instead in zip(*row, strict=True)
        ]
        if is_there
        else None
        for is_there, digits, *row in zip(*parts, strict=True)
    ]


def _hides_gap(row: list[Cell] | None) -> bool:
    """Whether an entry that lost, for no reason but its value, has the digits of one that won."""
    numbers = [cell for cell in row or () if isinstance(cell, Number)]
    won = {cell.value for cell in numbers if cell.bold}
    return any(cell.value in won and cell.marks in ("", "c", "?") for cell in numbers)


def blocks(
    view: View, measure: str = "mse", across: str | None = None, symbols: bool = False, digits: Digits | None = None
) -> list[Grid]:
    """`across` is "estimators" or "cells". With `symbols`, rho and sigma2 are Greek."""
    check_measure(view, measure)
    marks, notes = _marks(view, measure)
    digits = digits or Digits()
    entries, factors = _entries(view, measure, marks, digits), dict(view.factors)
    if measure == view.criterion != "median_loss" and any(map(_hides_gap, entries)):
        notes.append("Entries that print alike can differ by the paired test, whose error is smaller.")
    if view[measure].ndim == 3:
        factors["coefficient"] = view.dataset.coefficient.values.tolist()
    across = across or ("estimators" if len(view.estimators) <= _MOST_ACROSS and len(entries) > 1 else "cells")
    if across not in ("estimators", "cells"):
        raise unknown("layout", across, ("estimators", "cells"))

    inner = [name for name in factors if name not in ("model", "sigma2")]
    if math.prod(len(factors[name]) for name in inner) < 3:  # too few rows to make blocks of
        inner = list(factors)
    inner = [name for name in inner if len(factors[name]) > 1]
    outer = [name for name in factors if name not in inner]
    places = np.arange(len(entries)).reshape([len(each) for each in factors.values()])
    places = places.transpose([list(factors).index(name) for name in outer + inner])
    labels = list(product(*(factors[name] for name in inner)))
    header = [symbol(name) if symbols else name for name in inner]
    has_errors = digits.errors and f"{measure}_se" in view.dataset
    title = measure_title(view, measure) + (" (standard error)" if has_errors else "")

    grids = []
    by_block = zip(product(*(factors[name] for name in outer)), places.reshape(-1, len(labels)), strict=True)
    for (block, cells), (kind, wanted) in product(by_block, _kinds_of_row(view, measure, len(entries)).items()):
        found = [(label, row) for label, at in zip(labels, cells, strict=True) if wanted[at] and (row := entries[at])]
        if not found:
            continue
        name = ", ".join(filter(None, [kind, described(dict(zip(outer, block, strict=True)), symbols)]))
        if across == "estimators":
            rows = [[*map(_label, label), *row] for label, row in found]
            grids.append(Grid([*header, *view.estimators], rows, title, notes, len(inner), has_errors, name))
        else:
            heads = [
                ", ".join(b if a == "model" else f"{a}={written(b)}" for a, b in zip(header, label, strict=True))
                or measure_title(view, measure)
                for label, _ in found
            ]
            rows = [list(row) for row in zip(view.estimators, *(row for _, row in found), strict=True)]
            grids.append(Grid(["estimator", *heads], rows, title, notes, block=name))
    return grids


def _label(value: object) -> Cell:
    return Number(str(value)) if isinstance(value, int) else written(value)
