"""The scaled subproblem, solved through cvxpy: compiled once, then re-solved with new data."""

import threading
import warnings
from typing import Any

import numpy as np

from nsopt.subproblem.model import Model
from nsopt.validation import Array, unknown_name

# The warning filters are global, and threads that overlap would leave them changed for good.
_FILTERS = threading.Lock()


class CvxpyBackend:
    """Compiles for `capacity` rows, and again only if a model outgrows them."""

    def __init__(self, solver: str, capacity: int = 0) -> None:
        self._solver = solver
        self._capacity, self._size = capacity, 0
        self._problem: Any = None

    def solve(self, model: Model) -> tuple[Array, Array] | None:
        """The direction and the weights for a step size of 1, or None on failure."""
        problem = self._load(model)
        if not solve_quietly(problem, self._solver):
            return None
        rows, size = model.subgradients.shape
        return problem.var_dict["direction"].value[:size], problem.constraints[0].dual_value[:rows]

    def _load(self, model: Model) -> Any:
        """The compiled problem, with this model as its data."""
        rows, size = model.subgradients.shape
        if rows > self._capacity or size > self._size:
            self._capacity = self._capacity if rows <= self._capacity else 2 * rows
            # A size equal to the rows' is that of their span, which grows with them.
            self._size, self._problem = self._capacity if size == rows else size, None
        if self._problem is None:
            self._problem = self._build(self._size, model.count)
        # Unused rows read 0 <= 1, which keeps the problem's shape and so its compiled form.
        membership = model.components[:, None] == np.arange(model.count)
        for name, values, filler in (
            ("slopes", model.subgradients, 0.0),
            ("membership", membership, 0.0),
            ("errors", model.errors, 1.0),
        ):
            parameter = self._problem.param_dict[name]
            padded = np.full(parameter.shape, filler)
            padded[tuple(map(slice, values.shape))] = values
            parameter.value = padded
        return self._problem

    def _build(self, size: int, count: int) -> Any:
        cp = load_cvxpy()
        direction, levels = cp.Variable(size, name="direction"), cp.Variable(count)
        slopes = cp.Parameter((self._capacity, size), name="slopes")
        membership = cp.Parameter((self._capacity, count), name="membership")
        errors = cp.Parameter(self._capacity, name="errors")
        objective = cp.Minimize(cp.sum(levels) + cp.sum_squares(direction) / 2)
        return cp.Problem(objective, [slopes @ direction - membership @ levels <= errors])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_problem": None}


def load_cvxpy() -> Any:
    """cvxpy takes most of a second to import, so it waits until it is needed."""
    import cvxpy

    return cvxpy


def solve_quietly(problem: Any, solver: str, **options: Any) -> bool:
    """Whether there is an answer. Callers check it, so cvxpy's doubts about it are not shown."""
    cp = load_cvxpy()
    try:
        with _FILTERS, warnings.catch_warnings(action="ignore", category=UserWarning):
            problem.solve(solver=solver, warm_start=False, **options)
    except cp.SolverError:
        return False
    return problem.status in cp.settings.SOLUTION_PRESENT


def check_solver_name(name: str) -> None:
    solvers = set(load_cvxpy().installed_solvers()) - {"SCIPY"}  # which solves only LPs
    if str(name).upper() not in solvers:
        raise ValueError(unknown_name("cvxpy solver", name, solvers))
