from dataclasses import dataclass

import numpy as np

import nsopt


@dataclass(frozen=True)
class EpsilonInsensitive(nsopt.Loss):
    """The absolute error beyond `epsilon`, as in support vector regression."""

    epsilon: float = 0.1

    def value(self, residuals):
        return np.maximum(np.abs(residuals) - self.epsilon, 0).sum(axis=1)

    def subgradient(self, residuals):
        return np.sign(residuals) * (np.abs(residuals) > self.epsilon)
