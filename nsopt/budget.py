"""What a run has spent of its evaluations, iterations and time."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nsopt.result import Status
from nsopt.settings import Settings


class Budget:
    def __init__(self, settings: Settings, dimension: int) -> None:
        self._settings = settings
        self._default_points = 10_000 + 100 * min(dimension, 1000)
        self._seconds, self._clock = 0.0, time.monotonic()
        self.points = self.extra_calls = 0
        self.calls_per_point = 1

    @property
    def calls(self) -> int:
        return self.points * self.calls_per_point + self.extra_calls

    def status(self, iterations: int) -> Status:
        """`RUNNING` if there is enough left for one more point."""
        settings = self._settings
        if settings.max_evaluations is None:
            if self.points >= self._default_points:
                return Status.MAX_EVALUATIONS
        elif self.calls + self.calls_per_point > settings.max_evaluations:
            return Status.MAX_EVALUATIONS
        if settings.max_iterations is not None and iterations >= settings.max_iterations:
            return Status.MAX_ITERATIONS
        if settings.max_seconds is not None:
            elapsed = self._seconds + max(time.monotonic() - self._clock, 0)
            if elapsed >= settings.max_seconds:
                return Status.MAX_SECONDS
        return Status.RUNNING

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Stop the clock, for as long as the solver may be compiling its loops."""
        self._seconds += time.monotonic() - self._clock
        self._clock = math.inf
        try:
            yield
        finally:
            self._clock = time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_seconds": self._seconds + max(time.monotonic() - self._clock, 0)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Time spent in storage does not count, and another process has another clock.
        vars(self).update(state, _clock=time.monotonic())
