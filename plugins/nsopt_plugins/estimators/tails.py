"""How a network's far inputs are drawn in, so that none levers the fit and none is lost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nsopt.validation import Array, finite_array

_KNEE = 4.0  # beyond it, a scaled input grows logarithmically
_CEILING = 8.0  # the training rows' inputs end up within it
_WIDEST_GAP = 1.0  # that is kept between two values of a tail that must be shortened
_ROOM = 1.0  # for new inputs beyond those of the training rows


@dataclass(frozen=True)
class Tails:
    """For each column, the knots of a rising broken line that is applied to the logarithm.

    A column's knots are two rows: where they lie, and what they are mapped to.
    """

    knots: list[Array]

    @classmethod
    def fit(cls, scaled: Array) -> Tails:
        """Keep all values of a column apart, however far out some of them lie."""
        sides = ((-_knots(-column)[:, ::-1], _knots(column)) for column in scaled.T)
        return cls([np.hstack(pair) for pair in sides])

    @classmethod
    def read(cls, saved: list[Any], columns: int) -> Tails:
        """Checked tails, from saved ones."""
        if len(saved) != columns:
            raise ValueError(f"tails must have {columns} entries")
        tails = cls([finite_array("tails", each, (2, len(each[0]))) for each in saved])
        if any((np.diff(each) < 0).any() for each in tails.knots):
            raise ValueError("tails must rise")
        return tails

    def draw_in(self, scaled: Array) -> None:
        beyond = np.abs(scaled) > _KNEE
        for index in np.flatnonzero(beyond.any(axis=0)) if beyond.any() else ():
            rows, (places, heights) = beyond[:, index], self.knots[index]
            scaled[rows, index] = np.interp(_logarithm(scaled[rows, index]), places, heights)


def _logarithm(values: Array) -> Array:
    sizes = np.minimum(np.abs(values), np.finfo(float).max)  # scaling may have overflowed
    drawn_in: Array = np.copysign(_KNEE * (1 + np.log(sizes / _KNEE)), values)
    return drawn_in


def _knots(column: Array) -> Array:
    """Those of the upper tail. One that passes the ceiling has its gaps closed, and is shrunk."""
    places = np.append(_KNEE, _logarithm(np.unique(column[column > _KNEE])))
    if places[-1] <= _CEILING:
        return np.array([[_KNEE, max(_CEILING, places[-1] + _ROOM)]] * 2)
    is_gap = np.diff(places) > _WIDEST_GAP
    rises = np.append(0, np.minimum(np.diff(places), _WIDEST_GAP).cumsum())
    heights = _KNEE + rises * min((_CEILING - _KNEE) / rises[-1], 1)
    is_knot = np.append(True, is_gap) | np.append(is_gap, True)
    knots = np.array([places, heights])[:, is_knot]
    return np.hstack([knots, knots[:, -1:] + _ROOM])
