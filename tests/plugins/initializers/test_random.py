import numpy as np

import nsopt


def test_starts_follow_the_seed_and_the_problems_scale():
    points = 1e6 + np.random.default_rng(0).normal(size=(50, 3))
    problem, initializer = nsopt.make_problem("location", points), nsopt.make_initializer("random")
    first, again, other = initializer.initialize_many(
        problem, [np.random.default_rng(seed) for seed in (1, 1, 2)]
    )
    assert np.array_equal(first, again)
    assert np.all(first != other)
    assert np.abs(first - 1e6).max() < 3
