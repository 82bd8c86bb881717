"""Tries the variables in which every subgradient so far was 0, before a run claims a minimum.

No step ever moves them, so no value can contradict those zeros. Yet they are what a forgotten or
detached variable gives, and also a symmetric start on a ridge. Two calls tell.
"""

from collections.abc import Callable

import numpy as np

from nsopt.result import Status
from nsopt.solver import Evaluation, Task
from nsopt.solvers.relay import Descent, Relay
from nsopt.solvers.stopping import certified_radius
from nsopt.validation import Array


class BlindSpots(Relay):
    def __init__(self, task: Task, begin: Callable[[Task], Descent]) -> None:
        super().__init__(task, begin)
        self._unseen = np.flatnonzero(task.start.subgradient == 0)
        self._sides = [-1, 1]
        self._is_refuted = False

    def ask(self) -> Array | Status:
        answer = Status.INCONSISTENT if self._is_refuted else self._stepper.ask()
        while answer is Status.CONVERGED and self._unseen.size and self._sides:
            if (probe := self._interject(self._probe(self._sides.pop()))) is not None:
                return probe
        return answer

    def tell(self, evaluation: Evaluation) -> None:
        super().tell(evaluation)
        if self._unseen.size:
            self._unseen = self._unseen[evaluation.subgradient[self._unseen] == 0]

    def _probe(self, side: int) -> Array:
        x, unseen = self.centre.x.copy(), self._unseen
        lengths, usual = np.abs(x[unseen]) / 100, certified_radius(self._task, x)
        lengths[lengths < 1e-6 * usual] = usual / np.sqrt(unseen.size)
        x[unseen] += side * lengths * np.random.default_rng(0).uniform(0.5, 1, unseen.size)
        return x

    def _tell_own(self, evaluation: Evaluation) -> None:
        centre = self.centre
        fall = centre.value - centre.gap - evaluation.value
        is_feasible = evaluation.violation <= centre.violation
        if not is_feasible or fall <= 100 * self._task.value_tolerance(centre):
            return
        if evaluation.subgradient[self._unseen].any():
            self._restart(evaluation)
            self._sides = [-1, 1]
        else:
            self._is_refuted = True
