"""The constraints in play in a certificate. They join as they prove to matter, so many cost little.

A variable that is at a bound is held there for as long as the aggregate pushes it outwards.
"""

from typing import Any

import numpy as np

from nsopt.certificates.history import History
from nsopt.certificates.inequalities import constraint_cuts, region_rows
from nsopt.constraints import Region
from nsopt.subproblem.model import Indices
from nsopt.validation import Array

_CUTS_PER_VARIABLE, _SPARE_CUTS = 3, 20  # of the nonlinear constraints, in play at first
_MOST_ENTRIES = 20_000_000
_TOUCHING = 1e-9  # a slack or a breach, as a share of the terms that make it


class Limits:
    """`rows` are the inequalities in play, beside the bounds of the variables that are held."""

    def __init__(self, history: History, region: Region | None) -> None:
        self._x = x = history.best.x
        self._region, self._pool = region, constraint_cuts(history)
        self._is_in_play = np.zeros(len(self._pool), bool)
        self.rows = self._pool[:0]
        self._at_lower = self._at_upper = self._is_held = np.zeros(x.size, bool)
        if len(self._pool):
            distances = self._pool.errors / (np.linalg.norm(self._pool.slopes, axis=1) + 1e-300)
            self._add_cuts(np.argsort(distances)[: _SPARE_CUTS + _CUTS_PER_VARIABLE * x.size])
        if region:
            self._at_lower, self._at_upper = (x == limit for limit in region.bounds)
            self._is_held = self._at_lower | self._at_upper
            self._has_row = np.zeros((2, len(region.lower)), bool)
            levels, near = region.levels(x), _TOUCHING * np.abs(x).max()
            is_near = np.array([levels - region.lower <= near, region.upper - levels <= near])
            is_near[:, : x.size] &= ~self._is_held
            self._add_levels(region, is_near)

    @property
    def free(self) -> Indices:
        return np.flatnonzero(~self._is_held)

    def extend(self, subgradient: Array, step: Array | None) -> bool:
        """Free the variables that an aggregate pulls off their bounds, and add the rows that its
        step breaks. Returns whether there were any.
        """
        if not (self._region or len(self._pool)):
            return False
        before = len(self.rows)
        pulled = self._is_held & ~self.blocks(subgradient) & (subgradient != 0)
        self._is_held = self._is_held & ~pulled
        if step is not None and len(self._pool):
            excesses = self._pool.slopes @ step - self._pool.errors
            excesses /= np.abs(self._pool.slopes) @ np.abs(step) + 1e-300
            broken = np.flatnonzero((excesses > _TOUCHING) & ~self._is_in_play)
            self._add_cuts(broken[np.argsort(-excesses[broken])][: _SPARE_CUTS + before])
        if region := self._region:
            wanted = np.zeros_like(self._has_row)
            wanted[:, : len(pulled)] = pulled & np.array([self._at_lower, self._at_upper])
            if step is not None:
                overshoots = region.overshoots(self._x + step)
                wanted |= np.array([overshoots < 0, overshoots > 0])
            self._add_levels(region, wanted)
        return len(self.rows) > before or bool(pulled.any())

    def blocks(self, subgradient: Array) -> Any:
        """A mask of the variables whose bound keeps them from going down this slope."""
        return np.where(subgradient > 0, self._at_lower, self._at_upper)

    def _add_cuts(self, rows: Indices) -> None:
        self._is_in_play[rows] = True
        self.rows += self._pool[rows]

    def _add_levels(self, region: Region, wanted: Any) -> None:
        """`wanted` is a mask with a row for the lower limits and one for the upper."""
        room = max(_MOST_ENTRIES // len(self._x) - len(self.rows), 0)
        sides, indices = (found[:room] for found in np.nonzero(wanted & ~self._has_row))
        if len(indices):
            self._has_row[sides, indices] = True
            self.rows += region_rows(region, self._x, indices, 2.0 * sides - 1)
