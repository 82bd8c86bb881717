"""Each problem's name, function, standard start and optimum."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.classical import chained, norms, penalties, planar, tabulated
from nsopt_plugins.classical.problem import ClassicalProblem, fixed, scalable

# There is no closed form. These come from solving the problem as a cone program.
_CHAINED_MIFFLIN2_OPTIMA = {
    10: -6.514614207,
    20: -13.583117856,
    50: -34.795181401,
    100: -70.150187763,
    200: -140.860707165,
    500: -352.992648548,
    1000: -706.546008265,
    2000: -1413.652773079,
    10000: -7070.507,
}


def _repeating(*pattern: float) -> Callable[[int], Array]:
    return lambda n: np.resize(np.array(pattern, dtype=np.float64), n)


def _signed_ramp(n: int) -> Array:
    ramp = np.arange(1.0, n + 1)
    return np.where(ramp <= n // 2, ramp, -ramp)


def _centred_ramp(n: int) -> Array:
    return np.arange(1.0, n + 1) - (n + 1) / 2


_Factories = dict[str, Callable[..., ClassicalProblem]]

_IN_BOTH_SETS: _Factories = {
    "maxq": scalable(norms.maxq, _signed_ramp, convex=True, default_size=20),
    "mxhilb": scalable(norms.mxhilb, _repeating(1), convex=True),
}
_SMALL: _Factories = {
    "rosenbrock": fixed(planar.rosenbrock, [-1.2, 1], 0, convex=False),
    "crescent": fixed(planar.crescent, [-1.5, 2], 0, convex=False),
    "cb2": fixed(planar.cb2, [1, -0.1], 1.9522245, convex=True),
    "cb3": fixed(planar.cb3, [2, 2], 2, convex=True),
    "dem": fixed(planar.dem, [1, 1], -3, convex=True),
    "ql": fixed(planar.ql, [-1, 5], 7.2, convex=True),
    "lq": fixed(planar.lq, [-0.5, -0.5], -sqrt(2), convex=True),
    "mifflin1": fixed(planar.mifflin1, [0.8, 0.6], -1, convex=True),
    "mifflin2": fixed(planar.mifflin2, [-1, -1], -1, convex=True),
    "wolfe": fixed(planar.wolfe, [3, 2], -8, convex=True),
    "rosen-suzuki": fixed(penalties.rosen_suzuki, [0] * 4, -44, convex=True),
    "shor": fixed(tabulated.shor, [0, 0, 0, 0, 1], 22.600162, convex=True),
    "colville1": fixed(penalties.colville1, [0, 0, 0, 0, 1], -32.348679, convex=False),
    "hs78": fixed(penalties.hs78, [-2, 1.5, 2, -1, -1], -2.9197004, convex=False),
    "el-attar": fixed(tabulated.el_attar, [2, 2, 7, 0, -2, 1], 0.5598131, convex=False),
    "maxquad": fixed(tabulated.maxquad, [1] * 10, -0.8414083, convex=True),
    "gill": fixed(tabulated.gill, [-0.1] * 10, 9.7857721, convex=False),
    "steiner2": fixed(tabulated.steiner2, tabulated.steiner2_start(), 16.703838, convex=True),
    "maxl": scalable(norms.maxl, _signed_ramp, convex=True, default_size=20),
    "goffin": scalable(norms.goffin, _centred_ramp, convex=True),
    "l1hilb": scalable(norms.l1hilb, _repeating(1), convex=True),
    "shell-dual": fixed(
        penalties.shell_dual, [1e-4] * 11 + [60] + [1e-4] * 3, 32.348679, convex=False
    ),
    **_IN_BOTH_SETS,
}
_SCALABLE: _Factories = {
    **_IN_BOTH_SETS,
    "chained-lq": scalable(
        chained.chained_lq, _repeating(-0.5), lambda n: -(n - 1) * sqrt(2), convex=True
    ),
    "chained-cb3-1": scalable(
        chained.chained_cb3_1, _repeating(2), lambda n: 2.0 * (n - 1), convex=True
    ),
    "chained-cb3-2": scalable(
        chained.chained_cb3_2, _repeating(2), lambda n: 2.0 * (n - 1), convex=True
    ),
    "active-faces": scalable(norms.active_faces, _repeating(1), convex=False),
    "brown2": scalable(chained.brown2, _repeating(-1, 1), convex=False),
    "chained-mifflin2": scalable(
        chained.chained_mifflin2, _repeating(-1), _CHAINED_MIFFLIN2_OPTIMA.get, convex=True
    ),
    "chained-crescent-1": scalable(chained.chained_crescent_1, _repeating(-1.5, 2), convex=False),
    "chained-crescent-2": scalable(chained.chained_crescent_2, _repeating(-1.5, 2), convex=False),
}

FACTORIES = _SMALL | _SCALABLE
SMALL = tuple(_SMALL)
SCALABLE = tuple(_SCALABLE)
