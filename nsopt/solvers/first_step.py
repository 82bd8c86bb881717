"""A run's first step, and its length scale."""

import numpy as np

from nsopt.solver import Task
from nsopt.validation import Array


def local_radius(task: Task, x: Array) -> float:
    """A hundredth of the problem's length scale, read from where the run is and where it began."""
    lengths = np.linalg.norm([x, x - task.start.x], axis=1)
    return 0.01 * max(float(lengths.max()), first_step_length(task))


def first_step_length(task: Task) -> float:
    """A share of the start's distance from 0 or, failing that, of the way to a value of 0.

    A start such as 1e-12 says nothing of the scale, so the step must also promise a decrease far
    above the tolerance.
    """
    start = task.start
    slope = float(np.linalg.norm(start.subgradient))
    to_zero = abs(start.value) / slope if slope else 0.0
    usual = 0.3 * float(np.linalg.norm(start.x)) or 0.1 * to_zero or 1.0
    return max(usual, min(1e4 * task.tol, 1) * to_zero, 1e-8)


def first_step_size(task: Task) -> float:
    """The multiple of the subgradient that makes the first step."""
    return first_step_length(task) / (float(np.linalg.norm(task.start.subgradient)) or 1.0)
