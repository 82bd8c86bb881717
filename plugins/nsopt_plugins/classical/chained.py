"""Test functions of any size that couple each variable to the next."""

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.classical.pieces import Answer, chain, may_overflow, sign

#: Values and both partial derivatives, each with a row per piece and a column per pair.
Pieces = tuple[Array, Array, Array]


def chained_lq(x: Array) -> Answer:
    """The sum of LQ over neighbouring variables."""
    left, right = x[:-1], x[1:]
    circle = left * left + right * right - 1
    outside = 2.0 * (circle > 0)
    value = (np.maximum(circle, 0) - left - right).sum()
    return float(value), chain(outside * left - 1, outside * right - 1)


def chained_mifflin2(x: Array) -> Answer:
    """The sum of Mifflin 2 over neighbouring variables."""
    left, right = x[:-1], x[1:]
    circle = left * left + right * right - 1
    weight = np.where(circle >= 0, 3.75, 0.25)
    return float((weight * circle - left).sum()), chain(2 * weight * left - 1, 2 * weight * right)


@may_overflow
def brown2(x: Array) -> Answer:
    """Brown's sum of |xᵢ|^(xⱼ² + 1) over neighbouring variables, both ways round."""
    sizes, signs = abs(x), sign(x)
    logarithms = np.log(np.where(sizes > 0, sizes, 1.0))
    left, right = x[:-1], x[1:]
    left_square, right_square = left * left, right * right
    left_power, right_power = sizes[:-1] ** right_square, sizes[1:] ** left_square
    left_term, right_term = sizes[:-1] * left_power, sizes[1:] * right_power
    by_left = (right_square + 1) * left_power * signs[:-1] + 2 * left * logarithms[1:] * right_term
    by_right = (left_square + 1) * right_power * signs[1:] + 2 * right * logarithms[:-1] * left_term
    return float((left_term + right_term).sum()), chain(by_left, by_right)


@may_overflow
def chained_cb3_1(x: Array) -> Answer:
    """The sum of CB3 over neighbouring variables."""
    return _sum_of_maxima(*_cb3_pieces(x))


@may_overflow
def chained_cb3_2(x: Array) -> Answer:
    """The largest of CB3's three pieces, each summed over neighbouring variables."""
    return _maximum_of_sums(*_cb3_pieces(x))


def chained_crescent_1(x: Array) -> Answer:
    """The larger of the crescent's two pieces, each summed over neighbouring variables."""
    return _maximum_of_sums(*_crescent_pieces(x))


def chained_crescent_2(x: Array) -> Answer:
    """The sum of the crescent over neighbouring variables."""
    return _sum_of_maxima(*_crescent_pieces(x))


def _cb3_pieces(x: Array) -> Pieces:
    left, right = x[:-1], x[1:]
    exponential, square = 2 * np.exp(right - left), left * left
    quartic, quadratic = square * square + right * right, (2 - left) ** 2 + (2 - right) ** 2
    return (
        np.array([quartic, quadratic, exponential]),
        np.array([4 * square * left, 2 * left - 4, -exponential]),
        np.array([2 * right, 2 * right - 4, exponential]),
    )


def _crescent_pieces(x: Array) -> Pieces:
    left, right = x[:-1], x[1:]
    circle = left * left + (right - 1) ** 2 - 1
    return (
        np.array([right + circle, right - circle]),
        np.array([2 * left, -2 * left]),
        np.array([2 * right - 1, 3 - 2 * right]),
    )


def _sum_of_maxima(values: Array, by_left: Array, by_right: Array) -> Answer:
    top = values.argmax(0), np.arange(values.shape[1])
    return float(values[top].sum()), chain(by_left[top], by_right[top])


def _maximum_of_sums(values: Array, by_left: Array, by_right: Array) -> Answer:
    sums = values.sum(1)
    top = sums.argmax()
    return float(sums[top]), chain(by_left[top], by_right[top])
