"""Linear fits to real tables and to ill-conditioned designs.

L1 and least-squares fits go through `RobustLinearRegressor`, the `linear` problem and
`minimize_residuals`. A minimax fit is one sample under the maximum norm, so only the last takes it.
`minimize` takes all three as black boxes.

    python -m benchmarks.reliability.linear_fits [--designs COUNT] [--part held-out] [--routes ...]
"""

import argparse
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

import nsopt
from benchmarks.reliability.tables import FITS, Table, tables
from nsopt.validation import Array

FALSE = 100 * 1e-8  # times the default tol
MOST_COLUMNS = 1000
LOSSES = {"l1": "absolute", "least-squares": "squared"}
Outcome = tuple[Array, bool]


def by_estimator(table: Table, fit: str) -> Outcome:
    with warnings.catch_warnings(action="ignore"):
        model = nsopt.RobustLinearRegressor(loss=LOSSES[fit])
        model.fit(table.design[:, 1:], table.targets)
    return np.r_[model.intercept_, model.coef_], model.converged_


def by_problem(table: Table, fit: str) -> Outcome:
    options = {"loss": LOSSES[fit], "intercept": False}
    result = nsopt.solve(nsopt.make_problem("linear", table.design, table.targets, **options))
    return result.x, result.success


def by_residuals(table: Table, fit: str, has_jacobian: bool = True) -> Outcome:
    is_minimax = fit == "minimax"
    is_used = table.design.any(axis=0)  # to a curve fit, a parameter without effect is a failure
    design = table.design[None, :, is_used] if is_minimax else table.design[:, is_used]
    result = nsopt.minimize_residuals(
        lambda x: design @ x - table.targets,
        np.zeros(design.shape[-1]),
        (lambda x: design) if has_jacobian else None,
        loss=nsopt.make_loss("norm", q=np.inf) if is_minimax else LOSSES[fit],
    )
    x = np.zeros(len(is_used))
    x[is_used] = result.x
    return x, result.success


def by_minimize(table: Table, fit: str) -> Outcome:
    result = nsopt.minimize(partial(table.oracle, fit), np.zeros(table.design.shape[1]), jac=True)
    return result.x, result.success


ROUTES: dict[str, tuple[Callable[[Table, str], Outcome], tuple[str, ...]]] = {
    "estimator": (by_estimator, (*LOSSES,)),
    "minimize": (by_minimize, FITS),
    "problem": (by_problem, (*LOSSES,)),
    "residuals": (by_residuals, (*LOSSES, "minimax")),
    "differences": (partial(by_residuals, has_jacobian=False), (*LOSSES, "minimax")),
}


def design(seed: int) -> Table:
    """Columns in units up to 1e13, mixed to a condition number up to 1e10, or both."""
    rng = np.random.default_rng(seed)
    rows, size = rng.choice([15, 40, 200]), rng.integers(2, 9)
    plain = rng.normal(size=(rows, size))
    noise = 10.0 ** rng.integers(-4, 1) * rng.standard_t(2, rows)
    targets = 10.0 ** rng.integers(-2, 7) * (plain @ rng.normal(size=size) + noise)
    digits, units = rng.integers(2, 11) * (seed % 3 != 0), rng.integers(3, 14) * (seed % 3 != 1)
    rotation = np.linalg.qr(rng.normal(size=(size, size)))[0]
    inputs = plain * np.logspace(0, -digits, size) @ rotation * np.logspace(0, units, size)
    name = f"design {seed}: condition 1e{digits}, units 1e{units}"
    return Table(name, np.column_stack([np.ones(rows), inputs]), targets)


def outcomes(table: Table, route: str) -> Iterator[tuple[str, str, float]]:
    """For each fit, its name, its verdict and its error."""
    solve, fits = ROUTES[route]
    for fit in fits:
        x, success = solve(table, fit)
        error = table.error(fit, x, table.minimiser(fit))
        yield fit, judged(success, error), error


def judged(success: bool, error: float) -> str:
    verdicts = ("solved and claimed", "FALSE") if success else ("unclaimed", "missed")
    return verdicts[not error <= FALSE]


def report(sample: Iterable[Table], routes: list[str]) -> None:
    counts: dict[tuple[str, str], Counter[str]] = {}
    for table in sample:
        # The other routes would form a matrix of all the columns.
        is_wide = table.design.shape[1] > MOST_COLUMNS
        for route in [each for each in routes if each in ("estimator", "minimize") or not is_wide]:
            for fit, verdict, error in outcomes(table, route):
                counts.setdefault((route, fit), Counter())[verdict] += 1
                if verdict != "solved and claimed":
                    print(
                        f"{table.name} {table.design.shape}, {route}, {fit}: {verdict}, {error:.1e}"
                    )
    for (route, fit), count in counts.items():
        print(f"{route}, {fit}: of {count.total()}, {dict(count)}")
    print(f"{time.process_time():.0f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, help="this many generated designs, not the tables")
    parser.add_argument("--part", choices=["all", "tuning", "held-out"], default="all")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=["estimator", "minimize"])
    options = parser.parse_args()
    sample = map(design, range(options.designs)) if options.designs else tables()
    left_out = {"tuning": True, "held-out": False}.get(options.part)
    report((table for table in sample if table.is_held_out != left_out), options.routes)


if __name__ == "__main__":
    main()
