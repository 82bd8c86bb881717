"""How long each variable's difference should be, from the slopes and the noise seen so far.

A step is a share of its variable's size. A variable near 0 has none of its own, so it is given
the distance over which it changes the function by the function's own magnitude.
"""

from typing import Any

import numpy as np

from nsopt.stencil import Indices
from nsopt.validation import EPSILON, Array

#: Relative to a variable's size. They are shorter than scipy's, to keep the sample near.
_SHARES = {"2-point": 1e-9, "3-point": 1e-7}
_ASIDE, _NOISY_ASIDE = 100, 10  # steps
_LARGEST_UNIT = 15.0  # which gives scipy's step
_COARSE = 100 * EPSILON  # the least noise, as a share of the magnitude, that steps adapt to
_CLEAR = 30  # times the noise: the least change that tells a slope
_FADING = 0.9  # per sample, of a slope that has not been seen again
#: The least share of that distance, whatever the unit, so that a change has five digits.
_LEAST_REACH = 0.02
_MISFIT = 30
#: The share of a step that is kept where terms cancel: this times what is left, and at least that.
_KEPT, _LEAST_KEPT = 3, 0.03


class StepLengths:
    """Arrays have an entry, or a row, for each of the function's values.

    Attributes:
        sizes: The variables' sizes, as of the last choice.
        measured_noise: The values' noise, where it was found to be coarser than their type's.
    """

    def __init__(self, scheme: str) -> None:
        self._scheme, self._precision = scheme, EPSILON
        self._unit = 0.0  # the largest size that a variable is given for no reason of its own
        self._steepest: Any = None  # of all slopes seen
        self._recent: Any = None
        self._floor: Any = None  # of the magnitude, since a value near 0 may be a difference
        self.measured_noise: Any = 0.0
        self._noisy_values: Any = 0.0  # where it was measured

    @property
    def noise(self) -> Array:
        return np.asarray(np.maximum(self._precision * self._magnitude, self.measured_noise))

    def arrive(self, values: Array, precision: float) -> None:
        """Begin at a new point."""
        self._values, self._precision = np.abs(values), precision
        self.measured_noise = self.measured_noise + 0 * self._values
        self._magnitude = self._values
        if self._recent is not None:
            self._recent *= _FADING
        if np.any(self.measured_noise):
            # Significant digits round a smaller value more finely. If not, that shows again.
            has_fallen = self._values < self._noisy_values / 10
            self.measured_noise = np.where(has_fallen, 0.1, 1) * self.measured_noise
            self._noisy_values = np.where(has_fallen, self._values, self._noisy_values)

    def choose(self, sizes: Array) -> tuple[Array, float]:
        """The steps for variables of these sizes, and how many of them to go aside."""
        unit = self._unit or (_LARGEST_UNIT if self._precision == EPSILON else 1.0)
        least: Any = unit
        if self._recent is not None:
            self._magnitude = self._values + self._recent @ sizes
            is_seen = self._steepest.any(axis=0)
            most = np.maximum(unit, _LEAST_REACH * self._reach(self._steepest))
            least = np.where(is_seen, np.minimum(self._reach(self._recent), most), unit)
        self.sizes: Array = np.maximum(sizes, least)
        floor = 0 if self._floor is None else self._floor
        # Terms that cancel make the noise large, but the accuracy is wanted of what is left.
        whole, left = (
            np.maximum(part + floor, self.noise) for part in (self._magnitude, self._values)
        )
        whole = np.where(whole > 0, whole, 1)
        if (self.noise / whole).max(initial=0) < _COARSE:
            kept = np.clip(_KEPT * (left / whole).min(initial=1), _LEAST_KEPT, 1)
            return kept * _SHARES[self._scheme] * self.sizes, _ASIDE
        # This balances the noise against the curvature of a function that bends over its size.
        power = 1 / 2 if self._scheme == "2-point" else 1 / 3
        share = (self.noise**power * left ** (1 - power) / whole).max() / 2
        return share * self.sizes, min(_NOISY_ASIDE, max(0.01 / share, 2))

    def note(self, x: Array, slopes: Array, free: Indices, changes: Array) -> None:
        """Take in the slopes whose changes stood clear of the noise."""
        if self._recent is None:
            self._steepest, self._recent = np.zeros((2, *slopes.shape))
        seen = np.zeros_like(slopes)
        is_clear = np.isfinite(changes) & (np.abs(changes) > _CLEAR * self.noise[:, None])
        seen[:, free] = np.where(is_clear, np.abs(slopes[:, free]), 0)
        self._steepest = np.maximum(self._steepest, seen)
        self._recent = np.maximum(self._recent, seen)
        self._magnitude = self._values + self._recent @ np.abs(x)
        if self._floor is None and seen.any():
            self._floor = np.minimum(self._magnitude, 1)
            # A value that is large beside its slope needs long steps.
            self._unit = min(self._values.max() / seen.max() / 10, _LARGEST_UNIT)
        if self._floor is not None:
            self._unit = max(self._unit, min(float(np.abs(x).max()), 1.0)) or 1.0

    def raise_noise(self, found: Array) -> bool:
        """Whether this noise is news."""
        is_news = (found > _COARSE * self._magnitude) & (found > 2 * self.noise)
        if is_news.any():
            self.measured_noise = np.where(is_news, found, self.measured_noise)
            self._noisy_values = self._values
        return bool(is_news.any())

    def unseen(self, free: Indices) -> Indices:
        """Those of these variables that have never shown a slope."""
        return np.asarray(free[~self._steepest[:, free].any(axis=0)])

    def misfit(self, steps: Array, fitting: Array) -> bool:
        return bool(((steps > _MISFIT * fitting) | (fitting > _MISFIT * steps)).any())

    def _reach(self, slopes: Array) -> Array:
        """For each variable, the distance over which it changes a value by its magnitude."""
        scale = self._magnitude + (0 if self._floor is None else self._floor)
        rates = (slopes / np.where(scale > 0, scale, np.inf)[:, None]).max(axis=0)
        return np.asarray(1 / np.maximum(rates, 1e-150) if rates.any() else rates + self._unit)
