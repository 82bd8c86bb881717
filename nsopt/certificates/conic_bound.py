"""How far the cuts let the value fall, under cvxpy constraints and a convex term that stay exact.

A conic solver cannot tell a slope of 0 from a slight one, so the bound covers a ball only.
"""

import numpy as np

from nsopt.certificates.level_set import Aggregate, LevelSet
from nsopt.constraints import Constraints
from nsopt.constraints.local_form import FAR, LocalForm
from nsopt.subproblem import CLARABEL
from nsopt.subproblem.cvxpy_backend import load_cvxpy, solve_tightly
from nsopt.validation import Array


def conic_bound(
    level: LevelSet, constraints: Constraints, x: Array, length: float, deadline: float
) -> tuple[Aggregate, Array | None]:
    """The aggregate, whose error is the fall, and a step that the cuts allow to fall by the depth.

    The ball has about this Euclidean `length`, but its shape comes from the variables' slopes.
    """
    cp, conic, cuts, limits = load_cvxpy(), constraints.conic, level.cuts, level.limits
    assert conic is not None
    form = LocalForm(constraints.region, conic, x, length)
    slopes = length * cuts.slopes
    unit = max(float(np.linalg.norm(slopes[0])), abs(conic.value(x)), level.depth / 1e-8)
    slopes, errors = slopes / unit, cuts.errors / unit
    sizes = np.maximum(np.linalg.norm(slopes, axis=1), np.maximum(errors, 1))
    heights = cp.Variable(cuts.count)
    model = cp.multiply(1 / sizes, slopes @ form.direction - heights[cuts.terms]) <= errors / sizes
    shape = np.maximum(level.scales / level.scales.max(), 1 / FAR)
    rules = [model, cp.abs(cp.multiply(shape, form.direction)) <= 1, *form.constraints]
    if len(limits):
        sizes_of_limits = length * np.linalg.norm(limits.slopes, axis=1) + limits.errors + 1e-300
        normals = length * limits.slopes / sizes_of_limits[:, None]
        rules.append(normals @ form.direction <= limits.errors / sizes_of_limits)
    problem = cp.Problem(cp.Minimize(cp.sum(heights) + form.term / unit), rules)
    if (gap := solve_tightly(problem, CLARABEL, deadline)) is None:
        return Aggregate(0 * cuts.errors, 0 * x, np.inf, 0.0, is_flat=False), None
    fall = conic.value(x) - unit * problem.value
    weights = np.maximum(model.dual_value, 0) / sizes
    weights /= np.bincount(cuts.terms, weights)[cuts.terms]
    pull = rules[1].dual_value * shape * unit / length
    aggregate = Aggregate(weights, pull, max(fall, 0.0) + unit * gap, 0.0, is_flat=False)
    step = length * form.direction.value * level.depth / fall if fall > level.depth else None
    return aggregate, step
