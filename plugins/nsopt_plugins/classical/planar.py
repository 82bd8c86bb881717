"""The test functions of two variables, here called x and y."""

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.classical.pieces import Answer, largest, may_overflow


def rosenbrock(point: Array) -> Answer:
    """Rosenbrock's smooth, curved valley."""
    x, y = point
    height = y - x * x
    gradient = np.array([-400 * x * height - 2 * (1 - x), 200 * height])
    return float(100 * height * height + (1 - x) ** 2), gradient


def crescent(point: Array) -> Answer:
    """The larger of a convex and a concave quadratic, with a kink along a circle."""
    x, y = point
    circle = x * x + (y - 1) ** 2 - 1
    return largest((y + circle, (2 * x, 2 * y - 1)), (y - circle, (-2 * x, 3 - 2 * y)))


@may_overflow
def cb2(point: Array) -> Answer:
    """Charalambous and Bandler's maximum of x² + y⁴, a quadratic and an exponential."""
    x, y = point
    return _charalambous_bandler((x**2 + y**4, (2 * x, 4 * y**3)), x, y)


@may_overflow
def cb3(point: Array) -> Answer:
    """Charalambous and Bandler's maximum of x⁴ + y², a quadratic and an exponential."""
    x, y = point
    return _charalambous_bandler((x**4 + y**2, (4 * x**3, 2 * y)), x, y)


def _charalambous_bandler(quartic: tuple[float, tuple[float, float]], x: float, y: float) -> Answer:
    exponential = 2 * np.exp(y - x)
    return largest(
        quartic,
        ((2 - x) ** 2 + (2 - y) ** 2, (2 * x - 4, 2 * y - 4)),
        (exponential, (-exponential, exponential)),
    )


def dem(point: Array) -> Answer:
    """Demyanov and Malozemov's maximum of two planes and a quadratic."""
    x, y = point
    return largest(
        (5 * x + y, (5, 1)), (y - 5 * x, (-5, 1)), (x * x + y * y + 4 * y, (2 * x, 2 * y + 4))
    )


def ql(point: Array) -> Answer:
    """A quadratic with an exact penalty on two linear constraints."""
    x, y = point
    square = x * x + y * y
    return largest(
        (square, (2 * x, 2 * y)),
        (square + 10 * (4 - 4 * x - y), (2 * x - 40, 2 * y - 10)),
        (square + 10 * (6 - x - 2 * y), (2 * x - 10, 2 * y - 20)),
    )


def lq(point: Array) -> Answer:
    """A plane with an exact penalty outside the unit disc."""
    x, y = point
    return largest((-x - y, (-1, -1)), (-x - y + x * x + y * y - 1, (2 * x - 1, 2 * y - 1)))


def mifflin1(point: Array) -> Answer:
    """Mifflin's plane with a steep penalty outside the unit disc."""
    x, y = point
    return largest((-x, (-1, 0)), (-x + 20 * (x * x + y * y - 1), (40 * x - 1, 40 * y)))


def mifflin2(point: Array) -> Answer:
    """Mifflin's quadratic whose curvature jumps at the unit circle."""
    x, y = point
    circle = x * x + y * y - 1
    weight = 3.75 if circle >= 0 else 0.25
    return float(weight * circle - x), np.array([2 * weight * x - 1, 2 * weight * y])


def wolfe(point: Array) -> Answer:
    """Wolfe's function, on which steepest descent converges to a point that is no minimum."""
    x, y = point
    if x > abs(y):
        radius = np.sqrt(9 * x * x + 16 * y * y)
        return float(5 * radius), np.array([45 * x / radius, 80 * y / radius])
    left = min(x, 0.0)
    gradient = np.array([9 - 9 * left**8, 16.0 if y >= 0 else -16.0])
    return float(9 * x + 16 * abs(y) - left**9), gradient
