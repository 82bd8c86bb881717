"""Compact convex sets, their sums, and their images under linear maps.

A set is known by `support_point`, from which everything else follows. Shapes that have closed
forms override the rest.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nsopt.validation import Array, check_number, finite_array

_LARGEST_MATRIX = 10**7


class ConvexSet(ABC):
    """A compact convex set of arrays of one `shape`.

    A set of shape (samples, outputs) holds one independent set per row. Sets support `S + T`,
    `S + vector`, `factor * S` and `matrix @ S`.
    """

    shape: tuple[int, ...]
    __array_ufunc__ = None  # makes `array + S` and `array @ S` come here

    @abstractmethod
    def support_point(self, direction: Array) -> Array:
        """An element that lies farthest along `direction`."""

    def support(self, direction: ArrayLike) -> float:
        """`max <v, direction>`: for a subdifferential, the generalised directional derivative."""
        direction = self._member("direction", direction)
        return float(np.vdot(self.support_point(direction), direction))

    def contains(self, vector: ArrayLike, tolerance: float = 1e-9) -> bool:
        """Whether `vector` is in the set, up to `tolerance` times the size of its elements."""
        check_number("tolerance", tolerance, 0, np.inf)
        vector = self._member("vector", vector)
        probe = self._generic_direction()
        size = max(np.abs(self.support_point(side * probe)).max() for side in (1, -1))
        return bool(np.abs(self.project(vector) - vector).max() <= tolerance * size)

    def min_norm_element(self) -> Array:
        """The element nearest to 0: minus the direction of steepest descent."""
        return self.project(np.zeros(self.shape))

    def project(self, vector: ArrayLike) -> Array:
        """The element nearest to `vector`."""
        return self._project(self._member("vector", vector))

    def sum_rows(self, weights: Array) -> ConvexSet:
        """The sum of the rows' sets, each times its nonnegative weight."""
        summation = LinearMap(lambda rows: weights @ rows, lambda row: np.outer(weights, row))
        return LinearImage(summation, self)

    def image(self, linear_map: LinearMap) -> ConvexSet:
        """The set of this one's elements after a linear map."""
        return LinearImage(linear_map, self)

    def element_and_extent(self) -> tuple[Array, NDArray[np.bool_]]:
        """A central element, and a mask of the entries in which other elements differ from it."""
        probe = self._generic_direction()
        one, other = self.support_point(probe), self.support_point(-probe)
        return one + (other - one) / 2, one != other

    def __add__(self, other: ConvexSet | ArrayLike) -> ConvexSet:
        from nsopt.sets.shapes import Point

        if not isinstance(other, ConvexSet):
            other = Point(self._member("vector", other))
        if other.shape != self.shape:
            raise ValueError(f"Cannot add sets of shapes {self.shape} and {other.shape}")
        return self._merge(other) or other._merge(self) or Sum(self, other)

    __radd__ = __add__

    def __mul__(self, factor: float) -> ConvexSet:
        check_number("factor", factor, -np.inf, np.inf, "()")
        return self._scale(float(factor))

    __rmul__ = __mul__

    def __neg__(self) -> ConvexSet:
        return self._scale(-1.0)

    def __rmatmul__(self, matrix: ArrayLike) -> ConvexSet:
        array = finite_array("matrix", matrix)
        if array.ndim != 2 or array.shape[1:] != self.shape:
            raise ValueError(f"A matrix of shape {array.shape} cannot map a set of {self.shape}")
        return LinearImage(LinearMap(array.__matmul__, array.T.__matmul__), self)

    def _project(self, vector: Array) -> Array:
        from nsopt.sets.nearest_point import nearest_point

        return nearest_point(self.support_point, vector)

    def _scale(self, factor: float) -> ConvexSet:
        return LinearImage(LinearMap(lambda v: factor * v, lambda v: factor * v), self)

    def _merge(self, other: ConvexSet) -> ConvexSet | None:
        """The sum with `other` in closed form, if there is one."""
        return None

    def _member(self, name: str, values: ArrayLike) -> Array:
        return finite_array(name, np.atleast_1d(values), self.shape)

    def _generic_direction(self) -> Array:
        return np.random.default_rng(0).standard_normal(self.shape)


class Sum(ConvexSet):
    """The Minkowski sum: every way of adding one element from each term."""

    def __init__(self, *terms: ConvexSet) -> None:
        shapes = {term.shape for term in terms}
        if len(shapes) != 1:
            raise ValueError(f"A sum needs terms of one shape, not {sorted(shapes)}")
        self.terms: list[ConvexSet] = [
            part for term in terms for part in (term.terms if isinstance(term, Sum) else [term])
        ]
        self.shape = shapes.pop()

    def support_point(self, direction: Array) -> Array:
        return reduce(np.add, [term.support_point(direction) for term in self.terms])

    def image(self, linear_map: LinearMap) -> ConvexSet:
        return Sum(*(term.image(linear_map) for term in self.terms))

    def _project(self, vector: Array) -> Array:
        from nsopt.sets.shapes import NormBall, Point

        # The distance to a set plus a point or a round ball follows from that to the set alone.
        for index, term in enumerate(self.terms):
            is_round = isinstance(term, NormBall) and term.order == 2 and len(self.shape) == 1
            if (is_round or isinstance(term, Point)) and len(self.terms) > 1:
                rest = Sum(*self.terms[:index], *self.terms[index + 1 :])
                nearest = rest._project(vector - term.element_and_extent()[0])
                return nearest + term._project(vector - nearest)
        return self.terms[0]._project(vector) if len(self.terms) == 1 else super()._project(vector)

    def _scale(self, factor: float) -> ConvexSet:
        return Sum(*(factor * term for term in self.terms))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


@dataclass(frozen=True)
class LinearMap:
    """A linear map and its adjoint, as functions, so that no matrix need be formed."""

    apply: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]


class LinearImage(ConvexSet):
    """The image of a set under a linear map. For a matrix, write `matrix @ source`."""

    def __init__(self, linear_map: LinearMap, source: ConvexSet) -> None:
        self.linear_map = linear_map
        self.source = source
        self.shape = linear_map.apply(np.zeros(source.shape)).shape

    def support_point(self, direction: Array) -> Array:
        return self.linear_map.apply(self.source.support_point(self.linear_map.adjoint(direction)))

    def image(self, linear_map: LinearMap) -> ConvexSet:
        inner = self.linear_map
        both = LinearMap(
            lambda v: linear_map.apply(inner.apply(v)),
            lambda v: inner.adjoint(linear_map.adjoint(v)),
        )
        return LinearImage(both, self.source)

    def _project(self, vector: Array) -> Array:
        from scipy.linalg import lstsq

        # At a stationary point the least-squares multipliers lie in the source, and settle it.
        middle, varies = self.source.element_and_extent()
        if not varies.any():
            return self.linear_map.apply(middle)
        has_closed_form = type(self.source)._project is not ConvexSet._project
        if has_closed_form and vector.size * varies.sum() <= _LARGEST_MATRIX:
            miss = (vector - self.linear_map.apply(middle)).ravel()
            wanted = middle.copy()
            wanted[varies] += lstsq(self._matrix(varies), miss, lapack_driver="gelsy")[0]
            if np.array_equal(self.source._project(wanted), wanted):
                return self.linear_map.apply(wanted)
        return super()._project(vector)

    def _matrix(self, varies: NDArray[np.bool_]) -> Array:
        """The map's matrix for the marked entries, built by columns or by rows, the fewer."""
        columns, rows = np.flatnonzero(varies).tolist(), range(math.prod(self.shape))
        if len(columns) <= len(rows):
            images = [self.linear_map.apply(_unit(varies.shape, index)) for index in columns]
            return np.reshape(images, (len(columns), -1)).T
        return np.array([self.linear_map.adjoint(_unit(self.shape, row))[varies] for row in rows])

    def __repr__(self) -> str:
        return f"LinearImage(shape={self.shape}, of {self.source!r})"


def _unit(shape: tuple[int, ...], index: int) -> Array:
    unit = np.zeros(shape)
    unit.flat[index] = 1
    return unit
