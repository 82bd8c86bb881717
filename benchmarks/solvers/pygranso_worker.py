"""The process that runs PyGRANSO for `pygranso_client`. It imports nothing from this project.

Arrays travel as bytes, since the two sides have different versions of numpy.
"""

import os
import pickle
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pygranso.pygranso import pygranso
from pygranso.pygransoStruct import pygransoStruct

_CRASHED = 11  # PyGRANSO's own code for a run that an error halted


class Abandoned(BaseException):
    """The client has cut the run off."""


class Channel:
    """Sends a reply, with the CPU time spent on it, and waits for the next message."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = sys.stdin.buffer, sys.stdout.buffer
        pickle.load(self._incoming)
        self._since = time.process_time()

    def exchange(self, reply: object) -> Any:
        pickle.dump((time.process_time() - self._since, reply), self._outgoing)
        self._outgoing.flush()
        message = pickle.load(self._incoming)
        self._since = time.process_time()
        return message


def solve(channel: Channel, start: bytes, limits: list[Any], seconds: float) -> tuple[bytes, int]:
    x0 = _tensor(np.frombuffer(start)[:, None])
    ends = [(np.array(low)[:, None], np.array(high)[:, None]) for low, high in limits]

    def evaluate(variables: Any) -> list[Any]:
        answers = channel.exchange((variables.x.detach().numpy().tobytes(), None))
        if answers is None:
            raise Abandoned
        (value, gradient), *rest = [[np.frombuffer(part) for part in each] for each in answers]
        return [float(value[0]), _tensor(gradient[:, None]), *_constraints(rest, ends)]

    options = pygransoStruct()
    vars(options).update(
        x0=x0,
        globalAD=False,
        opt_tol=1e-12,
        viol_ineq_tol=1e-8,
        viol_eq_tol=1e-8,
        maxit=10**9,
        maxclocktime=seconds,
        print_level=0,
        quadprog_info_msg=False,
    )
    try:
        solution = pygranso({"x": list(x0.shape)}, evaluate, options)
    except (Abandoned, Exception, SystemExit):
        return start, _CRASHED
    best = getattr(solution, "best", solution.final)
    return best.x.detach().numpy().tobytes(), solution.termination_code


def _constraints(answers: list[Any], ends: list[Any]) -> list[Any]:
    """Values and gradients of c(x) ≤ 0, then of c(x) = 0, with None for a kind that is absent."""
    inequalities, equations = [], []
    for (values, jacobian), (low, high) in zip(answers, ends, strict=True):
        jacobian = jacobian.reshape(len(values), -1)
        below = np.hstack([low - values[:, None], -jacobian])
        above = np.hstack([values[:, None] - high, jacobian])
        for rows, end in ((below, low), (above, high)):
            inequalities.append(rows[np.resize(np.isfinite(end) & (low < high), len(rows))])
        equations.append(above[np.resize(low == high, len(above))])
    parts = []
    for blocks in (inequalities, equations):
        if any(len(block) for block in blocks):
            rows = np.vstack(blocks)
            parts += [_tensor(rows[:, :1]), _tensor(rows[:, 1:].T)]
        else:
            parts += [None, None]
    return parts


def _tensor(array: Any) -> Any:
    return torch.from_numpy(array.copy())


def main() -> None:
    torch.set_num_threads(1)
    channel, reply = Channel(), None
    # PyGRANSO prints the failures of its QPs whatever the print level.
    with Path(os.devnull).open("w") as sink, redirect_stdout(sink), suppress(EOFError):
        while True:
            reply = solve(channel, *channel.exchange(reply))


if __name__ == "__main__":
    main()
