"""Warm starts: a run begins by calling the oracle where an earlier run took its last cuts.

The old cuts themselves would certify a false minimum if the function had changed at all, and no
sample of calls can rule that out.
"""

from collections.abc import Callable
from typing import Any

from nsopt.result import Certificate, Status
from nsopt.solver import Evaluation, Stepper, Task
from nsopt.validation import Array


class WarmStepper(Stepper):
    """Collects the answers in `task.known`, then hands over to the stepper that `begin` makes."""

    def __init__(self, task: Task, begin: Callable[[Task], Stepper]) -> None:
        self._task, self._begin = task, begin
        self._stepper: Stepper | None = None
        points = [point.copy() for point in task.warm_points]
        if task.constraints:
            points = [x for x in map(task.constraints.project, points) if x is not None]
        self._points = points

    def ask(self) -> Array | Status:
        if self._points:
            return self._points.pop()
        self._stepper = self._stepper or self._begin(self._task)
        return self._stepper.ask()

    def tell(self, evaluation: Evaluation) -> None:
        if self._stepper:
            self._stepper.tell(evaluation)
            self.iterations = self._stepper.iterations
        else:
            self._task.known.append(evaluation)

    def step_back(self) -> None:
        if self._stepper:
            self._stepper.step_back()

    def certificate(self) -> Certificate | None:
        return self._stepper.certificate() if self._stepper else None

    def findings(self) -> dict[str, Any]:
        return (self._stepper or self._begin(self._task)).findings()
