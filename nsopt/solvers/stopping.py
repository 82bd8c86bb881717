"""The certificate that an aggregate cut gives."""

import numpy as np

from nsopt.result import Certificate
from nsopt.solver import Evaluation, Task
from nsopt.validation import Array


def certified_radius(task: Task, x: Array) -> float:
    """A hundredth of the problem's length scale, read from where the run is and where it began."""
    scale = max(np.linalg.norm(x), np.linalg.norm(x - task.start.x))
    return 0.01 * float(scale or 1.0)


def certify_cut(task: Task, centre: Evaluation, subgradient: Array, error: float) -> Certificate:
    """By the cut, no point within the radius is lower by more than `error + |g| radius`."""
    norm = float(np.linalg.norm(subgradient))
    gap = error + norm * certified_radius(task, centre.x)
    return Certificate(norm, error, gap, task.value_tolerance(centre))


def first_step_size(start: Evaluation) -> float:
    """The multiple of the subgradient that makes a first step of a sensible length."""
    slope = float(np.linalg.norm(start.subgradient))
    if not slope:
        return 1.0
    length = 0.3 * float(np.linalg.norm(start.x)) or 0.1 * abs(start.value) / slope or 1.0
    return length / slope
