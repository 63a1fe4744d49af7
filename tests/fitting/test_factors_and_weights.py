import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from ridgedist import InputError, RidgeRegressor, fit
from ridgedist.fitting import predict
from tests.assertions import assert_close


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "league": rng.choice(["N", "A", "None"], 40),
        "grade": rng.choice([10, 2, 3.5], 40),
        "x": rng.normal(5, 2, 40),
        "w": rng.uniform(0.2, 4, 40),
    }
    return pd.DataFrame(columns).assign(y=lambda f: f.x + (f.league == "N") + f.grade + rng.normal(size=40))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
def test_factors_and_weights_agree_with_statsmodels(frame, intercept, is_weighted):
    weights, X = frame.w if is_weighted else None, frame[["league", "grade", "x"]]
    theirs = smf.wls(f"y ~ {int(intercept)} + league + C(grade) + x", frame, weights=frame.w**is_weighted).fit()
    result = fit(X, frame.y, "OLS", intercept=intercept, weights=weights, factors=["league", "grade"])
    ols, first = result.squeeze(), 0 if intercept else 1
    assert ols.predictor.values.tolist()[-5:] == ["league[N]", "league[None]", "grade[3.5]", "grade[10]", "x"]
    assert_close([ols.intercept, *ols.coef][first:], theirs.params, rtol=1e-9)
    assert_close([ols.intercept_se, *ols.coef_se][first:], theirs.bse, rtol=1e-9)
    assert_close(ols.s2, theirs.scale, rtol=1e-9)
    if intercept:
        assert_close(ols.r2, theirs.rsquared, rtol=1e-9)
    new = X[X.league == "N"][:2]  # with fewer levels than the fit saw
    assert_close(predict(result, new.iloc[:, ::-1])[:, 0], theirs.predict(new), rtol=1e-9)
    assert_close(predict(result, new.to_numpy())[:, 0], theirs.predict(new), rtol=1e-9)


@pytest.mark.parametrize("scale", ["none", "unit-length", "unit-sd", "unit-sd-n"])
@pytest.mark.parametrize("intercept", [True, False])
def test_whole_weights_equal_repeated_rows_for_a_fixed_k(hald, scale, intercept):
    x, y = (each.to_numpy() for each in hald)
    weights, options = np.arange(13) % 4, {"scale": scale, "intercept": intercept}
    repeated = fit(x.repeat(weights, axis=0), y.repeat(weights), [], define={"ridge": 0.7}, **options)
    weighted = fit(x, y, [], define={"ridge": 0.7}, weights=weights, **options)
    for name in ("coef", "intercept", "r2", "effective_df"):
        assert_close(weighted[name], repeated[name], rtol=1e-9)
    assert_close(RidgeRegressor(0.7, **options).fit(x, y, weights).coef_, repeated.coef[0], rtol=1e-9)


def test_weighted_leave_one_out_with_k_fixed(frame):
    """Without scaling, refitting a fixed k changes nothing, so the two errors are one."""
    X, options = frame[["x", "grade"]], {"scale": "none", "weights": frame.w}
    k = fit(X, frame.y, "LOOCV", **options).k.item()
    result = fit(X, frame.y, [], define={"ridge": [k, k * 0.98, k * 1.02]}, **options)
    assert_close(result.loo, result.cv_error, rtol=1e-9)
    assert result.loo.argmin("estimator") == 0


def test_a_level_seen_only_in_dropped_rows_has_no_dummy(frame):
    frame.loc[0, ["league", "x"]], frame.loc[1, "league"] = ["rare", np.nan], None
    result = fit(frame[["league", "x"]], frame.y, factors=["league"], drop_missing=True)
    assert result.attrs["dropped"] == 2
    assert_close(result.coef, fit(frame[["league", "x"]][2:], frame.y[2:], factors=["league"]).coef)
    with pytest.raises(InputError, match=r"column 'league', row 0: .*unknown level 'rare'"):
        predict(result, frame.fillna({"x": 1}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": ["leage"]}, "Did you mean 'league'"),
        ({"factors": []}, r"factors=\['league'\]"),
        ({"weights": np.arange(40) - 1}, "row 0 has the weight -1"),
        ({"weights": np.zeros(40)}, "every weight is zero"),
        ({"weights": np.ones(39)}, "weights must hold one number for each"),
        ({"weights": np.ones(40), "difference": 1}, "cannot have weights"),
        ({"weights": np.full(40, 1 / 40), "scale": "unit-sd"}, "Use unit-sd-n"),
    ],
)
def test_bad_factors_and_weights(frame, options, message):
    with pytest.raises(InputError, match=message):
        fit(frame[["league", "x"]], frame.y, **{"factors": ["league"]} | options)
