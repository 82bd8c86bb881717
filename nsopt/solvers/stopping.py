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


def first_step_length(start: Evaluation) -> float:
    """A share of the start's distance from 0 or, failing that, of the way to a value of 0."""
    slope = float(np.linalg.norm(start.subgradient))
    to_zero = abs(start.value) / slope if slope else 0.0
    return 0.3 * float(np.linalg.norm(start.x)) or 0.1 * to_zero or 1.0


def first_step_size(start: Evaluation) -> float:
    """The multiple of the subgradient that makes the first step."""
    return first_step_length(start) / (float(np.linalg.norm(start.subgradient)) or 1.0)
