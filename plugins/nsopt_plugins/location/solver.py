"""The solver that hands the Euclidean location problem to `spatial_median`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nsopt.solver import Evaluation, Solver, Stepper, Task
from nsopt.validation import Array
from nsopt_plugins.location.problem import Location

if TYPE_CHECKING:
    from nsopt.result import Status


@dataclass(frozen=True)
class SpatialMedian(Solver):
    """Solves the location problem with the Euclidean loss in one step, from any start."""

    def start(self, task: Task) -> Stepper:
        problem = task.problem
        if not (isinstance(problem, Location) and problem.is_spatial_median):
            raise ValueError(
                "The solver 'spatial-median' needs the location problem with the Euclidean loss"
            )
        from nsopt_plugins.location.median import spatial_median  # importing numba is slow

        return _OneStep(spatial_median(problem.points, problem.weights))


class _OneStep(Stepper):
    """Asks for the median and stops. The problem's own certificate then judges it."""

    asked_for_minimum = True

    def __init__(self, median: Array) -> None:
        self._median = median

    def ask(self) -> Array | Status:
        from nsopt.result import Status  # importing scipy.optimize is slow

        return Status.CONVERGED if self.iterations else self._median.copy()

    def tell(self, evaluation: Evaluation) -> None:
        self.iterations += 1

    def step_back(self) -> None:
        self.iterations += 1

    def certificate(self) -> None:
        return None
