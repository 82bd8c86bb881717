"""The checks of an initializer."""

import numpy as np

from nsopt.initializer import Initializer
from nsopt.problem import Problem
from nsopt.registry import make_initializer, make_problem
from nsopt.testing.requirements import pickled_copy, require, require_array


def check_initializer(
    initializer: str | Initializer, problem: Problem | None = None, *, seed: int = 0
) -> None:
    """Check an initializer's shapes, seeding and pickling, and that it leaves the problem alone.

    Args:
        initializer: An initializer, or a registered one's name.
        problem: A problem that it serves. The default is a small `mlp`.
        seed: Seeds the default problem and the initializer.
    """
    initializer, rng = make_initializer(initializer), np.random.default_rng(seed)
    if problem is None:
        inputs = rng.uniform(-1, 1, (40, 2))
        problem = make_problem("mlp", inputs, np.sin(2 * inputs).sum(axis=1), hidden=(3,))
    shape, probe = (problem.dimension,), problem.random_point(rng)
    value, x0 = problem.oracle(probe)[0], np.copy(problem.x0)  # type: ignore[arg-type]
    copy = pickled_copy("The initializer", initializer)

    start = initializer.initialize(problem, np.random.default_rng(seed))
    require_array("initialize()", start, shape)
    require(
        np.isfinite(problem.oracle(start)[0]), "initialize() must start where the value is finite."
    )
    for each in initializer, copy:
        require(
            np.array_equal(each.initialize(problem, np.random.default_rng(seed)), start),
            "initialize() must give the same start for the same seed. Draw only from its rng, "
            "and keep no state between calls.",
        )

    starts, again = (
        initializer.initialize_many(problem, np.random.default_rng(seed).spawn(3)) for _ in range(2)
    )
    require(len(starts) == 3, "initialize_many() must give one start for each generator.")
    for start in starts:
        require_array("Each start from initialize_many()", start, shape)
    require(np.array_equal(starts, again), "initialize_many() must draw only from its rngs.")
    require(
        problem.oracle(probe)[0] == value and np.array_equal(problem.x0, x0),  # type: ignore[arg-type]
        "The initializer changes the problem. Copy its arrays before writing to them.",
    )
