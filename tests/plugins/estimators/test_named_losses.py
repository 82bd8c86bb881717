"""A loss that the user names is minimised on all the rows given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, QuantileRegressor

import nsopt
from nsopt import RobustLinearRegressor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def machine_that_is_mostly_off():
    rng = np.random.default_rng(19)
    x = np.where(np.arange(200) < 40, rng.uniform(0.8, 1.2, 200), 1e-3 * rng.normal(size=200))
    return x[:, None], 2 * x + rng.normal(size=200)


def plane_with_a_wild_input():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    y = X @ [1, 2] + 0.1 * rng.normal(size=100)
    X[0, 1] = 1e4
    return X, y


@pytest.mark.parametrize("data", [machine_that_is_mostly_off, plane_with_a_wild_input])
@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("squared", LinearRegression()),
        ("absolute", QuantileRegressor(alpha=0)),
        (nsopt.make_loss("quantile", tau=0.8), QuantileRegressor(quantile=0.8, alpha=0)),
    ],
)
def test_linear_fits_leave_no_row_out(data, loss, peer):
    X, y = data()
    assert_allclose(RobustLinearRegressor(loss=loss).fit(X, y).coef_, peer.fit(X, y).coef_, 1e-6)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_a_convex_loss_must_meet_a_row_with_a_huge_input(loss):
    X, y = plane_with_a_wild_input()
    X[0, 1] = 1e70
    model = RobustLinearRegressor(loss=loss).fit(X, y)
    assert model.residuals_[0] == pytest.approx(0, abs=1e-3)
    X[0, 1] = 1e200
    with pytest.raises(ValueError, match="column's scale"):
        model.fit(X, y)
