"""Damped primal-dual Newton steps on a residual problem whose loss is smoothed.

Near a kink the smoothed loss bends so sharply that its own second derivative is a poor guide.
Each step therefore also predicts the loss's slopes at its end, the multipliers, and where they
turn out wrong the next step adds the curvature of the secant between the two. For
`sqrt(r² + width²)` this is the primal-dual method of Chan, Golub and Mulet.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from nsopt.curvature import Curvature
from nsopt.residual import Linearization, ResidualProblem
from nsopt.sets.norms import row_norms
from nsopt.validation import Array

_ROUNDING = 4 * float(np.finfo(float).eps)
_ARMIJO = 0.05
_DAMPING_FACTOR = 4.0
_LEAST_DAMPING = 1e-15
_MOST_TRIALS = 50
_WILD = 1e5  # times the typical residual


@dataclass(slots=True)
class Step:
    """What one step achieved.

    Attributes:
        length: The share of the Newton step that was taken. It is 0 if none of it helped.
        decrement: The slope along the whole step: twice the fall that the model predicted.
        noise: How much of a fall rounding can hide.
    """

    length: float
    decrement: float
    noise: float


class SmoothedNewton:
    """A point, its multipliers and the Levenberg-Marquardt damping, carried from step to step."""

    def __init__(self, problem: ResidualProblem, x: Array) -> None:
        self.problem, self.x, self.local = problem, x, problem.linearize(x)
        self._weights = problem.weights[:, None]
        size = problem.typical_size(self.local.residuals)
        self._multipliers: Array | None = None
        self._metric = np.full(len(x), float(problem.is_well_scaled))
        is_wild = row_norms(self.local.residuals, np.inf) > _WILD * size
        self._wild, self._tame_weights = np.flatnonzero(is_wild), problem.weights * ~is_wild
        self._damping = 1e-10 if problem.is_affine else 1e-2

    def step(self, width: float) -> Step:
        """Move downhill on the objective whose kinks are rounded off over this `width`."""
        problem, local = self.problem, self.local
        slopes, curvature = problem.loss.derivatives(local.residuals, width)
        multipliers = slopes if self._multipliers is None else self._multipliers
        curvature = _add_secant(curvature, local.residuals, slopes - multipliers, width)
        weighted = curvature.weighted(self._weights)
        factor = self._factorize(local.hessian(weighted, self._weights * multipliers), width)
        gradient = local.pullback(self._weights * slopes) + problem.decay * self.x
        direction = -dpotrs(factor, gradient)[0]
        change = local.pushforward(direction)
        bend = self._bend(direction, change, weighted, factor)

        step = self._search(direction, bend, -float(gradient @ direction), width)
        self._multipliers = multipliers + step.length * (slopes + curvature @ change - multipliers)
        return step

    def smoothing_gap(self, width: float) -> float:
        """How far the smoothed objective is from the exact one, at the current point."""
        loss, residuals = self.problem.loss, self.local.residuals
        gaps = loss.smoothed_value(residuals, width) - loss.value(residuals)
        return float(self.problem.weights @ np.abs(gaps))

    def is_level_with(self, value: float) -> bool:
        """Whether a wild residual's rounding hides the objective's fall from `value`."""
        if not self._wild.size:
            return False
        losses = self.problem.weights @ self.problem.loss.value(self.local.residuals)
        return bool(losses + self.problem.decay @ self.x**2 / 2 <= value + _ROUNDING * abs(value))

    def _factorize(self, hessian: Array, width: float) -> Array:
        """The Cholesky factor, with as much more damping as it takes to have one."""
        diagonal = hessian.diagonal() + self.problem.decay
        if not self.problem.is_well_scaled:
            self._update_metric(width)
        while np.isfinite(self._damping):
            np.fill_diagonal(hessian, diagonal + self._damping * self._metric)
            factor: Array
            factor, failed = dpotrf(hessian.T, clean=False)
            if not failed:
                break
            self._damping *= _DAMPING_FACTOR
        return factor

    def _update_metric(self, width: float) -> None:
        """Marquardt's scaling, which makes the steps independent of the variables' units."""
        if self.problem.is_affine and self._metric.any():
            return
        residuals = self.local.residuals
        # The curvature of reweighted least squares at a residual of the typical size.
        size = np.full((1, residuals.shape[1]), max(width, self.problem.typical_size(residuals)))
        slope = np.abs(self.problem.loss.subgradient(np.vstack([size, -size]))).max()
        typical = Curvature(np.broadcast_to(self._weights * slope / size, residuals.shape))
        diagonal = self.local.hessian(typical, np.zeros_like(residuals)).diagonal()
        self._metric = np.maximum(self._metric, np.where(diagonal > 0, diagonal, 1e-150))

    def _bend(self, direction: Array, change: Array, weighted: Curvature, factor: Array) -> Array:
        """The second-order correction, which keeps a step on the curved surface of the kinks."""
        if not self.problem.is_affine:
            miss = self.problem.linearize(self.x + direction).residuals - self.local.residuals
            bend: Array = -dpotrs(factor, self.local.pullback(weighted @ (miss - change)))[0]
            if np.isfinite(bend).all():
                return bend
        return np.zeros_like(direction)

    def _search(self, direction: Array, bend: Array, decrement: float, width: float) -> Step:
        """Backtrack along `x + t direction + t² bend`, and adapt the damping to the outcome."""
        problem, x = self.problem, self.x
        losses = problem.loss.smoothed_value(self.local.residuals, width)
        noise = _ROUNDING * float(self._tame_weights @ np.abs(losses) + problem.decay @ x**2)
        noise += (10 * _ROUNDING) ** 2 * float(self._metric @ x**2)  # all that an exact fit leaves
        straight, curved = self._metric @ direction**2, self._metric @ bend**2
        length = float(np.sqrt(straight / curved)) if curved > straight else 1.0
        for _ in range(_MOST_TRIALS):
            trial = x + length * (direction + length * bend)
            local = problem.linearize(trial)
            fall = self._fall(losses, trial, local, width)
            if fall >= _ARMIJO * length * decrement - noise:
                self.x, self.local = trial, local
                break
            length /= 2 if fall > -4 * length * decrement else 4
        else:
            length = 0.0
        if length < 1:
            self._damping /= max(length, 1 / _DAMPING_FACTOR)
        elif fall > decrement / 4 - noise:
            self._damping = max(self._damping / _DAMPING_FACTOR, _LEAST_DAMPING)
        return Step(length, decrement, noise)

    def _fall(self, losses: Array, trial: Array, local: Linearization, width: float) -> float:
        # Subtracting before summing keeps a few huge losses from swamping the rest.
        falls = losses - self.problem.loss.smoothed_value(local.residuals, width)
        if (wild := self._wild).size:
            # Where rounding has blurred a wild residual's change, its linearisation knows better.
            slopes = self.problem.loss.subgradient(self.local.residuals[wild])
            expected = -(slopes * self.local.pushforward(trial - self.x)[wild]).sum(axis=1)
            is_blurred = np.abs(falls[wild] - expected) <= _ROUNDING * np.abs(losses[wild])
            falls[wild[is_blurred]] = expected[is_blurred]
        decay = self.problem.decay @ ((self.x - trial) * (self.x + trial)) / 2
        return float(self.problem.weights @ falls + decay)


def _add_secant(curvature: Curvature, residuals: Array, surprise: Array, width: float) -> Curvature:
    """Add the curvature that takes the slopes back to the multipliers on the way to the kink."""
    along, squares = surprise * residuals, residuals * residuals
    if curvature.vectors is not None:
        along, squares = along.sum(axis=1, keepdims=True), squares.sum(axis=1, keepdims=True)
    diagonal = curvature.diagonal + np.maximum(along, 0) / (squares + width * width)
    return Curvature(diagonal, curvature.vectors, curvature.factors)
