"""Times a new process to its first result, with numba's cache empty and filled, beside a peer's."""

import argparse
import re
import tempfile
from pathlib import Path

from benchmarks.command_line import WEISZFELD, measure, write_tables

DATA = "import numpy; X = numpy.random.default_rng(0).normal(size=(50, 3)); y = X[:, 0] ** 2\n"
KINK = "lambda x: (abs(x).sum(), numpy.sign(x)), X[0], jac=True"
QUANTILE = f"{DATA}import statsmodels.api as sm; sm.QuantReg(y, X).fit()"
#: Python code or a command of nsopt's, and the code of its peer.
JOBS = {
    "import nsopt": ("import nsopt", "import numpy"),
    "minimize": (
        f"{DATA}import nsopt; nsopt.minimize({KINK})",
        f"{DATA}import scipy.optimize; scipy.optimize.minimize({KINK})",
    ),
    "spatial_median": (
        f"{DATA}import nsopt; nsopt.spatial_median(X)",
        f"{DATA}{WEISZFELD}median(X)",
    ),
    "spatial_median, a batch": (
        f"{DATA}import nsopt; nsopt.spatial_median([X, X.round()] * 50)",
        f"{DATA}{WEISZFELD}list(map(median, [X, X.round()] * 50))",
    ),
    "RobustLinearRegressor": (
        f"{DATA}import nsopt; nsopt.RobustLinearRegressor().fit(X, y)",
        QUANTILE,
    ),
    "RobustMLPRegressor": (
        f"{DATA}import nsopt; nsopt.RobustMLPRegressor(random_state=0).fit(X, y)",
        f"{DATA}import sklearn.neural_network as nn; nn.MLPRegressor(max_iter=5000).fit(X, y)",
    ),
    "nsopt --help": (None, "import typer"),
    "nsopt plugins": (None, "import numpy, typer"),
    "nsopt solve cb2": (None, "import scipy.optimize"),
    "nsopt median table.csv": (None, "import pandas"),
    "nsopt fit table.csv --target y --model linear -o m.json": (None, "import statsmodels.api"),
    "nsopt predict m.json table.csv": (None, "import pandas, sklearn.linear_model"),
}


def seconds(arguments: list[str], folder: Path, runs: int, **environment: str) -> float:
    return min(measure(arguments, folder, **environment)[0] for _ in range(runs))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.survey.start_up", description=__doc__)
    parser.add_argument("--jobs", default="", help="a regular expression for their names")
    wanted = parser.parse_args().jobs
    print(f"{'cold':>32}{'warm':>8}{'peer':>8}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(folder, 100)
        for job, (code, peer) in JOBS.items():
            if re.search(wanted, job):
                arguments = ["-c", code] if code else ["-m", *job.split()]
                cache = tempfile.mkdtemp(dir=folder)
                times = [seconds(arguments, folder, runs, NUMBA_CACHE_DIR=cache) for runs in (1, 2)]
                times.append(seconds(["-c", peer], folder, 2))
                print(f"{job:<25.24}", *(f"{each:5.2f} s" for each in times), flush=True)


if __name__ == "__main__":
    main()
