"""What both bundle methods do alike: keep the centre and its cuts, and notice a dead end."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nsopt.result import Status
from nsopt.solver import Answer, Evaluation, Stepper, Task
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
_DOUBT = 1e4  # the drift of a warm start's cuts, in tolerances


class Outcome(NamedTuple):
    """What a trial point showed.

    Attributes:
        achieved: The fall in value, as a share of the predicted one.
        informative: Whether the centre moved, or the new cuts rule the trial point out.
        locality: The locality measure of the new cuts.
        scaled: The function's subgradient there, in the metric's variables.
    """

    achieved: float
    informative: bool
    locality: float
    scaled: Array


class BundleStepper(Stepper):
    """Subclasses choose the step size and the metric, and say when the centre is a minimum."""

    _step: Step
    _direction: Array

    def __init__(self, task: Task, capacity: int, backend: str, cvxpy_solver: str) -> None:
        start, constrained = task.start, task.start.excesses is not None
        self._task = task
        self._bundle = bundle = Bundle(start.x.size, len(start.parts) + constrained, capacity)
        self._penalty = Penalty(start, bundle) if constrained else None
        self._finder = DirectionFinder(bundle, task.constraints, backend, cvxpy_solver)
        self._step_size = first_step_size(start)
        self._concavity = 0.0
        self._has_moved = False
        self._watch = _ProgressWatch(start)
        self._move(start)
        self._add_cuts(start, 0 * start.x, np.inf, 0.0)
        bundle.weights[np.unique(bundle.components, return_index=True)[1]] = 1
        if task.warm_start:
            task.warm_start.restore(bundle, start, _DOUBT * self._tolerance)

    def findings(self) -> dict[str, Any]:
        centre, constraints = self._centre, self._task.constraints
        found: dict[str, Any] = {"warm_start": WarmStart.of(self._bundle, centre)}
        if centre.parts[0].payload is not None:
            found["payload"] = [self._bundle.payload(part) for part in range(len(centre.parts))]
        if constraints:
            levels, conic = self._finder.multipliers()
            nonlinear = self._penalty.multipliers() if self._penalty else np.zeros(0)
            found["multipliers"] = constraints.arrange(levels, nonlinear, conic)
            found["bound_multipliers"] = levels[: centre.x.size] if levels.size else 0 * centre.x
        return found

    @abstractmethod
    def _locality_weights(self) -> tuple[float, float]:
        """The weights of a cut's squared distance and of its drift in its locality measure."""

    @property
    def _tolerance(self) -> float:
        """How far above the minimum the centre may be. The driver may lower `tol` at any time."""
        penalty = self._penalty.value(self._centre) if self._penalty else 0.0
        return self._task.tol * (self._value_scale + penalty)

    def _solve(self) -> Step:
        """Solve the subproblem, and once more if it shows that the penalty must change."""
        question = self._centre.x, self._step_size, self._locality_weights()
        self._step, self._direction = self._finder.find(*question)
        penalty = self._penalty
        if penalty and penalty.steer(
            self._penalty_gain(penalty), self._step.decrease, self._has_moved
        ):
            self._step, self._direction = self._finder.find(*question)
        self._has_moved = False
        return self._step

    def _at_minimum(self) -> Status | bool:
        """The penalised function is at its minimum: the reason to stop, or whether to try the step.

        False means that the penalty has changed, and the subproblem must be solved again.
        """
        penalty, constraints = self._penalty, self._task.constraints
        if not penalty or not constraints or self._centre.violation <= constraints.tolerance:
            return Status.CONVERGED
        if self._penalty_gain(penalty) > penalty.value(self._centre) / 10:
            return True
        return False if penalty.escalate() else Status.INFEASIBLE

    def _trial(self, fraction: float = 1.0) -> Array | Status:
        """The point to try, unless the run has long made no progress."""
        return self._watch.dead_end or self._finder.trial(
            self._centre.x, fraction * self._direction
        )

    def _absorb(self, trial: Evaluation, predicted: float) -> Outcome:
        """Take in a trial point's cuts, and move the centre there if it is low enough."""
        centre, penalty = self._centre, self._penalty
        offset, change = trial.x - centre.x, trial.value - centre.value
        pairs = zip(trial.parts, centre.parts, strict=True)
        changes = [new.value - old.value + (new.gap - old.gap) for new, old in pairs]
        known_change = change - sum(changes)  # that of the cvxpy term
        if penalty:
            changes.append(penalty.value(trial) - penalty.value(centre))
            change += changes[-1]
        achieved = -change / predicted if predicted else 0.0
        serious = achieved > SERIOUS
        noise = _NOISE * abs(trial.value) + 1e-9 * predicted
        length, seen = self._bundle.compare(offset, changes, noise, predicted if serious else None)
        self._concavity = max(seen, _CONCAVITY_DECAY * self._concavity)
        if serious:
            self._move(trial)
            self._has_moved = True
            if penalty:
                penalty.lower_false_cuts(trial)
            rise, locality, scaled = self._add_cuts(trial, 0 * offset, 2 * length, 0.0)
        else:
            rise, locality, scaled = self._add_cuts(trial, offset, 2 * length, predicted)
        informative = serious or rise + known_change > -_CUTS_OFF * predicted
        self._watch.note(self._centre, trial, predicted, informative, self._tolerance)
        return Outcome(achieved, informative, locality, scaled)

    def _add_cuts(
        self, point: Evaluation, offset: Array, reach: float, drift: float
    ) -> tuple[float, float, Array]:
        """Returns the new cuts' model at the point, their locality, and the scaled subgradient."""
        rise, locality, scaled = 0.0, 0.0, None
        for component, (part, old) in enumerate(zip(point.parts, self._centre.parts, strict=True)):
            new = self._add_cut(part, component, old.value + old.gap, offset, drift)
            rise, locality = rise + new[0], locality + new[1]
            scaled = new[2] if scaled is None else scaled + new[2]
        if self._penalty:
            level, component = self._penalty.value(self._centre), len(point.parts)
            pieces: Sequence[tuple[float, float]] = [
                self._add_cut(piece, component, level, offset, drift)[:2]
                for piece in self._penalty.cuts(point, reach)
            ]
            top = max([(-level, 0.0), *pieces])
            rise, locality = rise + top[0], locality + top[1]
        assert scaled is not None
        return rise, locality, scaled

    def _add_cut(
        self, cut: Answer, component: int, level: float, offset: Array, drift: float
    ) -> tuple[float, float, Array]:
        slope, square = float(offset.dot(cut.subgradient)), float(offset.dot(offset))
        error = level - cut.value + slope
        if error < -_NOISE * abs(cut.value) and square:
            self._concavity = max(self._concavity, -error / square)
        scaled = self._bundle.add_cut(
            cut.subgradient, component, error, square**0.5, drift, cut.payload
        )
        distance_weight, drift_weight = self._locality_weights()
        locality = max(abs(error), distance_weight * square, drift_weight * drift)
        return slope - locality, locality, scaled

    def _move(self, centre: Evaluation) -> None:
        self._centre = centre
        self._value_scale = self._task.value_tolerance(centre) / self._task.tol

    def _penalty_gain(self, penalty: Penalty) -> float:
        return penalty.gain(self._direction, self._bundle.model(*self._locality_weights()).errors)


class _ProgressWatch:
    """Counts the steps since the centre's value last changed, and names the likely cause."""

    def __init__(self, start: Evaluation) -> None:
        self.dead_end: Status | None = None
        self._patience = 100 + 5 * min(start.x.size, 1000)
        self._value = start.value
        self._steps = self._contradictions = self._blurred = 0

    def note(
        self,
        centre: Evaluation,
        trial: Evaluation,
        predicted: float,
        informative: bool,
        tolerance: float,
    ) -> None:
        if abs(self._value - centre.value) > tolerance / 100:
            self._value = centre.value
            self._steps = self._contradictions = self._blurred = 0
            return
        self._steps += 1
        if not informative:
            gaps = sum(part.gap for point in (centre, trial) for part in point.parts)
            if gaps > tolerance:
                self._blurred += 1
            elif predicted > _NOISE * abs(centre.value):
                self._contradictions += 1
        if self._blurred > 20:
            self.dead_end = Status.INEXACT
        elif self._contradictions > 20 and self._contradictions > self._steps / 2:
            self.dead_end = Status.INCONSISTENT
        elif self._steps > self._patience:
            self.dead_end = Status.STALLED
