"""Prints, for each job and size: nsopt's time and memory, the peer's, and the speed-up."""

import argparse
import importlib
import pkgutil
import re

from threadpoolctl import threadpool_limits

from benchmarks.survey import areas
from benchmarks.survey.job import Job
from benchmarks.survey.measure import Cost, measure

SIZES = ("small", "large", "tenfold")


def survey(job: Job, size_names: list[str], threads: list[int]) -> None:
    print(f"{job.name}, beside {job.peer}")
    small, large = job.sizes
    sizes = dict(zip(SIZES, (small, large, 10 * large), strict=True))
    with threadpool_limits(1):
        for call in filter(None, job.prepare(small)):
            call()  # loads and compiles
    for size in map(sizes.get, size_names):
        calls = list(filter(None, job.prepare(size)))
        for count in threads:
            with threadpool_limits(count):
                costs = [measure(call) for call in calls]
            speed_up = f"{costs[1].seconds / costs[0].seconds:9.2f}x" if costs[1:] else ""
            print(f"  {size:>11,}{count:>3}", *map(_cells, costs), speed_up, flush=True)


def _cells(cost: Cost) -> str:
    return f"{cost.seconds * 1e3:12,.3f} ms{cost.megabytes:6.0f} MB"


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(areas.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks.survey", description=__doc__)
    parser.add_argument("--areas", nargs="+", choices=names, default=names)
    parser.add_argument("--jobs", default="", help="a regular expression for their names")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--threads", nargs="+", type=int, default=[1])
    args = parser.parse_args()
    print(f"{'size':>13} threads{'nsopt':>10}{'peer':>25}{'speed-up':>21}")
    for area in args.areas:
        for job in importlib.import_module(f"{areas.__name__}.{area}").JOBS:
            if re.search(args.jobs, job.name):
                survey(job, args.sizes, args.threads)


if __name__ == "__main__":
    main()
