import numpy as np
import pytest
from numpy.testing import assert_allclose

import nsopt
from nsopt_plugins.mlp.kernels import tanh_in_place


def data(rows=40, outputs=2):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, 2))
    return X, np.sin(3 * X[:, :outputs]) + 0.1 * rng.standard_t(2, (rows, outputs))


def differences(function, x):
    return (
        np.array([function(x + step) - function(x - step) for step in 1e-6 * np.eye(len(x))]) / 2e-6
    )


def test_objective_is_the_papers():
    X, y = data()
    problem = nsopt.make_problem("mlp", X, y, hidden=(3,), loss="euclidean", beta=0.3)
    x = problem.random_point(np.random.default_rng(0))
    first, last = x[:9].reshape(3, 3), x[9:].reshape(2, 4)
    sums = first[:, 0] + X @ first[:, 1:].T
    outputs = last[:, 0] + (2 / (1 + np.exp(-2 * np.arange(1, 4) * sums)) - 1) @ last[:, 1:].T
    penalty = 0.3 / 2 * (np.sum(first**2) + np.sum(last[:, 1:] ** 2))
    assert_allclose(problem.predict(x, X), outputs)
    assert_allclose(problem.oracle(x)[0], np.linalg.norm(outputs - y, axis=1).mean() + penalty)


@pytest.mark.parametrize("activation", ["k-tanh", "tanh", "relu"])
@pytest.mark.parametrize("hidden", [(), 4, (4, 1, 3)])
@pytest.mark.parametrize("loss", ["squared", "absolute", "euclidean"])
def test_subgradient_against_differences(activation, hidden, loss):
    options = {"hidden": hidden, "loss": loss, "activation": activation}
    problem = nsopt.make_problem("mlp", *data(), weights=np.arange(40), **options)
    x = problem.random_point(np.random.default_rng(0))
    expected = differences(lambda z: problem.oracle(z)[0], x)
    assert_allclose(problem.oracle(x)[1], expected, atol=1e-7)
    assert_allclose(problem.subdifferential(x).min_norm_element(), expected, atol=1e-7)
    local = problem.linearize(x)
    assert_allclose(
        local.pushforward(x), x @ differences(problem.residuals, x).swapaxes(0, 1), atol=1e-6
    )


@pytest.mark.parametrize("hidden", [(), (4,), (3, 1, 2)])
@pytest.mark.parametrize("outputs", [1, 2])
def test_hessian_against_differences(hidden, outputs):
    problem = nsopt.make_problem("mlp", *data(600, outputs), hidden=hidden, loss="euclidean")

    def gradient(x):
        local = problem.linearize(x)
        return local.pullback(problem.loss.derivatives(local.residuals, 0.5)[0])

    x = problem.random_point(np.random.default_rng(0))
    local = problem.linearize(x)
    slopes, curvature = problem.loss.derivatives(local.residuals, 0.5)
    expected = np.tril(differences(gradient, x))
    assert_allclose(np.tril(local.hessian(curvature, slopes)), expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "absolute", "euclidean"])
@pytest.mark.parametrize("beta", [1e-3, 1.0])
def test_corollary_3_1(loss, beta):
    problem = nsopt.make_problem("mlp", *data(41), hidden=3, loss=loss, beta=beta)
    result = nsopt.solve(problem, seed=0)
    assert result.success
    assert result.certificate.error <= 1e-6
    errors = problem.residuals(result.x)
    centre = {"squared": np.mean, "absolute": np.median, "euclidean": nsopt.spatial_median}[loss]
    assert_allclose(centre(errors, axis=0), 0, atol=1e-7)


@pytest.mark.parametrize("hidden", [(3,), (3, 2)])
def test_relu_set_holds_the_gradients_from_every_side_of_a_kink(hidden):
    X, y = data(6)
    options = {"hidden": hidden, "activation": "relu"}
    problem = nsopt.make_problem("mlp", X, y, **options)
    rng = np.random.default_rng(3)
    x = problem.random_point(rng)
    first = problem.network.unpack(x)[0]
    first[:, 0] = -first[:, 1:] @ X[0]
    y[0] = problem.predict(x, X)[0]
    problem = nsopt.make_problem("mlp", X, y, **options)
    assert not problem.has_exact_subdifferential
    superset = problem.subdifferential(x, 1e-12)
    gradients = [problem.oracle(x + 1e-10 * rng.normal(size=len(x)))[1] for _ in range(15)]
    assert np.ptp(gradients, axis=0).max() > 0.1
    assert all(superset.contains(gradient, 1e-7) for gradient in gradients)
    assert not superset.contains(gradients[0] + 1)


def test_tanh_is_accurate_at_every_size():
    values = np.r_[np.logspace(-300, 300, 601), -np.linspace(0, 25, 5000), np.inf, np.nan]
    expected = np.tanh(values)
    tanh_in_place(values)
    assert_allclose(values, expected, rtol=1e-15)


def test_predictions_are_shaped_like_the_targets():
    X, y = data(outputs=1)
    for targets in (y, y[:, 0]):
        problem = nsopt.make_problem("mlp", X, targets)
        assert problem.predict(np.ones(problem.dimension), X).shape == targets.shape
    with pytest.raises(ValueError, match="2 columns"):
        problem.predict(np.ones(problem.dimension), X[:, :1])


def test_automatic_size_starts_from_the_selection():
    X, _ = data(100)
    problem = nsopt.make_problem("mlp", X, np.sin(3 * X[:, 0]), hidden="auto", beta=0)
    assert problem.oracle(problem.x0)[0] < 0.05


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.full((40, 2), np.nan)}, "X must be finite, but has NaN"),
        ({"y": np.full(40, np.inf)}, "y must be finite"),
        ({"y": np.zeros(39)}, "39 rows"),
        ({"X": np.zeros((40, 2, 2))}, "one sample per row"),
        ({"weights": -np.ones(40)}, "negative"),
        ({"hidden": (3, 0)}, "size"),
        ({"hidden": 2.5}, "size"),
        ({"hidden": "many"}, "auto"),
        ({"beta": -1}, "beta"),
        ({"activation": "tahn"}, "Did you mean 'tanh'"),
        ({"loss": "absolut"}, "Did you mean 'absolute'"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        nsopt.make_problem("mlp", **dict(zip("Xy", data(), strict=True)) | change)
