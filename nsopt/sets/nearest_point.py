"""Wolfe's algorithm: the nearest point of a convex set that is known by its support points.

It keeps a few affinely independent elements whose hull holds the current point, adds the
support point that faces the target, and moves to the nearest point of the larger hull.
P. Wolfe, Finding the nearest point in a polytope, Mathematical Programming 11 (1976).
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import qr, qr_delete, solve_triangular

from nsopt.validation import Array

_ROUNDING = 1e-15


def nearest_point(support_point: Callable[[Array], Array], target: Array) -> Array:
    """The element nearest to `target`. Polytopes end exactly, and round sets at rounding."""

    def vertex_against(direction: Array) -> Array:
        return (support_point(-direction.reshape(target.shape)) - target).ravel()

    first = vertex_against(np.ones(target.size))
    if not first.any():
        return target
    scale = max(np.abs(first).max(), np.abs(vertex_against(first / np.abs(first).max())).max())
    corral = _Corral(first / scale)
    point = corral.point()
    for _ in range(1000 + 100 * target.size):
        vertex = vertex_against(point) / scale
        length = np.linalg.norm(point)
        if length <= _ROUNDING or point @ (point - vertex) <= _ROUNDING * length**2:
            break
        if not corral.add(vertex):
            break
        nearer = corral.point()
        if np.linalg.norm(nearer) >= length:
            break
        point = nearer
    nearest: Array = target + scale * point.reshape(target.shape)
    return nearest


class _Corral:
    """Vertices with positive weights, and the QR factors of the vertices topped by a 1."""

    def __init__(self, vertex: Array) -> None:
        self.q, self.r = qr(np.append(1.0, vertex)[:, None], mode="economic")
        self.weights = np.ones(1)

    def point(self) -> Array:
        # The residual of projecting (1, 0, ..., 0) on the span is parallel to the point.
        # Projecting twice keeps its direction exact when it is short.
        residual: Array = -self.q @ self.q[0]
        residual[0] += 1
        residual -= self.q @ (residual @ self.q)
        return -residual[1:] / float(self.q[0] @ self.q[0])

    def add(self, vertex: Array) -> bool:
        """Add a vertex and drop those that the nearest point of the new hull does not need."""
        count = len(self.weights)
        if count == len(self.q):
            return False
        column = np.append(1.0, vertex)
        outside = column - self.q @ (column @ self.q)
        outside -= self.q @ (outside @ self.q)
        height = np.linalg.norm(outside)
        if height <= _ROUNDING * np.linalg.norm(column):  # in the affine hull already
            return False
        factor = np.zeros((count + 1, count + 1))
        factor[:-1, :-1], factor[:-1, -1], factor[-1, -1] = self.r, column @ self.q, height
        self.q, self.r = np.column_stack([self.q, outside / height]), factor
        self.weights = np.append(self.weights, 0.0)
        while True:
            affine = solve_triangular(self.r, self.q[0], check_finite=False)
            affine /= affine.sum()
            negative = np.flatnonzero(affine < 0)
            if not negative.size:
                self.weights = affine
                return True
            steps = self.weights[negative] / (self.weights - affine)[negative]
            leaving = int(negative[steps.argmin()])
            self.weights = np.delete(self.weights + steps.min() * (affine - self.weights), leaving)
            q, r = qr_delete(self.q, self.r, leaving, which="col")
            self.q, self.r = q[:, : len(self.weights)], r[: len(self.weights)]
