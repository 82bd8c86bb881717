"""Gradients by differences, for a function with kinks.

A solver's points soon lie on kinks. Differences there take each entry from another piece, which
gives no subgradient at all, and can fake a minimum. So the gradient is sampled at a point a
hundred steps away, where the function is almost surely smooth.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nsopt.validation import EPSILON, Array, real_array

#: Relative to a variable's size. They are shorter than scipy's, to keep the sample near.
STEPS = {"2-point": 1e-9, "3-point": 1e-7, "cs": EPSILON}
_SINGLE_STEP = 1.5e-4
_ASIDE, _SINGLE_ASIDE = 100, 10  # steps
_LARGEST_UNIT = 15.0  # which gives scipy's step


@dataclass(eq=False)
class Sampler:
    """Differences by one of the schemes in `STEPS`, which stay within the flat `bounds`."""

    function: Callable[[Any], Any]
    scheme: str
    bounds: tuple[Array, Array] | None
    #: The calls so far beyond `calls_per_sample`.
    extra_calls: int = field(default=0, init=False)
    _unit: float = field(default=0.0, init=False)  # the least size of a variable, once known
    _widening: float = field(default=1.0, init=False)

    def calls_per_sample(self, dimension: int) -> int:
        return {"2-point": dimension + 1, "3-point": 2 * dimension + 1}.get(self.scheme, dimension)

    def jacobian(self, x: Array, values: Array, is_single: bool) -> Array:
        """For a constraint, which cannot report a gap: the tangents that come nearest to it."""
        samples = []
        for side in 1, -1, 0.2, -0.2:
            tangents, slopes = self.sample(x, values, is_single, side)
            misses = np.abs(tangents - values)
            samples.append((misses.max(initial=0), slopes))
            sizes = np.abs(values) + np.abs(slopes) @ np.abs(x.ravel())
            if not (misses > (1e-5 if is_single else 1e-11) * sizes).any():
                return slopes
        return min(samples, key=lambda sample: sample[0])[1]

    @np.errstate(invalid="ignore", over="ignore")  # the solver steps back from what they give
    def sample(
        self, x: Array, values: Array, is_single: bool, side: float = 1
    ) -> tuple[Array, Array]:
        """The values at `x` of the tangents at a point beside it, and their slopes as rows."""
        if self.scheme == "cs":
            return values, self._complex_steps(x)
        is_first = not self._unit
        sizes = np.maximum(np.abs(x.ravel()), self._unit or (1.0 if is_single else _LARGEST_UNIT))
        steps = (_SINGLE_STEP if is_single else STEPS[self.scheme]) * sizes
        near = self._beside(x, side * (_SINGLE_ASIDE if is_single else _ASIDE) * steps)
        near_values = self._values(near)
        if not np.isfinite(near_values).all():  # at the edge of the domain
            near, near_values = x, values
        slopes = self._differences(near, near_values, self._widening * steps)
        # Zeros at the start would pass for a minimum, but may be the rounding of a large value.
        for widening in (1e3, 1e6) if is_first and not slopes.any() else ():
            self.extra_calls += self.calls_per_sample(x.size) - 1
            if (slopes := self._differences(near, near_values, widening * steps)).any():
                self._widening = widening
                break
        if is_first:  # a value that is large beside its slope needs long steps
            to_zero = float(
                np.abs(values).max(initial=0) / (np.abs(slopes).max(initial=0) or np.inf)
            )
            self._unit = min(to_zero / 10, 1.0 if is_single else _LARGEST_UNIT)
        self._unit = max(self._unit, min(float(np.abs(x).max()), 1.0)) or 1.0
        return near_values + slopes @ (x - near).ravel(), slopes

    def _beside(self, x: Array, reach: Array) -> Array:
        flat = x.ravel()
        offset = reach * np.random.default_rng(zlib.crc32(flat.tobytes())).uniform(-1, 1, x.size)
        near = flat + offset
        if self.bounds:
            is_inside = near == near.clip(*self.bounds)
            near = np.where(is_inside, near, flat - offset).clip(*self.bounds)
        return near.reshape(x.shape)

    def _differences(self, x: Array, values: Array, steps: Array) -> Array:
        """Steps are turned or shortened where a bound is in the way."""
        flat = x.ravel()
        lower, upper = self.bounds or (-np.inf, np.inf)
        ahead, behind = np.minimum(flat + steps, upper), np.maximum(flat - steps, lower)
        if self.scheme == "2-point":
            room = (ahead == flat + steps) & (behind == flat - steps)
            forward = np.where(room, flat >= 0, ahead - flat >= flat - behind)
            ahead, behind = np.where(forward, ahead, behind), flat

        def values_at(coordinates: Array) -> Array:
            return np.array([self._values(x, *pair) for pair in enumerate(coordinates)])

        changes = values_at(ahead) - (values if self.scheme == "2-point" else values_at(behind))
        slopes: Array = changes.T / np.where(ahead == behind, np.inf, ahead - behind)
        return slopes

    def _complex_steps(self, x: Array) -> Array:
        steps = STEPS["cs"] * np.maximum(np.abs(x.ravel()), 1)
        changes = []
        for index, step in enumerate(steps):
            point = np.array(x, complex)
            point.flat[index] += 1j * step
            changes.append(np.ravel(np.imag(self.function(point))))
        slopes: Array = np.transpose(changes) / steps
        return slopes

    def _values(self, x: Array, index: int | None = None, coordinate: float = 0.0) -> Array:
        point = np.array(x)
        if index is not None:
            point.flat[index] = coordinate
        return real_array("The function's value", self.function(point)).ravel()
