"""The options that every run takes, whichever solver it uses."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from nsopt.registry import find, make_solver
from nsopt.solver import Solver
from nsopt.validation import check_count, check_number, unknown_name


@dataclass(frozen=True)
class Settings:
    """Keywords of `minimize`, `maximize`, `solve` and `Run`, beside the solver's own.

    Attributes:
        tol: The accuracy wanted of the value, relative to `1 + |value|`.
        max_evaluations: The most calls of the function. The default grows with the dimension.
        max_iterations: The most iterations.
        max_seconds: The most wall-clock time, checked between calls.
        target: A value that is good enough: the run ends with success on reaching it.
        callback: Called after each iteration as `callback(x)` or, if its one parameter has this
            name, `callback(intermediate_result)`. Raising `StopIteration` ends the run.
        history: Whether to keep the value at every trial point, as `result.history`.
        progress: Whether to show progress on standard error.
    """

    tol: float = 1e-8
    max_evaluations: int | None = None
    max_iterations: int | None = None
    max_seconds: float | None = None
    target: float | None = None
    callback: Callable[..., object] | None = None
    history: bool = False
    progress: bool = False

    def __post_init__(self) -> None:
        check_number("tol", self.tol, 0, 1)
        if self.max_evaluations is not None:
            check_count("max_evaluations", self.max_evaluations)
        if self.max_iterations is not None:
            check_count("max_iterations", self.max_iterations, least=0)
        if self.max_seconds is not None:
            check_number("max_seconds", self.max_seconds, 0, np.inf, "[]")
        if self.target is not None:
            check_number("target", self.target, -np.inf, np.inf, "()")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be callable, not {self.callback!r}")


def split_options(method: str | Solver, options: dict[str, Any]) -> tuple[Solver, Settings]:
    """Share keywords between the solver and the settings. A setting of None is its default."""
    common = {field.name for field in fields(Settings)}
    own = {name: value for name, value in options.items() if name not in common}
    if own and isinstance(method, str):
        parameters = inspect.signature(find("solvers", method).factory).parameters
        if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
            for name in own.keys() - parameters.keys():
                raise TypeError(unknown_name("option", name, common | parameters.keys()))
    given = {name: options[name] for name in common & set(options) if options[name] is not None}
    return make_solver(method, **own), Settings(**given)
