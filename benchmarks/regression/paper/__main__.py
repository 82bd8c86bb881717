"""Prints the paper's Tables 1 and 2 beside nsopt's figures, and draws its Figures 3 to 9."""

import argparse
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.regression.paper import experiments, figures

# By samples and units: (β*, err*) for the absolute loss, and for the squared loss.
TABLE_1 = {
    (30, 5): [(2.0e-2, 0.12), (7.7e-3, 0.16)],
    (30, 10): [(4.1e-2, 0.12), (2.0e-2, 0.16)],
    (30, 20): [(1.0e-1, 0.13), (4.1e-2, 0.16)],
    (60, 5): [(2.0e-5, 0.059), (6.4e-4, 0.092)],
    (60, 10): [(2.0e-2, 0.069), (2.6e-3, 0.094)],
    (60, 20): [(4.1e-2, 0.066), (6.4e-3, 0.10)],
    (120, 5): [(1.9e-3, 0.043), (1.2e-4, 0.057)],
    (120, 10): [(1.3e-2, 0.047), (6.4e-4, 0.059)],
    (120, 20): [(3.1e-2, 0.048), (2.6e-3, 0.062)],
}
# By units: the least and the mean error for the squared, the absolute and the Euclidean loss.
TABLE_2 = {
    5: [(0.096, 0.28), (0.037, 0.17), (0.034, 0.16)],
    10: [(0.12, 0.24), (0.040, 0.15), (0.036, 0.14)],
    20: [(0.11, 0.23), (0.047, 0.14), (0.044, 0.14)],
}


def beside(name: str, printed: float, draws: pd.Series) -> dict[str, str]:
    """The paper's value, then the median and range over the draws, starred if that misses it."""
    star = " " if draws.min() <= printed <= draws.max() else "*"
    ours = f"{draws.median():.2g} ({draws.min():.2g} to {draws.max():.2g}){star}"
    return {f"paper's {name}": f"{printed:.2g}", name: ours}


def table_1(runs: pd.DataFrame) -> str:
    errors = runs.groupby(["N", "hidden", "loss", "draw", "beta"]).error.agg(["mean", "min"])
    best = errors.loc[errors["mean"].groupby(level=[0, 1, 2, 3]).idxmin()].reset_index("beta")
    rows = {
        (*cell, loss): beside("β*", beta, best.beta.loc[*cell, loss])
        | beside("err*", error, best["min"].loc[*cell, loss])
        for cell, printed in TABLE_1.items()
        for loss, (beta, error) in zip(("absolute", "squared"), printed, strict=True)
    }
    least = best["min"].unstack("loss")
    wins = f"The absolute loss wins {sum(least.absolute < least.squared)} of {len(least)} cases."
    return f"{pd.DataFrame(rows).T.rename_axis(['N', 'units', 'loss']).to_string()}\n{wins}"


def table_2(runs: pd.DataFrame) -> str:
    errors = runs.groupby(["hidden", "loss", "draw"]).error
    rows = {
        (units, loss): beside("err*", least, errors.min().loc[units, loss])
        | beside("err", mean, errors.mean().loc[units, loss])
        for units, printed in TABLE_2.items()
        for loss, (least, mean) in zip(("squared", "absolute", "euclidean"), printed, strict=True)
    }
    return pd.DataFrame(rows).T.rename_axis(["units", "loss"]).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5, help="of the noise; the paper has one")
    parser.add_argument("--starts", type=int, default=3, help="on the sine; the paper has 100")
    parser.add_argument("--hill-starts", type=int, default=10, help="the paper has 100")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--figures", type=Path, default=Path("build/robust-mlp"))
    options = parser.parse_args()
    options.figures.mkdir(parents=True, exist_ok=True)

    print("Median (range) over the noise draws. A star marks a printed value outside the range.")
    sine = experiments.sine_runs(options.draws, options.starts, options.jobs)
    print(f"\nTable 1\n{table_1(sine)}", flush=True)
    hill = experiments.hill_runs(options.draws, options.hill_starts, options.jobs)
    print(f"\nTable 2, after 1,000 BFGS steps at β = 0\n{table_2(hill)}", flush=True)
    first, final = experiments.two_stages(options.hill_starts, options.jobs)
    print(f"\nTwo stages: β {final.beta[0]:.0e}, error {final.error[0]:.3f} (paper: 1e-08, 0.05)")

    data = experiments.hill_data(0).draw
    drawn = [
        figures.centres(),
        figures.sine_fits(sine),
        figures.surfaces("Hill-Plateau: the training data", data.X, data.y),
        figures.hill_fit(hill),
        figures.first_stage(first),
        figures.second_stage(final),
        figures.beta_curves(sine),
    ]
    for number, figure in enumerate(drawn, 3):
        figure.savefig(options.figures / f"figure-{number}.png")
    print(f"Figures 3 to 9 are in {options.figures}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
