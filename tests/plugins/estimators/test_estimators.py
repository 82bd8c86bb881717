import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

import nsopt
from nsopt import RobustLinearRegressor, RobustMLPRegressor
from nsopt_plugins.estimators import mlp
from nsopt_plugins.estimators.scaling import input_scaling

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
GRID = np.random.default_rng(1).uniform(-2, 2, (200, 2))


def curve(X):
    return np.sin(1.5 * X[:, 0]) + X[:, 1]


def data(truth=curve, rows=120):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (rows, 2))
    return X, truth(X) + 0.1 * rng.normal(size=rows)


def network(**options):
    defaults = {"hidden_layer_sizes": 3, "beta": 1e-3, "starts": 2, "random_state": 0}
    return RobustMLPRegressor(**defaults | options)


def error(model, truth=curve):
    return np.abs(model.predict(GRID) - truth(GRID)).mean()


def changed(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


@dataclass(frozen=True)
class BareAbsolute(nsopt.Loss):
    def value(self, residuals):
        return np.abs(residuals).sum(axis=1)

    def subgradient(self, residuals):
        return np.sign(residuals)


@parametrize_with_checks(
    [RobustLinearRegressor(), network(hidden_layer_sizes=2, beta=0.03, starts=1)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_default_fit_ignores_and_flags_outliers():
    X, y = data()
    y[::5] += np.random.default_rng(2).uniform(4, 12, 24)
    model = RobustMLPRegressor(random_state=0).fit(X, y)
    assert error(model) < 0.07
    assert model.outliers_[::5].all()
    assert model.outliers_.sum() <= 26
    assert_allclose(model.residuals_, model.predict(X) - y)
    assert model.certificate_.error < 1e-6
    assert model.beta_ in model.beta_scores_


@pytest.mark.parametrize(("beta", "units"), [("two-stage", 3), ("diagnostic", 5)])
def test_the_papers_strategies(beta, units):
    model = network(beta=beta, hidden_layer_sizes=units, drop_outliers=False, starts=1).fit(*data())
    assert error(model) < 0.1
    assert min(model.beta_scores_) < model.beta_ < max(model.beta_scores_)


@pytest.mark.parametrize("model", [network(beta="auto"), RobustLinearRegressor()])
def test_a_target_at_1e12_does_no_more_than_one_at_10_deviations(model):
    X, y = data()
    mild, wild = (model.fit(X, changed(y, 0, size)).predict(GRID) for size in (10 * y.std(), 1e12))
    assert_allclose(wild, mild, atol=1e-7)


@pytest.mark.parametrize("model", [network(), RobustLinearRegressor()])
@pytest.mark.parametrize("size", [1e3, 1e200])
def test_a_wild_input_does_not_flatten_its_column(model, size):
    def plane(X):
        return X[:, 0] + 2 * X[:, 1]

    X, y = data(plane)
    assert error(model.fit(changed(X, (0, 1), size), y), plane) < 0.06


def test_a_far_input_that_fits_is_kept():
    X, y = data()
    X[0, 1] = y[0] = 1e4
    expected = QuantileRegressor(alpha=0).fit(X, y).coef_
    assert_allclose(RobustLinearRegressor(loss="absolute").fit(X, y).coef_, expected, rtol=1e-7)
    assert RobustLinearRegressor().fit(X, y).coef_[1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "truth",
    [lambda X: np.exp(2 * X[:, 0]), lambda X: 1e-9 * np.maximum(X[:, 0] - 1, 0)],
    ids=["heavy tail", "zero MAD"],
)
def test_targets_far_from_the_median_are_still_fitted(truth):
    X, _ = data(rows=200)
    model = network(beta=1e-4).fit(X, truth(X))
    assert error(model, truth) < 0.02 * truth(GRID).std()


def test_a_narrow_peak_is_not_taken_for_outliers():
    def peak(X):
        return X[:, 1] + 8 * np.exp(-(X**2).sum(axis=1) / 0.2)

    model = network(square_units=True, beta=1e-4, starts=5).fit(*data(peak, 300))
    assert model.predict([[0, 0]]) == pytest.approx([8], abs=0.6)


@pytest.mark.parametrize(
    "model", [network(beta="auto"), network(beta="auto", loss="huber"), RobustLinearRegressor()]
)
@pytest.mark.parametrize("rows", [1, 30])
def test_constant_target_and_column(model, rows):
    X = changed(data(rows=rows)[0], (..., 1), 7.0)
    assert_allclose(model.fit(X, np.full(rows, 3.0)).predict(GRID), 3, atol=1e-9)
    assert not model.outliers_.any()


def test_weights_act_as_repeated_rows_in_any_order():
    X, y = data(rows=40)
    counts = np.arange(40) % 3
    weighted = network(beta="auto").fit(X, y, counts)
    repeated = network(beta="auto").fit(X.repeat(counts, axis=0)[::-1], y.repeat(counts)[::-1])
    assert_array_equal(weighted.predict(GRID), repeated.predict(GRID))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_quantiles_agree_with_scikit_learn(fit_intercept):
    X, y = data()
    X, weights = X * [1e3, 1] + 5, np.linspace(0.1, 2, len(y))
    ours = RobustLinearRegressor(
        loss=nsopt.make_loss("quantile", tau=0.9), fit_intercept=fit_intercept
    )
    theirs = QuantileRegressor(quantile=0.9, alpha=0, fit_intercept=fit_intercept)
    assert_allclose(
        ours.fit(X, y, weights).predict(X), theirs.fit(X, y, weights).predict(X), atol=1e-7
    )


@pytest.mark.parametrize("beta", [0.0, 0.1])
def test_more_columns_than_rows(beta):
    X, y = np.split(np.random.default_rng(0).normal(size=(12, 3001)), [-1], axis=1)
    model = RobustLinearRegressor(loss="squared", beta=beta, warm_start=True).fit(X, y).fit(X, y)
    scaled = input_scaling(X, np.ones(12)).apply
    expected = Ridge(12 * beta + 1e-9).fit(scaled(X), y).predict(scaled(X[:, ::-1]))
    assert_allclose(model.predict(X[:, ::-1]).ravel(), expected.ravel(), atol=1e-7)


def test_network_keeps_the_tail_that_a_quantile_needs():
    X, y = data(rows=300)
    y[::5] += np.linspace(3, 9, 60)
    model = network(loss=nsopt.make_loss("quantile", tau=0.9), beta=0.01).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.025)


def test_data_frames_several_outputs_and_grid_search():
    X, y = data()
    X, Y = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame({"u": y, "v": 1000 * X[:, 1]})
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), network(starts=1))
    search = GridSearchCV(pipeline, {"robustmlpregressor__beta": [100.0, 1e-3]}, cv=2).fit(X, Y)
    model = search.best_estimator_[-1]
    assert (model.beta_, model.target_names_) == (1e-3, ["u", "v"])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert search.score(X, Y) > 0.98


@pytest.mark.parametrize("model", [network(ensemble=False), RobustLinearRegressor()])
def test_warm_start_stays_at_the_minimum(model):
    before = model.set_params(warm_start=True).fit(*data()).predict(GRID)
    assert_allclose(model.set_params(random_state=5).fit(*data()).predict(GRID), before, atol=1e-6)


def test_warm_start_escapes_a_network_that_decayed_to_nothing():
    model = network(beta=100.0, warm_start=True).fit(*data())
    assert error(model.set_params(beta=1e-3).fit(*data())) < 0.1
    with pytest.raises(ValueError, match="warm start"):
        model.set_params(hidden_layer_sizes=4).fit(*data())


@pytest.mark.parametrize(
    "options",
    [
        {"loss": BareAbsolute(), "max_iter": 100},
        {"activation": "relu", "hidden_layer_sizes": 8, "max_iter": 50},
        {"method": "bfgs", "scaling": "min-max", "beta": 1e-4, "max_iter": 100},
        {"initializer": "ols-lattice", "hidden_layer_sizes": "auto", "starts": 1},
    ],
    ids=["bare loss", "relu", "bfgs", "lattice"],
)
def test_other_plugins(options):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert error(network(**options).fit(*data())) < 0.15


def test_the_result_does_not_depend_on_the_workers():
    distributed = pytest.importorskip("distributed")
    expected = network(beta="auto").fit(*data()).predict(GRID)
    assert_array_equal(network(beta="auto", n_jobs=2).fit(*data()).predict(GRID), expected)
    local = {
        "host": "127.0.0.1",
        "n_workers": 1,
        "threads_per_worker": 2,
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(**local) as cluster,
        distributed.Client(cluster),
        distributed.get_task_stream() as stream,
        joblib.parallel_config(backend="dask"),
    ):
        model = network(beta="auto", n_jobs=-1).fit(*data())
    assert stream.data
    assert_array_equal(model.predict(GRID), expected)


def test_fits_in_threads_agree_and_restore_the_thread_limits():
    def fit(seed):
        return network(random_state=seed % 2, starts=1 + seed % 2).fit(*data()).predict(GRID)

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            predictions = list(pool.map(fit, range(4)))
        assert [pool for pool in threadpool_info() if pool["user_api"] == "blas"] == [
            pool for pool in before if pool["user_api"] == "blas"
        ]
    assert_array_equal(predictions[:2], predictions[2:])


def test_ctrl_c_leaves_the_last_fit():
    class Impatient(BareAbsolute):
        calls = iter(range(10))

        def subgradient(self, residuals):
            if next(self.calls, None) is None:
                raise KeyboardInterrupt
            return np.sign(residuals)

    model = RobustLinearRegressor().fit(*data())
    before = model.predict(GRID)
    with pytest.raises(KeyboardInterrupt, match="as it was"):
        model.set_params(loss=Impatient()).fit(*data(rows=50))
    assert_array_equal(model.predict(GRID), before)


@pytest.mark.parametrize("count", range(1, 11))
def test_the_ensembles_median(count):
    members = np.random.default_rng(count).normal(size=(count, 2, 50))
    assert_array_equal(mlp._median(list(members)), np.median(members, axis=0))


def test_progress_is_shown_only_on_request(capsys):
    network().fit(*data())
    assert capsys.readouterr() == ("", "")
    network(progress=True).fit(*data())
    assert "objective" in capsys.readouterr().err


def test_an_unfinished_fit_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter,"):
        assert not network(max_iter=1).fit(*data()).converged_


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X": np.full((120, 3), np.nan)}, "NaN"),
        ({}, {"y": np.full(120, np.nan)}, "NaN"),
        ({}, {"y": np.zeros(119)}, "inconsistent numbers of samples"),
        ({}, {"sample_weight": -np.ones(120)}, "negative"),
        ({"beta": "atuo"}, {}, "Did you mean 'auto'"),
        ({"beta": -1}, {}, "beta"),
        ({"scaling": "minmax"}, {}, "Did you mean 'min-max'"),
        ({"starts": 0}, {}, "starts"),
        ({"hidden_layer_sizes": (0,)}, {}, "size"),
    ],
)
def test_bad_input_is_named_and_leaves_the_last_fit(options, arguments, message):
    X, y = data()
    model = network(starts=1).fit(X, y)
    before = model.predict(GRID)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(**{"X": np.c_[X, X], "y": y} | arguments)
    assert_array_equal(model.predict(GRID), before)
