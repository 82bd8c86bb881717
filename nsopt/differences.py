"""The Jacobian of a residual function from its values, for variables in any units."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nsopt.validation import Array

_BLURRED = 1e-2  # a move below this share of the clearest one has lost too many digits
_LONGEST_STRIDE = 1e4
_SECANT = 1e-2  # relative to the variable
_DISAGREEMENT = 1e-3


@dataclass(frozen=True)
class Differences:
    """Differences of a function around one point. A Jacobian has a row per variable.

    Attributes:
        residuals: The function's value at `x`.
        precision: The relative precision of that value.
        size: The typical residual.
    """

    function: Callable[[Array], Array]
    x: Array
    residuals: Array
    precision: float
    size: float

    @np.errstate(all="ignore")
    def jacobian(self) -> Array:
        """Forward differences, with steps relative to `x` wherever they clear the rounding."""
        root, reach = np.sqrt(self.precision), np.maximum(np.abs(self.x), 1)
        steps = root * np.where(self.x == 0, 1, np.abs(self.x))
        slopes = np.zeros((len(steps), *self.residuals.shape))
        moves = np.array([self._try(slopes, *pair) for pair in enumerate(steps)])
        slopes[moves < 0] = np.nan
        clear = max(moves.max(), root * self.size)
        # A variable may be small only by chance, or start far below its natural size.
        for index in np.flatnonzero(moves <= _BLURRED * clear).tolist():
            step, move, usual = steps[index], moves[index], root * reach[index]
            while move == 0 and step < reach[index]:
                step = min(max(_LONGEST_STRIDE * step, usual), reach[index])
                move = self._try(slopes, index, step)
            if 0 < move <= _BLURRED * clear:
                # Beyond the usual step, the error of truncation is balanced against rounding.
                wanted = step * clear / move
                step = min(wanted, np.sqrt(wanted * usual), reach[index])
                self._try(slopes, index, step)
            steps[index] = step if move > 0 else usual
        # A wild residual's rounding calls for longer steps as well.
        excess = np.abs(self.residuals) * root / (clear or np.inf)
        if (is_wild := excess > 1e3).any():
            longer = slopes.copy()
            for pair in enumerate(steps * min(np.sqrt(excess.max()), 1e-2 / root)):
                self._try(longer, *pair)
            np.copyto(slopes, longer, where=is_wild)
        # What tells nearly dependent variables apart lies in the digits that rounding took.
        if are_nearly_dependent(slopes, np.sqrt(root)):
            finer = self._extrapolate(slopes, np.minimum(steps / np.cbrt(root), reach))
            # A step that proves too long for the function's curvature is ignored.
            allowed = 10 * np.sqrt(root) * np.abs(slopes).max(axis=(1, 2), keepdims=True)
            np.copyto(slopes, finer, where=(np.abs(finer - slopes) <= allowed) & ~is_wild)
        return slopes

    @np.errstate(all="ignore")
    def contradict(self, jacobian: Array) -> bool:
        """Whether the values belie a Jacobian, along a direction that moves every variable.

        Noise can mislead a short step and curvature a long one, so both must say so.
        """
        sizes = np.abs(jacobian).max(axis=(1, 2))
        scale = max(sizes @ np.abs(self.x), self.size)
        lengths = np.fmin(scale / sizes, np.maximum(np.abs(self.x), 1))
        direction = lengths * np.random.default_rng(0).uniform(0.5, 1, len(lengths))
        claimed = np.tensordot(direction, jacobian, 1)
        rounding = 10 * (self.precision * scale + self._rounding)

        def disagrees(step: float) -> bool:
            ahead, behind = (self.function(self.x + side * direction) for side in (step, -step))
            misses = np.maximum(np.abs(ahead - behind - 2 * step * claimed) - rounding, 0)
            return bool(np.linalg.norm(misses) > _DISAGREEMENT * np.linalg.norm(2 * step * claimed))

        return disagrees(10 * np.sqrt(self.precision)) and disagrees(1e-3)

    def _extrapolate(self, slopes: Array, steps: Array) -> Array:
        """Differences of second order, from one and two steps to the same side.

        Where the function is straight, as in a linear coefficient, a long secant is better still.
        """
        terms = np.tensordot(np.abs(self.x), np.abs(slopes), 1)
        rounding = 4 * (self.precision * terms + self._rounding).max()
        near, far, finer = slopes.copy(), slopes.copy(), np.empty_like(slopes)
        for index, step in enumerate(steps):
            self._try(near, index, step)
            self._try(far, index, 2 * step)
            finer[index] = 2 * near[index] - far[index]
            if np.abs(far[index] - near[index]).max() * step <= rounding:
                self._try(far, index, _SECANT / np.cbrt(self.precision) * step)
                if np.abs(far[index] - near[index]).max() * step <= rounding:
                    finer[index] = far[index]
        return finer

    def _try(self, slopes: Array, index: int, step: float) -> float:
        """Fill in a variable's slopes, and return the most that a residual moved beyond rounding.

        The step leads away from 0 or, at the edge of the function's domain, towards it. If
        neither has a value, the slopes stay as they are and the move is -1.
        """
        for side in (self.x[index], -self.x[index]):
            moved = self.x.copy()
            moved[index] += math.copysign(step, side)
            change = self.function(moved) - self.residuals
            if (move := float((np.abs(change) - self._rounding).max())) < math.inf:
                np.divide(change, moved[index] - self.x[index], out=slopes[index])
                return max(move, 0.0)
        return -1.0

    @cached_property
    def _rounding(self) -> Array:
        return self.precision * np.abs(self.residuals)


def are_nearly_dependent(slopes: Array, least: float) -> bool:
    """Whether the variables' slopes, scaled to length 1, have a singular value below `least`."""
    # What all rows leave undetermined, a sample of them does too.
    stride = 1 + slopes.shape[1] // (1000 + 20 * len(slopes))
    matrix = slopes[:, ::stride].reshape(len(slopes), -1)
    products = matrix @ matrix.T
    np.fill_diagonal(products, (1 - least**2) * products.diagonal() + 1e-300)
    try:
        np.linalg.cholesky(products)
    except np.linalg.LinAlgError:
        return True
    return False
