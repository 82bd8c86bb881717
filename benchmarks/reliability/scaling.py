"""Convex problems whose scales mislead: exact penalties, rotated valleys and huge columns.

Each is built around a known minimiser, so the reference needs no solver of this project.

    python -m benchmarks.reliability.scaling [--count COUNT] [--held-out] [--method METHOD]
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import nsopt
from benchmarks.reliability.linear_fits import judged
from benchmarks.reliability.tables import FITS, Table
from benchmarks.solvers.case import Answer, Oracle
from nsopt.validation import EPSILON, Array

SIZES = (2, 3, 5, 10, 20, 50, 150)
FIRST_HELD_OUT_SEED = 10_000


@dataclass(frozen=True)
class Instance:
    """`error(x)` is how much lower the minimum is, beyond rounding, over `1 + |value|`."""

    name: str
    oracle: Oracle
    x0: Array
    error: Callable[[Array], float]


def penalty(rng: np.random.Generator, n: int) -> Instance:
    """A distance plus an exact penalty on equalities, active inequalities or slack ones."""
    kind, weight = rng.choice(["equal", "active", "slack"]), 10.0 ** rng.choice([4, 6, 8, 10])
    normals, best = rng.normal(size=(rng.integers(1, n // 2 + 1), n)), rng.normal(size=n)
    limits = normals @ best + (kind == "slack") * 10.0 ** rng.integers(-2, 1)
    goal = best + (kind != "slack") * rng.random(len(normals)) @ normals / 2

    def oracle(x: Array) -> Answer:
        excesses = normals @ x - limits
        signs = np.sign(excesses) if kind == "equal" else 1.0 * (excesses > 0)
        value = (x - goal) @ (x - goal) + weight * signs @ excesses
        return value, 2 * (x - goal) + weight * signs @ normals

    rounding = (kind != "slack") * EPSILON * weight * (np.abs(normals) @ np.abs(best)).sum()
    error = partial(_error, oracle, (best - goal) @ (best - goal) + rounding)
    return Instance(f"{kind} {weight:.0e}", oracle, 3 * rng.normal(size=n), error)


def valley(rng: np.random.Generator, n: int) -> Instance:
    """A norm or its square, in rotated variables of which one or all are flatter than the rest."""
    kind = rng.choice(["l1", "max", "euclidean", "squares"])
    condition, is_single = 10.0 ** rng.choice([4, 6, 8, 10]), rng.random() < 0.5
    shares = np.eye(n)[0] if is_single else np.linspace(0, 1, n)
    slopes = condition ** -(shares / 2 if kind == "squares" else shares)
    rotation = np.linalg.qr(rng.normal(size=(n, n)))[0]
    matrix, offset = slopes[:, None] * rotation, rng.choice([0.0, 1.0])
    best = rng.normal(size=n) / slopes ** rng.choice([0.7, 1]) @ rotation

    def oracle(x: Array) -> Answer:
        z = matrix @ (x - best)
        if kind == "l1":
            outer = np.sign(z)
        elif kind == "max":
            outer = np.sign(z) * (np.arange(n) == np.abs(z).argmax())
        else:
            outer = z / (1 if kind == "squares" else np.linalg.norm(z) or 1)
        return offset + outer @ z, (1 + (kind == "squares")) * outer @ matrix

    blur = EPSILON * (np.abs(matrix) @ np.abs(best))
    rounding = blur @ blur if kind == "squares" else blur.sum()
    name = f"{kind} {condition:.0e} {'single' if is_single else 'graded'}"
    return Instance(name, oracle, np.zeros(n), partial(_error, oracle, offset + rounding))


def columns(rng: np.random.Generator, n: int) -> Instance:
    """A linear fit to skewed columns in wildly different units, some far from 0."""
    fit, largest, rows = rng.choice(FITS), rng.choice([7, 10, 13]), 3 * n + 50
    plain = np.exp(rng.normal(size=(rows, n - 1)) * rng.choice([0.001, 0.1, 1], n - 1))
    exponents = rng.permutation(np.r_[largest, rng.uniform(-4, largest, n - 2)])
    targets = 10 + plain @ rng.normal(size=n - 1) + 0.3 * rng.standard_t(3, rows)
    table = Table("", np.column_stack([np.ones(rows), plain * 10.0**exponents]), targets)
    error = partial(table.error, fit, minimiser=table.minimiser(fit))
    return Instance(f"{fit} 1e{largest}", partial(table.oracle, fit), np.zeros(n), error)


FAMILIES = {"penalties": penalty, "valleys": valley, "columns": columns}


def instance(family: str, seed: int) -> Instance:
    return FAMILIES[family](np.random.default_rng(seed), SIZES[seed % len(SIZES)])


def _error(oracle: Oracle, least: float, x: Array) -> float:
    value = oracle(x)[0]
    return float((value - least) / (1 + abs(value)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=210, help="problems of each family")
    parser.add_argument("--held-out", action="store_true", help="seeds kept out of all tuning")
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    first = FIRST_HELD_OUT_SEED * options.held_out
    for family in FAMILIES:
        count: Counter[str] = Counter()
        for seed in range(first, first + options.count):
            problem = instance(family, seed)
            result = nsopt.minimize(problem.oracle, problem.x0, jac=True, method=options.method)
            error = problem.error(result.x)
            verdict = judged(result.success, error)
            count[verdict] += 1
            if verdict != "solved and claimed":
                print(f"{seed}: {problem.name}, n = {problem.x0.size}: {verdict}, {error:.1e}")
        print(f"{family}: of {count.total()}, {dict(count)}")


if __name__ == "__main__":
    main()
