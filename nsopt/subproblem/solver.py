"""Scales a subproblem, hands it to one back end after another, and checks their answers."""

from dataclasses import replace

import numpy as np

from nsopt.subproblem.cvxpy_backend import CvxpyBackend
from nsopt.subproblem.daqp_backend import DaqpBackend
from nsopt.subproblem.model import FREE, Model, Step, checked_step

ACCURATE = 0.05


class SubproblemSolver:
    """Tries `backend` first, then the others of DAQP and cvxpy.

    The back end "active-set" is nsopt's own, which starts from the model's weights.
    """

    def __init__(self, backend: str, cvxpy_solver: str = "CLARABEL", capacity: int = 0) -> None:
        self._active_set = backend == "active-set"
        self._backends: list[DaqpBackend | CvxpyBackend] = [
            DaqpBackend(),
            CvxpyBackend(cvxpy_solver, capacity),
        ]
        if backend == "cvxpy":
            self._backends.reverse()

    def solve(self, model: Model, step_size: float, expected_decrease: float = np.inf) -> Step:
        """The best answer found. It is always valid; its `inexactness` says how good it is."""
        weights = model.weights
        if self._active_set:
            from nsopt.subproblem.active_set import active_set_step

            step = active_set_step(model, step_size)
            if step.inexactness <= ACCURATE:
                return step
        best = checked_step(model, step_size, -step_size * (weights @ model.subgradients), weights)
        if best.inexactness <= 1e-9:
            return best
        # The direction lies in the span of the subgradients, which may be far smaller than x.
        basis, slopes = None, model.subgradients
        if len(slopes) < slopes.shape[1]:
            basis, triangle = np.linalg.qr(slopes.T)
            slopes = triangle.T
        unit = min(expected_decrease, best.decrease) or best.decrease
        for backend in self._backends:
            for _ in range(2):  # the second try knows the scale of the answer
                length = np.sqrt(step_size) * np.sqrt(unit)
                # Cuts are measured in units of the decrease, and constraints in those of length.
                norms = np.linalg.norm(slopes, axis=1)
                units = np.where((model.components == FREE) & (norms > 0), length * norms, unit)
                scaled = slopes * (length / units[:, None])
                answer = backend.solve(
                    replace(model, subgradients=scaled, errors=model.errors / units)
                )
                if answer is None or not np.isfinite(np.concatenate(answer)).all():
                    break
                direction = length * (answer[0] if basis is None else basis @ answer[0])
                weights = model.feasible_weights(answer[1] * unit / units)
                step = checked_step(model, step_size, direction, weights)
                if step.inexactness <= ACCURATE:
                    return step
                best = min(best, step, key=lambda each: each.inexactness)
                unit = step.decrease
        return best
