import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hilbert

import nsopt
from nsopt.registry import find
from nsopt_plugins.classical import SCALABLE, SMALL

NAMES = sorted({*SMALL, *SCALABLE})
CONVEX = [name for name in NAMES if nsopt.make_problem(name).convex]


def test_both_sets_are_registered():
    assert (len(SMALL), len(SCALABLE), len(NAMES)) == (24, 10, 32)
    assert set(NAMES) <= set(nsopt.available("problems"))


@pytest.mark.parametrize("name", NAMES)
def test_problem_is_described_and_survives_pickling(name):
    problem = nsopt.make_problem(name)
    copy = pickle.loads(pickle.dumps(problem))
    assert problem.description == find("problems", name).description != ""
    assert copy.oracle(copy.x0)[0] == problem.oracle(problem.x0)[0] > problem.optimum


@pytest.mark.parametrize("name", NAMES)
def test_subgradient_matches_differences(name):
    problem, rng = nsopt.make_problem(name), np.random.default_rng(0)
    for centre in [problem.x0, 0, 1] * 5:
        x = centre + rng.uniform(-1, 1, problem.dimension)
        step = 1e-6 * rng.normal(size=problem.dimension)
        value, subgradient = problem.oracle(x)
        difference = (problem.oracle(x + step)[0] - problem.oracle(x - step)[0]) / 2
        assert subgradient @ step == pytest.approx(difference, rel=1e-6, abs=1e-14 * abs(value))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(CONVEX), st.integers(0, 2**32))
def test_cuts_of_convex_problems_lie_below_even_at_kinks(name, seed):
    problem, rng = nsopt.make_problem(name), np.random.default_rng(seed)
    x, y = rng.integers(-2, 3, problem.dimension), rng.normal(size=problem.dimension)
    value, subgradient = problem.oracle(x)
    assert problem.oracle(y)[0] >= max(value + subgradient @ (y - x), problem.optimum) - 1e-7


def cb3_pieces(x, y):
    return cp.power(x, 4) + y**2, (2 - x) ** 2 + (2 - y) ** 2, 2 * cp.exp(y - x)


def chained_lq(x):
    return cp.sum(cp.pos(x[:-1] ** 2 + x[1:] ** 2 - 1) - x[:-1] - x[1:])


def chained_mifflin2(x):
    circle = x[:-1] ** 2 + x[1:] ** 2 - 1
    return cp.sum(0.25 * circle + 3.5 * cp.pos(circle) - x[:-1])


def chained_cb3_1(x):
    return cp.sum(cp.maximum(*cb3_pieces(x[:-1], x[1:])))


MODELS = {
    "cb2": lambda x: cp.maximum(x[0] ** 2 + x[1] ** 4, *cb3_pieces(x[0], x[1])[1:]),
    "cb3": chained_cb3_1,
    "dem": lambda x: cp.maximum(5 * cp.abs(x[0]) + x[1], cp.sum_squares(x) + 4 * x[1]),
    "ql": lambda x: cp.sum_squares(x) + 10 * cp.maximum(0, 4 - x @ [4, 1], 6 - x @ [1, 2]),
    "lq": chained_lq,
    "mifflin1": lambda x: 20 * cp.pos(cp.sum_squares(x) - 1) - x[0],
    "mifflin2": chained_mifflin2,
    "maxq": lambda x: cp.max(x**2),
    "maxl": cp.norm_inf,
    "goffin": lambda x: x.size * cp.max(x) - cp.sum(x),
    "mxhilb": lambda x: cp.norm_inf(hilbert(x.size) @ x),
    "l1hilb": lambda x: cp.norm1(hilbert(x.size) @ x),
    "chained-lq": chained_lq,
    "chained-cb3-1": chained_cb3_1,
    "chained-cb3-2": lambda x: cp.maximum(*map(cp.sum, cb3_pieces(x[:-1], x[1:]))),
    "chained-mifflin2": chained_mifflin2,
}


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # The Hilbert matrix.
@pytest.mark.parametrize("name", MODELS)
def test_values_and_optimum_match_cvxpy(name):
    problem = nsopt.make_problem(name)
    x = cp.Variable(problem.dimension)
    model = MODELS[name](x)
    least = cp.Problem(cp.Minimize(model)).solve(cp.CLARABEL)
    assert problem.optimum == pytest.approx(least, rel=1e-7, abs=1e-7)
    for point in np.random.default_rng(0).normal(size=(5, problem.dimension)):
        x.value = point
        assert problem.oracle(point)[0] == pytest.approx(model.value)


@pytest.mark.parametrize(
    ("name", "minimiser"),
    [
        ("rosenbrock", [1, 1]),
        ("crescent", [0, 0]),
        ("wolfe", [-1, 0]),
        ("rosen-suzuki", [0, 1, 2, -1]),
        ("colville1", [0.3, 0.33346761, 0.4, 0.42831010, 0.22396487]),
        ("hs78", [-1.7171436, 1.5957097, 1.8272458, -0.7636431, -0.7636431]),
        *[(name, [0] * 50) for name in SCALABLE if name not in CONVEX],
    ],
)
def test_optimum_is_the_value_at_the_published_minimiser(name, minimiser):
    problem = nsopt.make_problem(name)
    assert problem.oracle(minimiser)[0] == pytest.approx(problem.optimum, abs=1e-5)


@pytest.mark.parametrize("name", SCALABLE)
@pytest.mark.parametrize("n", [2, 7])
def test_scalable_problems_take_a_size(name, n):
    problem = nsopt.make_problem(name, n=n)
    assert problem.oracle(problem.x0)[1].shape == (n,)
    assert (problem.optimum is None) == (name == "chained-mifflin2")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_a_long_step_gives_no_warning_and_no_false_minimum(name):
    problem = nsopt.make_problem(name)
    for x in np.random.default_rng(0).normal(0, 1e6, (5, problem.dimension)):
        below = problem.oracle(x)[0] < problem.optimum
        assert not below or name in ("colville1", "hs78")


def test_changing_a_start_leaves_later_problems_alone():
    nsopt.make_problem("steiner2").x0[:] = 0
    assert nsopt.make_problem("steiner2").x0.all()


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="n must be an integer of at least 2"):
        nsopt.make_problem("maxq", n=1)
    with pytest.raises(TypeError, match="Unknown option"):
        nsopt.make_problem("shor", n=5)
    with pytest.raises(ValueError, match=r"shape \(20,\), not \(3,\)"):
        nsopt.make_problem("maxq").oracle([1, 2, 3])
