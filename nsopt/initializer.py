"""The interface of an initializer: a rule that picks a starting point for a problem."""

from abc import ABC, abstractmethod

import numpy as np

from nsopt.problem import Problem
from nsopt.validation import Array


class Initializer(ABC):
    """Picks starting points. Subclass it, as a frozen dataclass if it has options."""

    @abstractmethod
    def initialize(self, problem: Problem, rng: np.random.Generator) -> Array:
        """A vector of length `problem.dimension`, with all its randomness drawn from `rng`.

        Raise `ValueError`, saying why, for a problem that this initializer cannot serve.
        """

    def initialize_many(self, problem: Problem, rngs: list[np.random.Generator]) -> list[Array]:
        """One start per generator. Override it to share work or to make the starts differ."""
        return [self.initialize(problem, rng) for rng in rngs]
