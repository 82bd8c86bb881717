"""The subproblem with cvxpy constraints and a known convex term, both kept exact."""

from dataclasses import replace
from typing import Any

import numpy as np

from nsopt.constraints.conic import TIGHT, Conic, region_constraints
from nsopt.constraints.region import Region
from nsopt.subproblem import CLARABEL
from nsopt.subproblem.cvxpy_backend import CvxpyBackend, load_cvxpy, solve_quietly
from nsopt.subproblem.model import ACCURATE, Model, Step, checked_step
from nsopt.validation import Array


class ConicSubproblem(CvxpyBackend):
    """After each step, it holds the multipliers of the region and of the cvxpy constraints."""

    def __init__(self, solver: str, capacity: int, conic: Conic, region: Region | None) -> None:
        super().__init__(solver, capacity)
        self._conic, self._first_length = conic, 0.0
        self._limits = region_constraints(region, conic.flat)
        self.level_multipliers = np.zeros(len(region.lower) if region else 0)
        self.multipliers: list[Any] = [np.zeros(each.shape) for each in conic.constraints]

    def step(self, model: Model, step_size: float, centre: Array) -> Step:
        is_flat = not (model.weights @ np.abs(model.subgradients)).any()
        if is_flat and self._conic.term.is_constant() and not model.weights @ model.errors:
            return checked_step(model, step_size, 0 * centre, model.weights)
        best = Step.none(centre.size, model.weights)
        # The estimate misses how steep the term is, so the units given are tried too.
        for unit in self._unit(model, step_size, centre), 1.0:
            step = self._solve(model, step_size, centre, unit)
            if step and step.inexactness < best.inexactness:
                best = step
                self._read_multipliers(unit)
            if best.inexactness <= ACCURATE:
                break
        return best

    def _solve(self, model: Model, step_size: float, centre: Array, unit: float) -> Step | None:
        length = np.sqrt(step_size * unit)
        scaled = replace(
            model, subgradients=model.subgradients * (length / unit), errors=model.errors / unit
        )
        conic, problem = self._conic, self._load(scaled)
        for name, value in ("centre", centre), ("length", length), ("weight", 1 / unit):
            problem.param_dict[name].value = value
        options = TIGHT if self._solver.upper() == CLARABEL else {}
        if not solve_quietly(problem, self._solver, **options):
            return None
        direction = conic.flat.value - centre
        weights = model.feasible_weights(problem.constraints[0].dual_value[: len(model.errors)])
        # Optimality gives the subgradient of the term and the constraints at the trial point.
        normal = -direction / step_size - weights @ model.subgradients
        change = conic.value(centre + direction) - conic.value(centre)
        # Rounding may put the trial point just outside the term's domain; the run then steps back.
        change = change if np.isfinite(change) else float(normal @ direction)
        return checked_step(model, step_size, direction, weights, normal, change)

    def _read_multipliers(self, unit: float) -> None:
        self.multipliers = [_times(unit, each.dual_value) for each in self._conic.constraints]
        self.level_multipliers[:] = 0
        for indices, sign, constraint in self._limits:
            self.level_multipliers[indices] += sign * unit * constraint.dual_value

    def _unit(self, model: Model, step_size: float, centre: Array) -> float:
        """The size of the values at stake, since a solver's tolerances are partly absolute."""
        slope = float(model.weights @ np.linalg.norm(model.subgradients, axis=1))
        self._first_length = self._first_length or step_size * slope
        reach = max(float(np.linalg.norm(centre)), self._first_length)
        return slope * reach + abs(self._conic.value(centre)) or 1.0

    def _build(self, size: int, count: int) -> Any:
        """The plain subproblem, whose direction is in units of `length`, and the known parts."""
        cp, conic = load_cvxpy(), self._conic
        plain = super()._build(conic.variable.size, count)
        centre = cp.Parameter(conic.variable.size, name="centre")
        step = cp.Parameter(name="length") * plain.var_dict["direction"]
        limits = [constraint for _, _, constraint in self._limits]
        return cp.Problem(
            cp.Minimize(
                plain.objective.expr + cp.Parameter(name="weight", nonneg=True) * conic.term
            ),
            [*plain.constraints, conic.flat == centre + step, *limits, *conic.constraints],
        )


def _times(factor: float, dual: Any) -> Any:
    """A cone's dual value is a list of arrays."""
    return [factor * each for each in dual] if isinstance(dual, list) else factor * dual
