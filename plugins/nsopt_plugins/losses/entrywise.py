"""Losses that treat each output on its own and add the results."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from nsopt.loss import Loss
from nsopt.sets import Box, ConvexSet, Point
from nsopt.validation import Array, check_number


@dataclass(frozen=True)
class Squared(Loss):
    """Half the squared Euclidean norm (q = 2, α = 2), which fits the mean."""

    def value(self, residuals: Array) -> Array:
        return _sum_outputs(residuals * residuals) / 2

    def subgradient(self, residuals: Array) -> Array:
        return residuals.copy()

    def subdifferential(self, residuals: Array, tolerance: float = 0.0) -> ConvexSet:
        return Point(residuals)


@dataclass(frozen=True)
class Huber(Loss):
    """Squared for residuals up to `delta` and linear beyond, in each output."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        check_number("delta", self.delta, 0, np.inf, "()")

    def value(self, residuals: Array) -> Array:
        slopes = self.subgradient(residuals)
        return _sum_outputs(slopes * (residuals - slopes / 2))

    def subgradient(self, residuals: Array) -> Array:
        return np.clip(residuals, -self.delta, self.delta)

    def subdifferential(self, residuals: Array, tolerance: float = 0.0) -> ConvexSet:
        return Point(self.subgradient(residuals))


class _TwoSlopes(Loss):
    """Linear on each side of a kink at 0."""

    @property
    @abstractmethod
    def slopes(self) -> tuple[float, float]:
        """The slope for negative residuals and the slope for positive ones."""

    def value(self, residuals: Array) -> Array:
        left, right = self.slopes
        return _sum_outputs(np.maximum(left * residuals, right * residuals))

    def subgradient(self, residuals: Array) -> Array:
        return np.clip(np.sign(residuals), *self.slopes)

    def subdifferential(self, residuals: Array, tolerance: float = 0.0) -> ConvexSet:
        left, right = self.slopes
        return Box(
            np.where(residuals > tolerance, right, left),
            np.where(residuals < -tolerance, left, right),
        )


@dataclass(frozen=True)
class Absolute(_TwoSlopes):
    """The sum of absolute values (q = 1, α = 1), which fits each output's median."""

    @property
    def slopes(self) -> tuple[float, float]:
        return -1.0, 1.0


@dataclass(frozen=True)
class Quantile(_TwoSlopes):
    """The pinball loss, which fits each output's quantile `tau`."""

    tau: float = 0.5

    def __post_init__(self) -> None:
        check_number("tau", self.tau, 0, 1, "()")

    @property
    def slopes(self) -> tuple[float, float]:
        return -self.tau, 1 - self.tau


def _sum_outputs(terms: Array) -> Array:
    # Several times faster than `sum` along a short last axis.
    total: Array = np.einsum("ij->i", terms)
    return total
