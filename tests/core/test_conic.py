"""cvxpy constraints and convex terms in other units, and where nothing is to be gained."""

import cvxpy as cp
import numpy as np
import pytest

import nsopt

GOAL = np.array([3.0, 4.0])


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("length", [1e-3, 1, 1e3])
def test_units_do_not_matter(unit, length):
    def distance(x):
        offset = x / length - GOAL
        return unit * offset @ offset, 2 * unit * offset / length

    x = cp.Variable(2)
    ball, term = cp.norm2(x) <= length, unit / length * cp.norm2(x)
    result = nsopt.minimize(distance, [0, 0], jac=True, constraints=ball, convex_term=term)
    assert result.fun / unit == pytest.approx(17, rel=1e-6)
    assert result.multipliers[0] * length / unit == pytest.approx(7, rel=1e-2)


def test_a_feasible_point_of_a_constant_function_is_a_success():
    diamond = cp.norm1(cp.Variable(2) - GOAL) <= 1
    result = nsopt.minimize(lambda x: (0.0, 0 * x), [0, 0], jac=True, constraints=diamond)
    assert result.success
    assert result.multipliers == [0]


def test_an_unbounded_problem_ends_soon():
    x = cp.Variable(2)
    cone = cp.abs(x[1]) <= x[0]
    result = nsopt.minimize(lambda x: (-x[0], [-1, 0]), [0, 0], jac=True, constraints=cone)
    assert not result.success
    assert result.nfev < 300


def test_a_steep_term_beside_a_function_that_is_flat_at_the_start():
    term = -cp.sum(cp.Variable(3))
    result = nsopt.minimize(lambda x: (x @ x, 2 * x), [1e-9, 0, 0], jac=True, convex_term=term)
    assert result.success
    assert result.fun == pytest.approx(-0.75)
