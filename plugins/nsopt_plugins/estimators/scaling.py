"""Centres and scales for the columns of inputs and targets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nsopt.validation import Array, finite_array

MAD_TO_DEVIATION = 1.4826  # for a normal distribution
_FENCE = 6.0  # median deviations, beyond which an input stops adding to its column's scale
_MOST_ROWS = 10_000  # enough to tell a scale


@dataclass(frozen=True)
class Scaling:
    """The map `(values - center) / scale`, column by column."""

    center: Array
    scale: Array

    @classmethod
    def read(cls, fields: dict[str, Any], columns: int) -> Scaling:
        """A checked scaling, from a saved one."""
        scaling = cls(*(finite_array(key, fields[key], (columns,)) for key in ("center", "scale")))
        if scaling.scale.min() <= 0:
            raise ValueError("scale must be positive")
        return scaling

    def apply(self, values: Array) -> Array:
        scaled = values - self.center
        scaled /= self.scale
        return scaled

    def invert(self, scaled: Array) -> Array:
        return scaled * self.scale + self.center


def min_max_scaling(values: Array) -> Scaling:
    """Maps each column onto [-1, 1], as the paper does. One outlier squeezes all the rest."""
    low, high = values.min(axis=0) / 2, values.max(axis=0) / 2
    return Scaling(high + low, np.where(high > low, high - low, 1.0))


def target_scaling(values: Array, weights: Array, centred: bool = True) -> Scaling:
    """The median, and the median deviation from it, which outliers move the least."""
    center, deviations, weights = _deviations(values, weights, centred)
    return Scaling(center, MAD_TO_DEVIATION * _spreads(deviations, weights))


def input_scaling(values: Array, weights: Array, centred: bool = True) -> Scaling:
    """The median, and the root mean square of the deviations from it, each cut off at a fence.

    The median deviation alone would blow up the tail of a skewed column.
    """
    center, deviations, weights = _deviations(values, weights, centred)
    spreads = _spreads(deviations, weights)
    shares = np.minimum(deviations, _FENCE * spreads) / spreads
    sizes = np.sqrt(np.average(shares**2, axis=0, weights=weights))
    return Scaling(center, spreads * np.where(sizes > 0, sizes, 1.0))


def weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _deviations(values: Array, weights: Array, centred: bool) -> tuple[Array, Array, Array]:
    """The columns' centres, and the deviations from them and weights of evenly spaced rows."""
    rows = slice(None, None, 1 + len(values) // _MOST_ROWS)
    values, weights = values[rows], weights[rows]
    center = np.array([weighted_median(column, weights) if centred else 0 for column in values.T])
    return center, np.abs(values - center), weights


def _spreads(deviations: Array, weights: Array) -> Array:
    """Each column's median among the deviations that are not zero, so that ties do no harm."""
    spreads = np.ones(deviations.shape[1])
    for index, column in enumerate(deviations.T):
        differs = column > 0
        if differs.sum() > 1:  # a lone deviation may be anything
            spreads[index] = weighted_median(column[differs], weights[differs])
    return spreads
