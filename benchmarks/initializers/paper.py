"""Reproduces Tables 1 and 2 and Figures 1 and 2 of Colla, Reyneri and Sgarbi."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

import nsopt
from benchmarks.initializers.cases import (
    LATTICE_ROWS,
    RANDOM_ROWS,
    G,
    H,
    Row,
    initializer_of,
    library_of,
    timed_start,
)
from nsopt.validation import Array

AS_PUBLISHED = {"swap": False, "ridge": 0.0, "max_units": 200}
NOTES = """\
NRMSE is on the validation samples, with the 1/K that the paper's (3) leaves out. "start" is
forward selection of the paper's M units, as published; "swapped" adds nsopt's exchanges.

N_TOT reproduces exactly. These columns do not:
- N: the pruning rule as printed keeps far more candidates than the paper lists.
- M: on samples without noise, the final prediction error keeps falling until it runs out
  of independent candidates or of samples.
- start: in six rows the error here is lower, for h by a factor of over 20. The random rows are
  of order 1, as printed, but the paper does not say how it draws their weights.
- T_in and the trained errors: the paper gives CPU times on its own machine, and trains by
  backpropagation, which never improved on a selected start. nsopt's solver does."""


def _cells(row: Row, iterations: list[int]) -> tuple[list[str], list[str]]:
    """A row as printed, and as measured."""
    case, problem = row.case, row.case.problem(row.units)
    published = initializer_of(row, **AS_PUBLISHED)
    x, seconds = timed_start(published, problem)
    trained = [nsopt.solve(problem, x0=x, max_iterations=most).x for most in iterations]
    start, *later = (f"{case.nrmse(problem, point):.2e}" for point in (x, *trained))
    first, *others = (f"{error:.2e}" for error in row.errors)
    if row.level is None:
        printed, measured, swapped = ["random", "", "", "", row.units], [""] * 5, ""
    else:
        size, outputs = library_of(row)
        chosen = published.select_network(case.inputs, case.function(case.inputs)).size
        printed = [row.level, row.min_samples, row.lattice, row.kept, row.units]
        measured = ["", "", size, outputs.shape[1], chosen]
        swapped = f"{case.nrmse(problem, timed_start(initializer_of(row), problem)[0]):.2e}"
    return (
        ["paper", *map(str, printed), f"{row.seconds:g}", first, "", *others],
        ["nsopt", *map(str, measured), f"{seconds:.3f}", start, swapped, *later],
    )


def _table(title: str, rows: list[Row], times: list[int], iterations: list[int]) -> Table:
    trained = [f"{time} s /\n{most} it." for time, most in zip(times, iterations, strict=True)]
    headers = ["", "L", "N_p", "N_TOT", "N", "M", "T_in (s)", "start", "swapped", *trained]
    table = Table(*headers, title=title, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    for row in rows:
        printed, measured = _cells(row, iterations)
        table.add_row(*printed, style="dim")
        table.add_row(*measured)
    return table


def _estimate(row: Row) -> Array:
    problem = row.case.problem(row.units)
    x, _ = timed_start(initializer_of(row, **AS_PUBLISHED), problem)
    return problem.predict(x, row.case.validation)


def _first_figure() -> Figure:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="x", title="g and its untrained estimate: level 5, 12 units")
    axes.plot(G.validation, G.function(G.validation), label="g")
    axes.plot(G.validation[::15], _estimate(LATTICE_ROWS[1])[::15], "k.", label="estimate")
    axes.legend()
    return figure


def _second_figure() -> Figure:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    surfaces = {
        "a) h": H.function(H.validation),
        "b) Its untrained estimate: level 5, 30 units": _estimate(LATTICE_ROWS[-1]),
    }
    x, y = H.validation.T.reshape(2, 50, 50)
    for place, (title, heights) in enumerate(surfaces.items(), 1):
        axes = figure.add_subplot(1, 2, place, projection="3d", title=title, xlabel="x", ylabel="y")
        axes.plot_surface(x, y, heights.reshape(x.shape), cmap="viridis")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.initializers.paper", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build"), help="for figures (build)")
    parser.add_argument(
        "--iterations", type=int, nargs=2, default=[400, 2500], help="of training (400 2500)"
    )
    arguments, console = parser.parse_args(), Console(width=100, highlight=False)
    arguments.output.mkdir(parents=True, exist_ok=True)
    for title, case, times in (("Table 1: g", G, [30, 1200]), ("Table 2: h", H, [1200, 3000])):
        rows = [row for row in LATTICE_ROWS + RANDOM_ROWS if row.case is case]
        console.print(_table(title, rows, times, arguments.iterations))
    console.print(NOTES)
    for number, figure in enumerate((_first_figure(), _second_figure()), 1):
        path = arguments.output / f"ols-figure-{number}.png"
        figure.savefig(path, dpi=120)
        console.print(f"Wrote {path}", markup=False)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
