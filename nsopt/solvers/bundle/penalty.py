"""Nonlinear constraints as the last component of the objective: an exact penalty.

The penalty is `weight * max(0, excesses / scales)`. Every constraint near that maximum gives a
cut of its own, so the subproblem sees their linearisations, as in sequential quadratic
programming. Any weight above the sum of the multipliers makes the minimisers the constrained
ones, but a far higher one turns a curved constraint into a narrow valley. So it is steered both
ways.
"""

import numpy as np

from nsopt.constraints import Constraints
from nsopt.solver import Answer, Evaluation
from nsopt.solvers.bundle.cuts import Bundle
from nsopt.validation import Array

_MOST_CUTS = 200  # from one point
_HOPELESS = 1e12  # times the first weight


class Penalty:
    """A cut's payload holds its constraint's share, so the aggregate's holds the multipliers."""

    def __init__(self, start: Evaluation, bundle: Bundle, constraints: Constraints) -> None:
        assert start.normals is not None
        assert start.excesses is not None
        # A constraint that is flat at the start is measured by how far it is from its limit.
        flat = np.abs(start.excesses) / (1 + np.linalg.norm(start.x))
        lengths = np.maximum(np.linalg.norm(start.normals, axis=1), flat)
        self._scales: Array = np.where(lengths > 0, lengths, 1.0)
        self._weight = float(np.linalg.norm(start.subgradient)) or 1.0
        self._least, self._most = self._weight / _HOPELESS, self._weight * _HOPELESS
        self._constraints = constraints
        self._equalities = np.flatnonzero(
            np.concatenate([each.equalities for each in constraints.nonlinear])
        )
        self._bundle, self._component = bundle, bundle.count - 1
        bundle.add_exact(0 * start.x, self._component, self.value(start), {})

    @staticmethod
    def room(start: Evaluation) -> int:
        """How many more cuts a bundle should hold for the constraints' sake."""
        return 0 if start.excesses is None else 3 * min(start.excesses.size, _MOST_CUTS)

    def value(self, point: Evaluation) -> float:
        return float(self._pieces(point).max(initial=0.0))

    def is_out_of_scale(self, point: Evaluation) -> bool:
        """Whether the most violated constraint's slope is far from the one at the start."""
        assert point.normals is not None
        if not point.violation:
            return False
        worst = self._pieces(point).argmax()
        return not 1e-3 < np.linalg.norm(point.normals[worst]) / self._scales[worst] < 1e3

    def cuts(self, point: Evaluation, reach: float) -> list[Answer]:
        """The pieces that a step of length `reach` could make the largest."""
        assert point.normals is not None
        pieces, factors = self._pieces(point), self._weight / self._scales
        rises = reach * factors * np.linalg.norm(point.normals, axis=1)
        near = np.flatnonzero(pieces + rises >= pieces.max(initial=0.0))
        rows = near[np.argsort(-pieces[near])][: min(_MOST_CUTS, 2 * point.x.size + 2)]
        return [
            Answer(
                float(pieces[row]), factors[row] * point.normals[row], {row: 1 / self._scales[row]}
            )
            for row in rows
        ]

    def doubt_false_cuts(self, centre: Evaluation) -> None:
        """Lower each cut that lies above its own constraint, which the maximum may hide."""
        assert centre.excesses is not None
        bundle, level = self._bundle, self.value(centre)
        for row in np.flatnonzero(bundle.components == self._component)[1:]:
            shares = bundle.payloads[row]
            own = self._weight * sum(share * centre.excesses[at] for at, share in shares.items())
            bundle.doubt(row, level - own + abs(level - own - bundle.errors[row]))

    def multipliers(self) -> Array:
        shares = self._bundle.payload(self._component)
        multipliers = np.zeros(len(self._scales))
        multipliers[list(shares)] = list(shares.values())
        return self._weight * multipliers

    def correction(self, centre: Evaluation, trial: Evaluation, wanted: float) -> Array | None:
        """The move back to the equalities, for a trial that their curvature alone has spoilt.

        Cuts cannot mend that, since those of one side of a curved equality are false.
        """
        rows, fall = self._equalities, centre.value + self.value(centre) - trial.value
        if not rows.size or fall <= wanted or trial.excesses is None or trial.normals is None:
            return None
        pieces = self._pieces(trial)
        if 2 * np.abs(pieces[rows]).max() <= max(pieces.max(), wanted):
            return None
        move = np.asarray(np.linalg.lstsq(trial.normals[rows], -trial.excesses[rows])[0], float)
        return move if np.linalg.norm(move) < np.linalg.norm(trial.x - centre.x) else None

    def gain(self, direction: Array, localities: Array) -> float:
        """How far the penalty's model falls along `direction`."""
        rows = self._bundle.components == self._component
        return -float((self._bundle.subgradients @ direction - localities)[rows].max())

    def steer(self, gain: float, decrease: float, may_lower: bool) -> bool:
        """Double or halve the weight if the last subproblem calls for it, and say if it did."""
        bundle = self._bundle
        weights = bundle.weights[bundle.components == self._component]
        used = 1 - weights[0]
        if self._equalities.size:
            # The two sides of an equality cancel, and only what is left holds the objective back.
            net = self._constraints.net_multipliers(self.multipliers() * self._scales)
            used = sum(np.abs(each).sum() for each in net) / self._weight
        if used > 0.8 and gain < decrease / 2 and self._weight < self._most:
            self._multiply(2)
        elif may_lower and used < 0.1 and weights[0] < 0.5 and self._weight > self._least:
            self._multiply(0.5)
        else:
            return False
        return True

    def outweigh(self, ratio: float) -> bool:
        """Raise the weight above a fall in value that was `ratio` times the penalty's rise."""
        if is_hopeful := self._weight < self._most:
            self._multiply(2 * min(ratio, 1e3))
        return is_hopeful

    def escalate(self) -> bool:
        """The minimum is infeasible: raise the weight for good, unless that is hopeless."""
        self._multiply(10)
        self._least = self._weight
        return self._weight < self._most

    def _multiply(self, factor: float) -> None:
        self._weight *= factor
        self._bundle.multiply(self._component, factor)

    def _pieces(self, point: Evaluation) -> Array:
        assert point.excesses is not None
        return self._weight * point.excesses / self._scales
