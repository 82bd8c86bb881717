"""Begins a bundle run again where its penalty has ceased to fit the nonlinear constraints.

The penalty is scaled at the start, and far from the feasible set its cuts soon go stale. So the
constraints count as contradictory only if a fresh run fails to halve their violation.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nsopt.result import Certificate, Status
from nsopt.solver import Evaluation, Stepper, Task
from nsopt.solvers.bundle.stepper import BundleStepper
from nsopt.validation import Array


class RestartingStepper(Stepper):
    def __init__(self, task: Task, begin: Callable[[Task], BundleStepper]) -> None:
        self._task, self._begin = task, begin
        self._stepper = begin(task)
        self._is_nudging = self._has_nudged = False

    def ask(self) -> Array | Status:
        if self._stepper.is_out_of_scale and self._has_progressed():
            self._restart(self._stepper.centre)
        answer = self._stepper.ask()
        if not isinstance(answer, Status) or answer in (Status.CONVERGED, Status.INEXACT):
            return answer
        if self._has_progressed():
            self._restart(self._stepper.centre)
            return self._stepper.ask()
        if answer is Status.INFEASIBLE and not self._has_nudged and self._task.constraints:
            # The centre may be a symmetric point, such as 0, where the constraints are flat.
            x = self._stepper.centre.x
            nudge = 0.1 * (np.abs(x) + 0.1) * np.random.default_rng(0).uniform(-1, 1, x.size)
            self._is_nudging = self._has_nudged = True
            nudged = self._task.constraints.project(x + nudge)
            return answer if nudged is None else nudged
        return answer

    def tell(self, evaluation: Evaluation) -> None:
        if self._is_nudging:
            self._restart(evaluation)
        else:
            before = self._stepper.iterations
            self._stepper.tell(evaluation)
            self.iterations += self._stepper.iterations - before

    def step_back(self) -> None:
        self._is_nudging = False
        self._stepper.step_back()

    def certificate(self) -> Certificate | None:
        return self._stepper.certificate()

    def findings(self) -> dict[str, Any]:
        return self._stepper.findings()

    def _has_progressed(self) -> bool:
        start, centre = self._task.start, self._stepper.centre
        gain = start.value - centre.value
        return centre.violation < start.violation / 2 or gain > self._task.value_tolerance(centre)

    def _restart(self, start: Evaluation) -> None:
        self._task, self._is_nudging = replace(self._task, start=start, known=[]), False
        self._stepper = self._begin(self._task)
