"""When a claim is worth a verdict, how many probes follow a rejection, and when to begin anew.

A verdict costs the cube of its cuts' span, and a probe a call. Neither decides what is certified.
"""

import math
import time
from collections import deque

from nsopt.certificates.from_cuts import FEW_VARIABLES

#: By the rejections so far that brought no progress. At first the method's own steps do better.
_PROBES = (0, 2, 4, 8, 32)
_COSTLY_PROBES = 1
_PATIENCE = 5  # such rejections, after which the method begins anew.
#: Where verdicts are costly, the value must first have stood for this many calls per dimension.
_WAIT, _LONGEST_WAIT = 0.1, 1000
_SECONDS_PER_PRODUCT = 5e-10  # of a verdict, for each of its rows times its span squared


class Schedule:
    """`variables` counts those that were free to move at the last verdict."""

    def __init__(self, variables: int) -> None:
        self.variables, self.calls_since_verdict = variables, _LONGEST_WAIT
        self._values: deque[float] = deque(maxlen=_LONGEST_WAIT)
        self._rejections, self._least_slope = 0, math.inf
        self._at_restart = math.inf

    def note(self, best_value: float) -> None:
        self._values.append(best_value)
        self.calls_since_verdict += 1

    def is_due(self, rows: int, tolerance: float, deadline: float, is_promising: bool) -> bool:
        span = min(self.variables, rows)
        if span <= FEW_VARIABLES:
            return True
        if time.monotonic() + _SECONDS_PER_PRODUCT * rows * span**2 > deadline:
            return False
        wait = min(int(_WAIT * (span - FEW_VARIABLES / 2)), len(self._values) - 1)
        has_stood = self._values[-1 - wait] - self._values[-1] <= tolerance
        return has_stood and self.calls_since_verdict > wait * (0.25 if is_promising else 2)

    def probes(self, is_dead_end: bool) -> int:
        if self.variables > FEW_VARIABLES:
            return _COSTLY_PROBES * (bool(self._rejections) + 2 * is_dead_end)
        if is_dead_end:  # enough to surround the point
            return _PROBES[-1] + 2 * self.variables
        return _PROBES[min(self._rejections, len(_PROBES) - 1)]

    def loses_patience(self, slope: float) -> bool:
        """Count a rejection, unless its aggregate's slope is a marked gain."""
        if slope < self._least_slope / 2:
            self._least_slope = slope
        else:
            self._rejections += 1
        return self._rejections >= _PATIENCE

    def allows_restart(self, value: float, least_gain: float) -> bool:
        """Only if the last one has paid. The next rejections then count from there."""
        if has_paid := self._at_restart - value > least_gain:
            self._at_restart, self._rejections, self._least_slope = value, 0, math.inf
        return has_paid
