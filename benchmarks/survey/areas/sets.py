"""The operations on subdifferentials, beside cvxpy with Clarabel or a line of numpy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from benchmarks.survey.job import Call, Job
from nsopt.sets import Box, ConvexHull, ConvexSet, LinearImage, LinearMap, NormBall

#: A set, and for cvxpy an element of it with the constraints that say so.
Pair = tuple[ConvexSet, Any, list[Any]]


def _box(n: int, rng: np.random.Generator) -> Pair:
    lower, element = rng.normal(size=n), cp.Variable(n)
    return Box(lower, lower + 1), element, [element >= lower, element <= lower + 1]


def _ball(order: float, n: int, rng: np.random.Generator) -> Pair:
    center, element = rng.normal(size=n), cp.Variable(n)
    radius = np.linalg.norm(center, order) / 2
    return NormBall(center, radius, order), element, [cp.norm(element - center, order) <= radius]


def _hull(n: int, rng: np.random.Generator) -> Pair:
    vertices, shares = rng.normal(0.05, 1, (2 * n, n)), cp.Variable(2 * n, nonneg=True)
    return ConvexHull(vertices), shares @ vertices, [cp.sum(shares) == 1]


def _box_image(n: int, rng: np.random.Generator) -> Pair:
    """As the subdifferential of an L1 fit with n residuals at 0."""
    matrix, shares = rng.normal(size=(n, n)), cp.Variable(n)
    offset = np.sqrt(n) * rng.normal(size=n)
    image = matrix @ Box(-np.ones(n), 1) + offset
    return image, matrix @ shares + offset, [shares >= -1, shares <= 1]


def _sum(n: int, rng: np.random.Generator) -> Pair:
    image, element, limits = _box_image(n, rng)
    ball, other, more = _ball(2, n, rng)
    return image + ball, element + other, limits + more


def _balls_image(n: int, rng: np.random.Generator) -> Pair:
    """As the subdifferential of a Euclidean fit with n / 4 residuals, of two entries, at 0."""
    rows = n // 4
    matrix, shares = rng.normal(size=(n, 2 * rows)), cp.Variable((rows, 2))
    mapping = LinearMap(lambda v: matrix @ v.ravel(), lambda v: (v @ matrix).reshape(rows, 2))
    offset = np.sqrt(n) * rng.normal(size=n)
    image = LinearImage(mapping, NormBall(np.zeros((rows, 2)))) + offset
    return image, matrix @ cp.vec(shares, "C") + offset, [cp.norm(shares, 2, axis=1) <= 1]


def _jobs(name: str, make: Callable[..., Pair], sizes: tuple[int, int]) -> list[Job]:
    def prepare(operation: str, n: int) -> tuple[Call, Call]:
        rng = np.random.default_rng(n)
        (ours, element, limits), vector = make(n, rng), rng.normal(size=n)
        calls = {
            "min_norm_element": (ours.min_norm_element, cp.sum_squares(element)),
            "contains": (partial(ours.contains, vector), cp.sum_squares(element - vector)),
            "support": (partial(ours.support, vector), -vector @ element),
        }
        call, objective = calls[operation]
        return call, lambda: cp.Problem(cp.Minimize(objective), limits).solve(cp.CLARABEL)

    operations = "min_norm_element", "contains", "support"
    return [Job(f"{name}: {each}", "cvxpy", sizes, partial(prepare, each)) for each in operations]


JOBS = [
    *_jobs("box", _box, (10, 1000)),
    *(job for q in (1, 2, 3) for job in _jobs(f"{q}-ball", partial(_ball, q), (10, 100))),
    *_jobs("hull", _hull, (5, 40)),
    *_jobs("image of a box", _box_image, (5, 40)),
    *_jobs("that image plus a ball", _sum, (5, 40)),
    *_jobs("image of balls", _balls_image, (8, 40)),
]
