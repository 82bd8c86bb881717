"""The subproblem's data and answer.

With cuts `(g_j, e_j)` and a step size `t`, the subproblem is

    minimise  max_j (g_j · d - e_j) + |d|² / (2 t)   over the direction d.

Its dual finds the convex combination `(g, e)` of the cuts that minimises `t |g|² / 2 + e`.
"""

from dataclasses import dataclass

import numpy as np

from nsopt.validation import Array


@dataclass
class Model:
    """Cuts as rows of `subgradients`, each lying `errors` below the value at the centre."""

    subgradients: Array
    errors: Array


@dataclass
class Step:
    """An answer: the direction, the cuts' weights, and their aggregate cut."""

    direction: Array
    weights: Array
    subgradient: Array
    error: float
    #: How far the model falls along `direction`, by the dual's reckoning.
    decrease: float
    #: The duality gap as a share of `decrease`: 0 for an exact answer.
    inexactness: float


def checked_step(model: Model, step_size: float, direction: Array, weights: Array) -> Step:
    """Make a back end's answer valid, since any convex weights are, and measure how good it is."""
    weights = np.maximum(weights, 0)
    weights /= weights.sum()
    subgradient, error = weights @ model.subgradients, float(weights @ model.errors)
    pull = step_size * float(subgradient @ subgradient)
    primal = (model.subgradients @ direction - model.errors).max()
    gap = primal + direction @ direction / (2 * step_size) + pull / 2 + error
    decrease = pull + error
    return Step(direction, weights, subgradient, error, decrease, gap / decrease if decrease else 0)
