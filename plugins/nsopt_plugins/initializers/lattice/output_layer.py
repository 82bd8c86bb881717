"""Fits the linear output layer to given hidden units."""

from bisect import bisect_left

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.initializers.lattice.influence import Influence
from nsopt_plugins.initializers.lattice.samples import Samples

#: Under a robust loss, the targets are cleaned and fitted this many times.
REFITS = 10


def fit_output_layer(
    samples: Samples, features: Array, predictions: Array, influence: Influence, ridge: float
) -> Array:
    """The layer, bias first, for `features` of shape (samples, units), from `predictions` on."""
    means, roots = samples.shares @ features, np.sqrt(samples.shares)[:, None]
    centred = features - means
    basis, triangle = np.linalg.qr(np.vstack([roots * centred, ridge**0.5 * np.eye(len(means))]))
    for _ in range(1 if influence.is_quadratic else REFITS):
        cleaned = influence.clean(predictions)
        levels = samples.shares @ cleaned
        weights = np.linalg.solve(triangle, basis[: len(roots)].T @ (roots * (cleaned - levels)))
        predictions = levels + centred @ weights
    return np.vstack([levels - means @ weights, weights]).T


def balancing_shifts(samples: Samples, predictions: Array) -> Array:
    """What to add to each output so that the loss pulls as hard up as down.

    Cleaning smooths the loss, which would leave a quantile short of its level.
    """
    residuals = predictions - samples.targets

    def balance(output: int) -> float:
        def pulls_down(shift: float) -> bool:
            shifted = residuals + shift * (np.arange(residuals.shape[1]) == output)
            return bool(samples.shares @ samples.loss.subgradient(shifted)[:, output] >= 0)

        shifts = np.sort(-residuals[:, output])
        return float(shifts[bisect_left(shifts, True, hi=len(shifts) - 1, key=pulls_down)])

    return np.array([balance(output) for output in range(residuals.shape[1])])
