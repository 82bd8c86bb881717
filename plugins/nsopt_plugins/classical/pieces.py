"""Building blocks of the test functions."""

from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from nsopt.validation import Array

#: A value and one subgradient.
Answer = tuple[float, Array]

#: Marks a function whose exponentials overflow at a long trial step. Solvers step back from
#: the infinite value, so a warning would only be noise.
may_overflow = np.errstate(over="ignore", invalid="ignore")


def largest(*pieces: tuple[float, ArrayLike]) -> Answer:
    """The maximum of smooth pieces, each given as its value and gradient."""
    value, gradient = max(pieces, key=itemgetter(0))
    return float(value), np.array(gradient, dtype=np.float64)


def sign(values: Array | float) -> Array:
    """The sign with +1 at zero, so that a kink gives a limit of gradients."""
    return np.where(values >= 0, 1.0, -1.0)


def chain(by_left: Array, by_right: Array) -> Array:
    """The gradient of Σ φ(xᵢ, xᵢ₊₁), from the two partial derivatives of each term."""
    gradient = np.zeros(len(by_left) + 1)
    gradient[:-1] = by_left
    gradient[1:] += by_right
    return gradient


def along_axis(size: int, axis: int | np.intp, slope: Array | float) -> Array:
    """The gradient of a function of one coordinate."""
    gradient = np.zeros(size)
    gradient[axis] = slope
    return gradient
