"""The experiments of the paper's section 4, with its scaling, objective and errors."""

from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import nsopt
from benchmarks.regression.synthetic import Scaled, hill_plateau, sine

SIZES = (5, 10, 20)
SINE_BETAS = np.r_[1e-5, 1e-4, np.logspace(-3.5, -0.5, 7)]
HILL_BETAS = [factor * power for power in (1e-9, 1e-8, 1e-7) for factor in (1, 2, 4, 6, 8)]
# Without weight decay the exact minimum overfits or does not exist, and the paper's errors are
# those of a solver that stops early.
EARLY_STOP = {"method": "bfgs", "max_iterations": 1000}


def run(data: Scaled, starts: int, solver: dict, **model) -> pd.DataFrame:
    """A row for each random start."""
    problem = data.problem(**model)
    return pd.DataFrame(
        {
            "x": result.x,
            "objective": result.fun,
            "penalty": problem.decay @ result.x**2 / 2,
            "error": data.error(problem, result.x),
        }
        for result in nsopt.solve(problem, starts=starts, seed=0, **solver).starts
    )


def sweep(experiment, jobs: int | None, **axes) -> pd.DataFrame:
    """The experiment's rows at every combination of the axes' values."""
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    frames = Parallel(jobs)(delayed(experiment)(**cell) for cell in cells)
    rows = (frame.assign(**cell) for frame, cell in zip(frames, cells, strict=True))
    return pd.concat(rows, ignore_index=True)


def sine_runs(draws: int, starts: int, jobs: int | None) -> pd.DataFrame:
    """Section 4.1."""

    def experiment(draw: int, N: int, **model) -> pd.DataFrame:
        return run(Scaled(sine(draw, N)), starts, {"max_iterations": 500}, **model)

    axes = {"N": (30, 60, 120), "hidden": SIZES, "loss": ("absolute", "squared")}
    return sweep(experiment, jobs, draw=range(draws), beta=SINE_BETAS, **axes)


def hill_data(draw: int) -> Scaled:
    return Scaled(hill_plateau(draw), square_units=True)


def hill_runs(draws: int, starts: int, jobs: int | None) -> pd.DataFrame:
    """Section 4.2, without weight decay."""

    def experiment(draw: int, **model) -> pd.DataFrame:
        return run(hill_data(draw), starts, EARLY_STOP, beta=0, **model)

    losses = ("squared", "absolute", "euclidean")
    return sweep(experiment, jobs, draw=range(draws), hidden=SIZES, loss=losses)


def two_stages(starts: int, jobs: int | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Section 4.2's choice of β on one half of the data, and its final runs on all of it."""
    data, model = hill_data(0), {"hidden": 20, "loss": "euclidean"}
    halves = np.array_split(np.random.default_rng(0).permutation(len(data.X)), 2)
    whole = data.problem(**model)

    def experiment(beta: float) -> pd.DataFrame:
        runs = run(data, starts, EARLY_STOP, rows=halves[0], beta=beta, **model)
        misses = np.linalg.norm([whole.residuals(x) * data.targets.scale for x in runs.x], axis=2)
        runs["training"], runs["test"] = (misses[:, half].mean(axis=1) for half in halves)
        return runs.nsmallest(1, "test")

    first = sweep(experiment, jobs, beta=HILL_BETAS)
    beta = first.beta[first.test.idxmin()]
    final = run(data, 2 * starts, EARLY_STOP | {"n_jobs": jobs}, beta=beta, **model)
    return first, final.assign(beta=beta).sort_values("objective", ignore_index=True)
