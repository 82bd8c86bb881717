"""The bundle methods' quadratic subproblem: one interface, and cvxpy or DAQP behind it."""

from nsopt.subproblem.model import Model, Step
from nsopt.subproblem.solver import SubproblemSolver

__all__ = ["Model", "Step", "SubproblemSolver"]
