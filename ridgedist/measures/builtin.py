"""The measures that an experiment can name."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ridgedist import spectrum
from ridgedist.distributions import histogram
from ridgedist.estimators.definition import NO_K
from ridgedist.formula.primitives import Op
from ridgedist.formula.tree import Node, combine, mapped, total
from ridgedist.inference import DEFAULT_TEST, Test
from ridgedist.measures.failures import FAILURE_COUNTS
from ridgedist.measures.intervals import BY_TEST, TRUE_ZERO, ZERO_SHARE, interval_measure
from ridgedist.measures.measure import Measure, Subject, Tail
from ridgedist.measures.own import OwnMeasure
from ridgedist.moments import BATCHED, COUNT, MEAN, NARROW, WIDE, WITH_HISTOGRAM, standard_error
from ridgedist.spectrum import BASELINE_LOSS, LAM

LOSS = "loss"  # the measure that every study has


def _loss(subject: Subject) -> Node:
    return subject.loss


def _exact_risk(subject: Subject) -> Node:
    shrink = subject.estimator.fixed_shrink
    return NO_K if shrink is None else subject.with_outside(spectrum.risk(shrink))


def _nominal_risk(subject: Subject) -> Node:
    shrink = subject.estimator.fixed_shrink
    return NO_K if shrink is None else spectrum.risk(shrink, spectrum.TRUE_ALPHA, spectrum.SIGMA2 / LAM)


def _coefficient_errors(subject: Subject) -> Node:
    return subject.coefficient_errors


def _test_error(subject: Subject) -> Node:
    return subject.test_error


def _bias_and_variance(summary: np.ndarray, mse: np.ndarray) -> dict[str, np.ndarray]:
    squared_bias = np.where(np.isnan(mse), np.nan, (summary[..., MEAN] ** 2).sum(axis=-1))
    return {"squared_bias": squared_bias, "variance": np.maximum(mse - squared_bias, 0)}


def _prediction_error(subject: Subject) -> Node:
    if not subject.by_shortcut:
        return total((combine(spectrum.FITTED_VECTORS, subject.error) - spectrum.FITTED_OUTSIDE) ** 2) / spectrum.N
    if not subject.has_outside:
        return total(LAM * subject.error**2) / spectrum.N
    return (total(LAM * (subject.error - spectrum.OUTSIDE_FITTED) ** 2) + spectrum.OUTSIDE_RSS) / spectrum.N


def _beats_baseline(subject: Subject) -> Node:
    nan_if_either_failed = (subject.loss + BASELINE_LOSS) * 0
    return mapped(Op.LESS, subject.loss, BASELINE_LOSS) + nan_if_either_failed


def _log_loss(subject: Subject) -> Node:
    """A loss of 0 counts as the least positive number, so that it is not taken for a failure."""
    return mapped(Op.LOG, mapped(Op.MAXIMUM, subject.loss, float(np.finfo(float).tiny)))


def _geometric_mean(summary: np.ndarray, mse: np.ndarray) -> dict[str, np.ndarray]:
    logs = summary[:, :, 0]
    value = np.where(logs[..., COUNT] > 0, np.exp(logs[..., MEAN]), np.nan)
    return {"geometric_mean_loss": value, "geometric_mean_loss_se": value * standard_error(logs)}


def _median(summary: np.ndarray, mse: np.ndarray) -> dict[str, np.ndarray]:
    found = np.array([[histogram.median(record) for record in cell] for cell in summary[:, :, 0, NARROW:]])
    return {"median_loss": found[..., 0], "median_loss_se": found[..., 1]}


_ALL = (
    Measure(
        LOSS, _loss, {}, fields=WIDE, tail=Tail.ERRORS | Tail.FEW_DF
    ),  # `results.dataset` finishes it, with the comparisons
    Measure(
        "mse_exact",
        _exact_risk,
        {
            "mse_exact": "true risk in closed form",
            "mse_exact_se": "Monte Carlo standard error of mse_exact, from the draws of X and beta",
        },
        tail=Tail.FEW_DF,
    ),
    Measure(
        "mse_nominal",
        _nominal_risk,
        {
            "mse_nominal": "risk by the papers' formula",
            "mse_nominal_se": "Monte Carlo standard error of mse_nominal, from the draws of X and beta",
        },
        tail=Tail.FEW_DF,
    ),
    Measure(
        "bias",
        _coefficient_errors,
        {
            "squared_bias": "squared bias, summed over the coefficients",
            "variance": "variance, summed over the coefficients",
            "bias": "bias of each coefficient",
            "bias_se": "Monte Carlo standard error of bias",
        },
        per_coefficient=True,
        further=_bias_and_variance,
    ),
    Measure(
        "prediction_error",
        _prediction_error,
        {
            "prediction_error": "mean squared error of the fitted values",
            "prediction_error_se": "Monte Carlo standard error of prediction_error",
        },
        tail=Tail.ERRORS,
    ),
    Measure(
        "test_error",
        _test_error,
        {
            "test_error": "mean squared error in predicting y on new rows",
            "test_error_se": "Monte Carlo standard error of test_error",
        },
        tail=Tail.ERRORS | Tail.FEW_DF,
    ),
    Measure(
        "beats_baseline",
        _beats_baseline,
        {
            "beats_baseline": "share of replications with a smaller loss than the baseline's",
            "beats_baseline_se": "Monte Carlo standard error of beats_baseline",
        },
    ),
    Measure(
        "geometric_mean_loss",
        _log_loss,
        {
            "geometric_mean_loss": "geometric mean of the loss",
            "geometric_mean_loss_se": "Monte Carlo standard error of geometric_mean_loss",
        },
        fields=BATCHED,
        further=_geometric_mean,
    ),
    Measure(
        "median_loss",
        _loss,
        {"median_loss": "median of the loss", "median_loss_se": "Monte Carlo standard error of median_loss"},
        fields=WITH_HISTOGRAM,
        further=_median,
    ),
    *(interval_measure(name, DEFAULT_TEST) for name in BY_TEST),
    *FAILURE_COUNTS,
)
MEASURES = {measure.name: measure for measure in _ALL}

# Each name that an experiment's `measures` takes, with the measure that gives it.
ASKED_AS = {name: measure.name for measure in _ALL for name in measure.variables if not name.endswith("_se")}

# As a criterion, these also need the batch sums of paired comparisons, which take 16 times the space.
MEASURES |= {
    f"paired_{name}": replace(MEASURES[name], name=f"paired_{name}", fields=BATCHED)
    for name in ("prediction_error", "test_error")
}
MEASURES[TRUE_ZERO] = ZERO_SHARE
TEST_ERRORS = (MEASURES["test_error"], MEASURES["paired_test_error"])

# Each name that an experiment's `criterion` takes, with the measure that must then be computed.
CRITERIA = {
    "mse": LOSS,
    "geometric_mean_loss": "geometric_mean_loss",
    "median_loss": "median_loss",
    "prediction_error": "paired_prediction_error",
    "test_error": "paired_test_error",
}


def measure_named(name: str, test: Test, own: Mapping[str, OwnMeasure]) -> Measure:
    """What the name means in a study with this test and these measures of the user's."""
    if name in own:
        return own[name].measure(name)
    return interval_measure(name, test) if name in BY_TEST else MEASURES[name]
