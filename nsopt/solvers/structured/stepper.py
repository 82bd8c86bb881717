"""The course of a structured run: a BFGS warm-up, then Newton steps as the smoothing narrows.

The width ends so far below the residuals that the minimiser is the exact objective's, up to
the tolerance. The driver sees the exact objective at every iterate, and checks the last one
against the exact subdifferential.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np

from nsopt.problem import Limits
from nsopt.residual import ResidualProblem
from nsopt.result import Certificate, Status
from nsopt.solver import Evaluation, Stepper, Task
from nsopt.solvers.bfgs import BFGSStepper
from nsopt.solvers.structured.smoothed import SmoothedNewton, Step
from nsopt.threads import one_thread
from nsopt.validation import EPSILON, Array

_SLOW_FALL, _WINDOW = 0.004, 25  # a share of the value, over so many BFGS iterations
_LONGEST_WARM_UP = 400
_FIRST_WIDTH = 0.1  # times the typical residual
_NARROWING = 0.3
_FASTEST_NARROWING = 0.01
_NEAR_THE_END = 10  # times the least width, which is then worked out anew
_CENTRED = 0.1  # the decrement, as a share of the smoothing's own error, that ends a width
_FEW_STEPS = 2
_ROUGH, _MOST_SKETCHES = 1e-3, 50  # a decrement, as a share of the value, that a sketch can reach
_UNDAMPED = 1e-6
_REFINING = 1e-2  # a decrement, as a share of the one before
_LONGEST_CREEP = 60  # steps that together gain less than the tolerance
_MOST_FAILURES = 5
_MOST_RESTARTS = 4
_AFRESH, _NUDGE = 2, 1e-3  # the restart that goes back to the start, and how near
# At these dimensions numpy's and scipy's BLAS would start threads only to wait on each other.
_UNTHREADED = range(50, 1000)


class NewtonStepper(Stepper):
    def __init__(self, task: Task, problem: ResidualProblem, warm_up: int | None) -> None:
        self._task, self._problem, self._best = task, problem, task.start
        # The unit metric's long first steps find better minima of a network.
        self._warm_up = BFGSStepper(task, step_size=1.0) if warm_up != 0 else None
        self._warm_up_iterations = warm_up
        self._warm_up_values: dict[int, float] = {}
        self._path: _Path | None = None
        self._restarts = 0
        region = task.constraints and task.constraints.region
        self._bounds = region.bounds if region else None
        self._gradient: Array | None = None

    def ask(self) -> Array | Status:
        if not self._best.subgradient.any() and not self._restarts:
            self._restarts += 1
            return Status.CONVERGED
        if self._warm_up is not None:
            self.iterations = self._warm_up.iterations
            if not self._is_warm() and not isinstance(answer := self._warm_up.ask(), Status):
                return answer
            self._warm_up = None
        if self._restarts > _MOST_RESTARTS:  # by stepping back
            return Status.STALLED
        if self._path is None:
            self._path = self._next_path()
        threads = one_thread() if self._problem.dimension in _UNTHREADED else nullcontext()
        # Overflow at a trial point only makes the search step back.
        with threads, np.errstate(all="ignore"):
            if self._path.advance(self._task.tol):
                self.iterations += 1
                self.asked_for_minimum = self._path.is_level_with(self._best.value)
                return self._path.newton.x.copy()
        if self._bounds:
            self._gradient = self._path.newton.gradient()
        if self._restarts >= _MOST_RESTARTS:
            return Status.STALLED
        # If the driver asks again, the certificate failed at the best point. A wide smoothing
        # may have led away from it into another valley, so return to it with a narrower one.
        self._restarts += 1
        self._path = None
        return Status.CONVERGED

    def tell(self, evaluation: Evaluation) -> None:
        if evaluation.value < self._best.value or self.asked_for_minimum:
            self._best = evaluation
        if self._warm_up is not None:
            self._warm_up.tell(evaluation)

    def step_back(self) -> None:
        if self._warm_up is None:
            self._path, self._restarts = None, self._restarts + 1
        else:
            self._warm_up.step_back()

    def certificate(self) -> Certificate | None:
        return None

    def findings(self) -> dict[str, Any]:
        if not self._task.constraints:
            return {}
        x, (lower, upper) = self._best.x, self._bounds or (-np.inf, np.inf)
        pushes = -(self._best.subgradient if self._gradient is None else self._gradient)
        is_held = np.where(pushes > 0, x >= upper, x <= lower)
        return {"multipliers": [], "bound_multipliers": np.where(is_held, pushes, 0.0)}

    def _next_path(self) -> _Path:
        problem, bounds, start = self._problem, self._bounds, self._task.start.x
        if self._restarts != _AFRESH or problem.is_affine or problem.is_well_scaled:
            return _Path(problem, self._best.x, bounds, start, self._restarts)
        # A curve may have run onto a plateau, or kept to a symmetry of its start.
        nudged = start * np.random.default_rng(0).uniform(1 - _NUDGE, 1 + _NUDGE, len(start))
        nudged = nudged.clip(*bounds) if bounds else nudged
        with np.errstate(all="ignore"):
            is_inside = np.isfinite(problem.linearize(nudged).residuals).all()
        path = _Path(problem, nudged if is_inside else start, bounds, start, restarts=0)
        path.newton.system.is_wary = True
        return path

    def _is_warm(self) -> bool:
        """Whether BFGS has had the iterations asked for or, by default, has found its valley."""
        if self._warm_up_iterations is not None:
            return self.iterations >= self._warm_up_iterations
        value = self._warm_up_values[self.iterations] = self._best.value
        fall = self._warm_up_values.get(self.iterations - _WINDOW, np.inf) - value
        return fall < _SLOW_FALL * abs(value) or self.iterations >= _LONGEST_WARM_UP


class _Path:
    """Follows the smoothed objective's minimiser as the width goes to 0."""

    def __init__(
        self,
        problem: ResidualProblem,
        x: Array,
        bounds: Limits | None,
        origin: Array,
        restarts: int,
    ) -> None:
        local = problem.linearize(x)
        outputs = problem.output_size(local, x, origin)
        # A start that interpolates the data says nothing of the residuals at the minimum.
        size = max(problem.typical_size(local.residuals), 1e-2 * outputs) or 1.0
        if not (problem.is_affine or problem.is_well_scaled):
            # A huge residual that the model itself makes, as by an exponential, is no outlier.
            made = np.minimum(np.abs(local.residuals), np.abs(local.pushforward(x)))
            size = max(size, 0.1 * float(made[problem.weights > 0].max()))
        self._width = self._widest = size * _FIRST_WIDTH / 30**restarts
        is_cold = not (restarts or problem.is_well_scaled)
        self.newton = SmoothedNewton(problem, x, bounds, self._width, is_cold)
        self._origin, self._last_step = origin, Step(0, np.inf, 0, 0, 0, False, False)
        self._narrowing = _NARROWING
        self._steps = self._failures = self._creeping = 0
        self._least = self._lowest = self._lowest_at_narrowing = np.inf
        self._has_widened = False
        self._is_last = self._is_done = False

    def advance(self, tol: float) -> bool:
        """Take a step, unless the path has ended."""
        while not self._is_done:
            step = self.newton.step(self._width)
            self._steps += 1
            self._failures = 0 if step.length else self._failures + 1
            if self.newton.system.is_sketching:
                is_far = step.decrement > _ROUGH * step.value
                self.newton.system.is_sketching = is_far and self._steps < _MOST_SKETCHES
            elif self._is_centred(step, tol):
                self._narrow(step.gap, tol)
            elif self._steps > _FEW_STEPS and step.length * step.decrement > step.gap > 0:
                self._widen(step.gap)
            self._last_step = step
            self._watch(step, tol)
            self._is_done |= self._failures >= _MOST_FAILURES
            if step.length:
                return True
        return False

    def _watch(self, step: Step, tol: float) -> None:
        """End a path that creeps, as it does among noisy values or towards infinity."""
        self._creeping += 1
        if step.value < (1 - tol) * self._lowest:
            self._lowest, self._creeping = step.value, 0
        self._is_done |= self._creeping > _LONGEST_CREEP

    def is_level_with(self, value: float) -> bool:
        """Whether the point is the better one, though rounding hides its fall from `value`."""
        step = self._last_step
        is_refined = self.newton.is_quadratic and not step.gap and step.decrement <= step.noise
        return bool(is_refined) or self.newton.is_level_with(value)

    def _is_centred(self, step: Step, tol: float) -> bool:
        """Whether the point is as near this width's minimiser as the smoothing deserves."""
        newton, damping = self.newton, self.newton.system.damping
        # Less damping may show more to gain, unless the smoothing swamps the objective anyway.
        if step.is_damped and step.length == 1 and step.decrement > 0 and 2 * step.gap < step.value:
            return False
        # Least squares goes on as iterative refinement, for as long as that gains digits.
        rate = step.decrement / (self._last_step.decrement or np.inf)
        if newton.is_quadratic and not step.gap and 0 < rate < _REFINING:
            return rate * step.decrement <= EPSILON**2 * float(
                newton.system.stiffness * newton.system.squares @ newton.x**2
            )
        if step.decrement <= max(_CENTRED * step.gap, step.noise):
            return True
        if self._is_last:
            return step.decrement <= tol / 1000 * step.value
        if not step.gap:  # damping hides what is left to gain in the flattest directions
            return step.decrement * max(damping / _UNDAMPED, 1) <= tol / 100 * step.value
        # The decrement tells of the step's start. A pure Newton step may well have ended nearer.
        return step.is_pure and newton.misprediction(self._width) < step.gap

    def _widen(self, gap: float) -> None:
        """Where a step gains more than the smoothing costs, the width fell too soon."""
        if self._lowest > self._lowest_at_narrowing - _CENTRED * gap:
            return  # the last widening led back here
        self._has_widened = True
        self._width, self._steps = min(self._width / _NARROWING, self._widest), 0
        self._narrowing, self._is_last = _NARROWING, False

    def _narrow(self, gap: float, tol: float) -> None:
        if self._is_last or not gap:
            self._is_done = True
            return
        if self._has_widened:
            self._has_widened, self._lowest_at_narrowing = False, self._lowest
        # Once the kinks that matter are found, a step or two does for any narrowing.
        quick = self._steps <= _FEW_STEPS
        self._narrowing = (
            max(_NARROWING * self._narrowing, _FASTEST_NARROWING) if quick else _NARROWING
        )
        width = self._narrowing * self._width
        if width < _NEAR_THE_END * self._least:
            self._least = self._least_width(tol)
        self._width, self._steps = max(width, self._least), 0
        self._is_last = self._width <= self._least

    def _least_width(self, tol: float) -> float:
        problem, local = self.newton.problem, self.newton.local
        rounding = 1e-14 * problem.output_size(local, self.newton.x, self._origin)
        # With many rows to a variable, few lie on kinks, and a wider smoothing is as exact.
        share = min(max(len(problem.weights) / problem.dimension / 500, 0.01), 1)
        return max(problem.typical_size(local.residuals) * tol * share, rounding)
