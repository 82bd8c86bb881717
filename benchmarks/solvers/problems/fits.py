"""Fits to generated data: L1 and minimax on raw columns, hinge losses and phase retrieval."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from benchmarks.solvers.case import Answer, Case, Oracle
from benchmarks.solvers.problems.oracles import l1_norm, max_norm, squares, total
from benchmarks.solvers.problems.reference import confirmed, least, modelled
from nsopt.validation import Array

_RAW_SHAPES = [
    *[(kind, n) for kind in ("unscaled", "offset", "collinear") for n in (5, 20, 60)],
    ("unscaled", 200),
]


def least_absolute() -> list[Case]:
    rng = np.random.default_rng(3)
    return [_linear_fit(kind, n, l1_norm, cp.norm1, rng) for kind, n in _RAW_SHAPES]


def minimax() -> list[Case]:
    rng = np.random.default_rng(4)
    return [_linear_fit(kind, n, max_norm, cp.norm_inf, rng) for kind, n in _RAW_SHAPES]


def _linear_fit(
    kind: str,
    n: int,
    oracle_of: Callable[[Array, Array], Oracle],
    norm: Callable[[cp.Expression], cp.Expression],
    rng: np.random.Generator,
) -> Case:
    design = _raw_design(kind, 2 * n + 100, n, rng)
    coefficients = rng.normal(size=n) / np.sqrt(np.mean(design**2, axis=0))
    targets = 10 * design @ coefficients + rng.standard_t(3, len(design))
    # The reference solves in an orthonormal basis, where the raw columns cost it no digits.
    basis, triangle = np.linalg.qr(design)
    coordinates = cp.Variable(n)
    optimum = least(norm(basis @ coordinates - targets))
    case = Case(f"{kind}-{n}", oracle_of(design, targets), np.zeros(n), optimum, convex=True)
    return confirmed(case, np.linalg.solve(triangle, np.asarray(coordinates.value)))


def _raw_design(kind: str, rows: int, n: int, rng: np.random.Generator) -> Array:
    """An intercept and columns as they come before anyone standardises them."""
    columns = rng.normal(size=(rows, n - 1))
    if kind == "unscaled":
        columns *= rng.permutation(np.logspace(-2, 3, n - 1))
    elif kind == "offset":
        columns += rng.uniform(100, 2000, n - 1)
    else:
        factors = rng.normal(size=(rows, 1 + n // 5))
        columns = factors @ rng.normal(size=(factors.shape[1], n - 1)) + 1e-3 * columns
    return np.column_stack([np.ones(rows), columns])


def hinge() -> list[Case]:
    """Support vector machines with an intercept, under a ridge or a lasso penalty."""
    rng = np.random.default_rng(5)
    return [_machine(penalty, n, rng) for penalty in ("ridge", "lasso") for n in (5, 20, 60, 200)]


def _machine(penalty: str, n: int, rng: np.random.Generator) -> Case:
    rows = 2 * n + 100
    features = rng.normal(size=(rows, n - 1)) * rng.uniform(0.3, 3, n - 1)
    labels = np.sign(features @ rng.normal(size=n - 1) + np.sqrt(n) * rng.normal(0.3, 1, rows))
    signed = labels[:, None] * np.column_stack([np.ones(rows), features])

    def loss(x: Array) -> Answer:
        shortfalls = 1 - signed @ x
        weights = (shortfalls > 0) / rows
        return float(weights @ shortfalls), -weights @ signed

    x, slopes = cp.Variable(n), np.eye(n)[1:]
    if penalty == "ridge":
        term, term_model = squares(0.1 * slopes), 0.01 * cp.sum_squares(x[1:])
    else:
        term, term_model = l1_norm(0.02 * slopes), 0.02 * cp.norm1(x[1:])
    model = cp.sum(cp.pos(1 - signed @ x)) / rows + term_model
    return modelled(f"{penalty}-{n}", total(loss, term), np.zeros(n), x, model)


def phase_retrieval() -> list[Case]:
    """The mean of |(aᵢ·x)² - bᵢ|, whose sharp minimum is the signal despite a few wrong bᵢ."""
    rng = np.random.default_rng(6)
    return [_retrieval(n, wrong, rng) for wrong in (0, 10) for n in (5, 20, 60, 200)]


def _retrieval(n: int, percent_wrong: int, rng: np.random.Generator) -> Case:
    rows = 8 * n + 40
    probes, signal = rng.normal(size=(rows, n)), rng.normal(size=n) / np.sqrt(n)
    intensities = (probes @ signal) ** 2
    wrong = rows * percent_wrong // 100
    intensities[:wrong] = rng.exponential(5, wrong)

    def oracle(x: Array) -> Answer:
        amplitudes = probes @ x
        residuals = amplitudes * amplitudes - intensities
        weights = np.copysign(1 / rows, residuals)
        return float(weights @ residuals), 2 * (weights * amplitudes) @ probes

    x0 = signal + 0.5 * rng.normal(size=n) / np.sqrt(n)
    name = f"{'corrupted' if wrong else 'exact'}-{n}"
    return Case(name, oracle, x0, oracle(signal)[0], convex=False)
