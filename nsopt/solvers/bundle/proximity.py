"""The proximity control bundle method.

Cuts from earlier trial points model the function around a centre, and the next trial point
minimises the model plus a proximal term. If it lowers the value enough, the centre moves: a
serious step. If its cut changes the model enough, the centre stays: a null step. Otherwise a
line search shortens the step. Locality measures discount cuts from far away, which a nonconvex
function needs.

M. M. Mäkelä and P. Neittaanmäki, Nonsmooth Optimization (World Scientific, 1992), with the
safeguarded weight of K. C. Kiwiel, Mathematical Programming 46 (1990). The step size here is
the inverse of their proximal weight.
"""

import numpy as np

from nsopt.result import Status
from nsopt.solver import Evaluation, Task
from nsopt.solvers.bundle.penalty import Penalty
from nsopt.solvers.bundle.stepper import SERIOUS, BundleStepper, Outcome
from nsopt.solvers.first_step import local_radius
from nsopt.solvers.methods import ProximityBundle
from nsopt.validation import Array

_USABLE = 0.5  # the largest inexactness of a subproblem's answer that is worth a trial
_MOST_FAILURES = 50
_LEFT_BEHIND = 1e3  # tolerances, by which the value falls before the next minimum is confirmed anew


class ProximityStepper(BundleStepper):
    def __init__(self, task: Task, options: ProximityBundle) -> None:
        self._given_weight = options.locality_weight
        self._least_weight = self._confirmed_value = 0.0
        dimension, count = task.start.x.size, len(task.start.parts)
        capacity = options.bundle_size or min(2 * dimension, 90) + 10 * count + Penalty.room(
            task.start
        )
        super().__init__(task, capacity, options.backend, options.solver)
        self._fraction = 1.0  # of the step, below 1 during a line search
        self._streak = 0  # serious steps in a row if positive, null steps if negative
        self._variation, self._failures = np.inf, 0

    def ask(self) -> Array | Status:
        status = self._plan() if self._fraction == 1 else Status.RUNNING
        return self._trial(self._fraction * self._direction) if status is Status.RUNNING else status

    def tell(self, evaluation: Evaluation) -> None:
        outcome = self._absorb(evaluation, self._fraction * self._step.decrease)
        if not outcome.informative:
            self._fraction *= min(max(outcome.best_length, 0.1), 0.5)
            return
        if outcome.achieved > SERIOUS:
            self._after_serious_step(outcome)
        else:
            self._after_null_step(outcome)
        self._step_size *= max(self._fraction, 0.1)
        self._fraction = 1.0
        self.iterations += 1

    def step_back(self) -> None:
        self._fraction *= 0.25

    def _locality_weights(self) -> tuple[float, float]:
        if self._given_weight is not None:
            return self._given_weight, 0.0
        return max(self._concavity, self._least_weight), 0.0

    def _plan(self) -> Status:
        """Find a step that is worth a trial, or a reason to stop."""
        for attempt in range(100):
            step = self._solve()
            if step.decrease > self.aim * self._tolerance:
                is_usable = step.inexactness <= _USABLE
                return Status.RUNNING if is_usable else self._after_failed_subproblem()
            self._streak = 0
            if not self._needs_confirming() and (verdict := self._judge_short(attempt)) is not None:
                return verdict
        return Status.STALLED

    def _needs_confirming(self) -> bool:
        """A nonconvex function's far cuts can mimic a minimum, so only near ones may show one."""
        if self._given_weight is not None or self._least_weight or not self._tolerance:
            return False
        near = local_radius(self._task, self.centre.x) / 10
        self._least_weight, self._confirmed_value = self._tolerance / near**2, self.centre.value
        return True

    def _after_failed_subproblem(self) -> Status:
        """A smaller step size makes the subproblem better conditioned, but the run may crawl."""
        self._failures += 1
        for _ in range(10 if self._failures <= _MOST_FAILURES else 0):
            self._step_size /= 10
            if self._solve().inexactness <= _USABLE:
                return Status.RUNNING
        return Status.STALLED

    def _after_serious_step(self, outcome: Outcome) -> None:
        if self._confirmed_value - self.centre.value > _LEFT_BEHIND * self._tolerance:
            self._least_weight = 0.0
        factor = 1.0
        if outcome.achieved >= 0.5 and self._streak > 0:
            factor = outcome.best_length
        elif self._streak > 3:
            factor = 2.0
        self._step_size *= factor
        self._variation = max(self._variation, 2 * self._step.decrease)
        self._streak = 1 if factor != 1 else max(self._streak + 1, 1)

    def _after_null_step(self, outcome: Outcome) -> None:
        self._variation = min(self._variation, 10 * self._step.decrease)
        if outcome.locality > max(self._variation, 10 * self._step.decrease) and self._streak < -3:
            self._step_size *= max(outcome.best_length, 0.1)
            self._streak = -1
        else:
            self._streak = min(self._streak - 1, -1)
