"""The variable-metric bundle method behind `method="auto"`.

It is a proximal bundle method with no line search: every call gives a cut. After each call the
space is dilated along (new subgradient - aggregate subgradient), as in Shor's r-algorithm, but
only as far as the secant condition asks. The metric so remembers the kinks and the curvature
that a small bundle cannot hold.

A short step proves nothing, since the step size may just be small. So once the predicted
decrease is within the tolerance, the step size is stretched far beyond any that the run has
used, and the run ends only if the prediction stays within the tolerance there too.
"""

import math

import numpy as np

from nsopt.result import Certificate, Status
from nsopt.solver import Evaluation, Task
from nsopt.solvers.bundle.metric import Metric, equilibrating_diagonal
from nsopt.solvers.bundle.penalty import Penalty
from nsopt.solvers.bundle.stepper import SERIOUS, BundleStepper, Outcome
from nsopt.solvers.methods import Auto, ProximityBundle
from nsopt.solvers.stopping import certify_cut
from nsopt.subproblem import FREE
from nsopt.validation import Array

_LARGEST_DENSE = 2000  # variables, beyond which the metric has limited memory
_MEMORY = 50
_DRIFT_WEIGHT, _LIMITED_DRIFT_WEIGHT = 0.003, 0.05
_FEW_CUTS = 8  # in use, which model the kinks well enough without the metric
_EQUILIBRATION = 4  # the iteration at which the variables' scales are compared
_CLIPPING_ITERATIONS = 300
_MOST_BOUND_ROWS = 800  # the metric needs a row for each active bound, at a cubic cost
_STRETCH = 100.0
_MOST_STRETCHES = 30
_LONG_RUN_GROWTH = 0.5


class VariableMetricStepper(BundleStepper):
    def __init__(self, task: Task, options: Auto) -> None:
        bundle_size, backend = options.bundle_size, options.backend
        start, dimension = task.start, task.start.x.size
        self._memory = _MEMORY if dimension > _LARGEST_DENSE else None
        self._drift_weight = _LIMITED_DRIFT_WEIGHT if self._memory else _DRIFT_WEIGHT
        self._recovers = start.parts[0].payload is not None
        # A full bundle holds as many cuts as can meet in a kink, within limits of time and memory.
        full = min(2 * dimension, 1000, 20 + 4_000_000 // dimension) + 30 * len(start.parts)
        full += Penalty.room(start)
        self._full_size = bundle_size or full
        small = min(20 if self._memory else 40 + dimension // 20, 2 * dimension + 10)
        structured = task.constraints or len(start.parts) > 1 or self._recovers
        # A full bundle ends a polyhedral run early, if its old cuts are trusted.
        self._trusts_cuts = bool(structured) and start.excesses is None
        self._needs_probation, self._probation = not self._recovers, 0
        super().__init__(
            task,
            bundle_size or (full if structured else small),
            backend,
            ProximityBundle.solver,
            self._memory,
        )
        self._long_run = min(3 * dimension + 20, _CLIPPING_ITERATIONS if structured else math.inf)
        self._first_subgradients = [start.subgradient]
        self._largest_step_size = self._step_size
        self._stretch_goal = self._stretch_value = math.inf
        self._is_stretched = False
        self._stretches = 0

    def ask(self) -> Array | Status:
        status = self._plan()
        return self._trial() if status is Status.RUNNING else status

    def tell(self, evaluation: Evaluation) -> None:
        step, bundle, step_size = self._step, self._bundle, self._step_size
        # With constraints, the metric learns from the Lagrangian's subgradients.
        aggregate, pull = step.subgradient, None
        if self._task.constraints:
            aggregate = (bundle.weights * (bundle.components != FREE)) @ bundle.scaled
        if self._penalty and evaluation.normals is not None:
            pull = self._penalty.multipliers() @ evaluation.normals
        outcome = self._absorb(evaluation, step.decrease)
        self.iterations += 1
        self._step_size *= self._step_factor(outcome)
        suffices = outcome.achieved > SERIOUS and np.count_nonzero(step.weights) < _FEW_CUTS
        if not suffices and not self._finder.clips:
            scaled = outcome.scaled if pull is None else outcome.scaled + bundle.metric.scale(pull)
            bundle.dilate(scaled, aggregate, step.direction, step_size)
        if self._trusts_cuts:
            self._review_trust()
        self._adapt(evaluation)

    def step_back(self) -> None:
        self._step_size /= 10

    def certificate(self) -> Certificate | None:
        if not hasattr(self, "_step"):  # the run ended at its start
            return None
        norm = float(np.linalg.norm(self._finder.aggregate()))
        step = self._step
        # Until the step size is stretched, this bounds what the model would predict there.
        stretch = _STRETCH * max(self._largest_step_size / self._step_size, 1)
        error = step.error + (1 if self._is_stretched else stretch) * (step.decrease - step.error)
        return Certificate(norm, step.error, error, self._tolerance)

    def _locality_weights(self) -> tuple[float, float]:
        is_trusting = self._trusts_cuts and not self._probation
        return self._concavity, 0.0 if is_trusting else self._drift_weight

    def _plan(self) -> Status:
        """Find a step that is worth a trial, or a reason to stop."""
        for attempt in range(100):
            step, tolerance = self._solve(), self._tolerance
            self._is_stretched = False
            if step.decrease > tolerance:
                return Status.RUNNING
            if abs(self._stretch_value - self.centre.value) > tolerance:
                self._stretch_value, self._stretches = self.centre.value, 0
                self._stretch_goal = _STRETCH * self._largest_step_size
            if self._is_stretched_enough() and not self._lacks_plain_certificate():
                if self._trusts_cuts and self._needs_probation:
                    self._needs_probation, self._probation = False, 5 + self.iterations // 10
                    continue
                self._is_stretched = True
                if (verdict := self._at_minimum()) is not None:
                    return verdict
                continue
            self._stretches += not attempt
            if self._stretches > _MOST_STRETCHES:
                break
            self._step_size *= 10
        return Status.STALLED

    def _is_stretched_enough(self) -> bool:
        """Whether the step is short because the cuts cancel, and not for its step size."""
        if not self.centre.subgradient.any():
            return True
        bundle = self._bundle
        gross = float(bundle.weights @ np.linalg.norm(bundle.scaled, axis=1))
        uncancelled = self._step_size * gross**2 if gross else math.inf
        return self._step_size >= self._stretch_goal and uncancelled >= 10 * self._tolerance

    def _lacks_plain_certificate(self) -> bool:
        """Whether the aggregate has to be short in x's own units too, and is not.

        Without a full metric, nothing else rules out a long shallow valley. And a recovered
        primal point is as infeasible as the aggregate is long, which is worth some more calls.
        """
        is_worthwhile = self._recovers and self._stretches <= _MOST_STRETCHES // 2
        if not (self._memory or self._finder.clips or is_worthwhile):
            return False
        aggregate = self._finder.aggregate()
        return not certify_cut(self._task, self.centre, aggregate, self._step.error).holds

    def _step_factor(self, outcome: Outcome) -> float:
        if not outcome.informative:
            return 0.25
        if outcome.achieved < -5:  # once stretched, it is for the metric to shorten the steps
            return 1.0 if self._stretches > 2 else 0.5
        if outcome.achieved <= SERIOUS:
            return 1.0
        # The share of the predicted decrease that a longer step would add to.
        pull = self._step.decrease - self._step.error
        pull /= pull + max(self._step.error - self.centre.gap, 0) or 1
        if pull < 0.02:
            return 1.0
        self._largest_step_size = max(self._largest_step_size, self._step_size)
        # The minimum of the parabola through the centre, the predicted slope and the trial.
        factor = max(0.5 / max(1 - outcome.achieved, 0.125), 1.0)
        # In a long run, dilations across kinks that were only passed by outpace that growth.
        is_long = self.iterations > self._long_run
        return factor * math.exp(_LONG_RUN_GROWTH * pull**4) if is_long else factor

    def _review_trust(self) -> None:
        """False cuts can mimic a minimum. A few steps that distrust them show if they did."""
        if self._probation:
            self._probation -= 1
            self._trusts_cuts &= self.centre.value >= self._stretch_value - self._tolerance
        self._trusts_cuts &= not self._concavity or self._recovers

    def _adapt(self, evaluation: Evaluation) -> None:
        """Bring in the costlier means as the run proves to need them."""
        bundle, dimension = self._bundle, evaluation.x.size
        if self.iterations <= _EQUILIBRATION < dimension and not self._finder.clips:
            self._first_subgradients.append(evaluation.subgradient)
            if self.iterations == _EQUILIBRATION:
                self._equilibrate()
        if self._finder.clips and not self._memory:
            is_slow = self.iterations >= _CLIPPING_ITERATIONS or self._stretches > 5
            self._finder.clips = not is_slow or self._finder.clipped > _MOST_BOUND_ROWS
        if self.iterations % (8 * dimension + 100) == 0:
            bundle.capacity = min(2 * bundle.capacity, self._full_size)

    def _equilibrate(self) -> None:
        diagonal = equilibrating_diagonal(np.array(self._first_subgradients))
        self._first_subgradients.clear()
        if diagonal is not None and self.centre.subgradient.any():
            self._bundle.use_metric(Metric(diagonal, self._memory))
            slope = diagonal * self.centre.subgradient
            self._largest_step_size = self._step_size = self._step.decrease / float(slope @ slope)
