"""The checks of a loss."""

from collections.abc import Iterable

import numpy as np

from nsopt.loss import Loss
from nsopt.registry import make_loss
from nsopt.testing.requirements import (
    call_on_copy,
    pickled_copy,
    require,
    require_array,
    require_derivative,
    require_subdifferential,
    require_subgradient,
)
from nsopt.validation import Array

_SIZES = (1e-3, 0.03, 0.3, 1.0, 3.0, 100.0)


def check_loss(loss: str | Loss, *, outputs: Iterable[int] = (1, 3), seed: int = 0) -> None:
    """Check a loss's shapes, subgradients and pickling, and the optional methods that it has.

    Args:
        loss: A loss, or a registered loss's name.
        outputs: The numbers of outputs to try.
        seed: Seeds the residuals.
    """
    loss, rng = make_loss(loss), np.random.default_rng(seed)
    for count in outputs:
        smooth = np.array(_SIZES)[:, None] * rng.normal(size=(len(_SIZES), count))
        smooth = np.vstack([smooth, -smooth])
        # Zeros and ties are where losses have their kinks.
        kinks = np.array([np.zeros(count), np.eye(count)[0], np.ones(count), -np.ones(count)])
        residuals = np.vstack([smooth, kinks])
        _check_answers(loss, residuals)
        for row in residuals:
            require_subgradient(
                "subgradient()",
                lambda x: (loss.value(x[None])[0], loss.subgradient(x[None])[0]),
                row,
            )
        if loss.has_subdifferential:
            _check_subdifferential(loss, residuals, rng)
        if loss.has_curvature:
            _check_smoothing(loss, smooth, rng)


def _check_answers(loss: Loss, residuals: Array) -> None:
    copy = pickled_copy("The loss", loss)
    for name, shape in ("value", residuals.shape[:1]), ("subgradient", residuals.shape):
        answer = call_on_copy(f"{name}()", getattr(loss, name), residuals)
        require_array(f"For residuals of shape {residuals.shape}, {name}()", answer, shape)
        by_row = np.concatenate([getattr(copy, name)(row[None]) for row in residuals])
        require(
            np.allclose(by_row, answer, rtol=1e-9, atol=1e-12),
            f"{name}() of a row must depend on that row alone: not on other rows, nor on chance.",
        )


def _check_subdifferential(loss: Loss, residuals: Array, rng: np.random.Generator) -> None:
    whole = call_on_copy("subdifferential()", loss.subdifferential, residuals)
    require_subdifferential(whole, loss.subgradient(residuals), "for a matrix of residuals")
    for row in residuals[:, None]:
        found = loss.subdifferential(row)
        for direction in np.kron([[[1]], [[-1]]], rng.normal(size=(2, *row.shape))):
            # The support function is the limit of the slopes at the points around.
            step = 1e-9 * direction
            slopes = [np.vdot(loss.subgradient(row + side * step), direction) for side in (1, -1)]
            support, slack = found.support(direction), 1e-2 * max(1, *np.abs(slopes))
            require(
                abs(support - max(slopes)) <= slack,
                f"subdifferential() is too {'large' if support > max(slopes) else 'small'} at "
                f"{row[0]}. It must be the convex hull of the gradients around that residual.",
            )


def _check_smoothing(loss: Loss, residuals: Array, rng: np.random.Generator) -> None:
    require(
        np.allclose(loss.smoothed_value(residuals, 1e-10), loss.value(residuals), atol=1e-6),
        "smoothed_value() must tend to value() as the width goes to 0.",
    )
    width, direction = 0.1, rng.normal(size=residuals.shape)
    slopes, curvature = loss.derivatives(residuals, width)
    require_array("The first item of derivatives()", slopes, residuals.shape)
    require_derivative(
        "derivatives() must first give the gradient of smoothed_value()",
        lambda x: loss.smoothed_value(x, width),
        residuals,
        direction,
        np.vecdot(slopes, direction),
    )
    # Any positive semidefinite curvature gives descent, so a loss may choose a safer one.
    bends = np.vecdot(curvature @ direction, direction)
    require_array("The curvature of derivatives()", bends, residuals.shape[:1])
    require(bends.min() >= -1e-9, "The curvature of derivatives() must be positive semidefinite.")
