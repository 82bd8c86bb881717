"""The exact certificate of a residual problem: is 0 near enough to the subdifferential?"""

import numpy as np
from scipy.linalg.lapack import dposv

from nsopt.curvature import Curvature
from nsopt.residual import Linearization, ResidualProblem
from nsopt.result import Certificate
from nsopt.validation import Array

_FLATTEST = 1e-11  # a squared singular value below this share counts as 0
_MOST_VARIABLES = 2000  # for which a matrix is affordable


def certify(problem: ResidualProblem, x: Array, start: Array, tol: float) -> Certificate:
    # Near a minimum the value's error is about the square of the distance.
    relative = float(np.sqrt(tol))
    local = problem.linearize(x)
    # The outputs set the scale where the fit is exact and the residuals leave none.
    outputs = problem.output_size(local, x, start)
    typical = problem.typical_size(local.residuals)
    locality = 1e-2 * relative * (typical + 1e-5 * outputs)
    element = problem.subdifferential(x, locality).min_norm_element()
    distance = float(np.linalg.norm(element))

    least = 1e-4 * outputs or 1e-100
    off_kinks = np.copysign(np.maximum(np.abs(local.residuals), least), local.residuals)
    pulls = problem.loss.subgradient(off_kinks)
    slopes = relative * _unbalanced_slopes(problem.weights, local, pulls)
    tolerance = float(np.linalg.norm(slopes))
    if not problem.is_well_scaled:
        # A variable in small units must not hide behind the others, nor a flat direction.
        excess = float((np.abs(element[slopes > 0]) / (10 * slopes[slopes > 0])).max(initial=0))
        is_in_doubt = problem.jacobian_error / (10 * relative) < excess <= 1
        if is_in_doubt and problem.dimension <= _MOST_VARIABLES:
            imbalance = _imbalance(problem, local, element, pulls, max(typical, least))
            excess = max(excess, imbalance / (relative / 3))
        # Where the fit is exact, only the weight decay is left to lower.
        shrinkage, pull = problem.decay * x, problem.weights @ np.abs(pulls).max(axis=1)
        if typical <= locality and shrinkage @ x > tol * outputs * pull:
            excess = max(excess, distance / (10 * relative * float(np.linalg.norm(shrinkage))))
        if excess > 1:
            tolerance = min(tolerance, distance / excess)
    return Certificate(distance, locality, error=distance, tolerance=tolerance, exact=True)


def _unbalanced_slopes(weights: Array, local: Linearization, pulls: Array) -> Array:
    """About how steep each variable would be if no residuals' pulls cancelled.

    Pulls in random directions add up to the root of what aligned ones would.
    """
    factors = np.random.default_rng(0).uniform(-1, 1, (3, *pulls.shape))
    sums = np.abs([local.pullback(factor * weights[:, None] * pulls) for factor in factors])
    slopes: Array = np.sqrt(np.count_nonzero(weights)) * sums.max(axis=0)
    return slopes


def _imbalance(
    problem: ResidualProblem, local: Linearization, element: Array, pulls: Array, size: float
) -> float:
    """The least share of the pulls that makes up `element`. No change of variables alters it.

    The weight decay counts as it would beside least squares on residuals of this `size`.
    """
    weights = np.broadcast_to(problem.weights[:, None], pulls.shape)
    total = float((weights * pulls**2).sum())
    hessian = local.hessian(Curvature(weights), np.zeros_like(pulls))
    blocks = hessian.reshape(-1, *hessian.shape[-2:])
    diagonals = np.einsum("kii->ki", blocks)  # a view
    diagonals *= 1 + _FLATTEST
    decay = size * np.sqrt(weights.sum() / total) * problem.decay
    diagonals += decay.reshape(diagonals.shape) + 1e-300
    parts = zip(blocks, element.reshape(diagonals.shape), strict=True)
    return float(np.sqrt(sum(part @ dposv(block.T, part)[1] for block, part in parts) / total))
