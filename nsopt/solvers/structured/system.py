"""The linear system of a Newton step, with Levenberg-Marquardt damping."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from nsopt.curvature import Curvature
from nsopt.residual import Linearization, ResidualProblem
from nsopt.validation import Array

_DAMPING_FACTOR = 4.0
_LEAST_DAMPING = 1e-15
_SKETCH = 10  # rows per variable


class DampedSystem:
    """`Hessian + decay + damping * metric`, as the Cholesky factors of its diagonal blocks.

    Attributes:
        metric: Marquardt's scaling, which makes the steps independent of the variables' units.
        is_sketching: Whether a sample stands in for the rows, as it may far from the minimum.
    """

    def __init__(self, problem: ResidualProblem) -> None:
        self._problem = problem
        self.metric = np.full(problem.dimension, float(problem.is_well_scaled))
        self.damping = 1e-10 if problem.is_affine else 1e-2
        self._curvature: Curvature | None = None
        self._factors: list[Array] = []
        self.is_sketching = (
            problem.is_well_scaled and len(problem.weights) > 3 * _SKETCH * problem.dimension
        )
        self._rng = np.random.default_rng(0)

    def factorize(
        self, x: Array, local: Linearization, curvature: Curvature, multipliers: Array, width: float
    ) -> None:
        """Add as much damping as it takes to have factors."""
        problem = self._problem
        if not (problem.is_well_scaled or (problem.is_affine and self._factors)):
            self._update_metric(local, width)
        if not (problem.is_affine and self._is_unchanged(curvature)):
            hessian = (
                self._sketch(x, curvature)
                if self.is_sketching
                else local.hessian(curvature, multipliers)
            )
            self._blocks = hessian.reshape(-1, *hessian.shape[-2:])
            self._diagonal = self._blocks.diagonal(0, 1, 2).ravel() + problem.decay
        self._curvature = curvature
        while np.isfinite(self.damping):
            diagonals = np.einsum("kii->ki", self._blocks)  # a view
            diagonals.flat = self._diagonal + self.damping * self.metric
            answers = [dpotrf(block.T, clean=False) for block in self._blocks]
            self._factors = [factor for factor, _ in answers]
            if not any(failed for _, failed in answers):
                break
            self.damp_more()

    def solve(self, vector: Array) -> Array:
        parts = zip(self._factors, vector.reshape(len(self._factors), -1), strict=True)
        return np.concatenate([dpotrs(factor, part)[0] for factor, part in parts])

    def damp_more(self, length: float = 0.0) -> None:
        """Answer a step of which only this share could be taken."""
        self.damping /= max(length, 1 / _DAMPING_FACTOR)

    def damp_less(self, is_sure: bool) -> None:
        self.damping = max(self.damping / _DAMPING_FACTOR ** (1 + is_sure), _LEAST_DAMPING)

    def _sketch(self, x: Array, curvature: Curvature) -> Array:
        """The Gauss-Newton matrix from a sample of the rows, with most of those near a kink."""
        sizes, weights = curvature.diagonal.sum(axis=1), self._problem.weights
        shares = (sizes / (sizes.sum() or 1) + weights / weights.sum()) / 2
        chances = np.minimum(_SKETCH * len(x) * shares, 1)
        rows = np.flatnonzero(self._rng.random(len(chances)) < chances)
        sample = self._problem.linearize(x, rows)
        weighted = curvature.of(rows).weighted(1 / chances[rows, None])
        return sample.hessian(weighted, np.zeros_like(sample.residuals))

    def _is_unchanged(self, curvature: Curvature) -> bool:
        """As it is in least squares, and for Huber's loss once the outliers are known."""
        if self._curvature is None or curvature.vectors is not None:
            return False
        last = self._curvature.diagonal
        return bool(np.abs(curvature.diagonal - last).max() <= 1e-9 * last.mean())

    def _update_metric(self, local: Linearization, width: float) -> None:
        problem, residuals = self._problem, local.residuals
        # The curvature of reweighted least squares at a residual of the typical size.
        size = np.full((1, residuals.shape[1]), max(width, problem.typical_size(residuals)))
        slope = np.abs(problem.loss.subgradient(np.vstack([size, -size]))).max()
        diagonal = slope / size[0, 0] * local.squared_columns(problem.weights)
        self.metric = np.maximum(self.metric, np.where(diagonal > 0, diagonal, 1e-150))
