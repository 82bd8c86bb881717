"""The scaled subproblem, solved by a direct call to DAQP."""

import daqp
import numpy as np

from nsopt.subproblem.model import Model
from nsopt.validation import Array

# DAQP needs curvature in every variable. A little on the model's level, which scaling keeps near
# -1, gives the exact answer for a step size that differs by about this share.
_LEVEL_CURVATURE = 1e-3


class DaqpBackend:
    def solve(self, model: Model) -> tuple[Array, Array] | None:
        """The direction and the weights for a step size of 1, or None on failure."""
        cuts, size = model.subgradients.shape
        rows = np.hstack([model.subgradients, np.full((cuts, 1), -1.0)])
        hessian, cost = np.eye(size + 1), np.zeros(size + 1)
        hessian[-1, -1], cost[-1] = _LEVEL_CURVATURE, 1 + _LEVEL_CURVATURE
        solution, _, flag, details = daqp.solve(
            hessian, cost, rows, model.errors, primal_tol=1e-10, sing_tol=1e-15
        )
        return (solution[:-1], details["lam"]) if flag == 1 else None
