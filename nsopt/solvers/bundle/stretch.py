"""How the variable-metric method makes sure of a minimum.

A short step proves nothing, since the step size may just be small. So once the predicted
decrease is within the tolerance, the step size is stretched far beyond any that the run has
used, and the run ends only if the prediction stays within the tolerance there too.

Stretched steps are too long to improve the centre. If that takes too long, the centre is
probably just outside the tolerance, so the run goes back to ordinary steps and aims lower.
"""

import math

from nsopt.subproblem import Step

_FACTOR = 100.0
_FIRST_AIM = 0.7  # which leaves the stretch some room


class Stretch:
    """The state of that test.

    Attributes:
        largest_step_size: That of the run's serious steps.
        is_on: Whether the steps are stretched.
        value: The centre's value when they began to be.
        rounds: How often a stretched step has proved too short since the value last fell.
        failures: How often a deadline has passed since then.
        aim: The share of the tolerance that the prediction must be within.
    """

    def __init__(self, step_size: float) -> None:
        self.largest_step_size = self._ordinary = step_size
        self.is_on, self.value, self.rounds, self.aim = False, math.inf, 0, _FIRST_AIM
        self._goal = self._deadline = math.inf
        self.failures = 0

    def begin(self, value: float, tolerance: float, step_size: float, iterations: int) -> None:
        """Begin, or begin anew if the value has fallen since."""
        if has_fallen := abs(self.value - value) > tolerance:
            self.rounds = 0
        if has_fallen or not self.is_on:
            self.is_on, self.value, self.aim, self._ordinary = True, value, 1.0, step_size
            self._goal = _FACTOR * self.largest_step_size
            self._set_deadline(iterations)

    def is_overdue(self, iterations: int) -> bool:
        return iterations > self._deadline

    def end(self, value: float, tolerance: float, step_size: float, iterations: int) -> float:
        """Go back to ordinary steps. Returns the step size to go on with."""
        was_on, self.is_on = self.is_on, False
        if abs(self.value - value) > 10 * tolerance:  # the ordinary steps had been too short
            self.rounds, self.failures, self.aim, self._deadline = 0, 0, _FIRST_AIM, math.inf
            return step_size
        self.failures += 1
        self.aim = 0.25**self.failures if was_on else 1.0  # rounding may forbid a lower aim
        self._set_deadline(iterations)
        return min(step_size, self._ordinary)

    def is_enough(self, step_size: float, gross: float, tolerance: float) -> bool:
        """Whether the step is short because cuts of a mean length of `gross` cancel."""
        uncancelled = step_size * gross**2 if gross else math.inf
        return step_size >= self._goal and uncancelled >= 10 * tolerance

    def bound(self, step: Step, step_size: float) -> float:
        """The most that the model could predict at the stretched step size."""
        factor = _FACTOR * max(self.largest_step_size / step_size, 1)
        return step.error + factor * (step.decrease - step.error)

    def _set_deadline(self, iterations: int) -> None:
        self._deadline = iterations + (20 + iterations // 20) * 2**self.failures
