"""All of a run's constraints, and their multipliers in the order in which they were given."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nsopt.constraints.conic import Conic, project
from nsopt.constraints.nonlinear import Nonlinear
from nsopt.constraints.region import Region
from nsopt.validation import Array

_LARGEST_DENSE_PROJECTION = 500_000  # entries


@dataclass
class Constraints:
    """The region and the cvxpy constraints hold at every trial point; the rest, at the end.

    Attributes:
        places: For each constraint given, a slice of the region's levels, a `Nonlinear`, or an
            index into the cvxpy constraints.
        tolerance: The largest violation that counts as feasible.
    """

    tolerance: float
    region: Region | None = None
    nonlinear: list[Nonlinear] = field(default_factory=list)
    conic: Conic | None = None
    places: list[slice | Nonlinear | int] = field(default_factory=list)

    @property
    def features(self) -> set[str]:
        """What a solver has to honour."""
        present = {
            "bounds": self.region and self.region.has_bounds,
            "linear constraints": self.region and self.region.has_rows,
            "nonlinear constraints": self.nonlinear,
            "cvxpy expressions": self.conic,
        }
        return {name for name in present if present[name]}

    def admits(self, x: Array) -> bool:
        """Whether a solver may evaluate `x` as it is."""
        if self.region and self.region.overshoots(x).any():
            return False
        return not self.conic or self.conic.admits(x)

    def project(self, x: Array) -> Array | None:
        """The nearest point that a solver may evaluate, or None if there is none."""
        region, conic = self.region, self.conic
        if region and (region.lower > region.upper).any():
            return None
        if self.admits(x):
            return x
        if conic or not region:
            return project(x, region, conic)
        if not region.has_rows:
            return region.restore(x)
        small = x.size * len(region.lower) <= _LARGEST_DENSE_PROJECTION
        nearest = region.project(x) if small else None
        return project(x, region, None) if nearest is None else nearest

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """The excesses of all nonlinear constraints, and their subgradients as rows."""
        excesses, normals = zip(*(each.evaluate(x) for each in self.nonlinear), strict=True)
        return np.concatenate(excesses), np.vstack(normals)

    def violation(self, x: Array) -> float:
        """The largest breach of the region and the cvxpy constraints."""
        return max((each.violation(x) for each in (self.region, self.conic) if each), default=0.0)

    def net_multipliers(self, one_sided: Array) -> list[Array]:
        """The multipliers of each nonlinear constraint's entries, from those of the excesses."""
        ends = np.cumsum([len(each.sides) for each in self.nonlinear])
        return [
            each.multipliers(one_sided[end - len(each.sides) : end])
            for each, end in zip(self.nonlinear, ends, strict=True)
        ]

    def arrange(self, levels: Array, excesses: Array, conic: list[Any]) -> list[Any]:
        """The multipliers of each constraint given, from those of the three kinds."""
        arranged, nonlinear = [], iter(self.net_multipliers(excesses))
        for place in self.places:
            if isinstance(place, slice):
                arranged.append(levels[place])
            elif isinstance(place, Nonlinear):
                arranged.append(next(nonlinear))
            else:
                arranged.append(conic[place])
        return arranged
