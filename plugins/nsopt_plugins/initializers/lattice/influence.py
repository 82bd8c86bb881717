"""Turns any loss into least squares on cleaned targets: Huber's modified residuals.

A cleaned target is the prediction minus the pull that the loss gives its residual. Under the
squared loss that is the target itself. Under a robust loss an outlier hardly pulls, so it is
replaced by about the prediction and cannot choose a unit.
"""

from typing import NamedTuple

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.initializers.lattice.samples import Samples

#: Up to this many median residuals, the loss is smoothed into a parabola.
NARROW, WIDE = 2.0, 4.0
#: Where residuals are large all round, this many times their size takes the median's place.
LEEWAY = 4.0


class _Profile(NamedTuple):
    """A loss along one output: the share of each residual in `grid` that counts as its pull."""

    grid: Array
    shares: Array
    typical: float
    stiffness: float


class Influence:
    """How hard the loss pulls on residuals of the sizes that some predictions leave.

    Attributes:
        stiffness: The curvature of the parabola that stands in for the loss near zero.
        is_quadratic: Whether cleaning leaves every target as it is.
    """

    def __init__(self, samples: Samples, predictions: Array, width: float = WIDE) -> None:
        self._targets = samples.targets
        residuals = predictions - samples.targets
        self._profiles = [_profile(samples, residuals, j, width) for j in range(residuals.shape[1])]
        self.stiffness = float(np.median([each.stiffness for each in self._profiles]))
        self.is_quadratic = all(np.allclose(each.shares, 1) for each in self._profiles)
        self._leeway = np.ones(residuals.shape)
        if not self.is_quadratic:
            # A residual that its neighbours share is a feature that the network lacks as yet.
            typical = [each.typical for each in self._profiles]
            self._leeway = np.maximum(1, LEEWAY * samples.local_sizes(residuals) / typical)

    def clean(self, predictions: Array) -> Array:
        """The targets for the next least-squares fit."""
        if self.is_quadratic:
            return self._targets
        residuals = (predictions - self._targets) / self._leeway
        pulls = [
            np.interp(column, profile.grid, profile.grid * profile.shares)
            for column, profile in zip(residuals.T, self._profiles, strict=True)
        ]
        cleaned: Array = predictions - self._leeway * np.column_stack(pulls)
        return cleaned


def _profile(samples: Samples, residuals: Array, output: int, width: float) -> _Profile:
    sizes = np.abs(residuals[:, output])
    if not sizes.any():
        return _Profile(np.array([-1.0, 1.0]), np.ones(2), 1.0, np.inf)
    typical = float(samples.quantile(sizes, 0.5, among=sizes > 0))
    doublings = 2 + int(np.log2(sizes.max()) - np.log2(typical))
    sides = np.ldexp([[-width * typical], [width * typical]], np.arange(doublings))
    probes = np.zeros((sides.size, residuals.shape[1]))
    probes[:, output] = sides.ravel()
    with np.errstate(all="ignore"):
        secants = samples.loss.subgradient(probes)[:, output].reshape(sides.shape) / sides
        stiffness = float(secants[:, 0].max())
        # A loss that grows faster than a parabola, or is flat here, counts as a parabola.
        shares = np.fmin(secants / stiffness, 1).clip(0)
        # Where the loss discounts a far residual, do so twice: its pull then falls to zero.
        shares[:, 1:] *= np.fmin(shares[:, 1:] / shares[:, 1:2], 1)
    grid = np.concatenate([sides[0, ::-1], [0], sides[1]])
    shares = np.concatenate([shares[0, ::-1], [1], shares[1]])
    return _Profile(grid, shares, typical, stiffness if stiffness > 0 else np.inf)
