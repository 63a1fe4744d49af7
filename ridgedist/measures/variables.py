"""The names in a study's results: its labels, and the variables that no one measure declares."""

from ridgedist.measures.builtin import MEASURES

CELL = ("model", "n", "rho", "sigma2")  # a grid may leave out rho and sigma2
ESTIMATOR_LABELS = ("estimator", "definition", "family", "fit", "oracle", "fixed_k")

LONG_NAMES = {
    "mse": "mean squared error of the coefficients",
    "mse_se": "Monte Carlo standard error of mse",
    # Where theory allows an infinite MSE.
    "sample_mse": "simulated mean of the loss, also where mse is infinite by theory",
    "sample_mse_se": "Monte Carlo standard error of sample_mse, which means nothing where mse is infinite",
    # Always.
    "replications": "replications in the mean",
    "failed": "replications left out because they gave no finite estimate",
    "requested": "replications asked for, failed ones included",
    "k_mean": "mean ridge parameter",
    "k_negative": "replications with a negative ridge parameter",
    "heavy_tail": "a few replications dominate, so mse_se cannot be trusted",
    "ratio": "mse over the baseline's",
    "ratio_se": "paired standard error of ratio",
    "tied_with_best": "it is the cell's best by the criterion, or a test cannot tell it from the best",
    # Where a cell has at least as many predictors as rows.
    "applicable": "the rule exists in this cell",
    # With `rejection_rate`.
    "exceeds_size": "it rejects some true coefficient of 0 more often than 5%, by over 3 standard errors",
    # With `precision`.
    "capped": "the cap on replications came before the precision asked for",
} | {name: about for measure in MEASURES.values() for name, about in measure.variables.items()}


def setting_coordinate(key: str) -> str:
    """The coordinate that holds a model's setting. The names `family` and `fit` are taken, along `estimator`."""
    return f"model_{key}" if key in ("family", "fit") else key
