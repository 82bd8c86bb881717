"""The checks of a problem."""

from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from nsopt.problem import Problem
from nsopt.registry import make_problem
from nsopt.residual import ResidualProblem
from nsopt.testing.requirements import (
    call_on_copy,
    pickled_copy,
    require,
    require_array,
    require_derivative,
    require_subdifferential,
    require_subgradient,
)
from nsopt.validation import Array, finite_array


def check_problem(
    problem: str | Problem, *, points: Iterable[ArrayLike] = (), seed: int = 0
) -> None:
    """Check a problem's shapes, subgradients, subdifferential, seeding and pickling.

    Args:
        problem: A problem, or the name of a registered one that needs no data.
        points: Where to check besides the start and two random points: on kinks, above all.
        seed: Seeds the random points.
    """
    made: Problem = make_problem(problem)  # type: ignore[arg-type]
    dimension = getattr(made, "dimension", None)
    require(isinstance(dimension, Integral), "Set self.dimension to the number of variables.")
    shape = (made.dimension,)
    trials = [finite_array("points", point, shape) for point in points]
    if made.x0 is not None:
        require_array("x0", made.x0, shape)
        trials.append(made.x0.astype(float))
    first, again, second = (made.random_point(np.random.default_rng(seed + i)) for i in (0, 0, 1))
    require_array("random_point()", first, shape)
    require(np.array_equal(first, again), "random_point() must draw only from its rng.")
    for x in first, second, *trials:
        _check_at(made, x)
    if isinstance(made, ResidualProblem):
        _check_linearization(made, first, np.random.default_rng(seed))


def _check_at(problem: Problem, x: Array) -> None:
    answer = call_on_copy("oracle()", problem.oracle, x)
    is_pair = isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[0], Real)
    require(is_pair, f"oracle() must return a number and a subgradient, not {answer!r:.80}.")
    value, subgradient = answer
    require_array("The subgradient from oracle()", subgradient, x.shape)
    again = pickled_copy("The problem", problem).oracle(x.copy())
    require(
        value == again[0] and np.array_equal(subgradient, again[1]),
        "oracle() must give the same answer for the same point, after pickling too.",
    )
    require_subgradient("The subgradient from oracle()", problem.oracle, x)
    try:
        found = problem.subdifferential(x)
    except NotImplementedError:
        return
    require_subdifferential(found, again[1], f"at x = {np.array2string(x, threshold=20)}")


def _check_linearization(problem: ResidualProblem, x: Array, rng: np.random.Generator) -> None:
    """The oracle has tested `pullback` already."""
    local, direction = problem.linearize(x), rng.normal(size=x.shape)
    changes = local.pushforward(direction)
    require_array("pushforward()", changes, local.residuals.shape)
    what = "pushforward() must be the derivative of the residuals"
    require_derivative(what, problem.residuals, x, direction, changes)
    rows = np.arange(0, len(changes), 2)
    some = problem.linearize(x, rows).residuals
    require(
        some.shape == changes[rows].shape and np.allclose(some, local.residuals[rows]),
        "linearize(x, rows) must give the residuals of those rows alone.",
    )
