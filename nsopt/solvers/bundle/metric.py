"""The variable metric: a change of variables `x = B z`, built by space dilations.

Each dilation multiplies B by `I - share · axis axisᵀ`, as in Shor's r-algorithm. Keeping B and
not `B Bᵀ` halves the digits lost as the metric grows ill-conditioned. Recent dilations are kept
as vectors, so a short run never forms a matrix, and a long one updates it by blocks.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dgemm

from nsopt.solvers.bundle.kernels import contract
from nsopt.validation import Array

_BLOCK = 32


class Metric:
    """With a `memory`, it keeps only so many dilations, and of earlier ones only the diagonal."""

    def __init__(self, diagonal: Array, memory: int | None = None) -> None:
        self._limited = memory is not None
        self._matrix: Array | None = None
        self._diagonal, dimension = diagonal, len(diagonal)
        self._axes = np.zeros((memory or max(dimension // 2, _BLOCK), dimension))
        self._shares = np.zeros(len(self._axes))
        self._count = 0

    def scale(self, subgradient: Array) -> Array:
        """`Bᵀ g`: a subgradient with respect to z."""
        if self._matrix is not None:
            scaled = subgradient @ self._matrix
        else:
            scaled = self._diagonal * subgradient
        contract(scaled, self._axes, self._shares, 0, self._count, 1)
        return scaled

    def unscale(self, step: Array) -> Array:
        """`B z`: a step in x."""
        step = step.copy()
        contract(step, self._axes, self._shares, self._count - 1, -1, -1)
        if self._matrix is not None:
            return self._matrix @ step
        return self._diagonal * step

    def dilate(self, axis: Array, share: float) -> bool:
        """Shorten z's steps along a unit axis. Returns whether the metric then had to forget."""
        self._axes[self._count], self._shares[self._count] = axis, share
        self._count += 1
        if self._count < len(self._axes):
            return False
        self._count = 0
        # The product of the dilations is I - axesᵀ · mixed.
        axes = self._axes
        products = axes @ axes.T
        triangle = products.copy()
        np.fill_diagonal(triangle, 1 / self._shares)
        mixed = solve_triangular(triangle, np.eye(len(axes)), check_finite=False) @ axes
        if self._limited:
            squares = 1 - 2 * np.einsum("ki,ki->i", axes, mixed)
            factors = mixed @ mixed.T @ axes
            lengths = np.sqrt(np.maximum(squares + np.einsum("ki,ki->i", axes, factors), 1e-8))
            self._diagonal = self._diagonal * lengths
            return True
        if self._matrix is None:
            self._matrix = self._diagonal[:, None] * (np.eye(axes.shape[1]) - axes.T @ mixed)
            self._axes, self._shares = axes[:_BLOCK].copy(), self._shares[:_BLOCK].copy()
        else:  # in place, on the transpose, which is in Fortran's order
            images = self._matrix @ axes.T
            self._matrix = dgemm(-1.0, mixed.T, images.T, 1.0, self._matrix.T, overwrite_c=True).T
        return False


def equilibrating_diagonal(subgradients: Array) -> Array | None:
    """Scales that even out the columns of a few subgradients, if these differ a hundredfold."""
    lengths = np.linalg.norm(subgradients, axis=1, keepdims=True)
    sizes = np.linalg.norm(subgradients / np.where(lengths > 0, lengths, 1), axis=0)
    seen = sizes > 1e-12 * sizes.max()
    if not seen.any() or sizes.max() < 100 * sizes[seen].min():
        return None
    ratios = np.where(seen, sizes / np.median(sizes[seen]), 1.0)
    # Differences within a small factor are chance.
    diagonal: Array = np.clip(ratios, 1 / 1.5, 1.5) / ratios
    return diagonal
