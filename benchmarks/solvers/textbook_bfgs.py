"""The baseline for time: BFGS with a weak Wolfe line search, as Lewis and Overton give it.

It has no stopping test, so it runs until its line search fails and never claims success.
"""

import math

import numpy as np
from scipy.linalg.blas import dsymv, dsyr2
from scipy.optimize import OptimizeResult

from benchmarks.solvers.case import Oracle
from nsopt.validation import Array

_DECREASE, _CURVATURE, _MOST_TRIALS = 1e-4, 0.5, 60


def textbook_bfgs(fun: Oracle, x0: Array, max_seconds: float) -> OptimizeResult:
    x, inverse = x0, np.eye(len(x0), order="F")
    value, gradient = fun(x)
    while (slope := gradient @ (direction := dsymv(-1.0, inverse, gradient))) < 0:
        low, high, length = 0.0, math.inf, 1.0
        for _ in range(_MOST_TRIALS):
            step = length * direction
            trial = x + step
            new_value, new_gradient = fun(trial)
            if not new_value < value + _DECREASE * length * slope:
                high = length
            elif new_gradient @ direction < _CURVATURE * slope:
                low = length
            else:
                break
            length = (low + high) / 2 if high < math.inf else 2 * length
        else:
            break
        change = new_gradient - gradient
        curvature, image = step @ change, dsymv(1.0, inverse, change)
        partner = (1 + change @ image / curvature) / 2 * step - image
        inverse = dsyr2(1 / curvature, step, partner, a=inverse, overwrite_a=True)
        x, value, gradient = trial, new_value, new_gradient
    return OptimizeResult(x=x, success=False, message="no further descent")
