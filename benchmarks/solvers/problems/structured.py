"""Generated problems whose kinks are not polyhedral or are very many."""

import cvxpy as cp
import numpy as np

from benchmarks.solvers.case import Answer, Case
from benchmarks.solvers.problems.oracles import l1_norm, largest_eigenvalue, squares, total
from benchmarks.solvers.problems.reference import modelled
from nsopt.validation import Array


def eigenvalue() -> list[Case]:
    """The largest eigenvalue of random affine families, and the bound on a graph's maximum cut."""
    rng = np.random.default_rng(7)
    shapes = [(5, 6), (20, 12), (60, 20), (200, 28)]
    cases = [_eigenvalue(f"affine-{n}", *traceless_family(n, order, rng)) for n, order in shapes]
    for n in (10, 20, 35):
        edges = np.triu(rng.random((n, n)) < 0.4, 1).astype(float)
        laplacian = np.diag((edges + edges.T).sum(1)) - edges - edges.T
        shifts = np.array([np.diag(row) for row in np.eye(n) - 1 / n])
        cases.append(_eigenvalue(f"max-cut-{n}", n / 4 * laplacian, n / 4 * shifts))
    return cases


def traceless_family(n: int, order: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A symmetric base and n directions. Zero traces keep the largest eigenvalue bounded."""
    matrices = rng.normal(size=(n + 1, order, order))
    matrices = matrices + matrices.mT
    matrices -= np.linalg.trace(matrices)[:, None, None] * np.eye(order) / order
    return matrices[0], matrices[1:]


def eigenvalue_model(base: Array, directions: Array, x: cp.Variable) -> cp.Expression:
    change = cp.reshape(x @ directions.reshape(len(directions), -1), base.shape, order="C")
    return cp.lambda_max(base + change)


def _eigenvalue(name: str, base: Array, directions: Array) -> Case:
    x, oracle = cp.Variable(len(directions)), largest_eigenvalue(base, directions)
    return modelled(name, oracle, np.zeros(x.size), x, eigenvalue_model(base, directions, x))


def total_variation() -> list[Case]:
    """Signals denoised, deblurred or rid of spikes, and images denoised."""
    rng = np.random.default_rng(8)
    shapes = [
        *[("denoise", n) for n in (10, 50, 200)],
        *[(kind, n) for kind in ("deblur", "despike") for n in (30, 100)],
    ]
    signals = [_signal(kind, n, rng) for kind, n in shapes]
    return signals + [_image(side, rng) for side in (5, 9, 14)]


def noisy_steps(n: int, rng: np.random.Generator) -> Array:
    return np.repeat(rng.normal(0, 2, 5), n // 5) + rng.normal(0, 0.3, n)


def _signal(kind: str, n: int, rng: np.random.Generator) -> Case:
    x, index, observed = cp.Variable(n), np.arange(n), noisy_steps(n, rng)
    sensor = np.eye(n)
    if kind == "deblur":
        sensor = np.exp(-((index[:, None] - index) ** 2) / 8) / 5
        observed = sensor @ observed
    if kind == "despike":
        observed += rng.normal(0, 10, n) * (rng.random(n) < 0.1)
        fit, fit_model = l1_norm(sensor, observed), cp.norm1(x - observed)
    else:
        fit, fit_model = squares(sensor, observed), cp.sum_squares(sensor @ x - observed)
    jumps = 1.3 * np.diff(np.eye(n), axis=0)
    model = fit_model + cp.norm1(jumps @ x)
    return modelled(f"{kind}-{n}", total(fit, l1_norm(jumps)), observed.copy(), x, model)


def _image(side: int, rng: np.random.Generator) -> Case:
    """Isotropic variation: the sum over pixels of the Euclidean length of the gradient."""
    n, (row, column) = side * side, np.indices((side, side)) / side
    observed = (np.hypot(row - 0.4, column - 0.5) < 0.3).ravel() + rng.normal(0, 0.2, n)
    steps = 0.4 * np.diff(np.eye(side), axis=0, append=np.eye(side)[-1:])
    slopes = np.vstack([np.kron(steps, np.eye(side)), np.kron(np.eye(side), steps)])

    def oracle(x: Array) -> Answer:
        residuals, gradients = x - observed, (slopes @ x).reshape(2, n)
        lengths = np.hypot(*gradients)
        normals = gradients / np.maximum(lengths, 1e-300)
        value = residuals @ residuals + lengths.sum()
        return float(value), 2 * residuals + normals.ravel() @ slopes

    x = cp.Variable(n)
    variation = cp.sum(cp.norm(cp.reshape(slopes @ x, (2, n), order="C"), axis=0))
    model = cp.sum_squares(x - observed) + variation
    return modelled(f"image-{n}", oracle, observed.copy(), x, model)
