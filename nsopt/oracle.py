"""Turns a function in one of scipy's forms, or a sum of such functions, into an oracle."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nsopt.validation import EPSILON, Array, precision_of, real_array, unknown_name

Jac = Callable[..., Any] | bool | str | None
_STEPS = {"2-point": EPSILON ** (1 / 2), "3-point": EPSILON ** (1 / 3), "cs": EPSILON}


class NotFiniteError(ValueError):
    """Something that the solver needs is NaN or infinite at this point."""


@dataclass(eq=False)  # dask hashes what it runs
class Oracle:
    """`fun` and `jac` as one picklable call. Differences stay within the flat `bounds`."""

    fun: Callable[..., Any]
    jac: Jac = None
    args: Any = ()
    bounds: tuple[Array, Array] | None = None
    #: The calls of `fun` so far beyond `calls_per_point`.
    extra_calls: int = field(default=0, init=False)
    _widening: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        if not callable(self.fun):
            raise TypeError(f"fun must be callable, not {self.fun!r:.80}")
        if not isinstance(self.args, tuple):
            self.args = (self.args,)
        if self.jac is None or self.jac is False:
            self.jac = "2-point"
        if not (self.jac is True or callable(self.jac) or str(self.jac) in _STEPS):
            raise ValueError(unknown_name("jac", self.jac, _STEPS) + " Or pass True or a function.")

    def calls_per_point(self, dimension: int) -> int:
        """How often one answer calls `fun`."""
        if not isinstance(self.jac, str):
            return 1
        return 1 + dimension * (2 if self.jac == "3-point" else 1)

    def __call__(self, x: Array) -> Sequence[Any]:
        """The items of an `Answer` at `x`, which `fun` may overwrite."""
        if self.jac is True:
            return self.vector_answer(x)
        raw = self.fun(x.copy(), *self.args)
        value = read_value(raw)
        if not np.isfinite(value):  # outside its domain a jac may raise, and is not needed
            return value, None
        # A copy, of a type that tells the solver how exact it is.
        raw = value if isinstance(raw, float) or precision_of(raw) == EPSILON else np.float32(value)
        if callable(self.jac):
            return raw, self.jac(x, *self.args)
        is_first = not self._widening
        self._widening = self._widening or _widening_for(raw)
        slopes = self._differences(x, np.array([value]), self._widening)[0]
        # Zeros at the start would pass for a minimum, but may be the rounding of a large value.
        for widening in (1e3, 1e6) if is_first and not slopes.any() else ():
            self.extra_calls += self.calls_per_point(x.size) - 1
            if (slopes := self._differences(x, np.array([value]), widening)[0]).any():
                self._widening = widening
                break
        return raw, slopes

    def vector_answer(self, x: Array) -> Sequence[Any]:
        """The values and the Jacobian of a function that may have several values."""
        if self.jac is True:
            answer = self.fun(x, *self.args)
            if not isinstance(answer, tuple | list) or not 2 <= len(answer) <= 4:
                raise ValueError(
                    f"With jac=True, fun must return (value, subgradient), not {answer!r:.80}"
                )
            return answer
        raw = self.fun(x.copy(), *self.args)
        values = real_array("The function's value", raw).ravel()
        if not np.isfinite(values).all():
            return values, None
        if callable(self.jac):
            return values, self.jac(x, *self.args)
        return values, self._differences(x, values, _widening_for(raw))

    def _values(self, x: Array) -> Array:
        return real_array("The function's value", self.fun(x, *self.args)).ravel()

    @np.errstate(invalid="ignore", over="ignore")  # the solver steps back from what they give
    def _differences(self, x: Array, values: Array, widening: float) -> Array:
        """scipy's steps, turned or shortened where a bound is in the way."""
        flat = x.ravel()
        lower, upper = self.bounds or np.outer([-np.inf, np.inf], np.ones(x.size))
        steps = widening * _STEPS[str(self.jac)] * np.maximum(1, np.abs(flat))
        ahead, behind = np.minimum(flat + steps, upper), np.maximum(flat - steps, lower)
        if self.jac == "2-point":
            room = (ahead == flat + steps) & (behind == flat - steps)
            forward = np.where(room, flat >= 0, ahead - flat >= flat - behind)
            ahead, behind = np.where(forward, ahead, behind), flat

        def moved(index: int, coordinate: Any) -> Any:
            point = np.array(x, dtype=type(coordinate))
            point.flat[index] = coordinate
            return point

        jacobian = np.zeros((values.size, x.size))
        for index in range(x.size):
            if self.jac == "cs":
                change = np.imag(
                    self.fun(moved(index, flat[index] + 1j * steps[index]), *self.args)
                )
                jacobian[:, index] = np.ravel(change) / steps[index]
                continue
            start = self._values(moved(index, behind[index])) if self.jac == "3-point" else values
            change = self._values(moved(index, ahead[index])) - start
            jacobian[:, index] = change / ((ahead[index] - behind[index]) or np.inf)
        return jacobian


@contextmanager
def calling_all(
    oracles: Sequence[Oracle], n_jobs: int | None
) -> Iterator[Callable[[Array], list[Sequence[Any]]]]:
    """Yields a function that calls every oracle at a point, on workers that last the whole run."""
    if n_jobs is None:  # joblib's own loop costs more than a cheap term
        yield lambda x: [oracle(x.copy()) for oracle in oracles]
        return
    from joblib import Parallel, delayed

    with Parallel(n_jobs=n_jobs) as parallel:
        yield lambda x: parallel(delayed(oracle)(x.copy()) for oracle in oracles)


def _widening_for(values: Any) -> float:
    return 1e4 if precision_of(values) > EPSILON else 1.0


def read_slopes(name: str, slopes: Any) -> Array:
    """A dense copy of a subgradient or a Jacobian."""
    return real_array(name, slopes.toarray() if hasattr(slopes, "toarray") else slopes)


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
