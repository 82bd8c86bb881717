"""The estimators' methods and `minimize_residuals`, as the rows, columns and outputs grow."""

import atexit
import shutil
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from scipy.optimize import least_squares
from sklearn.linear_model import HuberRegressor, LinearRegression, QuantileRegressor, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from statsmodels.api import RLM, QuantReg, add_constant
from statsmodels.robust.norms import TukeyBiweight

import nsopt
from benchmarks.regression.synthetic import table
from benchmarks.survey.job import Job

warnings.simplefilter("ignore")  # the peers often stop at their limits
FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)
#: For each axis, the shape of the data at a size.
AXES = {
    "rows": lambda size: (size, 12, 1),
    "columns": lambda size: (3000, size, 1),
    "outputs": lambda size: (1000, 12, size),
}


def linear(loss: str | nsopt.Loss | None, **options) -> Callable:
    return nsopt.RobustLinearRegressor(loss=loss, random_state=0, **options).fit


def network(**options) -> Callable:
    return nsopt.RobustMLPRegressor(random_state=0, **options).fit


def peer_network() -> MLPRegressor:
    return MLPRegressor(max_iter=2000, random_state=0)


def each_output(fit: Callable) -> Callable:
    return lambda X, y: [fit(X, column) for column in np.atleast_2d(y.T)]


def quantile_regression(tau: float) -> Callable:
    return each_output(lambda X, y: QuantReg(y, add_constant(X)).fit(tau))


def bisquare_regression(X: np.ndarray, y: np.ndarray) -> object:
    """Only the second half of an MM-estimate: it starts from least squares."""
    return RLM(y, add_constant(X), TukeyBiweight()).fit()


def fits(name: str, ours: Callable, peer: str, theirs: Callable, **sizes) -> list[Job]:
    def prepare(axis: str, size: int) -> tuple:
        X, y = table(*AXES[axis](size), curved="network" in name)
        return partial(ours, X, y), partial(theirs, X, y)

    return [Job(f"{name}, {axis}", peer, sizes[axis], partial(prepare, axis)) for axis in sizes]


def fitted(kind: str, columns: int) -> tuple:
    X, y = table(200, columns, 1)
    if kind == "linear":
        return linear("squared", beta=1.0)(X, y), LinearRegression().fit(X, y)
    return network(beta=0.01, max_iter=5)(X, y), peer_network().set_params(max_iter=5).fit(X, y)


def use(kind: str, method: str, rows: int) -> tuple:
    data = table(rows, 12, 1)[: 1 + (method == "score")]
    return tuple(partial(getattr(model, method), *data) for model in fitted(kind, 12))


def store(kind: str, method: str, columns: int) -> tuple:
    ours, theirs = fitted(kind, columns)
    saves = partial(ours.save, FOLDER / "ours"), partial(joblib.dump, theirs, FOLDER / "theirs")
    for save in saves:
        save()
    loads = partial(nsopt.load_model, FOLDER / "ours"), partial(joblib.load, FOLDER / "theirs")
    return saves if method == "save" else loads


def peaks(loss: str, peer_loss: str, rows: int, count: int) -> tuple:
    """A spectrum of `count` peaks, each with a height, a place and a width."""
    rng, times = np.random.default_rng(5), np.linspace(0, count, rows)[:, None]
    truth = np.array([rng.uniform(10, 30, count), np.arange(count) + 0.5, np.full(count, 0.15)])

    def curve(x: np.ndarray) -> np.ndarray:
        heights, places, widths = x.reshape(3, -1)
        return (1 / (1 + ((times - places) / widths) ** 2)) @ heights

    data = curve(truth) + rng.standard_t(2, rows)
    start = (truth + [[3], [0.05], [0.03]] * rng.uniform(-1, 1, truth.shape)).ravel()
    fit = (lambda x: curve(x) - data), start
    return (
        partial(nsopt.minimize_residuals, *fit, loss=loss),
        partial(least_squares, *fit, loss=peer_loss),
    )


LINEAR = {"rows": (300, 30_000), "columns": (4, 40), "outputs": (2, 6)}
NETWORK = {"rows": (200, 3000), "columns": (3, 10), "outputs": (2, 4)}
QUANTILE = nsopt.make_loss("quantile", tau=0.8)
HIGHS = QuantileRegressor(quantile=0.8, alpha=0).fit
SEARCH = GridSearchCV(peer_network(), {"alpha": [1e-3, 0.1, 10]}).fit
JOBS = [
    *fits(
        "linear fit, default",
        linear(None),
        "statsmodels",
        each_output(bisquare_regression),
        **LINEAR,
    ),
    *fits(
        "linear fit, squared",
        linear("squared"),
        "LinearRegression",
        LinearRegression().fit,
        **LINEAR,
    ),
    *fits(
        "linear fit, ridge", linear("squared", beta=0.01), "Ridge", Ridge(30).fit, columns=(40, 400)
    ),
    *fits(
        "linear fit, chosen ridge",
        linear("squared", beta="auto"),
        "RidgeCV",
        RidgeCV(np.logspace(-3, 3, 13), cv=5).fit,
        rows=(300, 30_000),
    ),
    *fits(
        "linear fit, huber",
        linear("huber"),
        "HuberRegressor",
        each_output(HuberRegressor().fit),
        **LINEAR,
    ),
    *fits(
        "linear fit, absolute",
        linear("absolute"),
        "statsmodels",
        quantile_regression(0.5),
        **LINEAR,
    ),
    *fits(
        "linear fit, quantile", linear(QUANTILE), "statsmodels", quantile_regression(0.8), **LINEAR
    ),
    *fits("linear fit, quantile", linear(QUANTILE), "QuantileRegressor", HIGHS, rows=(100, 500)),
    *fits(
        "linear fit, euclidean",
        linear("euclidean"),
        "statsmodels",
        quantile_regression(0.5),
        **LINEAR,
    ),
    *fits(
        "network fit, given β", network(beta=1e-3), "MLPRegressor", peer_network().fit, **NETWORK
    ),
    *fits("network fit, default", network(), "MLPRegressor at three α", SEARCH, rows=(100, 500)),
    *(
        Job(f"{kind} {method}, {axis}", peer, sizes, partial(prepare, kind, method))
        for kind in ("linear", "network")
        for prepare, methods, axis, peer, sizes in (
            (use, ("predict", "score"), "rows", "scikit-learn", (10, 50_000)),
            (store, ("save", "load_model"), "columns", "joblib", (5, 30)),
        )
        for method in methods
    ),
    *(
        Job(
            f"minimize_residuals, {loss}, {axis}",
            f"least_squares, {peer}",
            sizes,
            partial(prepare, loss, peer),
        )
        for loss, peer in (("squared", "linear"), ("huber", "huber"), ("absolute", "soft_l1"))
        for axis, sizes, prepare in (
            ("rows", (100, 10_000), partial(peaks, count=2)),
            ("peaks", (1, 3), lambda loss, peer, count: peaks(loss, peer, 2000, count)),
        )
    ),
]
