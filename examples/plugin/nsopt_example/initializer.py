from dataclasses import dataclass

import nsopt


@dataclass(frozen=True)
class BestOf(nsopt.Initializer):
    """The lowest of several random points."""

    draws: int = 20

    def initialize(self, problem, rng):
        points = [problem.random_point(rng) for _ in range(self.draws)]
        return min(points, key=lambda x: problem.oracle(x)[0])
