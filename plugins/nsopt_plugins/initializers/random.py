"""The initializer that serves every problem."""

from dataclasses import dataclass

import numpy as np

from nsopt.initializer import Initializer
from nsopt.problem import Problem
from nsopt.validation import Array


@dataclass(frozen=True)
class RandomInitializer(Initializer):
    """A random point, on the scale that the problem finds sensible."""

    def initialize(self, problem: Problem, rng: np.random.Generator) -> Array:
        return problem.random_point(rng)
