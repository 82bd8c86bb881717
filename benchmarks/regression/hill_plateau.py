"""The Hill-Plateau surface, with the network's size and β chosen by cross-validation alone."""

import argparse

import numpy as np

import nsopt
from benchmarks.regression.synthetic import hill_plateau


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[5, 10])
    parser.add_argument("--starts", type=int, default=30)
    parser.add_argument("--draws", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    errors = []
    for seed in range(options.first_seed, options.first_seed + options.draws):
        draw = hill_plateau(seed)
        common = {"starts": options.starts, "n_jobs": options.jobs, "random_state": seed}
        models = [
            nsopt.RobustMLPRegressor(size, square_units=True, **common).fit(draw.X, draw.y)
            for size in sorted(options.sizes)
        ]
        scores = np.array([min(model.beta_scores_.values()) for model in models])
        # The smallest network within a standard error of the best. A Euclidean loss in two
        # dimensions has a standard deviation of about half its mean.
        chosen = models[np.argmax(scores <= scores.min() * (1 + 0.5 / np.sqrt(len(draw.y))))]
        errors.append(draw.error(chosen.predict(draw.grid)))
        size = chosen.hidden_layer_sizes
        print(f"{size} units, beta {chosen.beta_:.1e}: error {errors[-1]:.4f}", flush=True)
    print(f"median error {np.median(errors):.4f}")


if __name__ == "__main__":
    main()
