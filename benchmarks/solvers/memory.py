"""The peak memory of a whole process that minimises a scalable problem. Linux and macOS only."""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from threadpoolctl import threadpool_limits

import nsopt
from nsopt_plugins.classical import SCALABLE

_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


def peak_memory(name: str, n: int, method: str, calls: int) -> str:
    problem = nsopt.make_problem(name, n=n)
    with threadpool_limits(1):
        result = nsopt.minimize(
            problem.oracle, problem.x0, jac=True, method=method, max_evaluations=calls
        )
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_PER_UNIT / 1e6
    return f"{name:<20} {megabytes:>6.0f} MB after {result.nfev:>5} calls, f = {result.fun:.8g}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.solvers.memory", description=__doc__)
    # One call of mxhilb takes n² operations.
    names = [name for name in SCALABLE if name != "mxhilb"]
    parser.add_argument("--problems", nargs="+", choices=SCALABLE, default=names)
    parser.add_argument("--n", type=int, default=100_000)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--calls", type=int, default=500, help="enough to fill a limited memory")
    args = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_processes:
        for name in args.problems:
            run = fresh_processes.submit(peak_memory, name, args.n, args.method, args.calls)
            print(run.result(), flush=True)


if __name__ == "__main__":
    main()
