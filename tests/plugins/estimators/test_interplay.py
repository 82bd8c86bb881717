"""Labels, masks, and the estimators in the hands of scikit-learn and joblib."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import nsopt
from nsopt import RobustLinearRegressor, RobustMLPRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
Y = X.sum(axis=1) + RNG.normal(size=60)
IS_MASKED = np.arange(60) % 3 == 0
MODELS = [
    RobustLinearRegressor(loss="squared"),
    RobustMLPRegressor(2, loss="squared", beta=0.1, starts=1, random_state=0),
]


def masked(values):
    mask = np.zeros(values.shape, dtype=bool)
    mask.reshape(60, -1)[IS_MASKED, 0] = True
    return np.ma.array(np.where(mask, -999, values), mask=mask)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("form", [lambda array: array, list], ids=["array", "list"])
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_a_row_with_a_masked_entry_does_not_count(model, form, name):
    kept = X[~IS_MASKED], Y[~IS_MASKED]
    expected, score = model.fit(*kept).predict(X), model.score(*kept)
    data = {"X": X, "y": Y, "sample_weight": np.ones(60)}
    data[name] = form(masked(data[name]))
    assert_array_equal(model.fit(**data).predict(X), expected)
    assert_array_equal(np.isnan(model.residuals_), IS_MASKED & (name != "sample_weight"))
    assert not model.outliers_[IS_MASKED].any()
    assert model.score(**data) == pytest.approx(score)


def test_masked_inputs_give_masked_predictions():
    model = RobustLinearRegressor().fit(X, Y)
    assert_array_equal(model.predict(masked(X)).mask, IS_MASKED)
    with pytest.raises(ValueError, match="masked"):
        model.fit(X, np.ma.masked_all(60))


@pytest.mark.parametrize("method", ["fit", "score"])
@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_series_in_another_order_are_refused(method, name):
    data = {"X": pd.DataFrame(X), "y": pd.Series(Y), "sample_weight": pd.Series(Y**2)}
    model = RobustLinearRegressor().fit(**data)
    with pytest.raises(ValueError, match=f"index of {name} differs"):
        getattr(model, method)(**data | {name: data[name].sort_values()})


@pytest.mark.parametrize("method", ["fit", "score"])
def test_targets_in_another_order_are_refused(method):
    targets = pd.DataFrame({"u": Y, "v": -Y})
    model = RobustLinearRegressor(warm_start=True).fit(X, targets)
    with pytest.raises(ValueError, match="order of the fit"):
        getattr(model, method)(X, targets[["v", "u"]])


@pytest.mark.parametrize("model", MODELS)
def test_one_weight_for_all_rows(model):
    assert_array_equal(model.fit(X, Y, 2.0).predict(X), model.fit(X, Y).predict(X))


@pytest.mark.parametrize("loss", ["quantile", nsopt.make_loss("quantile", tau=0.3)])
def test_a_losss_options_can_be_searched(loss):
    grid = {"robustlinearregressor__loss__tau": [0.05, 0.5, 0.95]}
    search = GridSearchCV(make_pipeline(RobustLinearRegressor(loss=loss)), grid, cv=2).fit(X, Y)
    assert search.best_estimator_[0].get_params()["loss__tau"] == 0.5
    assert search.estimator[0].loss == loss
    with pytest.raises((TypeError, ValueError), match="Did you mean 'tau'"):
        RobustLinearRegressor(loss=loss).set_params(loss__tauu=0.5)


def test_the_multiprocessing_back_end():
    model = RobustMLPRegressor(2, beta=0.1, starts=2, random_state=0)
    expected = model.fit(X, Y).predict(X)
    with joblib.parallel_config(backend="multiprocessing"):
        assert_array_equal(model.fit(X, Y).predict(X), expected)


SEARCH = """
import pickle, sys, threading
import numpy as np, nsopt
from sklearn.model_selection import GridSearchCV

lock = threading.Lock()
nsopt.register("losses", "cannot-be-sent")(lambda: lock)

@nsopt.register("losses", "mine")
class Mine(type(nsopt.make_loss("squared"))):
    pass

X = np.random.default_rng(0).normal(size=(40, 2))
model, grid = nsopt.RobustLinearRegressor(), {"loss": ["squared", "mine"]}
search = GridSearchCV(model, grid, cv=2, n_jobs=2, error_score="raise").fit(X[:, :1], X[:, 1])
assert np.ptp(search.cv_results_["mean_test_score"]) < 1e-9
sys.stdout.buffer.write(pickle.dumps(model.set_params(loss="squared").fit(X[:, :1], X[:, 1])))
"""


def test_a_searchs_workers_know_a_name_registered_in_the_script():
    done = subprocess.run([sys.executable, "-c", SEARCH], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    assert b"Mine" not in done.stdout
    assert pickle.loads(done.stdout).n_features_in_ == 1
