"""Linear fits without `jac`, in raw units and with values that are rounded in several ways.

python -m benchmarks.reliability.differences [--held-out] [ROUNDING ...]
"""

import argparse
import itertools
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

import nsopt
from benchmarks.reliability.tables import FITS, Table
from nsopt.validation import Array

FALSE = 100 * 1e-8  # relative to 1 + |f|
ROUNDINGS: dict[str, Callable[[float], float]] = {
    "exact": float,
    **{f"{k}-decimals": (lambda value, k=k: round(value, k)) for k in (0, 2, 4, 6, 8, 10)},  # type: ignore[misc]
    **{f"{k}-digits": (lambda value, k=k: float(f"{value:.{k}g}")) for k in (2, 4, 7, 10, 13)},  # type: ignore[misc]
    "converted": lambda value: round(value / 1.0837, 5) * 1.0837,
    "single": lambda value: float(np.float32(value)),
    "cancelled": lambda value: (value + 1e7) - 1e7,
}


def generated(seed: int) -> Iterator[Table]:
    """Tame columns, columns in units from 1e-6 to 1e6, columns far from 0, and a polynomial."""
    rng = np.random.default_rng(seed)
    inputs, times = rng.normal(size=(40, 3)), np.linspace(0, 6, 40)
    targets = inputs @ rng.normal(size=3) + rng.normal(size=40)
    for name, columns, values in (
        ("tame", inputs, targets),
        ("units", inputs * [1e-6, 1, 1e6], 100 * targets),
        ("offset", inputs + np.array([2000, 50, 0]), targets),
        ("polynomial", np.vander(times, 6)[:, :-1], np.sin(times + rng.random())),
    ):
        yield Table(name, np.column_stack([np.ones(40), columns]), values)


def solve(table: Table, fit: str, rounding: str) -> tuple[nsopt.Result, float, bool]:
    """The result, its true relative error, and whether the rounded values show it to be false."""

    def fun(x: Array) -> float:
        return ROUNDINGS[rounding](float(table.oracle(fit, x)[0]))

    result, minimiser = nsopt.minimize(fun, np.zeros(table.design.shape[1])), table.minimiser(fit)
    error = table.error(fit, result.x, minimiser)
    return result, error, result.success and error > FALSE and fun(minimiser) < fun(result.x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roundings", nargs="*", default=list(ROUNDINGS))
    parser.add_argument("--held-out", action="store_true", help="seeds kept out of all tuning")
    options = parser.parse_args()
    seeds = range(200, 203) if options.held_out else range(2)
    print("| Values | Runs | Within 1e-6 | Within 1e-3 | Successes | False successes | Calls |")
    print("|---" * 7 + "|")
    for rounding in options.roundings:
        counts = Counter[str]()
        for table, fit in itertools.product((t for s in seeds for t in generated(s)), FITS):
            result, error, is_false = solve(table, fit, rounding)
            counts.update(
                runs=1,
                exact=int(error <= FALSE),
                near=int(error <= 1e-3),
                successes=int(result.success),
                false=int(is_false),
                calls=result.nfev,
            )
        print("", rounding, *counts.values(), "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
