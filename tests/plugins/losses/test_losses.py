import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from nsopt import make_loss

LOSSES = [
    *map(make_loss, ["squared", "absolute", "euclidean"]),
    make_loss("huber", delta=1.5),
    make_loss("quantile", tau=0.9),
    *(make_loss("norm", q=q, alpha=alpha) for q in (1, 2, 3, np.inf) for alpha in (1, 2.5)),
]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("squared", {}, 12.5),
        ("absolute", {}, 7),
        ("euclidean", {}, 5),
        ("huber", {"delta": 3.5}, 4.5 + 3.5 * 2.25),
        ("bisquare", {"c": 3.5}, 3.5**2 / 6 * (2 - (1 - (3 / 3.5) ** 2) ** 3)),
        ("quantile", {"tau": 0.9}, 0.1 * 3 + 0.9 * 4),
        ("norm", {"q": 1, "alpha": 2}, 24.5),
        ("norm", {"q": 3, "alpha": 3}, 91 / 3),
        ("norm", {"q": np.inf}, 4),
    ],
)
def test_values(name, options, expected):
    assert make_loss(name, **options).value(np.array([[3.0, -4.0]])) == pytest.approx([expected])


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 3).flatmap(lambda m: arrays(int, (4, m), elements=st.integers(-2, 2))))
def test_support_is_the_directional_derivative_on_kinks_too(loss, whole_numbers):
    residuals = whole_numbers.astype(float)
    direction = np.random.default_rng(0).normal(size=residuals.shape)
    slopes = loss.subdifferential(residuals)
    for side in (direction, -direction):
        rise = (loss.value(residuals + 1e-7 * side) - loss.value(residuals)).sum() / 1e-7
        assert slopes.support(side) == pytest.approx(rise, abs=1e-4)
    assert slopes.contains(loss.subgradient(residuals))


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss.has_curvature], ids=repr)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("width", [0.3, 2.0])
def test_smoothing_and_its_derivatives(loss, outputs, width):
    residuals, direction = np.random.default_rng(0).normal(size=(2, 20, outputs))
    slopes, curvature = loss.derivatives(residuals, width)
    ahead, behind = residuals + 1e-6 * direction, residuals - 1e-6 * direction
    rise = loss.smoothed_value(ahead, width) - loss.smoothed_value(behind, width)
    assert_allclose((slopes * direction).sum(axis=1), rise / 2e-6, atol=1e-6)
    turn = (loss.derivatives(ahead, width)[0] - loss.derivatives(behind, width)[0]) / 2e-6
    assert_allclose(curvature @ direction, turn, atol=1e-6)
    assert_allclose(np.einsum("abi,ib->ia", curvature.dense(), direction), turn, atol=1e-6)
    assert_allclose(loss.smoothed_value(residuals, 1e-12), loss.value(residuals))


@pytest.mark.parametrize(
    ("loss", "near_kink", "across"),
    [
        (make_loss("absolute"), [1e-4, 1], [-1, 1]),
        (make_loss("euclidean"), [1e-4, 1e-4], [-0.6, 0.8]),
        (make_loss("norm", q=np.inf), [1, -1 - 1e-4], [0.5, -0.5]),
    ],
)
def test_tolerance_activates_nearby_kinks(loss, near_kink, across):
    residuals = np.array([near_kink])
    assert loss.subdifferential(residuals, 1e-3).contains([across])
    assert not loss.subdifferential(residuals, 1e-5).contains([across])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("q", [2, 7])
def test_norms_neither_overflow_nor_underflow(unit, q):
    loss, residuals = make_loss("norm", q=q), np.array([[3.0, -4.0], [0.0, 0.0]])
    assert_allclose(loss.value(unit * residuals), unit * loss.value(residuals))
    assert_allclose(loss.subgradient(unit * residuals), loss.subgradient(residuals))


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("norm", "q", 0.5),
        ("norm", "alpha", 0.9),
        ("norm", "alpha", np.inf),
        ("quantile", "tau", 1),
        ("quantile", "tau", np.nan),
        ("huber", "delta", 0),
        ("bisquare", "c", 0),
    ],
)
def test_options_out_of_range(name, option, value):
    with pytest.raises(ValueError, match=option):
        make_loss(name, **{option: value})
