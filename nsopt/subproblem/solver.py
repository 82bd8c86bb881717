"""Scales a subproblem, hands it to one back end after another, and checks their answers."""

import numpy as np

from nsopt.subproblem.cvxpy_backend import CvxpyBackend
from nsopt.subproblem.daqp_backend import DaqpBackend
from nsopt.subproblem.model import Model, Step, checked_step

_ACCURATE = 0.05


class SubproblemSolver:
    """Solves subproblems of up to `capacity` cuts, with `backend` and then the other."""

    def __init__(self, backend: str, cvxpy_solver: str, capacity: int, dimension: int) -> None:
        self._backends: list[DaqpBackend | CvxpyBackend] = [
            DaqpBackend(),
            CvxpyBackend(cvxpy_solver, capacity, dimension),
        ]
        if backend == "cvxpy":
            self._backends.reverse()

    def solve(self, model: Model, step_size: float, expected_decrease: float) -> Step:
        """The best answer found. It is always valid; its `inexactness` says how good it is."""
        best = _best_single_cut(model, step_size)
        # The direction lies in the span of the subgradients, which may be far smaller than x.
        basis, slopes = None, model.subgradients
        if len(slopes) < slopes.shape[1]:
            basis, triangle = np.linalg.qr(slopes.T)
            slopes = triangle.T
        unit = min(expected_decrease, best.decrease) or best.decrease
        for backend in self._backends:
            for _ in range(2):  # the second try knows the scale of the answer
                if best.inexactness <= _ACCURATE and (len(slopes) == 1 or not best.decrease):
                    return best
                length = np.sqrt(step_size) * np.sqrt(unit)
                answer = backend.solve(Model(slopes * (length / unit), model.errors / unit))
                if answer is None or not np.isfinite(answer[0]).all() or not answer[1].max() > 0:
                    break
                direction = length * (answer[0] if basis is None else basis @ answer[0])
                step = checked_step(model, step_size, direction, answer[1])
                if step.inexactness <= _ACCURATE:
                    return step
                best = min(best, step, key=lambda each: each.inexactness)
                unit = step.decrease
        return best


def _best_single_cut(model: Model, step_size: float) -> Step:
    duals = step_size * np.square(model.subgradients).sum(axis=1) / 2 + model.errors
    weights = np.zeros(len(duals))
    weights[duals.argmin()] = 1
    return checked_step(model, step_size, -step_size * (weights @ model.subgradients), weights)
