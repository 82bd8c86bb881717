"""Thresholds and flags follow the residuals, and a network keeps the tails of its data."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nsopt
from nsopt import RobustLinearRegressor, RobustMLPRegressor
from nsopt.testing import check_loss
from nsopt_plugins.estimators.outliers import without_skew
from nsopt_plugins.estimators.residual_scale import Rescaled, has_thresholds
from nsopt_plugins.estimators.tails import Tails

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def steep_line(rows=300):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (rows, 1))
    return X, 10 * X[:, 0] + rng.normal(size=rows) + 20 * (np.arange(rows) < rows // 5)


def test_hubers_delta_is_in_units_of_each_outputs_scale():
    X, y = steep_line()
    Y = np.c_[y, 1e3 * X[:, 0] + 0.01 * np.random.default_rng(1).normal(size=len(y))]
    model = RobustLinearRegressor(loss=nsopt.make_loss("huber", delta=1.345)).fit(X, Y)
    assert_allclose(model.scale_, [1.4, 0.01], rtol=0.2)
    for misses, scale in zip(model.residuals_.T, model.scale_, strict=True):
        change = cp.Variable(2)
        moved = misses / scale + change[0] + change[1] * X[:, 0]
        cp.Problem(cp.Minimize(cp.sum(cp.huber(moved, 1.345)))).solve("CLARABEL")
        assert_allclose(change.value, 0, atol=1e-3)


@pytest.mark.parametrize(("loss", "error"), [("huber", 0.7), ("bisquare", 0.3)])
def test_a_networks_thresholds_follow_the_residuals(loss, error):
    X, y = steep_line()
    model = RobustMLPRegressor(2, loss=loss, beta=1e-3, starts=1, random_state=0).fit(X, y)
    assert np.abs(model.predict(X) - 10 * X[:, 0]).mean() < error
    assert model.scale_ == pytest.approx(1.4, rel=0.25)


@dataclass(frozen=True)
class DeadZone(nsopt.Loss):
    def value(self, residuals):
        return np.maximum(np.abs(residuals) - 0.1, 0).sum(axis=1)

    def subgradient(self, residuals):
        return np.sign(residuals) * (np.abs(residuals) > 0.1)


def test_which_losses_have_thresholds():
    found = {name for name in nsopt.available("losses") if has_thresholds(nsopt.make_loss(name), 2)}
    assert found & {"absolute", "euclidean", "norm", "quantile", "squared"} == set()
    assert found >= {"huber", "bisquare"}
    assert has_thresholds(DeadZone(), 1)
    assert not has_thresholds(nsopt.make_loss("quantile", tau=0.9), 1)


@pytest.mark.parametrize("name", ["huber", "bisquare", "euclidean", "absolute"])
def test_a_rescaled_loss_is_a_sound_loss(name):
    check_loss(Rescaled(nsopt.make_loss(name), np.array([0.3, 2.0])), outputs=[2])


@pytest.mark.parametrize(
    ("model", "rows", "columns", "draws"),
    [
        (RobustLinearRegressor(), 25, 3, 40),
        (RobustLinearRegressor(), 100, 25, 10),
        (RobustMLPRegressor(random_state=0, starts=1), 50, 5, 4),
    ],
)
def test_clean_rows_are_seldom_flagged(model, rows, columns, draws):
    shares = []
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, columns))
        shares.append(model.fit(X, X.sum(axis=1) + rng.normal(size=rows)).outliers_.mean())
    assert np.mean(shares) <= 0.005


@pytest.mark.parametrize("loss", [None, "absolute"])
@pytest.mark.parametrize("spread", [1.0, 2.5])
def test_uneven_weights_get_the_outliers_flagged_and_seldom_others(loss, spread):
    flags = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, weights = rng.normal(size=(80, 4)), np.sort(rng.lognormal(0, spread, 80))
        y = X.sum(axis=1) + rng.normal(size=80) + 20 * (np.arange(80) < 4)
        flags.append(RobustLinearRegressor(loss=loss).fit(X, y, weights).outliers_)
    assert np.all(np.array(flags)[:, :4])
    assert np.mean(np.array(flags)[:, 4:]) <= 0.005


@pytest.mark.parametrize("loss", [None, "absolute", nsopt.make_loss("quantile", tau=0.5)])
def test_half_of_a_skewed_target_lies_below_the_fit(loss):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (600, 1))
    y = X[:, 0] + rng.pareto(1, 600)
    model = RobustMLPRegressor(2, loss=loss, beta=0.01, starts=1, random_state=0).fit(X, y)
    assert np.mean(model.residuals_ > 0) == pytest.approx(0.5, abs=0.02)


def test_skewed_noise_loses_its_outliers_and_keeps_its_tail():
    rng = np.random.default_rng(0)
    misses = rng.lognormal(0, 1, (1000, 1)) - 1
    misses[:150, 0] = rng.uniform(300, 1000, 150)
    dropped = without_skew(misses[:, 0] > 4, misses, np.ones(1000))
    assert dropped[:150].all()
    assert dropped[150:].sum() < 10 < (misses[150:] > 4).sum() / 3


def test_outliers_on_both_sides_all_go_though_their_counts_differ():
    misses = np.random.default_rng(0).normal(size=(70, 1))
    misses[:14, 0] = np.geomspace(4.1, 9, 14) * np.where(np.arange(14) % 3, 1, -1)
    far = np.arange(70) < 14
    assert (without_skew(far, misses, np.ones(70)) == far).all()


@pytest.mark.parametrize("noise", [1e-3, 1e-9])
def test_a_network_follows_inputs_far_from_their_columns_bulk(noise):
    rng = np.random.default_rng(0)
    x = np.where(np.arange(200) < 60, rng.uniform(1, 5, 200), noise * rng.normal(size=200))
    model = RobustMLPRegressor(4, beta=1e-3, starts=1, random_state=0)
    model.fit(x[:, None], 2 * x + 0.1 * rng.normal(size=200))
    assert_allclose(model.predict([[0], [1.5], [3], [4.5]]), [0, 3, 6, 9], atol=0.2)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.sampled_from([-1, 1]), st.integers(0, 600)), min_size=1, unique=True))
def test_tails_keep_the_training_inputs_apart_and_bounded(powers):
    column = np.sort([sign * 1.5**power for sign, power in powers])[:, None]
    Tails.fit(column).draw_in(column)
    assert (np.diff(column[:, 0]) > 0.01).all()
    assert np.abs(column).max() < 8.001
