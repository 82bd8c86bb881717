"""The Held-Karp bound on the shortest tour through random cities.

A 1-tree is a spanning tree of all cities but the first, with two edges to the first. Every tour
is a 1-tree whose degrees are all 2. Pricing the degrees instead of demanding them gives a lower
bound for any prices, and the best such bound is Held and Karp's.
"""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

import nsopt

cities = np.random.default_rng(0).uniform(0, 100, (60, 2))
distances = cdist(cities, cities)


def one_tree_bound(prices):
    """The bound, its subgradient, and the cheapest 1-tree as a symmetric matrix of 0s and 1s."""
    costs = distances + prices + prices[:, None]
    positive = costs - costs.min() + 1  # scipy reads 0 as a missing edge
    tree = np.zeros_like(costs)
    tree[1:, 1:] = minimum_spanning_tree(positive[1:, 1:]).toarray() > 0
    tree[0, 1 + np.argsort(costs[0, 1:])[:2]] = 1
    tree += tree.T
    excess = tree.sum(axis=1) - 2
    return np.vdot(distances, tree) / 2 + prices @ excess, excess, tree


start = np.zeros(len(cities))
result = nsopt.maximize(one_tree_bound, start, jac=True)
print(f"{result.message} It took {result.nfev} 1-trees.")
print(f"No tour is shorter than {result.fun:.4f}; without prices, {one_tree_bound(start)[0]:.4f}.")

# A mix of 1-trees with degrees of 2 is at least as long as any bound, so it proves this the best.
mix = result.payload
length = np.vdot(distances, mix) / 2
print(f"The recovered fractional tour has length {length:.4f}.")
assert np.allclose(mix.sum(axis=1), 2, atol=1e-4)
assert np.isclose(length, result.fun, rtol=1e-5)
