"""PyGRANSO as a contender. It needs numpy 1, so it runs in a process of another Python.

That process asks this one for each evaluation. The time that the messages take on either side
is left out of PyGRANSO's clock.
"""

import os
import pickle
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeResult
from scipy.sparse import csr_array

from benchmarks.solvers.case import Constraint, Oracle
from nsopt.validation import Array


class PyGRANSO:
    def __init__(self, python: str) -> None:
        self._worker = subprocess.Popen(
            [python, "-P", Path(__file__).with_name("pygranso_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
        )
        self._correction = 0.0
        self._exchange("ready?")

    def clock(self) -> float:
        return time.process_time() + self._correction

    def solve(
        self,
        fun: Oracle,
        x0: Array,
        max_seconds: float,
        bounds: Bounds | None = None,
        constraints: Sequence[Constraint] = (),
    ) -> OptimizeResult:
        box = [] if bounds is None else [LinearConstraint(np.eye(len(x0)), bounds.lb, bounds.ub)]
        ranges = [_as_nonlinear(each) for each in (*box, *constraints)]
        limits = [(np.ravel(each.lb).tolist(), np.ravel(each.ub).tolist()) for each in ranges]
        point, code = self._exchange((x0.tobytes(), limits, max_seconds))
        while code is None:
            x = np.frombuffer(point)
            try:
                answers = [fun(x), *[(each.fun(x), each.jac(x)) for each in ranges]]
            except BaseException:
                self._exchange(None)
                raise
            point, code = self._exchange([[_bytes(part) for part in each] for each in answers])
        return OptimizeResult(x=np.frombuffer(point), success=code == 0, message=f"code {code}")

    def _exchange(self, message: object) -> Any:
        before, worker = time.process_time(), self._worker
        assert worker.stdin is not None
        assert worker.stdout is not None
        pickle.dump(message, worker.stdin)
        worker.stdin.flush()
        worker_seconds, reply = pickle.load(worker.stdout)
        self._correction += worker_seconds - (time.process_time() - before)
        return reply


def _as_nonlinear(constraint: Constraint) -> Any:
    if isinstance(constraint, NonlinearConstraint):
        return constraint
    matrix = csr_array(constraint.A).toarray()
    return NonlinearConstraint(matrix.dot, constraint.lb, constraint.ub, jac=lambda x: matrix)


def _bytes(values: Any) -> bytes:
    return np.asarray(values, dtype=np.float64).tobytes()
