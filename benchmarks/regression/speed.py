"""The estimators' time and memory: default networks, and quantile regression beside statsmodels."""

import argparse
import resource
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

import nsopt
from benchmarks.regression.synthetic import friedman


def timed(call: Callable, *arguments, **options) -> tuple[object, float]:
    start = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - start


def default_network(samples: int, features: int, draws: int) -> None:
    """The first fit of a process also loads the compiled code."""
    for seed in range(draws):
        draw = friedman(seed, samples, features)
        model, seconds = timed(nsopt.RobustMLPRegressor(random_state=seed).fit, draw.X, draw.y)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{samples} x {features}: {seconds:.2f} s, {megabytes:.0f} MB at most, "
            f"error {draw.error(model.predict(draw.grid)):.3f}, certified {model.converged_}"
        )


def quantile_regression(samples: int, features: int) -> None:
    from statsmodels.api import QuantReg, add_constant

    rng = np.random.default_rng(0)
    X = rng.standard_normal((samples, features))
    y = X @ rng.standard_normal(features) + rng.standard_t(3, samples)
    design = add_constant(X)
    for tau in (0.5, 0.9):
        model = nsopt.RobustLinearRegressor(loss=nsopt.make_loss("quantile", tau=tau))
        ours = min(timed(model.fit, X, y)[1] for _ in range(2))
        peer, theirs = timed(QuantReg(y, design).fit, tau)
        value, rival = (
            model.loss.value(residuals[:, None]).sum()
            for residuals in (model.residuals_, design @ peer.params - y)
        )
        least = dual_bound(design, y, model.residuals_, tau)
        print(
            f"{samples} x {features}, tau {tau}: {ours:.3f} s, {theirs / ours:.1f} times as fast "
            f"as statsmodels; above the dual bound by {value / least - 1:.0e} "
            f"(statsmodels: {rival / least - 1:.0e})"
        )


def dual_bound(design: np.ndarray, y: np.ndarray, residuals: np.ndarray, tau: float) -> float:
    """A lower bound on the least loss, from the linear program's basis of smallest residuals."""
    basis = np.argsort(np.abs(residuals))[: design.shape[1]]
    slopes = np.where(residuals > 0, 1 - tau, -tau)
    slopes[basis] = 0
    slopes[basis] = np.linalg.solve(design[basis].T, -design.T @ slopes)
    return -y @ slopes / max(1, slopes.max() / (1 - tau), slopes.min() / -tau)


def main() -> None:
    parts = {
        "small": lambda: default_network(500, 10, draws=5),
        "large": lambda: default_network(100_000, 20, draws=1),
        "quantile": lambda: [quantile_regression(*size) for size in ((5000, 10), (100_000, 20))],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
