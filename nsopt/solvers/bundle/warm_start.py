"""Warm starts: the cuts that a run leaves in its result, and a run that begins with them.

Cuts of another function would certify a false minimum. So a warm run first repeats a few of the
earlier run's calls, and takes its cuts only if the answers are the same.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nsopt.result import Certificate, Status
from nsopt.solver import Answer, Evaluation, Stepper, Task
from nsopt.solvers.bundle.cuts import Bundle
from nsopt.validation import Array

_CHECKS = 5


@dataclass(frozen=True, repr=False)
class SavedCuts:
    """The function's cuts that were in use, each by its value at the last centre `x`."""

    x: Array
    parts: int
    components: list[int]
    cuts: list[Answer]
    #: Trial points from all stages of the run, with their values.
    samples: list[tuple[Array, float]]

    @classmethod
    def of(
        cls, bundle: Bundle, centre: Evaluation, samples: list[tuple[Array, float]]
    ) -> "SavedCuts":
        parts, components = len(centre.parts), bundle.components
        rows = np.flatnonzero((components >= 0) & (components < parts) & (bundle.weights > 0))
        levels = np.array([part.value + part.gap for part in centre.parts])
        values = levels[components[rows]] - bundle.errors[rows]
        payloads = [bundle.payloads[row] for row in rows]
        cuts = list(map(Answer, values, bundle.subgradients[rows], payloads))
        return cls(centre.x, parts, components[rows].tolist(), cuts, list(samples))

    def restore(self, bundle: Bundle, start: Evaluation, tolerance: float) -> None:
        """Add the cuts, unless one lies above the function, which then is not convex."""
        levels, offset = [part.value + part.gap for part in start.parts], start.x - self.x
        errors = [
            float(levels[component] - cut.value - cut.subgradient @ offset)
            for component, cut in zip(self.components, self.cuts, strict=True)
        ]
        if min(errors) >= -tolerance:
            for component, cut, error in zip(self.components, self.cuts, errors, strict=True):
                bundle.add_cut(cut.subgradient, component, 0 * offset, error, 0.0, cut.payload)

    def __repr__(self) -> str:
        return f"<{len(self.cuts)} cuts>"


class WarmStepper(Stepper):
    """Checks the function, then hands over to the stepper that `begin` makes."""

    def __init__(self, task: Task, begin: Callable[[Task], Stepper]) -> None:
        saved: SavedCuts = task.cuts
        start, constraints = task.start, task.constraints
        if saved.x.size != start.x.size:
            raise ValueError(f"warm_start has {saved.x.size} variables, but x0 has {start.x.size}")
        self._task, self._begin = task, begin
        self._stepper: Stepper | None = None
        self._samples = [
            (x, value) for x, value in saved.samples if not constraints or constraints.admits(x)
        ][-_CHECKS:]
        has_payloads = saved.cuts[0].payload is not None, start.parts[0].payload is not None
        if len(self._samples) < 2 or saved.parts != len(start.parts) or len(set(has_payloads)) > 1:
            self._hand_over(None)

    def ask(self) -> Array | Status:
        return self._stepper.ask() if self._stepper else self._samples[-1][0].copy()

    def tell(self, evaluation: Evaluation) -> None:
        if self._stepper:
            self._stepper.tell(evaluation)
            self.iterations = self._stepper.iterations
        elif abs(evaluation.value - self._samples.pop()[1]) > 1e-13 * abs(evaluation.value):
            self._hand_over(None)
        elif not self._samples:
            self._hand_over(self._task.cuts)

    def step_back(self) -> None:
        if self._stepper:
            self._stepper.step_back()
        else:
            self._hand_over(None)

    def certificate(self) -> Certificate | None:
        return self._stepper.certificate() if self._stepper else None

    def findings(self) -> dict[str, Any]:
        return self._stepper.findings() if self._stepper else {}

    def _hand_over(self, cuts: SavedCuts | None) -> None:
        self._task.cuts = cuts
        self._stepper = self._begin(self._task)
