"""cvxpy constraints and a known convex term, which the cvxpy back end keeps exact."""

import copy
from typing import Any

import numpy as np

from nsopt.constraints.region import Region
from nsopt.subproblem import CLARABEL
from nsopt.subproblem.cvxpy_backend import load_cvxpy, solve_quietly
from nsopt.validation import Array

#: Clarabel's defaults leave as much error in one subproblem as is allowed in the whole run.
TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


class Conic:
    """Expressions in one cvxpy variable, which stands for x. `term` is to be minimised."""

    def __init__(
        self, constraints: list[Any], term: Any, shape: tuple[int, ...], sign: float
    ) -> None:
        cp = load_cvxpy()
        if term is not None and not (isinstance(term, cp.Expression) and term.size == 1):
            raise TypeError(f"convex_term must be a scalar cvxpy expression, not {term!r:.80}")
        # Solving stores values in variables, and the caller's are not ours to change.
        self.constraints, term = copy.deepcopy((constraints, term))
        self.term = cp.Constant(0.0) if term is None else sign * cp.sum(term)
        if not self.term.is_convex():
            curvature = "convex" if sign > 0 else "concave, as the run maximises"
            raise ValueError(f"convex_term must be {curvature} by cvxpy's rules: {term}")
        for constraint in self.constraints:
            if not constraint.is_dcp():
                raise ValueError(f"A constraint is not convex by cvxpy's rules: {constraint}")
        variables = cp.Problem(cp.Minimize(self.term), self.constraints).variables()
        if [variable.shape for variable in variables] != [shape]:
            raise ValueError(
                f"The cvxpy expressions must use one variable, shaped {shape} like x0, "
                f"but use variables of shapes {[variable.shape for variable in variables]}"
            )
        self.variable = variables[0]
        if self.variable.attributes["boolean"] or self.variable.attributes["integer"]:
            raise ValueError("The cvxpy variable must be continuous, not integer or boolean")
        self.flat = cp.vec(self.variable, order="C")

    def value(self, x: Array) -> float:
        self._assign(x)
        with np.errstate(all="ignore"):  # outside its domain it is NaN, and the solver steps back
            return float(self.term.value)

    def violation(self, x: Array) -> float:
        self._assign(x)
        breaches = [np.max(each.violation()) for each in self.constraints + self.variable.domain]
        return float(np.max(breaches, initial=0.0))

    def admits(self, x: Array) -> bool:
        point = x.reshape(self.variable.shape)
        if self.variable.is_symmetric() and not np.array_equal(point, point.T):
            return False
        return not self.violation(x) and bool(np.isfinite(self.value(x)))

    def _assign(self, x: Array) -> None:
        # Unlike setting `value`, this accepts a point that misses the variable's attributes.
        self.variable.save_value(x.reshape(self.variable.shape))


def region_constraints(region: Region | None, flat: Any) -> list[tuple[Any, float, Any]]:
    """The region in cvxpy, as (levels' indices, sign of the multipliers, constraint)."""
    if region is None:
        return []
    levels = load_cvxpy().hstack([flat, region.matrix @ flat]) if region.has_rows else flat
    equal = region.lower == region.upper
    fixed, above, below = map(
        np.flatnonzero,
        (equal, ~equal & np.isfinite(region.upper), ~equal & np.isfinite(region.lower)),
    )
    found = []
    if fixed.size:
        found.append((fixed, 1.0, levels[fixed] == region.upper[fixed]))
    if above.size:
        found.append((above, 1.0, levels[above] <= region.upper[above]))
    if below.size:
        found.append((below, -1.0, levels[below] >= region.lower[below]))
    return found


def project(x: Array, region: Region | None, conic: Conic | None) -> Array | None:
    """The nearest point of the region and the cvxpy constraints, or None if there is none."""
    cp = load_cvxpy()
    flat = conic.flat if conic else cp.Variable(x.size)
    constraints = [constraint for _, _, constraint in region_constraints(region, flat)]
    if conic:
        constraints += conic.constraints + conic.term.domain
    # Far from the set the solver may fail, or take it for empty. Any point of it will then do.
    distances = cp.sum_squares(flat - x), cp.norm2(flat - x), 0
    for distance, options in zip(distances, (TIGHT, {}, {}), strict=True):
        if solve_quietly(cp.Problem(cp.Minimize(distance), constraints), CLARABEL, **options):
            found: Array = np.array(flat.value)
            if (nearest := region.restore(found) if region else found) is not None:
                return nearest
    return None
