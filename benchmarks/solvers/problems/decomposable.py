"""Generated problems that are sums of 20 oracles."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
from numba import njit
from scipy.optimize import Bounds

from benchmarks.solvers.case import Answer, Case
from benchmarks.solvers.problems.oracles import max_norm, total
from benchmarks.solvers.problems.reference import confirmed, least, modelled
from nsopt.validation import Array

COMPONENTS = 20
_SETUP_TIME = 30.0


def cases() -> list[Case]:
    rng = np.random.default_rng(9)
    return [_lot_sizing(n, rng) for n in (12, 24)] + [_scenarios(n, rng) for n in (20, 50)]


def _scenarios(n: int, rng: np.random.Generator) -> Case:
    """The sum over scenarios of the worst of 15 residuals in each."""
    x = cp.Variable(n)
    blocks = [(rng.normal(size=(15, n)), rng.normal(0, 5, 15)) for _ in range(COMPONENTS)]
    components = tuple(max_norm(matrix, targets) for matrix, targets in blocks)
    model = cp.sum(cp.hstack([cp.norm_inf(matrix @ x - targets) for matrix, targets in blocks]))
    case = modelled(f"scenarios-{n}", total(*components), np.zeros(n), x, model)
    return replace(case, components=components)


def _lot_sizing(periods: int, rng: np.random.Generator) -> Case:
    """The negated dual of planning 20 items on one machine, whose time in each period is priced.

    The reference is the facility-location LP, which is exact for each item by itself.
    """
    period = np.arange(periods)
    demands = rng.uniform(20, 180, (COMPONENTS, periods)) * np.minimum(1, (1 + period) / 4)
    setup_costs, holding_costs = rng.uniform(400, 2000, COMPONENTS), rng.uniform(1, 3, COMPONENTS)
    capacity = COMPONENTS * (100 + 0.4 * _SETUP_TIME)
    items = list(zip(demands, setup_costs, holding_costs, strict=True))

    waits = period - period[:, None]
    costs, loads, constraints = [], [], []
    for demand, setup_cost, holding_cost in items:
        # The share of each period's demand (column) that is made in each period (row).
        shares, setups = cp.Variable(waits.shape, nonneg=True), cp.Variable(periods)
        constraints += [cp.sum(shares, axis=0) == 1, shares <= cp.diag(setups) @ (waits >= 0)]
        holding = holding_cost * cp.sum(cp.multiply(waits, shares) @ demand)
        costs.append(setup_cost * cp.sum(setups) + holding)
        loads.append(shares @ demand + _SETUP_TIME * setups)
    machine = cp.sum(cp.vstack(loads), axis=0) <= capacity
    optimum = -least(cp.sum(cp.hstack(costs)), machine, *constraints)

    components = tuple(partial(_negated_plan, *item, capacity / COMPONENTS) for item in items)
    case = Case(
        f"lot-sizing-{periods}",
        total(*components),
        np.zeros(periods),
        optimum,
        convex=True,
        bounds=Bounds(0, np.inf),
        components=components,
    )
    return confirmed(case, machine.dual_value)


@njit(cache=True)
def _negated_plan(
    demand: Array, setup_cost: float, holding_cost: float, allowance: float, prices: Array
) -> Answer:
    """One item's cheapest plan, by Wagner and Whitin's recursion, against its share of the time."""
    periods = len(demand)
    cheapest, last_lot = np.full(periods + 1, np.inf), np.zeros(periods + 1, np.int64)
    cheapest[0] = 0.0
    for start in range(periods):
        cost = cheapest[start] + setup_cost + _SETUP_TIME * prices[start]
        for period in range(start, periods):
            cost += demand[period] * (prices[start] + holding_cost * (period - start))
            if cost < cheapest[period + 1]:
                cheapest[period + 1], last_lot[period + 1] = cost, start
    slack, end = np.full(periods, allowance), periods
    while end:
        start = last_lot[end]
        slack[start] -= _SETUP_TIME + demand[start:end].sum()
        end = start
    return allowance * prices.sum() - cheapest[periods], slack
