"""Fit a curve, a band of quantiles and a network to data in which a fifth of the rows are wrong."""

import numpy as np

import nsopt


def decay(parameters, times):
    height, rate, floor = parameters
    return height * np.exp(-rate * times) + floor


rng = np.random.default_rng(0)
times = np.linspace(0, 5, 150)
truth = decay([2, 1.3, 0.5], times)
measured = truth + rng.normal(0, 0.05, len(times))
measured[::5] += rng.uniform(1, 10, 30)

for loss in ("squared", "absolute"):
    fit = nsopt.minimize_residuals(lambda p: decay(p, times) - measured, [1, 1, 0], loss=loss)
    print(f"Curve fit with the {loss} loss: {fit.x.round(2)}, for a true [2, 1.3, 0.5]")

X = times[:, None]
for tau in (0.25, 0.75):
    line = nsopt.RobustLinearRegressor(loss=nsopt.make_loss("quantile", tau=tau)).fit(X, measured)
    print(f"The line of quantile {tau} has {np.mean(line.residuals_ > 0):.0%} of the rows below it")

network = nsopt.RobustMLPRegressor(random_state=0).fit(X, measured)
error = np.abs(network.predict(X) - truth).mean()
print(f"The network's error is {error:.3f}, and it flags {network.outliers_.sum()} outliers")
