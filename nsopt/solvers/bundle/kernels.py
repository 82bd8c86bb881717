"""The loops of a bundle iteration, where numpy's overhead per call would exceed the work."""

import numpy as np

from nsopt.jit import jit
from nsopt.subproblem.active_set import dot
from nsopt.subproblem.model import Indices
from nsopt.validation import Array

# The columns of a bundle's table of facts.
ERROR, DISTANCE, DRIFT, IDLE, ESTIMATED, EXACT_SQUARE = range(6)
_FAST = {"reassoc", "contract"}


@jit(fastmath=_FAST)
def contract(vector: Array, axes: Array, shares: Array, first: int, stop: int, way: int) -> None:
    """Shorten `vector` along each unit axis in `range(first, stop, way)` by the axis's share."""
    for k in range(first, stop, way):
        amount = shares[k] * dot(axes[k], vector, len(vector))
        for i in range(len(vector)):
            vector[i] -= amount * axes[k, i]


@jit(fastmath=_FAST)
def refresh_gram(scaled: Array, gram: Array, facts: Array, size: int, row: int) -> None:
    for other in range(size):
        gram[row, other] = gram[other, row] = dot(scaled[row], scaled[other], scaled.shape[1])
    facts[row, EXACT_SQUARE] = gram[row, row]


@jit(fastmath=_FAST)
def contract_rows(
    scaled: Array, gram: Array, facts: Array, size: int, axis: Array, share: float
) -> None:
    """Shorten every row along `axis`, and update the inner products to match."""
    along = np.empty(size)
    for row in range(size):
        along[row] = dot(scaled[row], axis, len(axis))
        amount = share * along[row]
        for i in range(len(axis)):
            scaled[row, i] -= amount * axis[i]
    for row in range(size):
        amount = share * (2 - share) * along[row]
        for other in range(size):
            gram[row, other] -= amount * along[other]
    for row in range(size):
        if gram[row, row] < 1e-2 * facts[row, EXACT_SQUARE]:  # updates have cost it two digits
            refresh_gram(scaled, gram, facts, size, row)


@jit(fastmath=_FAST)
def compare_rows(
    subgradients: Array,
    facts: Array,
    components: Indices,
    weights: Array,
    offset: Array,
    changes: Array,
    noise: float,
    drift: float,
) -> tuple[float, float]:
    """The offset's length, and the most concave curvature that the values there prove.

    If `drift` is not negative, the trial point becomes the centre.
    """
    length, concavity = np.sqrt(dot(offset, offset, len(offset))), 0.0
    for row in range(len(weights)):
        fact = facts[row]
        rise = dot(subgradients[row], offset, len(offset))
        error = fact[ERROR] + changes[components[row]] - rise
        distance = fact[ESTIMATED] * (fact[DISTANCE] + length)
        if error < -noise - 1e-9 * abs(rise) and distance > 0:
            concavity = max(concavity, -error / distance**2)
        fact[IDLE] = 0 if weights[row] > 0 else fact[IDLE] + 1
        if drift >= 0:
            fact[ERROR], fact[DISTANCE] = error, distance
            fact[DRIFT] += fact[ESTIMATED] * drift
    return length, concavity


@jit
def localities(facts: Array, size: int, distance_weight: float, drift_weight: float) -> Array:
    measures = np.empty(size)
    for row in range(size):
        fact = facts[row]
        error = abs(fact[ERROR]) if fact[ESTIMATED] else max(fact[ERROR], 0.0)
        measures[row] = max(
            error, distance_weight * fact[DISTANCE] ** 2, drift_weight * fact[DRIFT]
        )
    return measures


@jit(fastmath=_FAST)
def vacate_row(
    subgradients: Array,
    scaled: Array,
    gram: Array,
    facts: Array,
    components: Indices,
    weights: Array,
    size: int,
    patience: float,
    must: bool,
) -> tuple[int, int, float]:
    """A cut's row to reuse, or -1: the one idle longest, if longer than `patience`.

    If one `must` go and all are in use, the lightest is merged into the next lightest of its
    component, which keeps the aggregate. Also returns that row, or -1, and the share merged.
    """
    idlest, lightest, partner = -1, -1, -1
    least, previous = np.inf, np.full(size + 1, -1)  # by component, its lightest cut so far
    for row in range(size):
        if not facts[row, ESTIMATED] or facts[row, IDLE] < 0:
            continue
        if weights[row] == 0 and (idlest < 0 or facts[row, IDLE] > facts[idlest, IDLE]):
            idlest = row
        other = previous[components[row]]
        mass = weights[row] ** 2 * gram[row, row]
        other_mass = weights[other] ** 2 * gram[other, other]
        if other >= 0 and mass + other_mass < least:
            least, lightest, partner = mass + other_mass, row, other
        if other < 0 or mass < other_mass:
            previous[components[row]] = row
    if idlest >= 0 and (must or facts[idlest, IDLE] > patience):
        return idlest, -1, 0.0
    if not must or lightest < 0:
        return -1, -1, 0.0
    share = weights[lightest] / (weights[lightest] + weights[partner])
    weights[partner] += weights[lightest]
    for row in (lightest, partner):
        facts[row, ERROR] = abs(facts[row, ERROR])
    for table in (subgradients, scaled, facts):
        for i in range(table.shape[1]):
            table[partner, i] += share * (table[lightest, i] - table[partner, i])
    refresh_gram(scaled, gram, facts, size, partner)
    return lightest, partner, share
