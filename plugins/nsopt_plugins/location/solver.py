"""Solvers that reach the location problem's minimum in one step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nsopt.solver import Evaluation, Solver, Stepper, Task
from nsopt.validation import Array

if TYPE_CHECKING:
    from nsopt.result import Status


@dataclass(frozen=True)
class SpatialMedian(Solver):
    """Solves the location problem with the Euclidean loss in one step, from any start."""

    def start(self, task: Task) -> Stepper:
        problem: Any = task.problem
        if not getattr(problem, "is_spatial_median", False):
            raise ValueError(
                "The solver 'spatial-median' needs the location problem with the Euclidean loss"
            )
        from nsopt_plugins.location.median import spatial_median  # importing numba is slow

        return _OneStep(spatial_median(problem.points, problem.weights))


@dataclass(frozen=True, eq=False)
class ClosedForm(Solver):
    """Goes to a minimum that a formula has given."""

    minimum: Array

    def start(self, task: Task) -> Stepper:
        return _OneStep(self.minimum)


class _OneStep(Stepper):
    """Asks for the minimum and stops. The problem's own certificate then judges it."""

    asked_for_minimum = True

    def __init__(self, minimum: Array) -> None:
        self._minimum = minimum

    def ask(self) -> Array | Status:
        from nsopt.result import Status  # importing scipy.optimize is slow

        return Status.CONVERGED if self.iterations else self._minimum.copy()

    def tell(self, evaluation: Evaluation) -> None:
        self.iterations += 1

    def step_back(self) -> None:
        self.iterations += 1

    def certificate(self) -> None:
        return None
