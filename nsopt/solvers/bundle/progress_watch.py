"""Notices that a bundle run has stopped making progress."""

from nsopt.result import Status
from nsopt.solver import Evaluation

_MOST_REPEATS = 10  # of one step, which is then at the scale of rounding


class ProgressWatch:
    """Counts the kinds of step since the centre's value last changed by a margin that matters."""

    def __init__(self, start: Evaluation) -> None:
        self.dead_end: Status | None = None
        self._patience = 100 + 5 * min(start.x.size, 1000)
        self._length, self._repeats = -1.0, 0
        self._restart(start)

    def note(
        self,
        centre: Evaluation,
        trial: Evaluation,
        predicted: float,
        informative: bool,
        length: float,
        tolerance: float,
    ) -> None:
        gaps = centre.gap + trial.gap
        if abs(self._value - centre.value) > tolerance / 100 + gaps / 10:
            self._restart(centre)
            return
        self._steps += 1
        self._blurred += tolerance < gaps and predicted <= 2 * gaps
        self._wasted += not informative
        self._repeats, self._length = (self._repeats + 1) * (length == self._length), length
        is_stuck = self._repeats > _MOST_REPEATS or self._wasted > max(30, self._steps / 2)
        if self._blurred > (self._steps / 2 if is_stuck else 30):
            self.dead_end = Status.INEXACT
        elif is_stuck or self._steps > self._patience:
            self.dead_end = Status.STALLED

    def _restart(self, centre: Evaluation) -> None:
        self._value = centre.value
        self._steps = self._wasted = self._repeats = self._blurred = 0
