"""`minimize_residuals`: curve fitting with any loss, in the manner of scipy's `least_squares`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nsopt.curvature import Curvature, gram
from nsopt.differences import Differences, are_nearly_dependent
from nsopt.labels import check_same_rows
from nsopt.loss import Loss
from nsopt.multistart import solve
from nsopt.residual import ALL_ROWS, Linearization, ResidualProblem, Rows, Substitution
from nsopt.result import Result, Status
from nsopt.validation import (
    Array,
    finite_array,
    precision_of,
    real_array,
    sample_matrix,
    sample_weights,
)

_DEPENDENT = 1e-3  # a singular value of the Jacobian, whose columns have length 1
_FLAT = 1e3  # one that rounding could make, in units of the precision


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
    if result.status in (Status.CONVERGED, Status.STALLED) and problem.has_wrong_jacobian(result.x):
        message = "jac contradicts the differences of fun. Mend it, or leave it out."
        result.update(success=False, status=Status.INCONSISTENT, message=message)
    result["residuals"] = problem.residuals(result.x).reshape(problem.shape)
    # Runs in other processes count their calls there.
    result["nfev"] = max(problem.calls, result.nfev)
    return result


class FunctionResiduals(ResidualProblem):
    """The residual problem of a user's function."""

    x0: Array

    def __init__(
        self,
        function: Callable[[Array], ArrayLike],
        jacobian: Callable[[Array], ArrayLike] | None,
        x0: ArrayLike,
        loss: str | Loss,
        weights: ArrayLike | None,
    ) -> None:
        self.x0 = np.atleast_1d(finite_array("x0", x0))
        if self.x0.ndim != 1:
            raise ValueError(f"x0 must be a vector, not of shape {self.x0.shape}")
        self._function, self._jacobian = function, jacobian
        answer = function(self.x0.copy())
        check_same_rows(residuals=answer, weights=weights)
        first = np.atleast_1d(real_array("What fun returns", answer))
        self._precision = precision_of(answer)
        self.jacobian_error = 30 * self._precision ** (1 if jacobian else 1 / 2) + 1e-9
        residuals = sample_matrix("The residuals at x0", first)
        self.shape, self.calls = first.shape, 1
        super().__init__(loss, sample_weights(weights, len(first)), np.zeros(len(self.x0)))
        # The solver and the driver ask for the same point in turn, and share one evaluation.
        self._last = _Evaluated(self, self.x0, residuals)

    def linearize(self, x: Array, rows: Rows = ALL_ROWS) -> _Evaluated:
        last = self._last
        if not np.array_equal(x, last.x):
            self._last = last = _Evaluated(self, x.copy(), self._evaluate(x))
        return last if rows is ALL_ROWS else last.restricted(rows)

    def jacobian(self, x: Array, residuals: Array) -> Array:
        """Of shape (variables, samples, outputs)."""
        if not np.isfinite(residuals).all():
            return np.full((self.dimension, *residuals.shape), np.nan)
        if self._jacobian is None:
            return self._differences(x, residuals).jacobian()
        given = real_array("What jac returns", self._jacobian(x.copy()))
        wanted = (*self.shape, self.dimension)
        if given.squeeze().shape != tuple(length for length in wanted if length > 1):
            raise ValueError(f"jac must return shape {wanted}, not {given.shape}")
        return given.reshape(-1, self.dimension).T.reshape(-1, *residuals.shape)

    def decorrelated(self, x: Array) -> Substitution | None:
        slopes = self.linearize(x).jacobian * np.sqrt(self.weights)[:, None]
        if not (are_nearly_dependent(slopes, _DEPENDENT) and np.isfinite(slopes).all()):
            return None
        matrix = slopes.reshape(len(x), -1)
        lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
        lengths[lengths == 0] = 1
        axes, sizes, _ = np.linalg.svd(matrix / lengths, full_matrices=False)
        # Along the other axes, the slopes are only the Jacobian's own error.
        is_real = sizes > _FLAT * self._precision
        axes, sizes = axes[:, is_real], sizes[is_real]
        basis, point = axes / lengths / sizes, sizes * (x @ (lengths * axes))

        def restore(z: Array) -> Array:
            moved: Array = x + basis @ (z - point)
            return moved

        problem = FunctionResiduals(
            lambda z: self.linearize(restore(z)).residuals,
            lambda z: np.tensordot(self.linearize(restore(z)).jacobian, basis, (0, 0)),
            point,
            self.loss,
            self.weights,
        )
        return Substitution(problem, point, restore)

    def has_wrong_jacobian(self, x: Array) -> bool:
        """Whether the given one is wrong at `x`, where it would pass a wrong certificate."""
        if self._jacobian is None:
            return False
        local = self.linearize(x)
        return self._differences(x, local.residuals).contradict(local.jacobian)

    def _differences(self, x: Array, residuals: Array) -> Differences:
        return Differences(
            self._evaluate, x, residuals, self._precision, self.typical_size(residuals)
        )

    def _evaluate(self, x: Array) -> Array:
        self.calls += 1
        residuals = np.atleast_1d(real_array("What fun returns", self._function(x.copy())))
        if residuals.shape != self.shape:
            raise ValueError(f"fun returned shape {self.shape} at x0, but now {residuals.shape}")
        return residuals.reshape(len(residuals), -1)


class _Evaluated(Linearization):
    """Residuals whose dense Jacobian is computed when it is first needed."""

    def __init__(self, problem: FunctionResiduals, x: Array, residuals: Array) -> None:
        self._problem, self.x, self.residuals = problem, x, residuals

    @cached_property
    def jacobian(self) -> Array:
        return self._problem.jacobian(self.x, self.residuals)

    def restricted(self, rows: Rows) -> _Evaluated:
        part = _Evaluated(self._problem, self.x, self.residuals[rows])
        part.jacobian = self.jacobian[:, rows]
        return part

    def pushforward(self, direction: Array) -> Array:
        return (direction @ self._matrix).reshape(self.residuals.shape)

    def pullback(self, multipliers: Array) -> Array:
        return self._matrix @ multipliers.ravel()

    def hessian(self, curvature: Curvature, multipliers: Array) -> Array:
        total = gram(self._matrix, curvature.diagonal.ravel())
        if curvature.vectors is not None and curvature.factors is not None:
            total += gram(np.vecdot(self.jacobian, curvature.vectors), curvature.factors[:, 0])
        return total

    def squared_columns(self, weights: Array) -> Array:
        squares: Array = np.einsum("jik,jik,i->j", self.jacobian, self.jacobian, weights)
        return squares

    @cached_property
    def _matrix(self) -> Array:
        return self.jacobian.reshape(len(self.x), -1)


def _call(
    function: Callable[..., ArrayLike], args: tuple[Any, ...], kwargs: Mapping[str, Any], x: Array
) -> ArrayLike:
    return function(x, *args, **kwargs)
