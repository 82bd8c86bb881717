"""The long-only portfolio of least conditional value at risk (CVaR) that earns a given return.

CVaR is the mean loss in the worst scenarios. As a linear program it needs a variable for each
scenario. As a function with kinks it needs only the weights, which lie on the simplex.
"""

import cvxpy as cp
import numpy as np
from scipy.optimize import Bounds, LinearConstraint

import nsopt

ASSETS, SCENARIOS, TAIL = 20, 1000, 50
LEAST_RETURN = 0.7  # per cent, as all returns here are

rng = np.random.default_rng(0)
risks = np.linspace(1, 5, ASSETS)
market = rng.standard_t(4, (SCENARIOS, 1))
returns = risks * (0.2 + market / 3 + rng.standard_t(4, (SCENARIOS, ASSETS)) / 2)
means = returns.mean(axis=0)


def cvar(weights):
    worst = np.argpartition(returns @ weights, TAIL)[:TAIL]
    subgradient = -returns[worst].mean(axis=0)
    return subgradient @ weights, subgradient


fully_invested = LinearConstraint(np.ones(ASSETS), 1, 1)
earns_enough = LinearConstraint(means, lb=LEAST_RETURN)
result = nsopt.minimize(
    cvar,
    np.full(ASSETS, 1 / ASSETS),
    jac=True,
    bounds=Bounds(0, np.inf),
    constraints=[fully_invested, earns_enough],
)
price = -result.multipliers[1].item()  # a multiplier is negative at a lower limit
print(f"{result.message} It took {result.nfev} calls.")
print(f"The least CVaR is {result.fun:.6f}%, with {np.sum(result.x > 1e-6)} of {ASSETS} assets.")
print(f"At the margin, a point of return costs {price:.3f} points of CVaR.")

weights = cp.Variable(ASSETS, nonneg=True)
limits = [cp.sum(weights) == 1, means @ weights >= LEAST_RETURN]
program = cp.Problem(cp.Minimize(cp.sum_largest(-returns @ weights, TAIL) / TAIL), limits)
print(f"The linear program gives {program.solve(cp.CLARABEL):.6f}% and {limits[1].dual_value:.3f}.")
assert np.isclose(result.fun, program.value, rtol=1e-6)
assert np.isclose(price, limits[1].dual_value, rtol=1e-2)
