"""Tells from the steps themselves whether a function is smooth where the run now is.

On a smooth function the trapezoid rule gives the change in value from the slopes at a step's
ends. Across a kink it does so only by chance, and across very many kinks only for a while.
"""

from scipy.linalg.blas import ddot

from nsopt.solver import Evaluation
from nsopt.validation import Array

_MISMATCH = 0.1  # times the change in slope


class Smoothness:
    """A verdict on the latest steps.

    Attributes:
        holds: Whether enough steps in a row have looked smooth. Each time that proves wrong, it
            takes twice as many.
    """

    def __init__(self) -> None:
        self.holds = False
        self._streak, self._needed = 0, 3

    def observe(
        self, centre: Evaluation, trial: Evaluation, multipliers: Array | None
    ) -> tuple[Array, Array]:
        """Returns the gradients at both ends; with `multipliers`, those of the Lagrangian."""
        before, old = _lagrangian(centre, multipliers)
        after, new = _lagrangian(trial, multipliers)
        offset = trial.x - centre.x
        first, last = ddot(old, offset), ddot(new, offset)
        if abs(after - before - (first + last) / 2) < _MISMATCH * (last - first):
            self._streak += 1
            self.holds = self._streak >= self._needed
        else:
            self.refute()
        return old, new

    def refute(self) -> None:
        self._needed *= 2 if self.holds else 1
        self._streak, self.holds = 0, False


def _lagrangian(point: Evaluation, multipliers: Array | None) -> tuple[float, Array]:
    if multipliers is None or point.excesses is None or point.normals is None:
        return point.value, point.subgradient
    return (
        point.value + float(multipliers @ point.excesses),
        point.subgradient + multipliers @ point.normals,
    )
