"""A bounded bundle of cuts around a centre."""

import numpy as np

from nsopt.solver import Evaluation
from nsopt.subproblem import Model


class Bundle:
    """Each cut's subgradient, its linearisation error at the centre, and its distance."""

    def __init__(self, centre: Evaluation, capacity: int) -> None:
        self.centre = centre
        self.capacity = capacity
        self.subgradients = centre.subgradient[None]
        self.errors, self.distances, self.weights = np.zeros(1), np.zeros(1), np.ones(1)

    def model(self, locality_weight: float) -> Model:
        localities = np.maximum(np.abs(self.errors), locality_weight * self.distances**2)
        return Model(self.subgradients, localities)

    def add(self, cut: Evaluation) -> None:
        if len(self.errors) == self.capacity:
            self._make_room()
        offset = cut.x - self.centre.x
        error = self.centre.value - cut.value + cut.subgradient @ offset
        self.subgradients = np.vstack([self.subgradients, cut.subgradient])
        self.errors = np.append(self.errors, error)
        self.distances = np.append(self.distances, np.linalg.norm(offset))
        self.weights = np.append(self.weights, 0)

    def move(self, centre: Evaluation) -> None:
        offset = centre.x - self.centre.x
        self.errors += centre.value - self.centre.value - self.subgradients @ offset
        self.distances += np.linalg.norm(offset)
        self.centre = centre
        self.add(centre)

    def keep(self, kept: np.ndarray) -> None:
        self.subgradients, self.errors = self.subgradients[kept], self.errors[kept]
        self.distances, self.weights = self.distances[kept], self.weights[kept]

    def _make_room(self) -> None:
        order = np.argsort(np.where(self.weights > 1e-9, self.weights, 0), kind="stable")
        first, second = (
            order[self.distances[order] > 0][:2] if (self.distances > 0).sum() > 1 else order[:2]
        )
        total = self.weights[first] + self.weights[second]
        if self.weights[first] > 1e-9:
            share = self.weights[first] / total
            self.errors[[first, second]] = np.abs(self.errors[[first, second]])
            for values in self.subgradients, self.errors, self.distances:
                values[second] += share * (values[first] - values[second])
            self.weights[second] = total
        self.keep(np.arange(len(order)) != first)
