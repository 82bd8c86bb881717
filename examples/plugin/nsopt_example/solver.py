from dataclasses import dataclass

import numpy as np

import nsopt
from nsopt.solver import Stepper


@dataclass(frozen=True)
class ShrinkingSteps(nsopt.Solver):
    """The subgradient method, with steps that shrink geometrically."""

    first_step: float = 1.0
    shrinkage: float = 0.98

    def start(self, task):
        return ShrinkingStepper(task.start, self.first_step, self.shrinkage)


class ShrinkingStepper(Stepper):
    """One run. The driver calls the function, counts the calls and keeps the best point."""

    def __init__(self, start, step, shrinkage):
        self.current, self.step, self.shrinkage = start, step, shrinkage
        self.least_step = 1e-12 * step

    def ask(self):
        length = np.linalg.norm(self.current.subgradient)
        if length == 0 or self.step < self.least_step:
            # The driver makes this a success if the problem's own certificate holds.
            return nsopt.Status.STALLED
        return self.current.x - self.step * self.current.subgradient / length

    def tell(self, evaluation):
        self.current = evaluation
        self.step *= self.shrinkage
        self.iterations += 1

    def step_back(self):
        self.step /= 2

    def certificate(self):
        return None  # this method gathers no evidence of its own
