"""The Lagrangian dual of a set-covering problem, with the primal solution recovered.

The problem is to minimise `costs @ z` subject to `covers @ z >= 1`, with each z either 0 or 1.
Once each row has a price, a column is worth choosing if it costs less than the rows it covers.
The best bound is that of the linear relaxation, and the choices average to its solution.
"""

from functools import partial

import numpy as np
from scipy.optimize import Bounds, linprog

import nsopt

ROWS, COLUMNS, BLOCKS = 60, 400, 20
rng = np.random.default_rng(0)
covers = 1.0 * (rng.random((ROWS, COLUMNS)) < 0.08)
costs = rng.uniform(1, 5, COLUMNS)


def dual(prices, columns=slice(None), share=1.0):
    """The bound from some columns and their share of the demand, its subgradient, the choice."""
    chosen = costs[columns] < prices @ covers[:, columns]
    shortfall = share - covers[:, columns] @ chosen
    return costs[columns] @ chosen + prices @ shortfall, shortfall, chosen


start, nonnegative = np.zeros(ROWS), Bounds(0, np.inf)
whole = nsopt.maximize(dual, start, jac=True, bounds=nonnegative)

# The columns are chosen independently, so the dual is a sum, and each term can have its own model.
blocks = np.array_split(np.arange(COLUMNS), BLOCKS)
terms = [partial(dual, columns=block, share=1 / BLOCKS) for block in blocks]
split = nsopt.maximize(terms, start, jac=True, bounds=nonnegative)

relaxation = linprog(costs, -covers, -np.ones(ROWS), bounds=(0, 1))
print(f"The linear relaxation's optimum is {relaxation.fun:.6f}.")
for name, result, primal in (
    ("One oracle", whole, whole.payload),
    (f"{BLOCKS} terms", split, np.concatenate(split.payload)),
):
    cost, least_cover = costs @ primal, (covers @ primal).min()
    print(f"{name}: the bound is {result.fun:.6f} after {result.nfev} rounds.")
    print(f"    The primal costs {cost:.6f} and covers each row {least_cover:.6f} times or more.")
    assert np.isclose(result.fun, relaxation.fun, rtol=1e-6)
    assert np.isclose(cost, relaxation.fun, rtol=1e-4)
    assert least_cover > 1 - 1e-4
