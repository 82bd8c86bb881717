"""Convex problems on constraint sets in any units, against cvxpy's answer in units of 1.

    python -m benchmarks.reliability.constraints [--held-out] [--without-jac] [SET ...]

A problem is posed in `u = x / scale`, where cvxpy is accurate, and handed to nsopt in `x`.
"""

import argparse
import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint

import nsopt
from nsopt.validation import Array

SIZE = 6
SCALES = (1e-6, 1e-4, 1.0, 3e3, 1e6, 1e9)
OBJECTIVES = ("linear", "squares", "l1")
FALSE = 100 * 1e-8  # relative to 1 + |f|
_MIX = np.random.default_rng(0).normal(size=(SIZE, SIZE))

#: The constraints, and the convex term in units of the objective, on `x` of the scale `s`.
SETS: dict[str, Callable[[Any, float], tuple[list[Any], Any]]] = {
    "budget": lambda x, s: ([x >= 0, cp.sum(x) == s], None),
    "ball": lambda x, s: ([cp.norm2(x) <= s], None),
    "squares": lambda x, s: ([cp.sum_squares(x) <= s**2], None),
    "far-ball": lambda x, s: ([cp.sum_squares(x - 100 * s) <= s**2], None),
    "ellipsoid": lambda x, s: ([cp.quad_form(x, _MIX @ _MIX.T) <= s**2, x[0] == x[1]], None),
    "powers": lambda x, s: ([cp.sum(cp.power(x, 4)) <= s**4], None),
    "inverses": lambda x, s: ([cp.sum(cp.inv_pos(x)) <= 20 / s, cp.norm_inf(x) <= s], None),
    "roots": lambda x, s: ([cp.sum(cp.sqrt(x)) >= 2 * s**0.5, cp.sum(x) <= s], None),
    "logs": lambda x, s: ([cp.sum(cp.log(x)) >= SIZE * np.log(s / 9), cp.sum(x) <= s], None),
    "cone": lambda x, s: ([cp.SOC(x[0], _MIX[:3] @ x), x <= s, x >= -s], None),
    "matrix": lambda x, s: ([cp.bmat([[x[0], x[1]], [x[1], x[2]]]) >> 0, cp.abs(x) <= s], None),
    "lasso": lambda x, s: ([cp.norm2(x) <= 3 * s], cp.norm1(x) / (2 * s)),
    "ridge": lambda x, s: ([], cp.sum_squares(x) / s**2),
    "barrier": lambda x, s: ([cp.sum(x) <= s], -cp.sum(cp.log(x)) / 9 + SIZE * np.log(s) / 9),
    "entropy": lambda x, s: ([cp.sum(x) == s], -cp.sum(cp.entr(x)) / s - np.log(s)),
}
#: Some of the same sets in scipy's forms.
SCIPY_FORMS: dict[str, Callable[[float], list[Any]]] = {
    "budget": lambda s: [LinearConstraint(np.eye(SIZE), 0), LinearConstraint(np.ones(SIZE), s, s)],
    "squares": lambda s: [NonlinearConstraint(lambda x: x @ x, -np.inf, s**2, lambda x: 2 * x)],
}


@dataclass(frozen=True)
class Case:
    """`kind` is a key of `SETS`, or "scipy-" and one of `SCIPY_FORMS`."""

    kind: str
    scale: float
    objective: str
    seed: int

    def solve(self, has_jac: bool = True) -> tuple[nsopt.Result, float, float]:
        """The result, its relative error, and the largest breach at any call in units of 1."""
        rng, name = np.random.default_rng(self.seed), self.kind.removeprefix("scipy-")
        data, u = rng.normal(size=SIZE), cp.Variable(SIZE)
        start = np.zeros(SIZE) if self.seed % 4 < 2 else self.scale * rng.normal(size=SIZE)
        limits, term = SETS[name](u, 1.0)
        goals = {"linear": data @ u, "squares": cp.sum_squares(u - data), "l1": cp.norm1(u - data)}
        reference = cp.Problem(cp.Minimize(goals[self.objective] + (term or 0)), limits)
        optimum = reference.solve(cp.CLARABEL)
        points = []

        def fun(x: Array) -> Any:
            points.append(x / self.scale)
            value, slope = self._answer(points[-1], data)
            return (value, slope / self.scale) if has_jac else value

        constraints, term = SETS[name](cp.Variable(SIZE), self.scale)
        if name != self.kind:
            constraints = SCIPY_FORMS[name](self.scale)
        result = nsopt.minimize(fun, start, jac=has_jac, constraints=constraints, convex_term=term)
        breach = 0.0
        for point in [result.x / self.scale] if self.kind == "scipy-squares" else points:
            u.value = point
            breach = np.max([breach, *(np.max(limit.violation()) for limit in limits)])
        return result, (result.fun - optimum) / (1 + abs(optimum)), breach

    def _answer(self, u: Array, data: Array) -> tuple[float, Array]:
        if self.objective == "linear":
            return float(data @ u), data
        if self.objective == "squares":
            return float((u - data) @ (u - data)), 2 * (u - data)
        return np.abs(u - data).sum(), np.sign(u - data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*SETS, *(f"scipy-{k}" for k in SCIPY_FORMS)])
    parser.add_argument("--held-out", action="store_true", help="seeds kept out of all tuning")
    parser.add_argument("--without-jac", action="store_true")
    options = parser.parse_args()
    print(
        "| Set | Runs | Solved and claimed | False successes | Infeasible | Outside | Calls | s |"
    )
    print("|---" * 8 + "|")
    for kind in options.sets:
        counts, began = Counter[str](), time.process_time()
        for seed, (scale, objective) in enumerate(itertools.product(SCALES, OBJECTIVES)):
            case = Case(kind, scale, objective, seed + 1001 * options.held_out)
            result, error, breach = case.solve(not options.without_jac)
            is_inside = breach <= 2e-8  # the size of a sum of squares is twice its limit
            counts.update(
                runs=1,
                solved=int(result.success and error <= FALSE and is_inside),
                false=int(result.success and error > FALSE),
                infeasible=int(result.status is nsopt.Status.INFEASIBLE),
                outside=int(not is_inside),
                calls=result.nfev,
            )
        print("", kind, *counts.values(), f"{time.process_time() - began:.1f} |", sep=" | ")


if __name__ == "__main__":
    main()
