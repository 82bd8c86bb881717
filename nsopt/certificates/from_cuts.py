"""The certificate of a black-box run: do its cuts leave room for a lower feasible point?

If a convex combination of cuts and constraints has a slope of 0 and an error of e, then no
feasible point of a convex problem is lower by more than e. That holds in any variables, and owes
nothing to the solver that found the cuts.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from nsopt.certificates.conic_bound import conic_bound
from nsopt.certificates.history import MOST_SURROUNDED, History
from nsopt.certificates.inequalities import function_cuts
from nsopt.certificates.level_set import LevelSet
from nsopt.certificates.limits import Limits
from nsopt.payload import combine
from nsopt.result import Certificate
from nsopt.solver import Task
from nsopt.validation import Array

#: Up to this many variables, only a proof will do. It takes about a call for each, so a short run
#: is held to it only if they are very few.
FEW_VARIABLES, _VERY_FEW = 100, 20
_SHORT_RUN = 2  # cuts for each variable
_MOST_ROUNDS = 12  # of adding constraints
#: An estimate covers the steps over which typical slopes would change the value by this share
#: of its size, and those of this share of the way that the run has come.
_REACH_IN_VALUE, _REACH_IN_DISTANCE = 0.1, 0.01
_FALLING, _NEARLY_FLAT = 0.7, 1e-13
_TILTS = 8  # patterns of signs. Each misses a valley between two variables one time in two.


class Verdict:
    """On the best point of a history.

    Attributes:
        certificate: It holds if no feasible point is lower by more than the tolerance.
        step: Where the cuts allow a point to be that much lower, if they do.
    """

    def __init__(self, history: History, task: Task, tolerance: float, value_scale: float) -> None:
        best, constraints = history.best, task.constraints
        conic = constraints.conic if constraints else None
        cuts = function_cuts(history)
        self._limits = Limits(
            history, constraints.region if constraints and not conic else None, tolerance
        )
        self._spans, self._value_scale = (best.x, best.x - history.points[0].x), value_scale
        for _ in range(_MOST_ROUNDS):
            level = LevelSet(cuts, self._limits.rows, self._limits.free, tolerance, value_scale)
            if constraints and conic:
                length = max(map(float, map(np.linalg.norm, self._spans))) or 1.0
                found = conic_bound(level, constraints, best.x, length, task.deadline)
            else:
                found = level.nearest()
            self.level_set, (self.aggregate, self.step) = level, found
            is_late = time.monotonic() > task.deadline
            if is_late or not self._limits.extend(self.aggregate.subgradient, self.step):
                break
        history.keep([cuts.origins[row] for row in np.flatnonzero(self.aggregate.weights)])
        is_proof = self.aggregate.is_flat and self._survives_tilting()
        self.certificate = self._certificate(0.0 if is_proof or conic else np.inf, not is_proof)

    def estimate(self, earlier: float) -> float:
        """With many variables, settle for a slope that gains nothing within the run's reach.

        It must still be falling, since one that stays is a long valley's. So pass the slope that
        the last call returned: the first that was slight enough, or else 0.
        """
        level = self.level_set
        is_short_run = len(level.cuts) <= _SHORT_RUN * len(level.free)
        if (
            len(level.free) <= (_VERY_FEW if is_short_run else FEW_VARIABLES)
            or self.certificate.error < np.inf
        ):
            return 0.0
        if level.whitening:
            self.aggregate = level.flattest()
        way = max(map(level.length, self._spans))
        reach = max(_REACH_IN_VALUE * self._value_scale, _REACH_IN_DISTANCE * way)
        slope, blur = self.aggregate.slope, 0.0
        if level.cuts.blurs is not None:
            blur = level.relative(self.aggregate.weights @ level.cuts.blurs)
        certificate = self._certificate((slope + blur) * reach, is_estimate=True)
        if slope <= max(_FALLING * earlier, _NEARLY_FLAT, blur):
            self.certificate = certificate
        return (earlier or slope) if certificate.holds else 0.0

    def basis(self) -> Array:
        """The whitened variables' steps in x, as columns, or one row of scales for a diagonal."""
        level, size = self.level_set, len(self._spans[0])
        free, lengths = level.free, 1 / level.scales
        diagonal = np.full(size, np.median(lengths) if len(free) else 1.0)
        diagonal[free] = lengths
        if not level.whitening or size > MOST_SURROUNDED:
            return diagonal[None]
        basis, turned = np.diag(diagonal), level.whitening.square_basis()
        basis[np.ix_(free, free)] = lengths[:, None] * turned[: len(free), : len(free)]
        return basis

    def payloads(self) -> list[Any]:
        """Each term's, combined with the aggregate's weights."""
        cuts, weights = self.level_set.cuts, self.aggregate.weights
        rows = [np.flatnonzero((cuts.terms == term) & (weights > 0)) for term in range(cuts.count)]
        return [
            combine(weights[own], [cuts.origins[row].parts[term].payload for row in own])
            for term, own in enumerate(rows)
        ]

    def _certificate(self, doubt: float, is_estimate: bool) -> Certificate:
        """`doubt` is how much the aggregate's slope may add to its error."""
        aggregate, level = self.aggregate, self.level_set
        slope, gain = self._limits.pushed_back(aggregate.subgradient, level.free)
        error = aggregate.error + gain + doubt
        norm = float(np.linalg.norm(slope))
        return Certificate(norm, aggregate.error, error, level.depth, estimated=is_estimate)

    def _survives_tilting(self) -> bool:
        """Slopes that are mostly error cancel by chance, and no longer do when they are tilted by
        that error. `step` then goes where a tilted slope falls.
        """
        level, cuts = self.level_set, self.level_set.cuts
        if cuts.blurs is None:
            return True
        # Where differences found no slope at all, they have looked far enough to rule one out.
        blurs = cuts.blurs * cuts.slopes.any(axis=0) * cuts.slopes.any(axis=1)[:, None]
        rng = np.random.default_rng(0)
        for signs in rng.choice([-1.0, 1.0], (_TILTS, blurs.shape[1])):
            for side in signs, -signs:
                tilted = replace(cuts, slopes=cuts.slopes + side * blurs)
                aggregate, self.step = LevelSet(
                    tilted, level.limits, level.free, level.depth, self._value_scale
                ).nearest()
                if not (aggregate.is_flat and aggregate.error <= level.depth):
                    return False
        return True
