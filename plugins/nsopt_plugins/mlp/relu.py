"""A superset of the subdifferential for samples that put a ReLU unit on its kink.

Such a unit's derivative is the interval [0, 1]. Backpropagating intervals bounds every unit's
error, and the gradient is linear in those errors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nsopt.sets import Box, ConvexSet, LinearImage, LinearMap
from nsopt.validation import Array

if TYPE_CHECKING:
    from nsopt_plugins.mlp.derivatives import NetworkLinearization


def units_on_kinks(local: NetworkLinearization, tolerance: float) -> list[NDArray[np.bool_]]:
    """For each hidden layer, a mask of shape (units, samples)."""
    hidden = zip(local.layers[:-1], local.signals, strict=False)
    return [np.abs(layer @ signal) <= tolerance for layer, signal in hidden]


def enclose_gradients(
    local: NetworkLinearization, multipliers: ConvexSet, weights: Array, tolerance: float
) -> ConvexSet:
    """A set that holds the weighted sum of these samples' gradients, for all `multipliers`."""
    ones = np.ones(multipliers.shape)
    axes = list(enumerate(np.eye(multipliers.shape[1])))
    lower, upper = (
        [weights * np.array([multipliers.support_point(side * ones * e)[:, j] for j, e in axes])]
        for side in (-1, 1)
    )
    hidden = zip(local.layers[1:], local.gains, units_on_kinks(local, tolerance), strict=True)
    for layer, gain, on_kink in reversed(list(hidden)):
        middle = layer[:, 1:].T @ (upper[0] + lower[0]) / 2
        radius = np.abs(layer[:, 1:].T) @ (upper[0] - lower[0]) / 2
        low, high = middle - radius, middle + radius
        lower.insert(0, np.where(on_kink, np.minimum(low, 0), gain * low))
        upper.insert(0, np.where(on_kink, np.maximum(high, 0), gain * high))

    borders = np.cumsum(local.network.sizes[1:-1])
    gradient = LinearMap(
        apply=lambda errors: local.gradient(np.split(errors, borders)),
        adjoint=lambda direction: np.vstack(
            list(map(np.matmul, local.network.unpack(direction), local.signals))
        ),
    )
    return LinearImage(gradient, Box(np.vstack(lower), np.vstack(upper)))
