"""The interface of a solver: options in a frozen `Solver`, state in a picklable `Stepper`.

A stepper never calls the function. It asks for a point and is told the answer, so the driver
can own budgets, callbacks, bad values and the best point for every solver alike.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nsopt.problem import Problem
from nsopt.validation import Array

if TYPE_CHECKING:
    from nsopt.result import Certificate, Status


@dataclass(slots=True)
class Evaluation:
    """The oracle's finite answer at the flat vector `x`. Nobody changes its arrays."""

    x: Array
    value: float
    subgradient: Array


@dataclass
class Task:
    """What a solver is asked to do.

    Attributes:
        start: The oracle's answer at the starting point.
        tol: The relative accuracy wanted of the value. The driver lowers it during a run if the
            problem's exact certificate rejects a point that the stepper thought converged.
        problem: The problem, in a run of `solve`, for solvers that use its structure.
    """

    start: Evaluation
    tol: float
    problem: Problem | None = None

    def value_tolerance(self, value: float) -> float:
        """How far above the minimum `value` may be: `tol * (1 + |value|)` in ordinary units.

        A function that has fallen by less than 1 may be in tiny units, where that 1 would accept
        anything, so a small share of its fall stands in for it.
        """
        fall = abs(self.start.value - value)
        return self.tol * (abs(value) + (1.0 if fall >= 1 else 1e-5 * fall))


class Stepper(ABC):
    """One run of a solver. The driver calls `ask`, then `tell` or `step_back`, and so on."""

    #: The number of iterations so far. The callback runs whenever it grows.
    iterations: int = 0

    @abstractmethod
    def ask(self) -> Array | Status:
        """The next point to evaluate, as a new array, or the reason to stop."""

    @abstractmethod
    def tell(self, evaluation: Evaluation) -> None:
        """Take in the answer at the point last asked for."""

    @abstractmethod
    def step_back(self) -> None:
        """The function was not finite at the point last asked for: ask for a nearer one."""

    @abstractmethod
    def certificate(self) -> Certificate | None:
        """The current evidence. `Status.CONVERGED` counts as success only if it holds."""


class Solver(ABC):
    """A method and its options. Subclass it as a frozen dataclass."""

    @abstractmethod
    def start(self, task: Task) -> Stepper:
        """Begin a run. Raise `ValueError`, saying why, for a task that this solver cannot do."""
