"""Nonlinear constraints as one more component of the objective: an exact penalty.

The penalty is `weight * max(0, excesses / scales)`. Every constraint near that maximum gives a
cut of its own, so the subproblem sees their linearisations, as in sequential quadratic
programming. Any weight above the sum of the multipliers makes the minimisers the constrained ones.
"""

from collections.abc import Iterator

import numpy as np

from nsopt.solver import Evaluation
from nsopt.validation import Array

_MOST_CUTS = 100


class Penalty:
    def __init__(self, start: Evaluation) -> None:
        assert start.normals is not None
        assert start.excesses is not None
        # A flat constraint at the start is measured by how far it is from its limit.
        flat = 1e-2 * np.abs(start.excesses) / (1 + np.linalg.norm(start.x))
        lengths = np.maximum(np.linalg.norm(start.normals, axis=1), flat)
        self._scales: Array = np.where(lengths > 0, lengths, 1.0)
        self.weight = self.first_weight = float(np.linalg.norm(start.subgradient)) or 1.0

    def value(self, point: Evaluation) -> float:
        return float(self._pieces(point).max(initial=0.0))

    def cuts(
        self, point: Evaluation, reach: float
    ) -> Iterator[tuple[float, Array, dict[int, Array]]]:
        """Each piece that a step of length `reach` could make the largest.

        Its value and subgradient come with a payload that combines into the multipliers.
        """
        assert point.normals is not None
        pieces, factors = self._pieces(point), self.weight / self._scales
        rises = reach * factors * np.linalg.norm(point.normals, axis=1)
        near = np.flatnonzero(pieces + rises >= pieces.max(initial=0.0))
        for row in near[np.argsort(-pieces[near])][: min(_MOST_CUTS, 2 * point.x.size + 2)]:
            yield pieces[row], factors[row] * point.normals[row], {row: 1 / self._scales[row]}

    def multipliers(self, payload: dict[int, float]) -> Array:
        multipliers = np.zeros(len(self._scales))
        multipliers[list(payload)] = list(payload.values())
        return self.weight * multipliers

    def _pieces(self, point: Evaluation) -> Array:
        assert point.excesses is not None
        return self.weight * point.excesses / self._scales
