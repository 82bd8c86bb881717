"""What both bundle methods do alike: keep the centre and its cuts, and steer the penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nsopt.result import Status
from nsopt.solver import Evaluation, Stepper, Task
from nsopt.solvers.bundle.cuts import Bundle
from nsopt.solvers.bundle.direction import DirectionFinder
from nsopt.solvers.bundle.penalty import Penalty
from nsopt.solvers.bundle.warm_start import WarmStart
from nsopt.solvers.stopping import first_step_size
from nsopt.subproblem import Step
from nsopt.validation import Array

SERIOUS = 0.01  # the share of the predicted decrease that moves the centre
_CUTS_OFF = 0.5  # the share of it that a null step's cuts must take back
_CONCAVITY_DECAY = 0.9
_NOISE = 1e-13
_HOPELESS_PENALTY = 1e12
_DOUBT = 1e4  # a warm start's drift, in tolerances


@dataclass(slots=True)
class Outcome:
    """What a trial point showed.

    Attributes:
        achieved: The fall in value, as a share of the predicted one.
        informative: Whether its cuts rule the trial point out of the next subproblem.
        locality: The locality measure of its cuts.
        scaled: Its subgradient in the metric's variables.
    """

    achieved: float
    informative: bool
    locality: float
    scaled: Array


class BundleStepper(Stepper):
    """Subclasses choose the step size and the metric, and say when to stop."""

    def __init__(self, task: Task, capacity: int, backend: str, cvxpy_solver: str) -> None:
        start = task.start
        self._task = task
        self._penalty = None if start.excesses is None else Penalty(start)
        self._bundle = Bundle(start.x.size, len(start.parts) + bool(self._penalty), capacity)
        self._finder = DirectionFinder(self._bundle, task.constraints, backend, cvxpy_solver)
        self._step_size = first_step_size(start)
        self._concavity = 0.0
        self._contradictions = self._blurred = self._idle = 0
        self._milestone = start.value
        self._step: Step
        self._direction: Array

        bundle = self._bundle
        self._move(start, self._levels(start))
        self._blur = sum(part.gap for part in start.parts)
        if self._penalty:  # its constant piece comes first, and stays
            bundle.add_exact(0 * start.x, bundle.count - 1, self._centre_levels[-2], {})
        self._add_cuts(start, None, np.inf, 0.0)
        bundle.weights[np.unique(bundle.components, return_index=True)[1]] = 1
        if task.warm_start:
            doubt = _DOUBT * self._tolerance
            task.warm_start.restore(bundle, start, self._centre_levels[: len(start.parts)], doubt)

    def findings(self) -> dict[str, Any]:
        bundle, constraints = self._bundle, self._task.constraints
        parts = range(len(self._centre.parts))
        hints = WarmStart.of(bundle, self._centre.x, self._centre_levels[parts])
        found: dict[str, Any] = {"warm_start": hints}
        if self._centre.parts[0].payload is not None:
            found["payload"] = [bundle.payload(part) for part in parts]
        if constraints:
            levels, conic = self._finder.multipliers()
            excesses = np.zeros(0)
            if self._penalty:
                excesses = self._penalty.multipliers(bundle.payload(bundle.count - 1))
            found["multipliers"] = constraints.arrange(levels, excesses, conic)
            found["bound_multipliers"] = (
                levels[: self._centre.x.size] if levels.size else 0 * self._centre.x
            )
        return found

    def _locality_weights(self) -> tuple[float, float]:
        """The weights of a cut's squared distance and of its drift in its locality measure."""
        raise NotImplementedError

    def _solve(self) -> Step:
        """Solve the subproblem, with a penalty high enough that the step seeks feasibility."""
        for attempt in range(2):
            self._step, self._direction = self._finder.find(
                self._centre.x, self._step_size, self._locality_weights()
            )
            if attempt or not self._penalty or not self._penalty_is_too_low():
                break
            self._multiply_penalty(2)
        return self._step

    def _trial(self, fraction: float = 1.0) -> Array | Status:
        """The point to try, unless the run has long made no progress."""
        if self._blurred > 20 and self._blur > self._tolerance:
            return Status.INEXACT
        if self._idle > 100 + 5 * min(self._centre.x.size, 1000) or self._contradictions > 30:
            return Status.INCONSISTENT if self._contradictions > 10 else Status.STALLED
        return self._finder.trial(self._centre.x, fraction * self._direction)

    def _absorb(self, trial: Evaluation, predicted: float) -> Outcome:
        """Take in a trial point's cuts, and move the centre there if it is low enough."""
        centre, levels = self._centre, self._levels(trial)
        offset, changes = trial.x - centre.x, levels - self._centre_levels
        change = trial.value - centre.value + (changes[-2] if self._penalty else 0.0)
        achieved = -float(change) / predicted if predicted else 0.0
        serious = achieved > SERIOUS
        noise = _NOISE * abs(trial.value) + 1e-9 * predicted
        seen = self._bundle.compare(offset, changes, noise, predicted if serious else None)
        self._concavity = max(seen, _CONCAVITY_DECAY * self._concavity)
        self._blur = sum(part.gap for part in trial.parts) + sum(part.gap for part in centre.parts)
        length = float(offset @ offset) ** 0.5
        if serious:
            self._move(trial, levels)
        self._blurred = 0 if serious else self._blurred + (predicted <= 2 * self._blur)
        self._idle += 1
        if abs(self._milestone - self._centre.value) > self._tolerance / 100:
            self._milestone, self._idle, self._contradictions = self._centre.value, 0, 0
        rise, locality, scaled = self._add_cuts(
            trial, None if serious else offset, 2 * length, 0.0 if serious else predicted
        )
        known_change = change - changes.sum()  # of the cvxpy term
        informative = serious or rise + known_change > -_CUTS_OFF * predicted
        self._contradictions = (
            0 if informative and not serious else self._contradictions + (not serious)
        )
        return Outcome(achieved, informative, locality, scaled)

    def _add_cuts(
        self, point: Evaluation, offset: Array | None, reach: float, drift: float
    ) -> tuple[float, float, Array]:
        """Returns the cuts' model at the point, its locality, and its scaled subgradient."""
        groups = [[(part.value, part.subgradient, part.payload)] for part in point.parts]
        if self._penalty:
            groups.append(list(self._penalty.cuts(point, reach)))
        square = 0.0 if offset is None else float(offset @ offset)
        distance_weight, drift_weight = self._locality_weights()
        least = max(distance_weight * square, drift_weight * drift)
        total_rise, total_locality, total_scaled = 0.0, 0.0, 0.0
        for component, pieces in enumerate(groups):
            level = float(self._centre_levels[component])
            top: tuple[float, float, Any] = (-np.inf, 0.0, 0.0)
            if component == len(point.parts):
                top = (-level, 0.0, 0.0)
            for value, subgradient, payload in pieces:
                slope = 0.0 if offset is None else float(subgradient @ offset)
                error = level - value + slope
                scaled = self._bundle.add_cut(
                    subgradient, component, error, square**0.5, drift, payload
                )
                if error < -_NOISE * abs(value) and square:
                    self._concavity = max(self._concavity, -error / square)
                locality = max(abs(error), least)
                if slope - locality > top[0]:
                    top = (slope - locality, locality, scaled)
            total_rise, total_locality = total_rise + top[0], total_locality + top[1]
            total_scaled = total_scaled + top[2]
        return total_rise, total_locality, np.asarray(total_scaled)

    def _levels(self, point: Evaluation) -> Array:
        """Each component's value, and last a 0 for the linear constraints' rows."""
        levels = [part.value + part.gap for part in point.parts]
        return np.array(
            [*levels, self._penalty.value(point), 0.0] if self._penalty else [*levels, 0.0]
        )

    def _move(self, centre: Evaluation, levels: Array) -> None:
        self._centre, self._centre_levels = centre, levels
        self._value_scale = self._task.value_tolerance(centre) / self._task.tol

    @property
    def _tolerance(self) -> float:
        """How far above the minimum the centre may be. The driver may lower `tol` at any time."""
        penalty = self._centre_levels[-2] if self._penalty else 0.0
        return self._task.tol * (self._value_scale + float(penalty))

    @property
    def _is_feasible(self) -> bool:
        constraints = self._task.constraints
        return not constraints or self._centre.violation <= constraints.tolerance

    def _verdict_at_minimum(self) -> Status | None:
        """The penalised function is at its minimum. None means that the run must go on."""
        if self._is_feasible or not self._penalty:
            return Status.CONVERGED
        if self._penalty.weight > _HOPELESS_PENALTY * self._penalty.first_weight:
            return Status.INFEASIBLE
        self._multiply_penalty(10)
        return None

    def _penalty_is_too_low(self) -> bool:
        """Whether the step keeps the penalty, and owes less than half its gain to lowering it."""
        assert self._penalty is not None
        bundle = self._bundle
        if (
            bundle.weights[0] > 0.1
            or self._penalty.weight > _HOPELESS_PENALTY * self._penalty.first_weight
        ):
            return False
        rows = bundle.components == bundle.count - 1
        model = bundle.model(*self._locality_weights())
        gain = -np.max(bundle.subgradients[rows] @ self._direction - model.errors[rows])
        return bool(gain < self._step.decrease / 2)

    def _multiply_penalty(self, factor: float) -> None:
        assert self._penalty is not None
        self._penalty.weight *= factor
        self._centre_levels[-2] *= factor
        self._bundle.multiply(self._bundle.count - 1, factor)
