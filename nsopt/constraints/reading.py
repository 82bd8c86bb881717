"""Reads bounds and constraints in every form that scipy accepts, and cvxpy's."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint
from scipy.sparse import csr_array, issparse, vstack

from nsopt.constraints.collection import Constraints
from nsopt.constraints.conic import Conic
from nsopt.constraints.nonlinear import Nonlinear
from nsopt.constraints.region import Region
from nsopt.oracle import Oracle
from nsopt.settings import Settings
from nsopt.validation import Array, real_array, unknown_name

_KEYS = ("type", "fun", "jac", "args")


def read_constraints(shape: tuple[int, ...], sign: float, settings: Settings) -> Constraints | None:
    """None if there are none. `sign` is -1 in a maximisation."""
    bounds, constraints, convex_term = settings.bounds, settings.constraints, settings.convex_term
    if isinstance(constraints, Mapping) or not isinstance(constraints, Iterable):
        constraints = [] if constraints is None else [constraints]
    constraints = list(constraints)
    if bounds is None and not constraints and convex_term is None:
        return None
    box = _read_bounds(bounds, shape)
    size = len(box[0])
    found = Constraints(settings.constraint_tol)
    conic: list[Any] = []
    matrices, limits = [np.empty((0, size))], [box]
    for index, given in enumerate(constraints):
        name = f"constraints[{index}]"
        if isinstance(given, LinearConstraint):
            first = sum(len(lower) for lower, _ in limits)
            matrices.append(_read_matrix(name, given.A, size))
            limits.append(_read_limits(name, given.lb, given.ub, matrices[-1].shape[:1]))
            found.places.append(slice(first, first + matrices[-1].shape[0]))
        elif isinstance(given, NonlinearConstraint | Mapping):
            found.nonlinear.append(_read_nonlinear(name, given, box))
            found.places.append(found.nonlinear[-1])
        elif "cvxpy" in sys.modules and isinstance(given, sys.modules["cvxpy"].Constraint):
            found.places.append(len(conic))
            conic.append(given)
        else:
            raise TypeError(
                f"{name} must be a LinearConstraint, a NonlinearConstraint, a dict or a cvxpy "
                f"constraint, not {given!r:.80}"
            )
    lower, upper = map(np.concatenate, zip(*limits, strict=True))
    if len(lower) > size or np.isfinite([lower, upper]).any():
        is_sparse = any(map(issparse, matrices))
        rows = vstack(list(map(csr_array, matrices))) if is_sparse else np.vstack(matrices)
        found.region = Region(rows, lower, upper)
    if conic or convex_term is not None:
        found.conic = Conic(conic, convex_term, shape, sign)
    return found


def _read_bounds(bounds: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    if bounds is None:
        bounds = Bounds()
    if isinstance(bounds, Bounds):
        return _read_limits("bounds", bounds.lb, bounds.ub, shape)
    try:
        lower, upper = zip(*bounds, strict=True)
    except (TypeError, ValueError) as error:
        raise ValueError("bounds must be a Bounds, or a (min, max) pair per variable") from error
    lows = [-np.inf if limit is None else limit for limit in lower]
    highs = [np.inf if limit is None else limit for limit in upper]
    return _read_limits("bounds", lows, highs, (int(np.prod(shape)),))


def _read_limits(
    name: str, lower: Any, upper: Any, shape: tuple[int, ...] | None = None
) -> tuple[Array, Array]:
    """Flat limits, broadcast to `shape` unless they are of its size already."""
    limits = []
    for side, impossible in (lower, np.inf), (upper, -np.inf):
        array = real_array(f"The limits of {name}", side)
        if np.isnan(array).any() or (array == impossible).any():
            raise ValueError(f"A limit of {name} is NaN, or an infinity of the wrong sign")
        if shape is not None and array.size != np.prod(shape):
            try:
                array = np.broadcast_to(array, shape)
            except ValueError as error:
                raise ValueError(
                    f"{name} has limits of shape {array.shape}, not {shape}"
                ) from error
        limits.append(array.ravel())
    return limits[0], limits[1]


def _read_matrix(name: str, matrix: Any, size: int) -> Any:
    """A copy, in CSR form if it is sparse or else large and mostly zeros."""
    is_sparse = issparse(matrix) or 5 * np.count_nonzero(matrix) + 10_000 < np.size(matrix)
    rows: Any = csr_array(matrix, dtype=float, copy=True) if is_sparse else real_array(name, matrix)
    if rows.shape[1:] != (size,):
        raise ValueError(f"The matrix of {name} has shape {rows.shape}, but x has {size} entries")
    if not np.isfinite(rows.data if is_sparse else rows).all():
        raise ValueError(f"The matrix of {name} must be finite")
    return rows


def _read_nonlinear(name: str, given: Any, box: tuple[Array, Array]) -> Nonlinear:
    if isinstance(given, NonlinearConstraint):
        if np.any(given.keep_feasible):
            raise ValueError(f"{name} sets keep_feasible, which nsopt honours only if it is linear")
        oracle = Oracle(given.fun, given.jac, bounds=box)
        return Nonlinear(name, oracle, *_read_limits(name, given.lb, given.ub))
    for key in given.keys() - set(_KEYS):
        raise ValueError(unknown_name(f"key in {name}:", key, _KEYS))
    kind = str(given.get("type")).lower()
    if kind not in ("eq", "ineq"):
        raise ValueError(unknown_name(f"type of {name}:", given.get("type"), ("eq", "ineq")))
    if "fun" not in given:
        raise ValueError(f"{name} has no 'fun'")
    oracle = Oracle(given["fun"], given.get("jac"), tuple(given.get("args", ())), box)
    return Nonlinear(name, oracle, *_read_limits(name, 0, 0 if kind == "eq" else np.inf))
