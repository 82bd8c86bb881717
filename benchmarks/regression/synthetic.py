"""The test functions of Kärkkäinen and Heikkola's "Robust MLP", and larger ones."""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import make_friedman1

import nsopt
from benchmarks.regression.datasets import corrupt
from nsopt.validation import Array
from nsopt_plugins.estimators.scaling import min_max_scaling, target_scaling


@dataclass
class Draw:
    """Noisy training data, and the true function on a grid. All are matrices."""

    X: Array
    y: Array
    grid: Array
    truth: Array

    def error(self, predictions: Array) -> float:
        """The paper's (4.3) and (4.9)."""
        return float(np.linalg.norm(predictions - self.truth, axis=1).mean())


def sine(seed: int, samples: int = 120) -> Draw:
    rng = np.random.default_rng(seed)
    x, grid = (np.linspace(0, 2 * np.pi, count)[:, None] for count in (samples, 257))
    y = _add_noise(np.sin(x), 0.3, {30: 3, 60: 5, 120: 10}[samples], rng)
    return Draw(x, y, grid, np.sin(grid))


def hill_plateau(seed: int) -> Draw:
    def surface(x: Array, y: Array) -> Array:
        return 4 * np.exp(-((x - 2.5) ** 2 + (y - 2.5) ** 2) / 0.7) - np.tanh(3 * x)

    def sample(side: int) -> tuple[Array, Array]:
        x, y = np.mgrid[-5 : 5 : side * 1j, -5 : 5 : side * 1j].reshape(2, -1)
        return np.column_stack([x, y]), np.column_stack([surface(x, y), surface(y, -x)])

    points, values = sample(21)
    return Draw(points, _add_noise(values, 0.1, 22, np.random.default_rng(seed)), *sample(49))


def friedman(seed: int, samples: int = 5000, features: int = 8) -> Draw:
    X, y = make_friedman1(samples, features, noise=1.0, random_state=seed)
    grid, truth = make_friedman1(2000, features, random_state=seed + 1000)
    return Draw(X, corrupt(y, 0.1, np.random.default_rng(seed))[:, None], grid, truth[:, None])


def table(rows: int, columns: int, outputs: int, curved: bool = False) -> tuple[Array, Array]:
    """Correlated inputs, and targets with heavy-tailed noise. One target is a vector."""
    rng = np.random.default_rng([rows, columns, outputs])
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    sums = X @ rng.normal(size=(columns, outputs)) / np.sqrt(columns)
    y = (np.sin(sums) + X[:, :1] * X[:, 1:2] / 4 if curved else sums) + 0.2 * rng.standard_t(
        3, sums.shape
    )
    return X, y[:, 0] if outputs == 1 else y


class Scaled:
    """A draw with its inputs in [-1, 1], and its targets too unless their scaling is `robust`."""

    def __init__(self, draw: Draw, square_units: bool = False, robust: bool = False) -> None:
        self.draw = draw
        inputs = min_max_scaling(draw.X)
        self.targets = (
            target_scaling(draw.y, np.ones(len(draw.y))) if robust else min_max_scaling(draw.y)
        )
        self.X, self.grid = (
            np.hstack([scaled, scaled**2]) if square_units else scaled
            for scaled in map(inputs.apply, (draw.X, draw.grid))
        )
        self.y = self.targets.apply(draw.y)

    def problem(self, rows: Array | slice = slice(None), **options) -> nsopt.Problem:
        return nsopt.make_problem("mlp", self.X[rows], self.y[rows], **options)

    def on_grid(self, problem: nsopt.Problem, x: Array) -> Array:
        return self.targets.invert(problem.predict(x, self.grid))

    def error(self, problem: nsopt.Problem, x: Array) -> float:
        return self.draw.error(self.on_grid(problem, x))


def _add_noise(values: Array, deviation: float, outliers: int, rng: np.random.Generator) -> Array:
    noisy = values + deviation * rng.standard_normal(values.shape)
    rows = rng.choice(len(values), outliers, replace=False)
    noisy[rows] += 2 * rng.uniform(-1, 1, noisy[rows].shape)
    return noisy
