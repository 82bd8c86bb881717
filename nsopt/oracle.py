"""Turns a function in one of scipy's forms into an oracle, and reads the oracle's answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nsopt.validation import Array, real_array, unknown_name

Jac = Callable[..., Any] | bool | str | None
_EPSILON = float(np.finfo(float).eps)
_STEPS = {"2-point": _EPSILON ** (1 / 2), "3-point": _EPSILON ** (1 / 3), "cs": _EPSILON}


@dataclass
class Oracle:
    """`fun` and `jac` as one picklable call that gives `(value, subgradient)`."""

    fun: Callable[..., Any]
    jac: Jac = None
    args: Any = ()

    def __post_init__(self) -> None:
        if not callable(self.fun):
            raise TypeError(f"fun must be callable, not {self.fun!r}")
        if not isinstance(self.args, tuple):
            self.args = (self.args,)
        if self.jac is None or self.jac is False:
            self.jac = "2-point"
        if not (self.jac is True or callable(self.jac) or self.jac in _STEPS):
            raise ValueError(unknown_name("jac", self.jac, _STEPS) + " Or pass True or a function.")

    def calls_per_point(self, dimension: int) -> int:
        """How often one answer calls `fun`."""
        if not isinstance(self.jac, str):
            return 1
        return 1 + dimension * (2 if self.jac == "3-point" else 1)

    def __call__(self, x: Array) -> tuple[Any, ...]:
        """The answer at `x`, which `fun` may overwrite."""
        if self.jac is True:
            answer = self.fun(x, *self.args)
            if not isinstance(answer, tuple | list) or len(answer) != 2:
                raise ValueError(
                    f"With jac=True, fun must return (value, subgradient), not {answer!r:.80}"
                )
            return tuple(answer)
        value = read_value(self.fun(x.copy(), *self.args))
        if callable(self.jac):
            # Outside its domain a function's jac may raise, and its answer is not needed.
            return value, self.jac(x, *self.args) if np.isfinite(value) else None
        return value, self._differences(x, value)

    def _differences(self, x: Array, value: float) -> Array:
        slopes = np.empty(x.size)
        steps = _STEPS[str(self.jac)] * np.copysign(np.maximum(1, np.abs(x)), x).ravel()
        for index, step in enumerate(steps):
            unit = np.zeros(x.shape)
            unit.flat[index] = step = (x.flat[index] + step) - x.flat[index]
            if self.jac == "cs":
                slopes[index] = np.imag(self.fun(x + 1j * unit, *self.args)) / step
                continue
            ahead = read_value(self.fun(x + unit, *self.args))
            if self.jac == "3-point":
                slopes[index] = (ahead - read_value(self.fun(x - unit, *self.args))) / (2 * step)
            else:
                slopes[index] = (ahead - value) / step
        return slopes


def read_value(value: Any) -> float:
    """The function's value as a float. An array of one element counts, as in scipy."""
    if isinstance(value, float):
        return float(value)
    if value is None or isinstance(value, tuple):
        raise ValueError(
            f"The function must return one number, not {value!r:.80}. "
            "If it returns (value, subgradient), pass jac=True."
        )
    array = real_array("The function's value", value)
    if array.size != 1:
        raise ValueError(f"The function must return one number, not shape {array.shape}")
    return array.item()


def read_subgradient(subgradient: Any, shape: tuple[int, ...], size: int) -> Array:
    """A flat copy, since an oracle may reuse its output array."""
    if type(subgradient) is np.ndarray and subgradient.dtype == float:
        array = subgradient.copy()
    elif subgradient is None:
        raise ValueError("The subgradient is None")
    else:
        array = real_array("The subgradient", subgradient)
    if array.shape == (size,):
        return array
    if array.squeeze().shape not in ((size,), tuple(length for length in shape if length > 1)):
        raise ValueError(f"The subgradient has shape {array.shape}, but x has shape {shape}")
    return array.ravel()
