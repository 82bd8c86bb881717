"""Test functions that are exact penalties of smooth constrained problems."""

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.classical.pieces import Answer, sign

# Each piece is the objective plus ten times one constraint, or none. Before this mixing, the
# first row is the objective and the others are the constraints.
_MIXING = np.array([[1.0, 0, 0, 0], [1, 10, 0, 0], [1, 0, 10, 0], [1, 0, 0, 10]])
_SUZUKI_SQUARES = _MIXING @ [[1, 1, 2, 1], [1, 1, 1, 1], [1, 2, 1, 2], [1, 1, 1, 0]]
_SUZUKI_SLOPES = _MIXING @ [[-5, -5, -21, 7], [1, -1, 1, -1], [-1, 0, 0, -1], [2, -1, 0, -1]]
_SUZUKI_CONSTANTS = _MIXING @ [0, -8, -10, -5]

# Colville's problem: minimise CUBIC·x³ + x·QUADRATIC·x + LINEAR·x subject to ROWS·x ≥ LIMITS.
_ROWS = np.array(
    [
        [-16, 2, 0, 1, 0],
        [0, -2, 0, 4, 2],
        [-3.5, 0, 2, 0, 0],
        [0, -2, 0, -4, -1],
        [0, -9, -2, 1, -2.8],
        [2, 0, -4, 0, 0],
        [-1, -1, -1, -1, -1],
        [-1, -2, -3, -2, -1],
        [1, 2, 3, 4, 5],
        [1, 1, 1, 1, 1],
    ]
)
_LIMITS = np.array([-40, -2, -0.25, -4, -4, -1, -40, -60, 5, 1])
_CUBIC = np.array([4.0, 8, 10, 6, 2])
_QUADRATIC = np.array(
    [
        [30.0, -20, -10, 32, -10],
        [-20, 39, -6, -31, 32],
        [-10, -6, 10, -6, -10],
        [32, -31, -6, 39, -20],
        [-10, 32, -10, -20, 30],
    ]
)
_LINEAR = np.array([-15.0, -27, -36, -18, -12])


def rosen_suzuki(x: Array) -> Answer:
    """Rosen and Suzuki's quadratic with a penalty on three quadratic constraints."""
    values = _SUZUKI_SQUARES @ (x * x) + _SUZUKI_SLOPES @ x + _SUZUKI_CONSTANTS
    top = values.argmax()
    return float(values[top]), 2 * _SUZUKI_SQUARES[top] * x + _SUZUKI_SLOPES[top]


def colville1(x: Array) -> Answer:
    """Colville's cubic with a penalty on linear constraints. Its optimum is only local."""
    product = _QUADRATIC @ x
    value = _CUBIC @ x**3 + x @ product + _LINEAR @ x
    gradient = 3 * _CUBIC * x * x + 2 * product + _LINEAR
    violations = _LIMITS - _ROWS @ x
    worst = violations.argmax()
    if violations[worst] > 0:
        value, gradient = value + 50 * violations[worst], gradient - 50 * _ROWS[worst]
    return float(value), gradient


def shell_dual(x: Array) -> Answer:
    """The dual of Colville's cubic problem, with penalties on its constraints and signs."""
    primal, prices = x[:5], x[5:]
    product, cubic = _QUADRATIC @ primal, 2 * _CUBIC @ primal**3
    violations = _ROWS.T @ prices - 2 * product - 3 * _CUBIC * primal * primal - _LINEAR
    weights = 100.0 * (violations > 0)
    objective = abs(cubic) + primal @ product - _LIMITS @ prices
    value = objective + weights @ violations - 100 * np.minimum(x, 0).sum()
    by_primal = (
        sign(cubic) * 6 * _CUBIC * primal * primal
        + 2 * product
        - 2 * _QUADRATIC @ weights
        - 6 * _CUBIC * primal * weights
    )
    return float(value), np.concatenate([by_primal, _ROWS @ weights - _LIMITS]) - 100.0 * (x < 0)


def hs78(x: Array) -> Answer:
    """Hock and Schittkowski's product with three penalised equations. Its optimum is only local."""
    a, b, c, d, e = x
    equations = np.array([x @ x - 10, b * c - 5 * d * e, a**3 + b**3 + 1])
    jacobian = np.array([2 * x, [0, c, b, -5 * e, -5 * d], [3 * a * a, 3 * b * b, 0, 0, 0]])
    partials = np.array([b * c * d * e, a * c * d * e, a * b * d * e, a * b * c * e, a * b * c * d])
    value = a * partials[0] + 10 * abs(equations).sum()
    return float(value), partials + 10 * sign(equations) @ jacobian
