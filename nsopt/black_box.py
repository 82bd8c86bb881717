"""`minimize`, `maximize` and the scipy adapter: the fronts for a function given as code."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nsopt.oracle import Jac, Oracle
from nsopt.result import Result
from nsopt.run import Run
from nsopt.solver import Solver

_SCIPY_NAMES = {"maxiter": "max_iterations", "maxfev": "max_evaluations", "disp": "progress"}


def minimize(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    method: str | Solver = "auto",
    jac: Jac = None,
    **options: Any,
) -> Result:
    """Minimise a locally Lipschitz function, which may have kinks and need not be convex."""
    oracle = Oracle(fun, jac, args)
    run = Run(x0, method=method, **options)
    return run.finish(oracle, oracle.calls_per_point(np.size(x0)))


def maximize(fun: Callable[..., Any], x0: ArrayLike, *args: Any, **options: Any) -> Result:
    """As `minimize`, for the largest value. `fun` and the result keep the caller's sign."""
    return minimize(fun, x0, *args, maximize=True, **options)


def scipy_method(fun: Callable[..., Any], x0: ArrayLike, **options: Any) -> Result:
    """Pass this as `method` to `scipy.optimize.minimize`."""
    for unused in ("hess", "hessp", "bounds", "constraints"):
        options.pop(unused, None)
    return minimize(fun, x0, **{_SCIPY_NAMES.get(name, name): options[name] for name in options})
