"""A plain calculation on replayed data gives the engine's numbers, on every route."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ridgedist
from ridgedist.models.products import WIDE
from tests.assertions import assert_close
from tests.estimators import reference
from tests.simulation import plain
from tests.simulation.models import DIRECTIONS, FALSE, LAST_HELD, LAWS, MODELS, NORMAL, OUTLIERS, TRUE


def check(model, count, n=30, rho=0.8):
    measures = ["bias", "prediction_error", "beats_baseline", "geometric_mean_loss"]
    study = ridgedist.Experiment.load(plain.study(model, n, rho, replications=count, measures=measures))
    results = ridgedist.simulate(study).squeeze(["model", "n", "rho", "sigma2"])
    data = [ridgedist.replay(study, i) for i in range(count)]
    ks, estimates = map(np.array, zip(*(plain.analyse(model, *each) for each in data), strict=True))
    errors = estimates - np.array([each.beta for each in data])[:, None]
    loss, d = (errors**2).sum(axis=-1), plain.transform(model, n)
    fitted = [((error @ (d @ each.X).T) ** 2).mean(axis=1) for error, each in zip(errors, data, strict=True)]
    expected = {
        "k_mean": ks.mean(axis=0),
        "mse": loss.mean(axis=0),
        "mse_se": loss.std(axis=0, ddof=1) / np.sqrt(count),
        "bias": errors.mean(axis=0),
        "variance": errors.var(axis=0).sum(axis=-1),
        "prediction_error": np.mean(fitted, axis=0),
        "beats_baseline": (loss < loss[:, :1]).mean(axis=0),
        "geometric_mean_loss": np.exp(np.log(loss).mean(axis=0)),
    }
    for name, values in expected.items():
        if name in ("mse", "mse_se", "variance") and np.isinf(results.mse).any():
            assert n <= 2 + model["p"] + model.get("difference", 0)  # only then is the MSE infinite
            continue
        # A coefficient that happens to be near 0 still carries the rounding of its whole vector.
        floor = 1e-9 * abs(values).max() if name == "bias" else 0
        assert_close(results[name], values, rtol=1e-6, atol=1e-11 + floor)


@pytest.mark.parametrize("name", MODELS)
def test_every_model(name):
    check(MODELS[name], 34)


@pytest.mark.parametrize(
    "keys",
    [
        {"errors": LAWS["heteroscedastic"], "intercept": True},
        {"errors": LAWS["ar1"], "x_outliers": OUTLIERS, "difference": 3, "smooth": "doppler"},
        {"errors": LAWS["contaminated"], "difference": 20},
    ],
)
def test_wide_models_whose_products_go_through_blas(keys):
    check({"p": WIDE + 1} | keys, 34, n=255 if keys.get("difference") == 3 else 300)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.fixed_dictionaries(
        {"p": st.just(3), "redraw": st.booleans(), "intercept": st.booleans()},
        optional={
            "predictors": st.sampled_from(["toeplitz", NORMAL]),
            "coefficients": st.sampled_from(DIRECTIONS),
            "errors": st.sampled_from(list(LAWS.values())),
            "x_outliers": st.just(OUTLIERS),
            "scale": st.sampled_from(["unit-length", "unit-sd"]),
            "x_scale": st.floats(0.1, 10),
            "restriction": st.sampled_from([TRUE, FALSE, LAST_HELD]),
        },
    ),
    st.sampled_from([{}, {}, {"difference": 1}, {"difference": 20, "smooth": "doppler"}]),
    st.integers(1, 20),
)
def test_any_mixture_of_settings(model, partial, slack):
    check(model | partial, 3, n=4 + partial.get("difference", 0) + slack)


@pytest.mark.parametrize("p", [1, 2, 7, 16, 64])
@pytest.mark.parametrize("rho", [0, 0.9999, 0.999999999])
def test_small_eigenvalues_stay_accurate(p, rho):
    check({"p": p, "predictors": "mcdonald-galarneau-last"}, 5, n=p + 1, rho=rho)


@pytest.mark.parametrize("name", ["toeplitz", "t", "mean", "partial linear, false", "toeplitz, fixed X"])
def test_a_late_replication(name):
    study = plain.study(MODELS[name])
    before, after = (ridgedist.simulate(study, replications=count).mse.values.ravel() for count in (17_777, 17_778))
    (loss,) = plain.losses(MODELS[name], [ridgedist.replay(study, 17_777)])
    assert_close(after * 17_778 - before * 17_777, loss, rtol=1e-7)


@pytest.mark.parametrize("name", ["toeplitz", "t, intercept", "mean", "unit-sd, fixed X"])
def test_the_whole_catalogue_matches_its_slow_reference(name):
    model = MODELS[name] | {"p": 3}
    study = ridgedist.Experiment.load(plain.study(model, n=14, replications=2, estimators="all", define={}))
    results = ridgedist.simulate(study)
    data = [ridgedist.replay(study, i) for i in range(2)]
    for estimator in results.estimator.values:
        fits = [reference.estimate(estimator, x, y, model.get("intercept", False))[1] for x, y, _ in data]
        expected = np.mean([((fit - each.beta) ** 2).sum() for fit, each in zip(fits, data, strict=True)])
        assert results.mse.sel(estimator=estimator).item() == pytest.approx(expected, rel=1e-4), estimator


@pytest.mark.parametrize("name", ["unit-sd", "ar1", "everything", "false restriction, t", "random, true, fixed X"])
def test_a_function_of_x_and_y_sees_the_replications_own_data(name):
    def ridge(x, y):
        return np.linalg.solve(x.T @ x + 2 * np.eye(x.shape[1]), x.T @ y)

    define = {"fixed": 2.0, "rows": ridge, "batched": lambda spectrum: 2 + 0 * spectrum.s2}
    study = plain.study(MODELS[name], sigma2=[1, 3], replications=1100, estimators=[], define=define)
    mse = ridgedist.simulate(study).mse
    for other in ("rows", "batched"):
        assert_close(mse.sel(estimator=other), mse.sel(estimator="fixed"), rtol=1e-9)


def test_a_failing_function_is_named_with_a_replication_that_replays(caplog):
    def picky(x, y):
        if y[0] > 5.5:
            raise ValueError("too large")
        return np.zeros(3)

    study = ridgedist.Experiment.load(
        plain.study(
            MODELS["mean"] | {"coefficients": [0, 0, 0.1]}, sigma2=9, define={"picky": picky}, estimators=["OLS"]
        )
    )
    failed = ridgedist.simulate(study).failed.values.ravel()
    large = [i for i in range(100) if ridgedist.replay(study, i).y[0] > 5.5]
    assert list(failed) == [0, len(large)]
    assert f"picky failed in replication {large[0]} of model=m, n=30" in caplog.text
    assert "too large" in caplog.text


def test_replay_asks_which_cell():
    with pytest.raises(ridgedist.InputError, match="say which n to replay: 20, 30"):
        ridgedist.replay(plain.study({"p": 2}, n=[20, 30]))
