"""Generated nonsmooth problems under every kind of constraint, all from infeasible starts."""

import cvxpy as cp
import numpy as np
from numpy.random import Generator
from scipy.optimize import Bounds, LinearConstraint
from scipy.sparse import csr_array

from benchmarks.solvers.case import Answer, Case, Constraint, Oracle
from benchmarks.solvers.problems import oracles
from benchmarks.solvers.problems.oracles import equal, l1_norm, max_norm, squares, within
from benchmarks.solvers.problems.reference import confirmed, least
from benchmarks.solvers.problems.structured import eigenvalue_model, noisy_steps, traceless_family
from nsopt.validation import Array


def cases() -> list[Case]:
    builders = [
        _minimax_in_box,
        _basis_pursuit,
        _isotonic,
        _cvar_portfolio,
        _l1_fit_in_ball,
        _lasso,
        _dantzig_selector,
        _variation_budget,
        _eigenvalue_limit,
        _l1_on_sphere,
        _nearest_on_l1_sphere,
    ]
    return [build(np.random.default_rng(seed)) for seed, build in enumerate(builders)]


def _convex(
    name: str,
    oracle: Oracle,
    x: cp.Variable,
    optimum: float,
    *constraints: Constraint,
    bounds: Bounds | None = None,
) -> Case:
    """The case whose model has just been solved for `x`."""
    x0 = np.random.default_rng(10).normal(0, 2, x.size)
    name = f"{name}-{x.size}"
    case = Case(name, oracle, x0, optimum, convex=True, bounds=bounds, constraints=constraints)
    return confirmed(case, x.value)


def _sparse_regression(rows: int, n: int, rng: Generator) -> tuple[Array, Array, cp.Variable]:
    matrix = rng.normal(size=(rows, n))
    targets = matrix[:, :4] @ [3, -2, 1.5, 1] + rng.normal(0, 0.3, rows)
    return matrix, targets, cp.Variable(n)


def _minimax_in_box(rng: Generator) -> Case:
    matrix, targets, x = _sparse_regression(60, 15, rng)
    optimum = least(cp.norm_inf(matrix @ x - targets), x >= -0.5, x <= 1)
    return _convex("minimax-in-box", max_norm(matrix, targets), x, optimum, bounds=Bounds(-0.5, 1))


def _basis_pursuit(rng: Generator) -> Case:
    matrix, targets, x = _sparse_regression(12, 30, rng)
    optimum = least(cp.norm1(x), matrix @ x == targets)
    equations = LinearConstraint(matrix, targets, targets)
    return _convex("basis-pursuit", l1_norm(np.eye(30)), x, optimum, equations)


def _isotonic(rng: Generator) -> Case:
    x, observed = cp.Variable(25), np.linspace(0, 3, 25) + rng.standard_t(2, 25)
    optimum = least(cp.norm1(x - observed), cp.diff(x) >= 0)
    rising = LinearConstraint(csr_array(np.diff(np.eye(25), axis=0)), 0)
    return _convex("isotonic", l1_norm(np.eye(25), observed), x, optimum, rising)


def _cvar_portfolio(rng: Generator) -> Case:
    """The mean of the worst tenth of 200 losses, on the simplex and with a floor on the return."""
    means = np.linspace(0.2, 1.5, 20)
    returns = means * (1 + 3 * rng.normal(size=(200, 20))) + rng.normal(size=(200, 1))

    def oracle(x: Array) -> Answer:
        gradient = -returns[np.argpartition(returns @ x, 20)[:20]].mean(0)
        return float(gradient @ x), gradient

    x = cp.Variable(20)
    optimum = least(cp.sum_largest(-returns @ x, 20) / 20, x >= 0, cp.sum(x) == 1, means @ x >= 1)
    budget = LinearConstraint(np.array([np.ones(20), means]), [1, 1], [1, np.inf])
    return _convex("cvar-portfolio", oracle, x, optimum, budget, bounds=Bounds(0, np.inf))


def _l1_fit_in_ball(rng: Generator) -> Case:
    matrix, targets, x = _sparse_regression(50, 10, rng)
    optimum = least(cp.norm1(matrix @ x - targets), cp.norm2(x) <= 3)
    ball = within(squares(np.eye(10)), high=9)
    return _convex("l1-fit-in-ball", l1_norm(matrix, targets), x, optimum, ball)


def _lasso(rng: Generator) -> Case:
    matrix, targets, x = _sparse_regression(40, 20, rng)
    optimum = least(cp.sum_squares(matrix @ x - targets), cp.norm1(x) <= 6)
    budget = within(l1_norm(np.eye(20)), high=6)
    return _convex("lasso", squares(matrix, targets), x, optimum, budget)


def _dantzig_selector(rng: Generator) -> Case:
    matrix, targets, x = _sparse_regression(30, 12, rng)
    gram, correlations = matrix.T @ matrix / 30, targets @ matrix / 30
    optimum = least(cp.norm1(x), cp.norm_inf(gram @ x - correlations) <= 0.2)
    fit = within(max_norm(gram, correlations), high=0.2)
    return _convex("dantzig-selector", l1_norm(np.eye(12)), x, optimum, fit)


def _variation_budget(rng: Generator) -> Case:
    x, observed, jumps = cp.Variable(20), noisy_steps(20, rng), np.diff(np.eye(20), axis=0)
    optimum = least(cp.norm1(x - observed), cp.norm1(jumps @ x) <= 3, cp.sum(x) == 0)
    budget, centred = within(l1_norm(jumps), high=3), LinearConstraint(np.ones((1, 20)), 0, 0)
    return _convex("variation-budget", l1_norm(np.eye(20), observed), x, optimum, budget, centred)


def _eigenvalue_limit(rng: Generator) -> Case:
    x, slopes, family = cp.Variable(10), rng.normal(size=10), traceless_family(10, 7, rng)
    optimum = least(slopes @ x, eigenvalue_model(*family, x) <= 10)
    limit = within(oracles.largest_eigenvalue(*family), high=10)
    return _convex("eigenvalue-limit", oracles.linear(slopes), x, optimum, limit)


def _l1_on_sphere(rng: Generator) -> Case:
    """‖Qx‖₁ ≥ ‖x‖₂ for an orthogonal Q, with equality at every local minimum on the sphere."""
    rotation, sphere = np.linalg.qr(rng.normal(size=(8, 8))).Q, equal(squares(np.eye(8)), 1)
    x0 = rng.normal(size=8)
    return Case("l1-on-sphere-8", l1_norm(rotation), x0, 1, convex=False, constraints=(sphere,))


def _nearest_on_l1_sphere(rng: Generator) -> Case:
    """A nonsmooth equation. The target is outside the ball, so its projection solves it."""
    x, target, identity = cp.Variable(8), rng.normal(0, 1.5, 8), np.eye(8)
    optimum = least(cp.sum_squares(x - target), cp.norm1(x) <= 3)
    oracle, sphere = squares(identity, target), equal(l1_norm(identity), 3)
    x0 = rng.normal(0, 0.1, 8)
    case = Case("nearest-on-l1-sphere-8", oracle, x0, optimum, convex=False, constraints=(sphere,))
    return confirmed(case, x.value)
