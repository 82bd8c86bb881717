"""The subproblem with cvxpy constraints and a known convex term, both kept exact."""

from typing import Any

import numpy as np

from nsopt.constraints.conic import TIGHT, Conic, region_constraints
from nsopt.constraints.region import Region
from nsopt.subproblem import CLARABEL
from nsopt.subproblem.cvxpy_backend import CvxpyBackend, load_cvxpy, solve_quietly
from nsopt.subproblem.model import Model, Step, checked_step
from nsopt.validation import Array


class ConicSubproblem(CvxpyBackend):
    """After each step, it holds the multipliers of the region and of the cvxpy constraints."""

    def __init__(self, solver: str, capacity: int, conic: Conic, region: Region | None) -> None:
        super().__init__(solver, capacity)
        self._conic = conic
        self._limits = region_constraints(region, conic.flat)
        self.level_multipliers = np.zeros(len(region.lower) if region else 0)
        self.multipliers: list[Any] = [None] * len(conic.constraints)

    def step(self, model: Model, step_size: float, centre: Array) -> Step:
        conic, problem = self._conic, self._load(model)
        problem.param_dict["centre"].value = centre
        problem.param_dict["root_step"].value = root = np.sqrt(step_size)
        problem.param_dict["slopes"].value = root * problem.param_dict["slopes"].value
        options = TIGHT if self._solver.upper() == CLARABEL else {}
        if not solve_quietly(problem, self._solver, **options):
            return Step.none(centre.size, model.weights)
        direction = conic.flat.value - centre
        weights = model.feasible_weights(problem.constraints[0].dual_value[: len(model.errors)])
        self.multipliers = [constraint.dual_value for constraint in conic.constraints]
        self.level_multipliers[:] = 0
        for indices, sign, constraint in self._limits:
            self.level_multipliers[indices] += sign * constraint.dual_value
        # Optimality gives the subgradient of the term and the constraints at the trial point.
        normal = -direction / step_size - weights @ model.subgradients
        change = conic.value(centre + direction) - conic.value(centre)
        # Rounding may put the trial point just outside the term's domain; the run then steps back.
        change = change if np.isfinite(change) else float(normal @ direction)
        return checked_step(model, step_size, direction, weights, normal, change)

    def _build(self, size: int, count: int) -> Any:
        """The plain subproblem, whose direction is here in units of the root of the step size."""
        cp, conic = load_cvxpy(), self._conic
        plain = super()._build(conic.variable.size, count)
        centre = cp.Parameter(conic.variable.size, name="centre")
        step = cp.Parameter(name="root_step") * plain.var_dict["direction"]
        limits = [constraint for _, _, constraint in self._limits]
        return cp.Problem(
            cp.Minimize(plain.objective.expr + conic.term),
            [*plain.constraints, conic.flat == centre + step, *limits, *conic.constraints],
        )
