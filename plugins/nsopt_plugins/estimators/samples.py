"""Training data, in a form that depends neither on the rows' order nor on how they repeat."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nsopt.validation import Array


@dataclass(frozen=True)
class Samples:
    """Rows of inputs and targets. A row's number, which it keeps in a subset, decides its fold."""

    inputs: Array
    targets: Array
    weights: Array
    numbers: NDArray[np.intp]

    @classmethod
    def of(cls, inputs: Array, targets: Array, weights: Array) -> Samples:
        """The rows that have weight."""
        samples = cls(inputs, targets, weights, np.arange(len(inputs)))
        return samples if weights.all() else samples[weights > 0]

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Samples:
        return Samples(
            self.inputs[rows], self.targets[rows], self.weights[rows], self.numbers[rows]
        )

    def shuffled(self, rng: np.random.Generator) -> Samples:
        rows = rng.permutation(len(self))
        return Samples.of(self.inputs[rows], self.targets[rows], self.weights[rows])

    def may_repeat(self) -> bool:
        """False if some column tells all rows apart, which is far quicker to see than `merged`."""
        return all(
            (np.diff(np.sort(each[:, 0])) == 0).any() for each in (self.targets, self.inputs)
        )

    def merged(self) -> Samples:
        """Equal rows as one with their total weight, so that no copy leaks into another fold."""
        table = np.ascontiguousarray(np.hstack([self.inputs, self.targets]))
        keys = table.view(np.dtype((np.void, table[0].nbytes))).ravel()
        _, rows, groups = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(groups, self.weights).astype(float)
        return Samples.of(self.inputs[rows], self.targets[rows], weights)
