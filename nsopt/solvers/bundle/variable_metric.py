"""The variable-metric bundle method behind `method="auto"`.

It is a proximal bundle method with no line search: every call gives a cut. After each call the
space is dilated along (new subgradient - aggregate subgradient), as in Shor's r-algorithm, but
only as far as the secant condition asks. The metric so remembers the kinks and the curvature
that a small bundle cannot hold. While the function looks smooth, it gets BFGS updates instead.
"""

import math
from contextlib import nullcontext

import numpy as np

from nsopt.result import Certificate, Status
from nsopt.solver import Evaluation, Task
from nsopt.solvers.bundle.metric import Metric, equilibrating_diagonal
from nsopt.solvers.bundle.penalty import Penalty
from nsopt.solvers.bundle.smoothness import Smoothness
from nsopt.solvers.bundle.stepper import SERIOUS, BundleStepper, Outcome
from nsopt.solvers.bundle.stretch import Stretch
from nsopt.solvers.methods import Auto
from nsopt.solvers.stopping import certify_cut, first_step_size
from nsopt.threads import one_thread
from nsopt.validation import Array

_LARGEST_DENSE = 2000  # variables, beyond which the metric has limited memory
_MEMORY = 50
_THREADED = 600  # variables, from about which BLAS would share a product between threads
_DRIFT_WEIGHT, _LIMITED_DRIFT_WEIGHT = 0.003, 0.05
_FEW_CUTS = 8  # in use, which model the kinks well enough without the metric
_EQUILIBRATION = 4  # the iteration at which the variables' scales are compared
_CLIPPING_ITERATIONS = 300
_MOST_BOUND_ROWS = 800  # the metric needs a row for each active bound, at a cubic cost
_MOST_ROUNDS, _MOST_FAILURES = 30, 5
_LONG_RUN_GROWTH = 0.5


class VariableMetricStepper(BundleStepper):
    def __init__(self, task: Task, options: Auto) -> None:
        start, dimension = task.start, task.start.x.size
        self._memory = _MEMORY if dimension > _LARGEST_DENSE else None
        self._drift_weight = _LIMITED_DRIFT_WEIGHT if self._memory else _DRIFT_WEIGHT
        self._recovers = start.parts[0].payload is not None
        structured = task.constraints or len(start.parts) > 1 or self._recovers
        # A full bundle ends a polyhedral run early, if its old cuts are trusted.
        self._trusts_cuts = bool(structured) and start.excesses is None
        self._needs_probation, self._probation = not self._recovers, 0
        given = options.bundle_size
        first, self._full_size = (given, given) if given else _bundle_sizes(task)
        super().__init__(task, first, options.backend, memory=self._memory)
        self._long_run = min(3 * dimension + 20, 300 if structured or self._memory else math.inf)
        self._first_subgradients = [start.subgradient]
        self._stretch, self._smoothness = Stretch(self._step_size), Smoothness()
        self._kinked_step_size = self._tried_step_size = self._step_size
        self._corrected: Array | None = None
        # The kernels call scipy's BLAS, whose threads would spin against those of the function.
        self._threads = one_thread if _THREADED < dimension <= _LARGEST_DENSE else nullcontext
        self._settled_steps = 0
        self._is_sure = False  # whether the last step has passed the stretch

    def ask(self) -> Array | Status:
        if self._corrected is not None:
            return self._corrected
        with self._threads():
            status = self._plan()
        return self._trial(self._direction) if status is Status.RUNNING else status

    def tell(self, evaluation: Evaluation) -> None:
        centre, penalty, predicted = self.centre, self._penalty, self._step.decrease
        if self._corrected is not None:
            self._corrected = None
            if (outcome := self._absorb(evaluation, predicted)).achieved > SERIOUS:
                self._step_size = self._tried_step_size * self._growth(outcome)
            return
        self._tried_step_size = self._step_size
        multipliers = penalty.multipliers() if penalty else None
        with self._threads():
            if (change := self._smooth_change(evaluation, multipliers)) is None:
                self._learn_from_kink(evaluation, multipliers)
            else:
                self._learn_from_curvature(evaluation, change)
        self.iterations += 1
        if penalty and self.centre is centre:
            move = penalty.correction(centre, evaluation, SERIOUS * predicted)
            self._corrected = None if move is None else self._finder.trial(evaluation.x, move)
        if self._trusts_cuts:
            self._review_trust()
        self._adapt(evaluation)

    def step_back(self) -> None:
        self._step_size, self._corrected = self._step_size / 10, None

    def certificate(self) -> Certificate | None:
        step = self._step
        if step.decrease == math.inf:  # the run ended at its start
            return None
        error = step.decrease if self._is_sure else self._stretch.bound(step, self._step_size)
        norm = float(np.linalg.norm(self._finder.aggregate()))
        return Certificate(norm, step.error, error, self._tolerance)

    def _locality_weights(self) -> tuple[float, float]:
        is_trusting = self._trusts_cuts and not self._probation
        return self._concavity, 0.0 if is_trusting else self._drift_weight

    def _plan(self) -> Status:
        """Find a step that is worth a trial, or a reason to stop."""
        for attempt in range(100):
            step, self._is_sure = self._solve(), False
            verdict = self._judge_smooth() if self._smoothness.holds else None
            if verdict is None:
                is_short = step.decrease <= self._stretch.aim * self._tolerance
                verdict = self._judge_short(attempt) if is_short else self._judge_long()
            if verdict is not None:
                return verdict
        return Status.STALLED

    def _judge_smooth(self) -> Status | None:
        """On a smooth function, going on is cheaper than stretching."""
        if self._stretch.is_on or self._penalty or self._recovers:
            return None
        step, terms = self._step, len(self.centre.parts)
        if (
            self._settled_steps >= 2
            and self._stretch.bound(step, self._step_size) <= self._tolerance
            and self._bundle.cuts_in_use(terms) == terms  # older cuts may be false
        ):
            return Status.CONVERGED
        return Status.RUNNING if step.decrease > 1e-7 * self._tolerance else None

    def _judge_long(self) -> Status | None:
        """A step that promises enough. None asks for the subproblem to be solved again."""
        stretch = self._stretch
        if not stretch.is_overdue(self.iterations):
            return Status.RUNNING
        value, tolerance = self.centre.value, self._tolerance
        self._step_size = stretch.end(value, tolerance, self._step_size, self.iterations)
        if self._recovers and stretch.failures:
            # A worn metric hides a long aggregate, which is the primal point's infeasibility.
            self._bundle.use_metric(Metric(np.ones(self.centre.x.size), self._memory))
            self._step_size = stretch.largest_step_size = first_step_size(self._task)
        return Status.STALLED if stretch.failures > _MOST_FAILURES else None

    def _judge_short(self, attempt: int) -> Status | None:
        """A step that promises too little, which is stretched until that proves something."""
        stretch = self._stretch
        stretch.begin(self.centre.value, self._tolerance, self._step_size, self.iterations)
        # Twenty stretches that call for no trial mean that the aggregate is 0.
        if (attempt >= 20 or self._is_stretched_enough()) and not self._lacks_plain_certificate():
            if self._trusts_cuts and self._needs_probation:
                self._needs_probation, self._probation = False, 5 + self.iterations // 10
                return None
            self._is_sure = True
            return self._at_minimum()
        if not attempt:
            stretch.rounds += 1
            if stretch.rounds > _MOST_ROUNDS:
                return Status.STALLED
            if stretch.rounds > 4:  # too few cuts cannot cancel
                self._grow_bundle()
        self._step_size *= 10
        return None

    def _is_stretched_enough(self) -> bool:
        if not self.centre.subgradient.any():
            return True
        gross = float(self._bundle.weights @ np.linalg.norm(self._bundle.scaled, axis=1))
        return self._stretch.is_enough(self._step_size, gross, self._tolerance)

    def _lacks_plain_certificate(self) -> bool:
        """Whether the aggregate has to be short in x's own units too, and is not.

        Without a full metric, nothing else rules out a long shallow valley. And a recovered
        primal point is as infeasible as the aggregate is long, which is worth some more calls.
        """
        is_worthwhile = self._recovers and self._stretch.rounds <= _MOST_ROUNDS // 2
        if not (self._memory or self._finder.clips or is_worthwhile):
            return False
        aggregate = self._finder.aggregate()
        return not certify_cut(self._task, self.centre, aggregate, self._step.error).holds

    def _smooth_change(self, trial: Evaluation, multipliers: Array | None) -> Array | None:
        """The change in the gradient, if the function is smooth here."""
        smoothness, terms = self._smoothness, len(trial.parts)
        if not smoothness.holds:
            self._kinked_step_size, self._settled_steps = self._step_size, 0
            if self._finder.clips or self._bundle.cuts_in_use(terms) > terms + 2:
                smoothness.refute()
                return None
        old, new = smoothness.observe(self.centre, trial, multipliers)
        # Steps that jam among kinks look smooth as they shrink, and only a full metric recovers.
        if self._memory and not smoothness.holds:
            self._step_size = max(self._step_size, self._kinked_step_size)
        return new - old if smoothness.holds and self.iterations > _EQUILIBRATION else None

    def _learn_from_curvature(self, trial: Evaluation, change: Array) -> None:
        step, bundle = self._step, self._bundle
        is_within = self._stretch.bound(step, self._step_size) <= self._tolerance
        outcome = self._absorb(trial, step.decrease)
        # A step that gains all that was predicted was too short to show anything.
        self._settled_steps = self._settled_steps + 1 if is_within and outcome.achieved < 0.9 else 0
        if outcome.achieved > SERIOUS:
            self._step_size *= self._growth(outcome)
        elif not self._stretch.is_on:  # a penalty also rejects good steps along curved limits
            self._step_size *= 0.85 if self._penalty else 0.5
        bundle.learn_curvature(bundle.metric.scale(change), step.direction, self._step_size)

    def _learn_from_kink(self, trial: Evaluation, multipliers: Array | None) -> None:
        step, bundle, step_size = self._step, self._bundle, self._step_size
        # With constraints, the metric learns from the Lagrangian's subgradients.
        aggregate = step.subgradient
        if self._task.constraints:
            aggregate = bundle.cut_weights() @ bundle.scaled
        outcome = self._absorb(trial, step.decrease)
        if not outcome.informative:
            self._step_size /= 4
            self._concavity *= 0.3  # one seen far away may be what discounts the new cut
        elif outcome.achieved > SERIOUS:
            self._step_size *= self._growth(outcome)
            if np.count_nonzero(step.weights) < _FEW_CUTS:
                return
        elif outcome.achieved < -5 and self._stretch.rounds <= 2:
            self._step_size /= 2  # once well stretched, it is for the metric to shorten the steps
        if not self._finder.clips:
            scaled = outcome.scaled
            if multipliers is not None and trial.normals is not None:
                scaled = scaled + bundle.metric.scale(multipliers @ trial.normals)
            bundle.learn_kink(scaled, aggregate, step.direction, step_size)

    def _growth(self, outcome: Outcome) -> float:
        """The step size's factor after a serious step."""
        # The share of the predicted decrease that a longer step would add to.
        pull = self._step.decrease - self._step.error
        pull /= pull + max(self._step.error - self.centre.gap, 0) or 1
        if pull < 0.02:
            return 1.0
        self._stretch.largest_step_size = max(self._stretch.largest_step_size, self._step_size)
        factor = min(max(outcome.best_length, 1.0), 4.0)
        # In a long run, dilations across kinks that were only passed by outpace that growth.
        is_long = self.iterations >= self._long_run
        return factor * math.exp(_LONG_RUN_GROWTH * pull**4) if is_long else factor

    def _review_trust(self) -> None:
        """False cuts can mimic a minimum. A few steps that distrust them show if they did."""
        if self._probation:
            self._probation -= 1
            self._trusts_cuts &= self.centre.value >= self._stretch.value - self._tolerance
        self._trusts_cuts &= not self._concavity or self._recovers

    def _adapt(self, evaluation: Evaluation) -> None:
        """Bring in the costlier means as the run proves to need them."""
        bundle, dimension, iterations = self._bundle, evaluation.x.size, self.iterations
        if iterations <= _EQUILIBRATION and not self._finder.clips:
            self._first_subgradients.append(evaluation.subgradient)
            if iterations == _EQUILIBRATION:
                self._equilibrate()
        if self._finder.clips and not self._memory:
            is_slow = iterations >= _CLIPPING_ITERATIONS or self._stretch.rounds > 5
            self._finder.clips = not is_slow or self._finder.clipped > _MOST_BOUND_ROWS
        if iterations % (dimension + 50) == 0 and iterations > 5 * dimension:
            is_crowded = np.count_nonzero(bundle.weights) > 0.6 * bundle.capacity
            if is_crowded or iterations // (dimension + 50) % 8 == 0:
                self._grow_bundle()

    def _grow_bundle(self) -> None:
        self._bundle.capacity = min(2 * self._bundle.capacity, self._full_size)

    def _equilibrate(self) -> None:
        diagonal = equilibrating_diagonal(np.array(self._first_subgradients))
        self._first_subgradients.clear()
        if diagonal is not None and self.centre.subgradient.any():
            self._bundle.use_metric(Metric(diagonal, self._memory))
            slope = diagonal * self.centre.subgradient
            self._step_size = self._kinked_step_size = self._step.decrease / float(slope @ slope)
            self._stretch.largest_step_size = self._step_size


def _bundle_sizes(task: Task) -> tuple[int, int]:
    """How many cuts to keep at first, and at most."""
    start, dimension = task.start, task.start.x.size
    terms, room = len(start.parts), Penalty.room(start)
    # A full bundle holds as many cuts as can meet in a kink, within limits of time and memory.
    full = min(2 * dimension, 1000, 20 + 4_000_000 // dimension) + 30 * terms + room
    if terms > 1 or start.parts[0].payload is not None:
        return full, full
    if dimension > _LARGEST_DENSE:
        return 20 + room, min(full, 450 + room)
    return full if task.constraints else min(40 + dimension // 20, 2 * dimension + 10), full
