"""The proximity control bundle method.

Cuts from earlier trial points model the function around a centre, and the next trial point
minimises the model plus a proximal term. If it lowers the value enough, the centre moves: a
serious step. If its cut changes the model enough, the centre stays: a null step. Otherwise a
line search shortens the step. Locality measures discount cuts from far away, which a nonconvex
function needs.

M. M. Mäkelä and P. Neittaanmäki, Nonsmooth Optimization (World Scientific, 1992), with the
safeguarded weight of K. C. Kiwiel, Mathematical Programming 46 (1990). The step size here is
the inverse of their proximal weight.
"""

import numpy as np

from nsopt.result import Certificate, Status
from nsopt.solver import Evaluation, Stepper, Task
from nsopt.solvers.bundle import Bundle
from nsopt.solvers.methods import ProximityBundle
from nsopt.solvers.stopping import certified_radius, certify_cut, first_step_size
from nsopt.subproblem import Model, Step, SubproblemSolver
from nsopt.validation import Array

_SERIOUS = 0.01  # the share of the predicted decrease that moves the centre
_NULL = 0.5  # the share of it that a null step's cut must take back
_ROUNDING = 1e-14


class ProximityStepper(Stepper):
    def __init__(self, task: Task, options: ProximityBundle) -> None:
        dimension = task.start.x.size
        capacity = options.bundle_size or min(2 * dimension + 10, 100)
        self._task = task
        self._bundle = Bundle(task.start, capacity)
        self._subproblem = SubproblemSolver(options.backend, options.solver, capacity, dimension)
        self._adapts_locality = options.locality_weight is None
        self._locality_weight = options.locality_weight or 0.0
        self._least_locality_weight = 0.0
        self._step_size = first_step_size(task.start)
        self._step: Step | None = None
        self._certificate: Certificate | None = None
        self._fraction = 1.0  # of the step, below 1 during a line search
        self._streak = 0  # serious steps in a row if positive, null steps if negative
        self._variation = np.inf
        self._setbacks = 0

    def ask(self) -> Array | Status:
        centre = self._bundle.centre
        if self._step is None or self._fraction == 1:
            self._step = self._next_step()
            if self._certificate and self._certificate.holds:
                return Status.CONVERGED
        trial = centre.x + self._fraction * self._step.direction
        if self._setbacks > 50 + self._bundle.capacity or np.array_equal(trial, centre.x):
            return Status.STALLED
        return trial

    def tell(self, evaluation: Evaluation) -> None:
        assert self._step is not None
        bundle, step, fraction = self._bundle, self._step, self._fraction
        change = evaluation.value - bundle.centre.value
        serious = change <= -_SERIOUS * fraction * step.decrease
        noise = _ROUNDING * abs(evaluation.value)
        self._setbacks = (
            0
            if change < -noise or (step.inexactness < 0.5 and step.decrease > noise)
            else self._setbacks + 1
        )
        (bundle.move if serious else bundle.add)(evaluation)
        self._watch_convexity()
        # The minimum of the parabola through the centre, the predicted slope and the trial.
        curvature = 2 * (1 + change / (fraction * step.decrease))
        interpolated = 1 / max(curvature, 0.1)
        if serious:
            self._after_serious_step(interpolated, -change / (fraction * step.decrease))
        else:
            locality = self._model().errors[-1]
            if evaluation.subgradient @ step.direction - locality < -_NULL * step.decrease:
                self._fraction *= np.clip(interpolated, 0.1, 0.5)
                return
            self._after_null_step(interpolated, locality, step)
        self._step_size *= max(fraction, 0.1)
        self._fraction = 1.0
        self.iterations += 1

    def step_back(self) -> None:
        self._fraction *= 0.25

    def certificate(self) -> Certificate | None:
        return self._certificate

    def _next_step(self) -> Step:
        bundle = self._bundle
        expected = self._step.decrease if self._step else np.inf
        for _ in range(30):
            model = self._model()
            step = self._subproblem.solve(model, self._step_size, expected)
            if step.inexactness > 0.5:
                self._step_size /= 10  # which makes the subproblem better conditioned
                self._setbacks += 1
                return step
            bundle.weights, expected = step.weights, step.decrease
            certificate = certify_cut(self._task, bundle.centre, step.subgradient, step.error)
            if certificate.holds and self._adapts_locality and not self._least_locality_weight:
                # A nonconvex function's far cuts can mimic a minimum, so confirm with near ones.
                near = certified_radius(self._task, bundle.centre.x) / 10
                self._least_locality_weight = certificate.tolerance / near**2
                if self._least_locality_weight:
                    continue
            self._certificate = certificate
            if certificate.holds or step.decrease > certificate.tolerance / 10:
                break
            # Nothing is left to gain this near the centre, so look farther.
            self._step_size *= 10
            self._streak = 0
        return step

    def _model(self) -> Model:
        return self._bundle.model(max(self._locality_weight, self._least_locality_weight))

    def _watch_convexity(self) -> None:
        """A cut above the value at the centre shows how nonconvex the function is."""
        bundle = self._bundle
        above = bundle.errors < -1e3 * _ROUNDING * (1 + abs(bundle.centre.value))
        above &= bundle.distances > 0
        if self._adapts_locality:
            self._locality_weight *= 0.9
            if above.any():
                seen = np.max(-bundle.errors[above] / bundle.distances[above] ** 2)
                self._locality_weight = max(self._locality_weight, seen)

    def _after_serious_step(self, interpolated: float, achieved: float) -> None:
        assert self._step is not None
        factor = 1.0
        if achieved >= 0.5 and self._streak > 0:
            factor = interpolated
        elif self._streak > 3:
            factor = 2.0
        self._step_size *= factor
        self._variation = max(self._variation, 2 * self._step.decrease)
        self._streak = 1 if factor != 1 else max(self._streak + 1, 1)

    def _after_null_step(self, interpolated: float, locality: float, step: Step) -> None:
        self._variation = min(self._variation, 10 * step.decrease)
        if locality > max(self._variation, 10 * step.decrease) and self._streak < -3:
            self._step_size *= max(interpolated, 0.1)
            self._streak = -1
        else:
            self._streak = min(self._streak - 1, -1)
