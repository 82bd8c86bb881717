"""The bundle methods' quadratic subproblem: one interface, and several back ends behind it."""

from nsopt.subproblem.model import FREE, Model, Step
from nsopt.subproblem.solver import SubproblemSolver

__all__ = ["FREE", "Model", "Step", "SubproblemSolver"]
