"""Compiled loops for the two steps that numpy makes slow: tanh, and the Hessian's products."""

import math

import numpy as np

from nsopt.jit import jit
from nsopt.validation import Array

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, 0, -1))


@jit(fastmath={"contract"})
def tanh_in_place(values: Array) -> None:
    """tanh of a flat array, to a few units in the last place, in a loop that vectorises.

    With `2|a| = k log 2 + r`, `expm1(2|a|)` is `2^k expm1(r) + 2^k - 1`, and `r` is small.
    """
    for i in range(len(values)):
        size = abs(values[i])
        doubled = 40.0 if size > 20 else 2 * size
        shifted = doubled * (1 / math.log(2)) + _ROUNDER
        rest = doubled - (shifted - _ROUNDER) * math.log(2)
        series = 0.0
        for index in range(len(_TAYLOR)):
            series = series * rest + _TAYLOR[index]
        power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
        growth = power * (series * rest) + (power - 1)
        values[i] = math.copysign(growth / (growth + 2), values[i])


@jit
def pair_products(rows: Array) -> Array:
    """`rows[a] * rows[b]` for all `b <= a`, in the order of `np.tril_indices`."""
    count, samples = rows.shape
    products = np.empty((count * (count + 1) // 2, samples))
    pair = 0
    for a in range(count):
        for b in range(a + 1):
            for i in range(samples):
                products[pair, i] = rows[a, i] * rows[b, i]
            pair += 1
    return products


@jit
def through_activation(pairs: Array, gains: Array, bends: Array) -> None:
    """Turn a lower triangle of second derivatives by units' outputs into those by their sums."""
    count, samples = gains.shape
    pair = 0
    for a in range(count):
        for b in range(a + 1):
            for i in range(samples):
                pairs[pair, i] *= gains[a, i] * gains[b, i]
            pair += 1
        for i in range(samples):
            pairs[pair - 1, i] += bends[a, i]
