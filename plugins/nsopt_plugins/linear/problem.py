"""The linear regression problem and its derivatives."""

import numpy as np
from numpy.typing import ArrayLike

from nsopt.curvature import Curvature
from nsopt.loss import Loss
from nsopt.regression import RegressionProblem, extended_columns
from nsopt.residual import ALL_ROWS, Linearization, Rows
from nsopt.solver import Solver
from nsopt.validation import Array, check_number

_BATCH = 2048  # samples, few enough to stay in the cache


class LinearProblem(RegressionProblem):
    """Linear regression: the mean of `loss(b + W x_i - y_i)`, plus `beta/2 ‖W‖²`.

    The variables are the rows of `[b W]`, one per output, or of `W` if there is no `intercept`.
    """

    is_affine = True

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        loss: str | Loss = "absolute",
        beta: float = 0.0,
        intercept: bool = True,
        weights: ArrayLike | None = None,
    ) -> None:
        check_number("beta", beta, 0, np.inf)
        self.read_data(X, y, weights)
        self.beta, self.intercept = beta, intercept
        self._design = self._design_of(self.inputs)
        decay = np.full((self.targets.shape[1], len(self._design)), float(beta))
        if intercept:
            decay[:, 0] = 0
        super().__init__(loss, self.weights, decay.ravel())
        self.x0 = np.zeros(self.dimension)

    def linearize(self, x: Array, rows: Rows = ALL_ROWS) -> Linearization:
        return _LinearMap(self._design[:, rows], x, self.targets[rows])

    def default_solver(self) -> str | Solver:
        from nsopt_plugins.linear.screening import Screening, suits_screening  # imports this module

        usual = super().default_solver()
        return Screening() if usual == "newton" and suits_screening(self) else usual

    def outputs(self, x: Array, inputs: Array) -> Array:
        return _apply(x, self._design_of(inputs))

    def _design_of(self, inputs: Array) -> Array:
        return extended_columns(inputs)[0 if self.intercept else 1 :]


class _LinearMap(Linearization):
    def __init__(self, design: Array, x: Array, targets: Array) -> None:
        self.design = design
        self.residuals = _apply(x, design) - targets

    def pushforward(self, direction: Array) -> Array:
        return _apply(direction, self.design)

    def pullback(self, multipliers: Array) -> Array:
        return (multipliers.T @ self.design.T).ravel()

    def hessian(self, curvature: Curvature, multipliers: Array) -> Array:
        size, samples = self.design.shape
        outputs = multipliers.shape[1]
        blocks = np.zeros((outputs, size, outputs, size))
        for first in range(0, samples, _BATCH):
            rows = slice(first, first + _BATCH)
            design = self.design[:, rows]
            for output, diagonal in enumerate(curvature.diagonal[rows].T):
                blocks[output, :, output] += (diagonal * design) @ design.T
            if curvature.vectors is not None and curvature.factors is not None:
                along = (curvature.vectors[rows].T[:, None] * design).reshape(outputs * size, -1)
                blocks += ((curvature.factors[rows].T * along) @ along.T).reshape(blocks.shape)
        return blocks.reshape(outputs * size, -1)


def _apply(x: Array, design: Array) -> Array:
    return (x.reshape(-1, len(design)) @ design).T
