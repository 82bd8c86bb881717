"""Checks on what callers pass in. Each error names the argument and the cause."""

from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nsopt.labels import with_mask

Array = NDArray[np.float64]
EPSILON = float(np.finfo(float).eps)


def real_array(name: str, values: ArrayLike) -> Array:
    """A float64 copy in C order, so that neither side can change the other's data."""
    if isinstance(values, float) or (type(values) is np.ndarray and values.dtype.kind == "f"):
        return np.array(values, float, order="C")  # the checks cost more than a small function
    try:
        array = with_mask(detached(values))
        if array.dtype.kind == "c":
            raise TypeError("complex numbers have no order")
        if np.ma.is_masked(array):
            raise ValueError("some entries are masked")
        return np.array(array, dtype=np.float64, order="C")
    except (RuntimeError, TypeError, ValueError) as error:  # PyTorch raises the first
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error


def detached(values: Any) -> Any:
    """PyTorch refuses to hand numpy a tensor that is part of a graph, or on a GPU."""
    return values.detach().cpu().numpy() if hasattr(values, "detach") else values


def precision_of(*items: Any) -> float:
    """The relative precision of the coarsest of these numbers and arrays, by their types."""
    dtypes = [np.asarray(detached(item)).dtype for item in items]
    return max([EPSILON, *(float(np.finfo(each).eps) for each in dtypes if each.kind == "f")])


def finite_array(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> Array:
    """As `real_array`, refusing NaN, infinities, emptiness and any shape but the given one."""
    array = real_array(name, values)
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        cause = "NaN" if np.isnan(np.atleast_1d(array)[tuple(index)]) else "an infinite value"
        raise ValueError(f"{name} must be finite, but has {cause} at index {index.tolist()}")
    return array


def sample_matrix(name: str, values: ArrayLike, rows: int | None = None) -> Array:
    """A finite matrix with one sample per row. A vector counts as one column."""
    array = finite_array(name, values)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one sample per row, not shape {array.shape}")
    if rows is not None and len(array) != rows:
        raise ValueError(f"{name} has {len(array)} rows, but there are {rows} samples")
    return array.reshape(len(array), -1)


def sample_weights(weights: ArrayLike | None, rows: int) -> Array:
    """One nonnegative weight per sample, not all zero. The default is 1, and a masked one is 0."""
    if weights is None:
        return np.ones(rows)
    with suppress(ValueError):  # ragged, which the next line reports by name
        weights = np.ma.filled(with_mask(detached(weights)), 0)
    array = finite_array("weights", weights, (rows,))
    if array.min() < 0:
        raise ValueError(f"weights must not be negative, but has one at index {array.argmin()}")
    if not array.any():
        raise ValueError("weights are all zero")
    return array


def check_number(name: str, value: Any, low: float, high: float, ends: str = "[)") -> None:
    """Require a number in an interval, whose `ends` are written as in mathematics."""
    valid = (
        isinstance(value, Real)
        and (low <= float(value) if ends[0] == "[" else low < float(value))
        and (float(value) <= high if ends[1] == "]" else float(value) < high)
    )
    if not valid:
        interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
        raise ValueError(f"{name} must be a number in {interval}, not {value!r}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Require an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")


def unknown_name(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among the `known` ones, with the nearest of them."""
    by_lower_case = {choice.lower(): choice for choice in sorted(known)}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1)
    suggestion = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    choices = ", ".join(by_lower_case.values()) or "none"
    return f"Unknown {what} {name!r}.{suggestion} Available: {choices}."
