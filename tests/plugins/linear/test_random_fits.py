"""Seeded random convex fits, badly scaled and degenerate, against cvxpy.

NSOPT_RANDOM_PROBLEMS=2000 runs the full sample.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import pytest

import nsopt
from nsopt_plugins.estimators.residual_scale import Rescaled
from nsopt_plugins.estimators.samples import Samples
from nsopt_plugins.estimators.scaling import input_scaling, target_scaling

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
COUNT = int(os.environ.get("NSOPT_RANDOM_PROBLEMS", "11"))
HARD = (26, 31, 65, 149, 172, 786, 1844, 1945)  # far units, flat directions, exact and wide fits
FAR = 1e4  # where cvxpy sees the outliers: a robust loss has the same minimiser
#: Each loss's name, options, degree and cvxpy form.
LOSSES = [
    ("squared", {}, 2, lambda r: cp.sum(r**2, axis=1) / 2),
    ("absolute", {}, 1, lambda r: cp.norm(r, 1, axis=1)),
    ("euclidean", {}, 1, lambda r: cp.norm(r, 2, axis=1)),
    ("huber", {"delta": 1.0}, 2, lambda r: cp.sum(cp.huber(r, 1.0), axis=1) / 2),
    ("huber", {"delta": 0.01}, 2, lambda r: cp.sum(cp.huber(r, 0.01), axis=1) / 2),
    ("quantile", {"tau": 0.3}, 1, lambda r: cp.sum(cp.maximum(0.7 * r, -0.3 * r), axis=1)),
    ("quantile", {"tau": 0.99}, 1, lambda r: cp.sum(cp.maximum(0.01 * r, -0.99 * r), axis=1)),
    ("norm", {"q": 1, "alpha": 2}, 2, lambda r: cp.norm(r, 1, axis=1) ** 2 / 2),
    ("norm", {"q": 2, "alpha": 1.5}, 1.5, lambda r: cp.norm(r, 2, axis=1) ** 1.5 / 1.5),
    ("norm", {"q": 3}, 1, lambda r: cp.hstack([cp.pnorm(row, 3) for row in r])),
    ("norm", {"q": np.inf}, 1, lambda r: cp.max(cp.abs(r), axis=1)),
]


@dataclass
class Case:
    """A tame problem for cvxpy, and the units and outliers with which nsopt gets it."""

    kind: tuple
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    beta: float
    scales: np.ndarray
    shifts: np.ndarray
    unit: float
    wildness: np.ndarray

    @property
    def data(self):
        return (self.inputs + self.shifts) * self.scales, self.unit * self.wildness * self.targets

    def loss(self, unit=1.0):
        name, options = self.kind[:2]
        scaled = {"delta": unit * options["delta"]} if name == "huber" else options
        return nsopt.make_loss(name, **scaled)

    @cached_property
    def reference(self):
        slopes = cp.Variable((len(self.scales), self.targets.shape[1]))
        bias = cp.Variable((1, self.targets.shape[1]))
        outputs = self.inputs @ slopes + np.ones((len(self.inputs), 1)) @ bias
        value = self.weights / self.weights.sum() @ self.kind[3](outputs - self.targets)
        if self.beta:
            value += self.beta / 2 * cp.sum_squares(np.diag(1 / self.scales) @ slopes)
        with suppress(cp.SolverError):
            cp.Problem(cp.Minimize(value)).solve("CLARABEL", canon_backend="SCIPY")
        if slopes.value is None:
            pytest.skip("cvxpy failed")
        return outputs.value, slopes.value / self.scales[:, None]

    def excess(self, outputs, slopes):
        """How far above cvxpy's the objective is, beside the part that outliers do not make."""
        ours, theirs = (
            self.loss().value(fit - self.targets) + self.beta / 2 * (coefficients**2).sum()
            for fit, coefficients in ((outputs, slopes), self.reference)
        )
        is_tame = self.wildness[:, 0] == 1
        size = np.average(
            (theirs + 1e-3 * self.loss().value(self.targets)) * is_tame, weights=self.weights
        )
        return np.average(ours - theirs, weights=self.weights) / (size + 1e-4)


def random_case(seed):
    rng = np.random.default_rng(seed)
    kind = LOSSES[seed % len(LOSSES)]
    rows, columns = rng.choice([2, 6, 20, 60, 200]), rng.choice([1, 2, 5, 12, 30])
    rows = min(rows, 20) if kind[1] == {"q": 3} else rows  # cvxpy takes them one by one
    inputs = rng.normal(size=(rows, columns)) + rng.choice([0, 0, 30]) * rng.normal(size=(rows, 1))
    inputs /= inputs.std()
    if rng.random() < 0.25:
        inputs = inputs[:, rng.integers(columns, size=columns)]
    if is_whole := rng.random() < 0.25:
        inputs = inputs.round()
    targets = inputs @ rng.normal(size=(columns, rng.choice([1, 1, 2, 4]))) / np.sqrt(columns)
    targets += rng.choice([0, 1e-3, 1, 1]) * rng.standard_t(3, targets.shape)
    targets = targets.round() if is_whole else targets
    if rng.random() < 0.25:
        repeats = rng.integers(rows, size=rows)
        inputs, targets = inputs[repeats], targets[repeats]
    weights = [np.ones(rows), rng.integers(3, size=rows), 10 ** rng.uniform(-2, 2, rows)]
    weights, wildness = weights[rng.integers(3)], np.ones((rows, 1))
    weights[0] = 1
    is_robust = kind[2] == 1 or kind[0] == "huber"
    if is_robust and kind[1] != {"tau": 0.99} and rows > 15 * columns and rng.random() < 0.5:
        wild = np.argsort(weights)[rows // 3 :][: 1 + rows // 50]
        targets[wild] = FAR * rng.normal(size=targets[wild].shape) ** -1 / 2
        targets[wild] = np.clip(targets[wild], -FAR, FAR)
        wildness[wild] = rng.choice([1e2, 1e8, 1e20])
    scales = 10 ** (rng.choice([0, 0, -5, 5]) + rng.choice([0, 0, 4]) * rng.uniform(-1, 1, columns))
    beta = rng.choice([0, 0, 1e-4, 1]) * np.median(scales) ** 2
    shifts = rng.choice([0, 0, 1e3]) * rng.normal(size=columns)
    unit = 10.0 ** rng.choice([0, 0, -7, 7])
    return Case(kind, inputs, targets, weights, beta, scales, shifts, unit, wildness)


def through_solve(case):
    X, y = case.data
    beta = case.beta * case.unit ** (case.kind[2] - 2)
    loss = case.loss(case.unit)
    problem = nsopt.make_problem("linear", X, y, loss=loss, beta=beta, weights=case.weights)
    result = nsopt.solve(problem, max_iterations=1000)
    slopes = result.x.reshape(y.shape[1], -1)[:, 1:]
    return result.success, case.excess(problem.predict(result.x, X) / case.unit, slopes / case.unit)


def through_curve_fitting(case):
    case = replace(case, beta=0.0)
    X, y = case.data
    design = np.column_stack([np.ones(len(X)), X])
    jacobian = np.einsum("ij,kl->ikjl", design, np.eye(y.shape[1])).reshape(*y.shape, -1)
    # The values of a huge residual hold nothing of its slopes.
    is_given = len(X) % 3 == len(X.T) % 2 or case.wildness.max() > 1e2
    result = nsopt.minimize_residuals(
        lambda x: jacobian @ x - y,
        np.zeros(jacobian.shape[-1]),
        (lambda x: jacobian) if is_given else None,
        loss=case.loss(case.unit),
        weights=case.weights,
        max_iterations=1000,
    )
    return result.success, case.excess(jacobian @ result.x / case.unit, np.zeros(1))


def through_the_estimator(case):
    X, y = case.data
    beta = case.beta / np.median(case.scales) ** 2
    model = nsopt.RobustLinearRegressor(loss=case.loss(), beta=beta).fit(X, y, case.weights)
    samples = Samples.of(X, y, case.weights.astype(float)).merged()
    inputs = input_scaling(samples.inputs, samples.weights)
    targets = target_scaling(samples.targets, samples.weights)
    scaled = targets.apply(y)
    scaled /= np.maximum(np.abs(scaled).max(axis=1, keepdims=True) / FAR, 1) ** (case.wildness > 1)
    case = replace(case, inputs=inputs.apply(X), targets=scaled, beta=beta, scales=X[0] ** 0)
    if case.kind[0] == "huber":  # whose threshold is in units of the residuals' scale
        sizes, form = model.scale_ / targets.scale, case.kind[3]
        loss, mean = Rescaled(case.loss(), sizes), np.exp(np.log(sizes).mean())
        case = replace(case, kind=(loss, {}, 2, lambda r: mean * form(r @ np.diag(1 / sizes))))
    slopes = model.coef_ * inputs.scale / targets.scale[:, None]
    return model.converged_, case.excess(targets.apply(model.predict(X)), slopes)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", sorted({*range(COUNT), *HARD}))
@pytest.mark.parametrize("fit", [through_solve, through_curve_fitting, through_the_estimator])
def test_the_optimum_is_reached_and_claimed(fit, seed):
    success, excess = fit(random_case(seed))
    assert success
    assert excess < 1e-6


def test_differences_reach_the_optimum_among_nearly_dependent_variables():
    success, excess = through_curve_fitting(random_case(1172))
    assert success
    assert excess < 1e-6
