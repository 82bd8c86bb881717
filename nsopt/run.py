"""The driver. It owns what all solvers share: budgets, bad values, the best point, the result.

`minimize`, `solve` and the scipy adapter are loops around a `Run`; ask/tell is that loop left
to the caller.
"""

import inspect
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nsopt.oracle import read_subgradient, read_value
from nsopt.problem import Problem
from nsopt.progress import progress_display
from nsopt.result import Certificate, Result, Status
from nsopt.settings import split_options
from nsopt.solver import Evaluation, Solver, Stepper, Task
from nsopt.validation import Array, finite_array

_MOST_STEPS_BACK = 100
_FAR_AWAY = 1e20  # times the start's own length scale
_BOTTOMLESS = 1e100  # times the start's value
_TIGHTEST_TOL = 1e-16


class Run:
    """One minimisation, driven from outside. It can be pickled between any two calls.

        run = nsopt.Run(x0)
        while not run.done:
            run.tell(*fun(run.ask()))
        result = run.result()

    The options are those of `minimize`.
    """

    def __init__(
        self,
        x0: ArrayLike,
        *,
        method: str | Solver = "auto",
        maximize: bool = False,
        problem: Problem | None = None,
        **options: Any,
    ) -> None:
        start = finite_array("x0", x0)
        self._solver, self._settings = split_options(method, options)
        self._shape, self._size = start.shape, start.size
        self._sign = -1.0 if maximize else 1.0
        self._problem = problem
        self._trial = start.ravel()
        self._status = Status.RUNNING
        self._stepper: Stepper | None = None
        self._exact_certificate: Certificate | None = None
        self._points = self._steps_back = self._reported_iterations = 0
        self._calls_per_point = 1
        self._seconds, self._clock = 0.0, time.monotonic()
        self._history: list[float] = []
        callback = self._settings.callback
        self._callback_takes_result = callback is not None and _takes_result(callback)

    @property
    def done(self) -> bool:
        return self._status is not Status.RUNNING

    def ask(self) -> Array:
        """The point to evaluate, shaped like `x0`. It stays the same until `tell`."""
        self._check_running()
        return self._trial.reshape(self._shape).copy()

    def tell(self, value: Any, subgradient: Any) -> None:
        """Give the value and one subgradient at the point that `ask` returned."""
        self._check_running()
        value = read_value(value)
        evaluation = self._read(value, subgradient)
        if self._stepper is None:
            self._stepper = self._start(evaluation, value)
        elif evaluation is None:
            self._steps_back += 1
            self._stepper.step_back()
        else:
            self._steps_back = 0
            if evaluation.value < self._best.value:
                self._keep(evaluation)
            self._stepper.tell(evaluation)
        self._points += 1
        if self._settings.history:
            self._history.append(value)
        self._advance(self._stepper)

    def result(self) -> Result:
        """The best point so far. It may be read at any time after the first `tell`."""
        if self._stepper is None:
            raise RuntimeError("There is no result before the first tell()")
        result = Result(
            x=self._best.x.reshape(self._shape).copy(),
            fun=self._sign * self._best.value,
            jac=self._sign * self._best.subgradient.reshape(self._shape),
            success=self._status in (Status.CONVERGED, Status.TARGET_REACHED),
            status=self._status,
            message=self._status.message,
            nit=self._stepper.iterations,
            nfev=self._points * self._calls_per_point,
            certificate=self._exact_certificate or self._stepper.certificate(),
        )
        if self._settings.history:
            result["history"] = np.array(self._history)
        return result

    def finish(
        self, oracle: Callable[[Array], tuple[Any, ...]], calls_per_point: int = 1
    ) -> Result:
        """Answer every question with `oracle(x)` until the run ends.

        An exception, or Ctrl-C, passes through with the result so far as its `nsopt_result`.
        """
        self._calls_per_point = calls_per_point
        try:
            with progress_display(self._settings.progress) as show:
                while self._status is Status.RUNNING:
                    self.tell(*oracle(self.ask()))
                    if show:
                        show(self._points * calls_per_point, self._sign * self._best.value)
        except BaseException as error:
            if self._stepper is not None:
                interrupted = isinstance(error, KeyboardInterrupt)
                self._status = Status.INTERRUPTED if interrupted else Status.ORACLE_ERROR
                vars(error)["nsopt_result"] = self.result()
                error.add_note("The best point so far is in this exception's nsopt_result.")
            raise
        return self.result()

    def _read(self, value: float, subgradient: Any) -> Evaluation | None:
        """The answer as a minimisation's, or None if it is not finite."""
        if not math.isfinite(value):
            return None
        slope = read_subgradient(subgradient, self._shape, self._size)
        if not math.isfinite(np.vdot(slope, slope)):
            return None
        if self._sign < 0:
            return Evaluation(self._trial, -value, -slope)
        return Evaluation(self._trial, value, slope)

    def _start(self, evaluation: Evaluation | None, value: float) -> Stepper:
        if evaluation is None:
            cause = "subgradient is not finite" if math.isfinite(value) else f"value is {value}"
            raise ValueError(f"The function's {cause} at x0. Start inside its domain.")
        self._task = Task(evaluation, self._settings.tol, self._problem)
        slope = float(np.linalg.norm(evaluation.subgradient))
        reach = 1 + float(np.linalg.norm(evaluation.x)) + (abs(value) / slope if slope else 0)
        self._horizon = _FAR_AWAY * reach
        self._floor = -_BOTTOMLESS * (1 + abs(value))
        self._keep(evaluation)
        return self._solver.start(self._task)

    def _keep(self, best: Evaluation) -> None:
        self._best = best
        target = self._settings.target
        if target is not None and best.value <= self._sign * target:
            self._status = Status.TARGET_REACHED
        elif best.value < self._floor or math.sqrt(np.vdot(best.x, best.x)) > self._horizon:
            self._status = Status.UNBOUNDED

    def _advance(self, stepper: Stepper) -> None:
        """Get the next trial point, or end the run."""
        while self._status is Status.RUNNING:
            answer = stepper.ask()
            if not isinstance(answer, Status):
                self._trial = answer
                self._status = self._spent_budget(stepper)
                break
            self._status = self._verdict(stepper, answer)
        if self._settings.callback and stepper.iterations > self._reported_iterations:
            self._reported_iterations = stepper.iterations
            self._call_back(self._settings.callback)

    def _verdict(self, stepper: Stepper, claim: Status) -> Status:
        """Check a stepper's reason to stop against the certificates."""
        if self._steps_back:
            return Status.NOT_FINITE
        if claim not in (Status.CONVERGED, Status.STALLED):
            return claim
        task, tol = self._task, self._settings.tol
        exact = self._problem and self._problem.certify(self._best.x, task.start.x, tol)
        certificate = exact or stepper.certificate()
        if exact and not exact.holds and claim is Status.CONVERGED and task.tol > _TIGHTEST_TOL:
            task.tol /= 100
            return Status.RUNNING
        self._exact_certificate = exact
        trusted = exact or claim is Status.CONVERGED
        return Status.CONVERGED if trusted and certificate and certificate.holds else Status.STALLED

    def _spent_budget(self, stepper: Stepper) -> Status:
        settings = self._settings
        if self._steps_back >= _MOST_STEPS_BACK:
            return Status.NOT_FINITE
        if settings.max_evaluations is None:
            if self._points >= 10_000 + 100 * min(self._size, 1000):
                return Status.MAX_EVALUATIONS
        elif (self._points + 1) * self._calls_per_point > settings.max_evaluations:
            return Status.MAX_EVALUATIONS
        if settings.max_iterations is not None and stepper.iterations >= settings.max_iterations:
            return Status.MAX_ITERATIONS
        if settings.max_seconds is not None:
            before, self._clock = self._clock, time.monotonic()
            self._seconds += self._clock - before
            if self._seconds >= settings.max_seconds:
                return Status.MAX_SECONDS
        return Status.RUNNING

    def _call_back(self, callback: Callable[..., object]) -> None:
        try:
            if self._callback_takes_result:
                callback(intermediate_result=self.result())
            else:
                callback(self._best.x.reshape(self._shape).copy())
        except StopIteration:
            if not self.done:
                self._status = Status.STOPPED

    def _check_running(self) -> None:
        if self._status is not Status.RUNNING:
            raise RuntimeError(f"The run has ended. {self._status.message}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Time spent in storage does not count, and another process has another clock.
        vars(self).update(state, _clock=time.monotonic())


def _takes_result(callback: Callable[..., object]) -> bool:
    try:
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # some built-in functions have no signature
        return False
