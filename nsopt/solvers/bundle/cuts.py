"""The bundle: a bounded set of cuts around a centre, beside the linear constraints in play."""

from typing import Any

import numpy as np

from nsopt.payload import combine
from nsopt.solvers.bundle import kernels
from nsopt.solvers.bundle.kernels import DRIFT, ERROR, IDLE
from nsopt.solvers.bundle.metric import Metric
from nsopt.subproblem import FREE, Model
from nsopt.validation import Array

_PATIENCE = 30  # iterations for which an unused row is kept, while there is room


class Bundle:
    """Rows of subgradients, also in the metric's variables, with what locality measures need.

    A cut's *error* is how far it lies below its component's value at the centre. Its *distance*
    bounds how far from the centre it was taken, and its *drift* is the sum of the decreases
    predicted along that way, which measures the same in the function's units. An exact row, such
    as a linear constraint, has neither.
    """

    def __init__(self, dimension: int, count: int, capacity: int) -> None:
        self.count = count
        self.capacity = capacity
        self.metric: Metric | None = None
        self.size = self._cuts = 0
        self.payloads: list[Any] = []
        rows = min(capacity, 32)
        self._subgradients, self._scaled = np.zeros((2, rows, dimension))
        self._gram, self._facts = np.zeros((rows, rows)), np.zeros((rows, 6))
        self._components, self._weights = np.zeros(rows, np.int64), np.zeros(rows)

    @property
    def subgradients(self) -> Array:
        return self._subgradients[: self.size]

    @property
    def errors(self) -> Array:
        return self._facts[: self.size, ERROR]

    @property
    def components(self) -> Any:
        return self._components[: self.size]

    @property
    def weights(self) -> Array:
        return self._weights[: self.size]

    def model(self, distance_weight: float, drift_weight: float) -> Model:
        """The cuts in the metric's variables, each lowered by its locality measure."""
        size = self.size
        measures = kernels.localities(self._facts, size, distance_weight, drift_weight)
        return Model(
            self._scaled[:size], measures, self.components, self.count, self.weights, self._gram
        )

    def add_cut(
        self,
        subgradient: Array,
        component: int,
        error: float,
        distance: float,
        drift: float,
        payload: Any,
    ) -> Array:
        """Add a cut, dropping or merging others to make room. Returns its scaled subgradient."""
        row, partner, share = kernels.vacate_row(
            self._subgradients,
            self._scaled,
            self._gram,
            self._facts,
            self._components,
            self._weights,
            self.size,
            _PATIENCE + self.capacity // 4,
            self._cuts >= self.capacity,
        )
        if partner >= 0 and self.payloads[row] is not None:
            self.payloads[partner] = combine(
                [1 - share, share], [self.payloads[partner], self.payloads[row]]
            )
        self._cuts += row < 0
        # Until the next subproblem has seen it, an idleness of -1 keeps it from being dropped.
        return self._write(row, subgradient, component, (error, distance, drift, -1, 1, 0), payload)

    def add_exact(self, subgradient: Array, component: int, error: float, payload: Any) -> None:
        """Add a row that is valid everywhere: a linear constraint, or a known linear piece."""
        idle = (self.components == FREE) & (self._facts[: self.size, IDLE] > _PATIENCE)
        idle &= self.weights == 0
        row = int(idle.argmax()) if idle.any() else -1
        self._write(row, subgradient, component, (error, 0, 0, 0, 0, 0), payload)

    def compare(
        self, offset: Array, changes: list[float], noise: float, drift: float | None
    ) -> tuple[float, float]:
        """Hold the cuts against each component's change in value at a trial point.

        With a `drift`, the centre moves there. Returns the offset's length and the concavity seen.
        """
        return kernels.compare_rows(
            self._subgradients,
            self._facts,
            self._components,
            self.weights,
            offset,
            np.array([*changes, 0.0]),  # the last is that of the component FREE
            noise,
            -1.0 if drift is None else drift,
        )

    def dilate(self, axis: Array, share: float) -> None:
        assert self.metric is not None
        if self.metric.dilate(axis, share):
            self.use_metric(self.metric)
        else:
            kernels.contract_rows(self._scaled, self._gram, self._facts, self.size, axis, share)

    def use_metric(self, metric: Metric | None) -> None:
        self.metric = metric
        for row in range(self.size):
            self._rescale(row)

    def multiply(self, component: int, factor: float) -> None:
        """Multiply one component of the function by a positive factor."""
        for row in np.flatnonzero(self.components == component):
            self._subgradients[row] *= factor
            self._facts[row, [ERROR, DRIFT]] *= factor
            self._rescale(row)

    def payload(self, component: int) -> Any:
        """The convex combination of one component's payloads."""
        rows = np.flatnonzero((self.components == component) & (self.weights > 0))
        return combine(self.weights[rows], [self.payloads[row] for row in rows])

    def _write(
        self, row: int, subgradient: Array, component: int, facts: tuple[float, ...], payload: Any
    ) -> Array:
        if row < 0:
            row = self.size
            if row == len(self._weights):
                self._grow()
            self.payloads.append(None)
            self.size += 1
        self._subgradients[row], self._facts[row] = subgradient, facts
        self._components[row], self._weights[row], self.payloads[row] = component, 0, payload
        return self._rescale(row)

    def _rescale(self, row: int) -> Array:
        subgradient: Array = self._subgradients[row]
        scaled = self.metric.scale(subgradient) if self.metric else subgradient.copy()
        self._scaled[row] = scaled
        kernels.refresh_gram(self._scaled, self._gram, self._facts, self.size, row)
        return scaled

    def _grow(self) -> None:
        extra = self.size // 2 + 1
        self._gram = np.pad(self._gram, (0, extra))
        for name in "_subgradients", "_scaled", "_facts", "_components", "_weights":
            table = getattr(self, name)
            setattr(self, name, np.concatenate([table, np.zeros_like(table[:extra])]))
