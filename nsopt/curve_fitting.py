"""`minimize_residuals`: curve fitting with any loss, in the manner of scipy's `least_squares`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nsopt.curvature import Curvature
from nsopt.loss import Loss
from nsopt.multistart import solve
from nsopt.residual import ALL_ROWS, Linearization, ResidualProblem, Rows
from nsopt.result import Result
from nsopt.validation import Array, finite_array, real_array, sample_matrix, sample_weights

_STEP = float(np.finfo(float).eps) ** 0.5


def minimize_residuals(
    fun: Callable[..., ArrayLike],
    x0: ArrayLike,
    jac: Callable[..., ArrayLike] | str | None = None,
    *,
    loss: str | Loss = "absolute",
    weights: ArrayLike | None = None,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Result:
    """Minimise `sum_i weights[i] * loss(fun(x)[i])` exactly, kinks and all.

    Args:
        fun: `fun(x, *args, **kwargs)` gives the residuals, model minus data, of shape (samples,)
            or (samples, outputs). It must be smooth in `x`.
        x0: The start, a vector.
        jac: Gives the residuals' derivatives, with one more axis for `x`. The default, also
            called "2-point", is forward differences.
        loss: A registered loss's name, or a loss.
        weights: One per sample.
        options: As for `solve`. With `bounds` or `constraints`, a black-box solver takes over.

    Returns:
        The result of `solve`, with the `residuals` at `x`.
    """
    if not (jac is None or jac == "2-point" or callable(jac)):
        raise ValueError(f'jac must be a function, "2-point" or None, not {jac!r}')
    function = partial(_call, fun, args, kwargs or {})
    jacobian = partial(_call, jac, args, kwargs or {}) if callable(jac) else None
    problem = FunctionResiduals(function, jacobian, x0, loss, weights)
    result = solve(problem, **options)
    result["residuals"] = problem.residuals(result.x).reshape(problem.shape)
    # Runs in other processes count their calls there.
    result["nfev"] = max(problem.calls, result.nfev)
    return result


class FunctionResiduals(ResidualProblem):
    """The residual problem of a user's function."""

    x0: Array

    def __init__(
        self,
        function: Callable[[Array], Array],
        jacobian: Callable[[Array], Array] | None,
        x0: ArrayLike,
        loss: str | Loss,
        weights: ArrayLike | None,
    ) -> None:
        self.x0 = np.atleast_1d(finite_array("x0", x0))
        if self.x0.ndim != 1:
            raise ValueError(f"x0 must be a vector, not of shape {self.x0.shape}")
        self._function, self._jacobian = function, jacobian
        first = np.atleast_1d(function(self.x0))
        residuals = sample_matrix("The residuals at x0", first)
        self.shape, self.calls = first.shape, 1
        super().__init__(loss, sample_weights(weights, len(first)), np.zeros(len(self.x0)))
        # The solver and the driver ask for the same point in turn, and share one evaluation.
        self._last = _Evaluated(self, self.x0, residuals, ALL_ROWS)

    def linearize(self, x: Array, rows: Rows = ALL_ROWS) -> Linearization:
        last = self._last
        if not np.array_equal(x, last.x):
            self._last = last = _Evaluated(self, x.copy(), self._evaluate(x), ALL_ROWS)
        return last if rows is ALL_ROWS else _Evaluated(self, last.x, last.residuals, rows)

    def jacobian(self, x: Array, residuals: Array) -> Array:
        """Of shape (samples, outputs, variables)."""
        shape = (*residuals.shape, self.dimension)
        if not np.isfinite(residuals).all():
            return np.full(shape, np.nan)
        if self._jacobian is None:
            return self._differences(x, residuals)
        given, wanted = self._jacobian(x), (*self.shape, self.dimension)
        if given.squeeze().shape != tuple(length for length in wanted if length > 1):
            raise ValueError(f"jac must return shape {wanted}, not {given.shape}")
        return given.reshape(shape)

    def _evaluate(self, x: Array) -> Array:
        self.calls += 1
        residuals = np.atleast_1d(self._function(x))
        if residuals.shape != self.shape:
            raise ValueError(f"fun returned shape {self.shape} at x0, but now {residuals.shape}")
        return residuals.reshape(len(residuals), -1)

    def _differences(self, x: Array, residuals: Array) -> Array:
        """Forward differences with steps relative to `x`, which may be in any units."""
        usual = _STEP * np.maximum(np.abs(x), 1)
        steps = np.where(x == 0, usual, _STEP * np.abs(x))
        slopes = self._slopes(x, residuals, steps)
        # A variable that is small only by chance moves the residuals by less than their rounding.
        moves = steps * np.array(
            [self.typical_size(column) for column in np.moveaxis(slopes, -1, 0)]
        )
        clear = max(moves.max(), _STEP * self.typical_size(residuals)) or np.inf
        for index in np.flatnonzero((moves < 1e-2 * clear) & (steps < usual)):
            wanted = steps[index] * clear / moves[index] if moves[index] else np.inf
            steps[index] = min(wanted, usual[index])
            slopes[..., index] = self._slope(x, residuals, int(index), steps[index])
        # A wild residual's rounding calls for longer steps as well.
        excess = np.abs(residuals) * _STEP / clear
        if excess.max() > 1e3:
            longer = self._slopes(x, residuals, steps * min(np.sqrt(excess.max()), 1e6))
            slopes[excess > 1e3] = longer[excess > 1e3]
        return slopes

    def _slopes(self, x: Array, residuals: Array, steps: Array) -> Array:
        return np.stack([self._slope(x, residuals, *pair) for pair in enumerate(steps)], axis=-1)

    def _slope(self, x: Array, residuals: Array, index: int, step: float) -> Array:
        moved = x.copy()
        moved[index] += np.copysign(step, x[index])
        slope: Array = (self._evaluate(moved) - residuals) / (moved[index] - x[index])
        return slope


class _Evaluated(Linearization):
    """Residuals whose dense Jacobian is computed when it is first needed."""

    def __init__(self, problem: FunctionResiduals, x: Array, residuals: Array, rows: Rows) -> None:
        self.x, self.residuals = x, residuals[rows]
        self._problem, self._all_residuals, self._rows = problem, residuals, rows

    @cached_property
    def jacobian(self) -> Array:
        return self._problem.jacobian(self.x, self._all_residuals)[self._rows]

    def pushforward(self, direction: Array) -> Array:
        return np.tensordot(self.jacobian, direction, 1)

    def pullback(self, multipliers: Array) -> Array:
        return np.tensordot(multipliers, self.jacobian, 2)

    def hessian(self, curvature: Curvature, multipliers: Array) -> Array:
        products = np.stack([curvature @ column for column in np.moveaxis(self.jacobian, -1, 0)])
        return np.tensordot(products, self.jacobian, 2)


def _call(
    function: Callable[..., ArrayLike], args: tuple[Any, ...], kwargs: Mapping[str, Any], x: Array
) -> Array:
    name = getattr(function, "__name__", "the function")
    return real_array(f"What {name} returns", function(x.copy(), *args, **kwargs))
