"""Turns a function in one of scipy's forms, or a sum of such functions, into an oracle."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nsopt.sampler import STEPS, Sampler
from nsopt.validation import EPSILON, Array, precision_of, real_array, unknown_name

Jac = Callable[..., Any] | bool | str | None


class NotFiniteError(ValueError):
    """Something that the solver needs is NaN or infinite at this point."""


@dataclass(eq=False)  # dask hashes what it runs
class Oracle:
    """`fun` and `jac` as one picklable call. Differences stay within the flat `bounds`."""

    fun: Callable[..., Any]
    jac: Jac = None
    args: Any = ()
    bounds: tuple[Array, Array] | None = None
    #: -1 in a maximisation.
    sign: float = 1.0
    _sampler: Sampler | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not callable(self.fun):
            raise TypeError(f"fun must be callable, not {self.fun!r:.80}")
        if not isinstance(self.args, tuple):
            self.args = (self.args,)
        if self.jac is None or self.jac is False:
            self.jac = "2-point"
        if not (self.jac is True or callable(self.jac) or str(self.jac) in STEPS):
            raise ValueError(unknown_name("jac", self.jac, STEPS) + " Or pass True or a function.")
        if isinstance(self.jac, str):
            self._sampler = Sampler(self._call, self.jac, self.bounds)

    @property
    def extra_calls(self) -> int:
        """The calls of `fun` so far beyond `calls_per_point`."""
        return self._sampler.extra_calls if self._sampler else 0

    def calls_per_point(self, dimension: int) -> int:
        """How often one answer calls `fun`."""
        return 1 + (self._sampler.calls_per_sample(dimension) if self._sampler else 0)

    def __call__(self, x: Array) -> Sequence[Any]:
        """The items of an `Answer` at `x`, which `fun` may overwrite."""
        if self.jac is True:
            return self.vector_answer(x)
        raw = self._call(x.copy())
        value = read_value(raw)
        if not np.isfinite(value):  # outside its domain a jac may raise, and is not needed
            return value, None
        is_single = _is_single(raw)
        # The value's type tells the solver how exact it is.
        typed: Callable[[float], Any] = np.float32 if is_single else float
        if callable(self.jac):
            return typed(value), self.jac(x, *self.args)
        assert self._sampler is not None
        tangents, slopes = self._sampler.sample(x, np.array([value]), is_single)
        # The tangent comes from beside x, so it is an inexact oracle's answer.
        gap = max(0.0, self.sign * (value - float(typed(tangents[0]))))
        return typed(value - self.sign * gap), slopes[0], None, gap

    def vector_answer(self, x: Array) -> Sequence[Any]:
        """The values and the Jacobian of a function that may have several values."""
        if self.jac is True:
            answer = self.fun(x, *self.args)
            if not isinstance(answer, tuple | list) or not 2 <= len(answer) <= 4:
                raise ValueError(
                    f"With jac=True, fun must return (value, subgradient), not {answer!r:.80}"
                )
            return answer
        raw = self._call(x.copy())
        values = real_array("The function's value", raw).ravel()
        if not np.isfinite(values).all():
            return values, None
        if callable(self.jac):
            return values, self.jac(x, *self.args)
        assert self._sampler is not None
        return values, self._sampler.jacobian(x, values, _is_single(raw))

    def _call(self, x: Array) -> Any:
        return self.fun(x, *self.args)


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


def _is_single(values: Any) -> bool:
    return not isinstance(values, float) and precision_of(values) > EPSILON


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
