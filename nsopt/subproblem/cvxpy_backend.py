"""The scaled subproblem, solved through cvxpy: compiled once, then re-solved with new data."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from nsopt.subproblem.model import Model
from nsopt.validation import Array, unknown_name


class CvxpyBackend:
    def __init__(self, solver: str, capacity: int, dimension: int) -> None:
        self._solver = solver
        self._shape = capacity, min(capacity, dimension)

    def solve(self, model: Model) -> tuple[Array, Array] | None:
        """The direction and the weights for a step size of 1, or None on failure."""
        import cvxpy

        problem, (cuts, size) = self._problem, model.subgradients.shape
        # Unused rows read 0 <= 1, which keeps the problem's shape and so its compiled form.
        slopes, errors, used = np.zeros(self._shape), *np.outer([1, 0], np.ones(self._shape[0]))
        slopes[:cuts, :size], errors[:cuts], used[:cuts] = model.subgradients, model.errors, 1
        for name, value in ("slopes", slopes), ("errors", errors), ("used", used):
            problem.param_dict[name].value = value
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # we check below
                problem.solve(solver=self._solver, enforce_dpp=True, warm_start=False)
        except cvxpy.SolverError:
            return None
        if problem.status not in cvxpy.settings.SOLUTION_PRESENT:
            return None
        return problem.var_dict["direction"].value[:size], problem.constraints[0].dual_value[:cuts]

    @cached_property
    def _problem(self) -> Any:
        import cvxpy as cp

        capacity, size = self._shape
        direction, level = cp.Variable(size, name="direction"), cp.Variable()
        slopes = cp.Parameter(self._shape, name="slopes")
        errors, used = cp.Parameter(capacity, name="errors"), cp.Parameter(capacity, name="used")
        cuts = slopes @ direction - used * level <= errors
        return cp.Problem(cp.Minimize(level + cp.sum_squares(direction) / 2), [cuts])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_problem"}


def check_solver_name(name: str) -> None:
    import cvxpy

    solvers = [each for each in cvxpy.installed_solvers() if each != "SCIPY"]  # that one is for LPs
    if str(name).upper() not in solvers:
        raise ValueError(unknown_name("cvxpy solver", name, solvers))
