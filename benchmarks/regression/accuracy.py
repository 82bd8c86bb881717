"""The default estimator's test MAE on real data, with and without corrupted training targets."""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import nsopt
from benchmarks.regression import datasets


def contenders(seed: int) -> dict:
    network = make_pipeline(StandardScaler(), MLPRegressor(max_iter=2000, random_state=seed))
    return {
        "nsopt": nsopt.RobustMLPRegressor(random_state=seed),
        "MLPRegressor": TransformedTargetRegressor(network, transformer=StandardScaler()),
        "boosting": HistGradientBoostingRegressor(loss="absolute_error", random_state=seed),
    }


def errors(name: str, share: float, seed: int) -> dict[str, float]:
    X, X_test, y, y_test = train_test_split(*datasets.load(name), random_state=seed)
    y = datasets.corrupt(y, share, np.random.default_rng(seed))
    return {
        label: np.abs(model.fit(X, y).predict(X_test) - y_test).mean()
        for label, model in contenders(seed).items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="data not used to set defaults")
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
    names = datasets.HELD_OUT if options.held_out else datasets.TUNED
    for share in (0.2, 0.0):
        table = pd.DataFrame(
            {
                name: pd.DataFrame(errors(name, share, s) for s in range(options.splits)).mean()
                for name in names
            }
        )
        table["nsopt / row"] = np.exp(np.log(table.loc["nsopt"] / table).mean(axis=1))
        print(f"{share:.0%} outliers\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
