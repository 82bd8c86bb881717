"""Measures `ols-lattice` on one thread. Errors are NRMSE against the true function."""

import argparse
import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial
from timeit import repeat

import numpy as np
from sklearn.linear_model import orthogonal_mp
from threadpoolctl import threadpool_limits

import nsopt
from benchmarks.initializers.cases import (
    LATTICE_ROWS,
    G,
    H,
    friedman,
    initializer_of,
    library_of,
    timed_start,
)
from nsopt.validation import Array
from nsopt_plugins.initializers.lattice.selection import Selection

TRAINING_ITERATIONS = 2500
TRAINING_SECONDS = 2.0


def rows() -> Iterator[str]:
    """The paper's rows, untrained. Draws are 10 random sets of samples in place of the grid."""
    yield "row | NRMSE | over the paper's | worst of the draws | seconds | default search"
    for row in LATTICE_ROWS:
        draws = [row.case.redrawn(np.random.default_rng(seed)) for seed in range(10)]
        errors, times = [], []
        for case in (row.case, *draws):
            problem = case.problem(row.units)
            x, seconds = timed_start(initializer_of(row), problem)
            errors.append(case.nrmse(problem, x))
            times.append(seconds)
        problem = row.case.problem(row.units)
        x, seconds = timed_start("ols-lattice", problem)
        yield (
            f"{row.case.name}, {row.level}, {row.units} | {errors[0]:.1e} | "
            f"{errors[0] / row.errors[0]:.3f} | {max(errors[1:]) / row.errors[0]:.3f} | "
            f"{np.median(times):.3f} | {row.case.nrmse(problem, x):.1e} in {seconds:.2f} s"
        )


def _forward(outputs: Array, targets: Array, units: int) -> None:
    Selection(outputs, targets[:, None], units).resize(units)


def pursuit() -> Iterator[str]:
    """Forward selection beside orthogonal matching pursuit, each on the layout that suits it."""
    yield "row | nsopt (ms) | scikit-learn (ms) | ratio"
    for row in LATTICE_ROWS:
        _, outputs = library_of(row)
        targets = row.case.function(row.case.inputs)
        targets -= targets.mean()
        atoms = np.asfortranarray(outputs / np.linalg.norm(outputs, axis=0))
        calls = (
            partial(_forward, outputs, targets, row.units),
            partial(orthogonal_mp, atoms, targets, n_nonzero_coefs=row.units, copy_X=False),
        )
        with warnings.catch_warnings(action="ignore"):
            ours, theirs = (1e3 * min(repeat(call, number=1, repeat=15)) for call in calls)
        name = f"{row.case.name}, {row.level}, {row.units}"
        yield f"{name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f}"


def training() -> Iterator[str]:
    """The paper's rows after training by the default solver."""
    yield "row | from the row's lattice | from the default search | from a random start"
    for row in LATTICE_ROWS:
        problem = row.case.problem(row.units)
        train = partial(nsopt.solve, problem, seed=0, max_iterations=TRAINING_ITERATIONS)
        results = [
            train(initializer=each) for each in (initializer_of(row), "ols-lattice", "random")
        ]
        errors = " | ".join(f"{row.case.nrmse(problem, result.x):.1e}" for result in results)
        yield f"{row.case.name}, {row.level}, {row.units} | {errors}"


def inputs() -> Iterator[str]:
    """Friedman's function: 20 inputs, 1,000 samples, 30 units. Selecting counts as training."""
    yield "seed | seconds | untrained | trained | from a random start | ratio"
    for seed in range(100, 105):
        case = friedman(1000, seed)
        problem = case.problem(30)
        x, seconds = timed_start("ols-lattice", problem, seed)
        ours = nsopt.solve(problem, x0=x, max_seconds=max(0, TRAINING_SECONDS - seconds))
        theirs = nsopt.solve(problem, seed=seed, max_seconds=TRAINING_SECONDS)
        start, first, second = (case.nrmse(problem, point) for point in (x, ours.x, theirs.x))
        errors = f"{start:.1e} | {first:.1e} | {second:.1e}"
        yield f"{seed} | {seconds:.2f} | {errors} | {first / second:.3f}"


def outliers() -> Iterator[str]:
    """Untrained, on 20 draws with noise of 0.05 deviations. Outliers are 3 to 10 deviations off."""
    yield "function, level | clean | 10% outliers | median ratio | worst ratio | squared loss"
    for grid, level, units in ((G, None, 12), (G, 5, 12), (H, None, 21), (H, 4, 17)):
        initializer, errors = nsopt.make_initializer("ols-lattice", level=level), []
        for seed in range(100, 120):
            rng = np.random.default_rng(seed)
            case = grid.redrawn(rng)
            truth = case.function(case.inputs)
            noisy = truth + 0.05 * truth.std() * rng.normal(size=len(truth))
            hit = rng.permutation(len(truth)) < len(truth) // 10
            signs = 1 if seed % 2 else rng.choice([-1, 1], len(truth))
            spoilt = noisy + hit * signs * truth.std() * rng.uniform(3, 10, len(truth))
            runs = ((noisy, "absolute"), (spoilt, "absolute"), (spoilt, "squared"))
            problems = [case.problem(units, *run) for run in runs]
            errors.append([case.nrmse(p, timed_start(initializer, p, seed)[0]) for p in problems])
        clean, robust, squared = np.median(errors, axis=0)
        ratios = [second / first for first, second, _ in errors]
        yield (
            f"{grid.name}, {level or 'search'} | {clean:.3f} | {robust:.3f} | "
            f"{np.median(ratios):.2f} | {max(ratios):.2f} | {squared:.2f}"
        )


def scale() -> Iterator[str]:
    """Friedman's function with 30 units. Memory is the peak that the initializer allocates."""
    yield "samples × inputs, loss | seconds | MB | untrained"
    for samples, features in ((100_000, 20), (1_000_000, 20), (10_000, 200)):
        case = friedman(samples, 0, features)
        for loss in ("squared", "absolute"):
            problem = case.problem(30, loss=loss)
            tracemalloc.start()
            x, seconds = timed_start("ols-lattice", problem)
            megabytes = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            name = f"{samples:,} × {features}, {loss}"
            yield f"{name} | {seconds:.1f} | {megabytes:.0f} | {case.nrmse(problem, x):.1e}"


def main() -> None:
    measures = {each.__name__: each for each in (rows, pursuit, training, inputs, outliers, scale)}
    parser = argparse.ArgumentParser("python -m benchmarks.initializers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    for name in parser.parse_args().only:
        print(f"\n{name}: {measures[name].__doc__}")
        for line in measures[name]():
            print(line, flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
