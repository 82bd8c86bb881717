"""Lagrangian duals of OR-Library's set-covering instances (J. E. Beasley), negated.

The dual is Σ u + Σ min(0, c - Aᵀu) over u ≥ 0, and its optimum that of the LP relaxation.
"""

from itertools import islice
from pathlib import Path

import numpy as np
from scipy.optimize import Bounds
from scipy.sparse import csc_array, csr_array

from benchmarks.solvers.case import Case
from nsopt.validation import Array

#: The optima of the LP relaxations, from HiGHS.
_BOUNDS = {
    "scp41": 429,
    "scp61": 133.13960114,
    "scpa1": 246.83684211,
    "scpc1": 223.80099502,
    "rail507": 172.14556668,
    "scpnrg1": 159.88624078,
}


def cases(folder: Path) -> list[Case]:
    return [_case(folder / f"{name}.txt", bound) for name, bound in _BOUNDS.items()]


def read(path: Path) -> tuple[Array, csc_array]:
    """The costs c and the matrix A of the problem: minimise c·x subject to A·x ≥ 1."""
    numbers = map(int, path.read_text().split())
    rows, columns = next(numbers), next(numbers)
    costs, entries = [], []
    if path.name.startswith("rail"):
        for column in range(columns):
            costs.append(next(numbers))
            entries += [(row - 1, column) for row in islice(numbers, next(numbers))]
    else:
        costs += islice(numbers, columns)
        for row in range(rows):
            entries += [(row, column - 1) for column in islice(numbers, next(numbers))]
    cover = csc_array((np.ones(len(entries)), tuple(np.transpose(entries))), (rows, columns))
    return np.array(costs, dtype=float), cover


def _case(path: Path, bound: float) -> Case:
    costs, cover = read(path)
    by_row, by_column = csr_array(cover), cover.T

    def with_solution(prices: Array) -> tuple[float, Array, Array]:
        profits = by_column @ prices - costs
        chosen = (profits > 0).astype(float)
        return float(profits @ chosen - prices.sum()), by_row @ chosen - 1, chosen

    return Case(
        path.stem,
        lambda prices: with_solution(prices)[:2],
        np.zeros(cover.shape[0]),
        -bound,
        convex=True,
        bounds=Bounds(0, np.inf),
        oracle_with_solution=with_solution,
    )
