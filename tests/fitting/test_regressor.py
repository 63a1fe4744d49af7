import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from ridgedist import InputError, RidgeClassifier, RidgeRegressor, fit
from tests.assertions import assert_close


@pytest.mark.parametrize(
    "model",
    [
        RidgeRegressor(),
        RidgeRegressor("LOOCV"),
        RidgeRegressor(0.01),
        RidgeRegressor(0.01, family="poisson"),
        RidgeClassifier(),
        RidgeClassifier(0.1),
    ],
    ids=repr,
)
def test_scikit_learns_checks(model):
    passed = [result["check_name"] for result in check_estimator(model, on_skip=None) if result["status"] == "passed"]
    assert len(passed) > 40 and "check_sample_weight_equivalence_on_dense_data" in passed


@pytest.mark.parametrize("k", ["HKB", "2 * LW", np.int64(1), {"k": "HK", "shrink": "(lam - k) / (lam + k)"}])
def test_it_gives_what_fit_gives(hald, k):
    model = RidgeRegressor(k, df="n - p").fit(*hald)
    result = fit(*hald, [], df="n - p", define={"same": 1 if k == 1 else k}).squeeze()
    assert_close([model.k_, model.intercept_, *model.coef_], [result.k, result.intercept, *result.coef])
    assert model.convention_ == result.attrs["convention"]


def test_pipeline_and_grid_search(hald):
    ks = np.geomspace(0.01, 10, 4)
    ours = GridSearchCV(
        make_pipeline(StandardScaler(), RidgeRegressor(scale="none")),
        {"ridgeregressor__k": [*ks, "HKB"]},
        cv=3,
        error_score="raise",
    )
    theirs = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": ks}, cv=3)
    scores = [search.fit(*hald).cv_results_["mean_test_score"] for search in (ours, theirs)]
    assert_close(scores[0][:4], scores[1], rtol=1e-9)


@pytest.mark.parametrize(("k", "message"), [("MI1", "negative k"), ("HBK", "HBK"), ([0, 1], "one estimator")])
def test_bad_rules(hald, k, message):
    with pytest.raises(InputError, match=message):
        RidgeRegressor(k).fit(*hald)
