"""Minimise a PyTorch function: complete a matrix by its nuclear norm and an absolute misfit."""

import numpy as np
import torch

import nsopt


def as_oracle(function):
    """A function of a tensor as one that returns the value and a subgradient, in float64."""

    def oracle(x):
        tensor = torch.tensor(x, dtype=torch.float64, requires_grad=True)
        value = function(tensor)
        (gradient,) = torch.autograd.grad(value, tensor)
        return value, gradient

    return oracle


rng = np.random.default_rng(0)
truth = torch.tensor(np.outer(rng.uniform(1, 2, 6), rng.uniform(1, 2, 6)))
is_known = ~torch.eye(6, dtype=torch.bool)


def objective(matrix):
    return torch.linalg.matrix_norm(matrix, "nuc") + (matrix - truth)[is_known].abs().sum()


oracle, start = as_oracle(objective), rng.normal(size=(6, 6))
print(nsopt.check_subgradient(oracle, start))

result = nsopt.minimize(oracle, start, jac=True)  # result.x is a matrix, as the start is
error = np.abs(result.x - truth.numpy()).max()
print(f"{result.message} It took {result.nfev} calls.")
print(f"The hidden diagonal is recovered to {error:.0e}.")
assert error < 1e-3
