"""A tour of nsopt: a function with kinks, a spatial median, and a network that ignores outliers."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import nsopt

rng = np.random.default_rng(0)

print("1. Maxquad, the largest of five quadratics in ten variables")
print("   (the very first run also compiles nsopt's loops, for about ten seconds)", flush=True)
problem = nsopt.make_problem("maxquad")
for method, backend in ("proximity-bundle", "daqp"), ("auto", "active-set"):
    result = nsopt.minimize(problem.oracle, problem.x0, jac=True, method=method, backend=backend)
    print(f"   {method} on {backend}: {result.fun:.7f} in {result.nfev} calls. {result.message}")
print(f"   The published minimum is {problem.optimum}.")

print("2. The centre of 1,000 points around (1, 2, 3), with 300 of them sent far away")
points = rng.normal([1, 2, 3], 0.1, size=(1000, 3))
points[:300] += 1000
print(f"   mean {points.mean(axis=0).round(2)}")
print(f"   spatial median {nsopt.spatial_median(points).round(2)}")

print("3. A network on the diabetes data, with 20% of the training targets corrupted")
X, y = load_diabetes(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
wrong = rng.choice(len(y_train), len(y_train) // 5, replace=False)
y_train[wrong] += rng.uniform(3, 10, len(wrong)) * y.std()
for loss in "euclidean", "squared":
    model = nsopt.RobustMLPRegressor(loss=loss, random_state=0).fit(X_train, y_train)
    error = np.abs(model.predict(X_test) - y_test).mean()
    print(f"   mean absolute test error with the {loss} loss: {error:.1f}")
