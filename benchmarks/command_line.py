"""Times each command from start to exit, with peak memory, beside a script that does its job."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

WEISZFELD = """
def median(x):
    centre, step = x.mean(axis=0), 1
    while step > 1e-10:
        pulls = 1 / numpy.linalg.norm(x - centre, axis=1).clip(min=1e-14)
        centre, before = pulls @ x / pulls.sum(), centre
        step = numpy.linalg.norm(centre - before)
    return centre
"""
READ = "table = pandas.read_csv('table.csv'); y = table.pop('y')\n"
#: Each command's arguments, and the script that it is compared with.
COMMANDS = {
    "median table.csv": f"{WEISZFELD}print(median(pandas.read_csv('table.csv').to_numpy()))",
    "median table.csv --json": "import nsopt; nsopt.spatial_median(pandas.read_csv('table.csv'))",
    "median commas.csv": f"{WEISZFELD}"
    "print(median(pandas.read_csv('commas.csv', sep=';', decimal=',').to_numpy()))",
    "median table.parquet": f"{WEISZFELD}"
    "print(median(pandas.read_parquet('table.parquet').to_numpy()))",
    "median groups.csv --group site": f"{WEISZFELD}"
    "for site, rows in pandas.read_csv('groups.csv', index_col='site').groupby('site'):"
    " print(site, median(rows.to_numpy()))",
    "fit table.csv --target y --model linear -o m.json": f"import statsmodels.api as sm; {READ}"
    "sm.QuantReg(y, sm.add_constant(table)).fit().save('m.pickle', remove_data=True)",
    "predict m.json table.csv": f"import statsmodels.api as sm; {READ}"
    "print(sm.load('m.pickle').predict(sm.add_constant(table)).to_csv(index=False))",
}


def write_tables(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(rows, 9))
    values = np.column_stack([inputs, inputs.sum(axis=1) + rng.laplace(size=rows)]).round(6)
    frame = pl.DataFrame(values, [*"abcdefghi", "y"])
    frame.write_csv(folder / "table.csv")
    frame.write_csv(folder / "commas.csv", separator=";", decimal_comma=True)
    frame.write_parquet(folder / "table.parquet")
    frame.with_columns(site=rng.integers(rows // 100, size=rows)).write_csv(folder / "groups.csv")


def measure(arguments: list[str], folder: Path, **environment: str) -> tuple[float, float]:
    """The seconds on the clock and the megabytes that a new Python process takes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--commands", default="", help="a regular expression")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rows in options.rows:
            # Written here, the tables would count towards every later process's peak memory.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(write_tables, folder, rows).result()
            print(f"{f'{rows:,} rows of 10 columns':<60}nsopt{'script':>18}")
            for command, script in COMMANDS.items():
                if re.search(options.commands, command):
                    pair = (
                        ["-m", "nsopt", *command.split()],
                        ["-c", f"import numpy, pandas\n{script}"],
                    )
                    costs = ("{:7.2f} s{:6.0f} MB".format(*measure(each, folder)) for each in pair)
                    print(f"  {command:<50}", *costs, flush=True)


if __name__ == "__main__":
    main()
