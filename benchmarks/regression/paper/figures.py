"""The paper's Figures 3 to 9. The last one stands for its whole appendix."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import nsopt
from benchmarks.regression.paper.experiments import hill_data
from benchmarks.regression.synthetic import Scaled, sine


def panels(title: str, rows: int, columns: int, **options) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(4.5 * columns, 3.8 * rows), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False, subplot_kw=options).ravel()


def centres() -> Figure:
    figure, axes = panels("Three centres; only the median does not turn", 1, 2, aspect="equal")
    points = np.vstack([np.random.default_rng(0).uniform(-1, 1, (9, 2)), [[4, 3], [5, 1]]])
    turn = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
    for axis, sample in zip(axes, (points, points @ turn), strict=True):
        axis.plot(*sample.T, "k.")
        for loss, name in (("squared", "mean"), ("absolute", "median"), ("euclidean", "spatial")):
            centre = nsopt.solve(nsopt.make_problem("location", sample, loss=loss)).x
            axis.plot(*centre, "o", label=name)
    axes[1].plot(*np.median(points, axis=0) @ turn, "x", label="first median, turned")
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside right")
    return figure


def sine_fits(runs: pd.DataFrame) -> Figure:
    figure, (axis,) = panels("Sine, N = 30, with each loss's best fit", 1, 1)
    data = Scaled(sine(0, 30))
    axis.plot(data.draw.X, data.draw.y, "k.", data.draw.grid, data.draw.truth, "k:")
    for loss, rows in runs.query("draw == 0 and N == 30 and hidden == 5").groupby("loss"):
        fit = data.on_grid(data.problem(hidden=5), rows.x[rows.error.idxmin()])
        axis.plot(data.draw.grid, fit, label=loss)
    axis.legend()
    return figure


def surfaces(title: str, points: np.ndarray, values: np.ndarray) -> Figure:
    figure, axes = panels(title, 1, 2, projection="3d")
    for axis, heights in zip(axes, values.T, strict=True):
        axis.plot_trisurf(*points.T, heights, cmap="viridis")
    return figure


def hill_fit(runs: pd.DataFrame) -> Figure:
    data, rows = hill_data(0), runs.query("draw == 0 and loss == 'euclidean'")
    best = rows.loc[rows.error.idxmin()]
    values = data.on_grid(data.problem(hidden=best.hidden), best.x)
    return surfaces(f"The best reconstruction, {best.hidden} units", data.draw.grid, values)


def first_stage(runs: pd.DataFrame) -> Figure:
    figure, (axis,) = panels("Errors on each half, and from the truth", 1, 1)
    runs.plot(x="beta", y=["training", "test", "error"], logx=True, ax=axis)
    return figure


def second_stage(runs: pd.DataFrame) -> Figure:
    figure, axes = panels("The final runs, in the order of their objective", 1, 2)
    runs.plot(y=["objective", "error"], subplots=True, ax=axes)
    return figure


def beta_curves(runs: pd.DataFrame) -> Figure:
    figure, axes = panels("Mean error, and the penalty of the best start, against β", 3, 4)
    groups = runs.query("draw == 0").groupby(["N", "loss"])
    for pair, ((count, loss), rows) in zip(axes.reshape(-1, 2), groups, strict=True):
        best = rows.sort_values("error").groupby(["beta", "hidden"])
        for axis, curves in zip(pair, (best.error.mean(), best.penalty.first()), strict=True):
            curves.unstack().plot(ax=axis, logx=True, title=f"{curves.name}, {loss}, N = {count}")
    return figure
