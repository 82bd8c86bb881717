"""The class of every classical problem, and the two kinds of factory that build it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from nsopt.problem import Problem
from nsopt.validation import Array, check_count
from nsopt_plugins.classical.pieces import Answer

Function = Callable[[Array], Answer]


@dataclass(eq=False)
class ClassicalProblem(Problem):
    """A test function with its standard start.

    Attributes:
        description: What the function is, in one line.
        function: The oracle without its check of `x`.
        x0: The standard start.
        optimum: The least value, or None where it is unknown. Published values have seven or
            eight digits.
        convex: Whether the function is convex. Mifflin 2, its chained form and Steiner 2 are,
            although published tables list them as not.
    """

    description: str
    function: Function = field(repr=False)
    x0: Array = field(repr=False)
    optimum: float | None
    convex: bool

    def __post_init__(self) -> None:
        self.dimension = len(self.x0)

    def oracle(self, x: ArrayLike) -> Answer:
        point = np.asarray(x, dtype=np.float64)
        if point.shape != (self.dimension,):
            raise ValueError(f"x must have shape ({self.dimension},), not {point.shape}")
        return self.function(point)


def fixed(
    function: Function, start: ArrayLike, optimum: float, *, convex: bool
) -> Callable[[], ClassicalProblem]:
    """The factory of a problem of one size."""

    def build() -> ClassicalProblem:
        x0 = np.array(start, dtype=np.float64)
        return ClassicalProblem(_summary(function), function, x0, float(optimum), convex)

    build.__doc__ = function.__doc__
    return build


def scalable(
    function: Function,
    start: Callable[[int], Array],
    optimum: Callable[[int], float | None] = lambda n: 0.0,
    *,
    convex: bool,
    default_size: int = 50,
) -> Callable[..., ClassicalProblem]:
    """The factory of a problem whose start and optimum depend on its size, the option `n`."""

    def build(n: int = default_size) -> ClassicalProblem:
        check_count("n", n, least=2)
        return ClassicalProblem(_summary(function), function, start(n), optimum(n), convex)

    build.__doc__ = function.__doc__
    return build


def _summary(function: Function) -> str:
    return (function.__doc__ or "").partition("\n")[0]
