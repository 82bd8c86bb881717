"""How feasible and how cheap the covers are that nsopt recovers from the set-covering duals."""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

import nsopt
from benchmarks.solvers.problems import SETS, set_covering


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.solvers.recovery", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of set-covering/")
    parser.add_argument("--problems", nargs="+", help="the instances to run (all)")
    parser.add_argument("--method", default="auto")
    args = parser.parse_args()
    print(f"{'':<8} {'calls':>6} {'dual error':>11} {'cost error':>11} {'uncovered':>10}")
    for case in SETS["set-covering"].load(args.data):
        if args.problems and case.name not in args.problems:
            continue
        costs, cover = set_covering.read(args.data / "set-covering" / f"{case.name}.txt")
        with threadpool_limits(1):
            result = nsopt.minimize(
                case.oracle_with_solution, case.x0, jac=True, method=args.method, bounds=case.bounds
            )
        dual_error, cost_error = case.error(result.fun), case.error(-costs @ result.payload)
        uncovered = max(0.0, 1 - (cover @ result.payload).min())
        print(
            f"{case.name:<8} {result.nfev:>6} {dual_error:>11.1e} {cost_error:>11.1e} "
            f"{uncovered:>10.1e}  {result.status.name}",
            flush=True,
        )


if __name__ == "__main__":
    main()
