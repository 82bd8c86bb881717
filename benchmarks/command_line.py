"""Times the command line from start to exit, and reports each command's peak memory.

`median` runs beside a script that reads the file with pandas and calls `nsopt.spatial_median`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

NSOPT = [sys.executable, "-m", "nsopt"]
WITH_PANDAS = "import nsopt, pandas; nsopt.spatial_median(pandas.read_csv('table.csv'))"
COMMANDS = {
    "median, CSV": [*NSOPT, "median", "table.csv"],
    "  the same with pandas": [sys.executable, "-c", WITH_PANDAS],
    "median, decimal commas": [*NSOPT, "median", "commas.csv"],
    "median, Parquet": [*NSOPT, "median", "table.parquet"],
    "fit --model linear": [*NSOPT, "fit", "table.csv", "--target=y", "--model=linear", "-om.json"],
    "predict": [*NSOPT, "predict", "m.json", "table.csv"],
}


def write_tables(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(rows, 9))
    values = np.column_stack([inputs, inputs.sum(axis=1) + rng.laplace(size=rows)]).round(6)
    frame = pl.DataFrame(values, [*"abcdefghi", "y"])
    frame.write_csv(folder / "table.csv")
    frame.write_csv(folder / "commas.csv", separator=";", decimal_comma=True)
    frame.write_parquet(folder / "table.parquet")


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds on the clock, and megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"--help: {min(measure([*NSOPT, '--help'], folder)[0] for _ in range(5)):.2f} s")
        for rows in parser.parse_args().rows:
            write_tables(folder, rows)
            print(f"{rows:,} rows of 10 columns")
            for label, command in COMMANDS.items():
                seconds, megabytes = measure(command, folder)
                print(f"  {label:<26}{seconds:6.1f} s{megabytes:7.0f} MB", flush=True)


if __name__ == "__main__":
    main()
