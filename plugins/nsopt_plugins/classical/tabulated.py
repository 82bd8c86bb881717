"""Minimax, fitting and location problems of 5 to 12 variables, each with data of its own."""

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.classical.pieces import Answer, chain, largest, may_overflow, sign

_SHOR_CENTRES = np.array(
    [
        [0.0, 0, 0, 0, 0],
        [2, 1, 1, 1, 3],
        [1, 2, 1, 1, 2],
        [1, 4, 1, 2, 2],
        [3, 2, 1, 0, 1],
        [0, 2, 1, 0, 1],
        [1, 1, 1, 1, 1],
        [1, 0, 1, 2, 1],
        [0, 0, 2, 1, 0],
        [1, 1, 2, 0, 0],
    ]
)
_SHOR_WEIGHTS = np.array([1, 5, 10, 2, 4, 3, 1.7, 2.5, 6, 3.5])


def shor(x: Array) -> Answer:
    """Shor's largest weighted squared distance to ten points."""
    offsets = x - _SHOR_CENTRES
    values = _SHOR_WEIGHTS * (offsets * offsets).sum(1)
    top = values.argmax()
    return float(values[top]), 2 * _SHOR_WEIGHTS[top] * offsets[top]


_TIMES = np.arange(51) / 10
_RESPONSE = (
    0.5 * np.exp(-_TIMES)
    - np.exp(-2 * _TIMES)
    + 0.5 * np.exp(-3 * _TIMES)
    + 1.5 * np.exp(-1.5 * _TIMES) * np.sin(7 * _TIMES)
    + np.exp(-2.5 * _TIMES) * np.sin(5 * _TIMES)
)


@may_overflow
def el_attar(x: Array) -> Answer:
    """El-Attar's L1 fit of a damped wave and a decay to an impulse response."""
    amplitude, damping, frequency, phase, level, rate = x
    envelope, decay = np.exp(-damping * _TIMES), np.exp(-rate * _TIMES)
    angle = frequency * _TIMES + phase
    cosine, sine = envelope * np.cos(angle), envelope * np.sin(angle)
    residuals = amplitude * cosine + level * decay - _RESPONSE
    ramp = -amplitude * _TIMES
    jacobian = np.array(
        [cosine, ramp * cosine, ramp * sine, -amplitude * sine, decay, -level * _TIMES * decay]
    )
    return float(abs(residuals).sum()), jacobian @ sign(residuals)


def _maxquad_data() -> tuple[Array, Array]:
    index, piece = np.arange(1.0, 11), np.arange(1.0, 6)[:, None]
    upper = np.triu(np.exp(index[:, None] / index) * np.cos(index[:, None] * index), 1)
    matrices = np.sin(piece)[:, :, None] * (upper + upper.T)
    matrices[:, range(10), range(10)] = abs(np.sin(piece)) * index / 10 + abs(matrices).sum(2)
    return matrices, np.exp(index / piece) * np.sin(index * piece)


_MAXQUAD_MATRICES, _MAXQUAD_VECTORS = _maxquad_data()


def maxquad(x: Array) -> Answer:
    """Lemaréchal's maximum of five convex quadratics."""
    products = _MAXQUAD_MATRICES @ x
    values = (products - _MAXQUAD_VECTORS) @ x
    top = values.argmax()
    return float(values[top]), 2 * products[top] - _MAXQUAD_VECTORS[top]


_POWERS = np.vander(np.arange(1, 30) / 29, 10, increasing=True)
_POWER_SLOPES = np.hstack([np.zeros((29, 1)), _POWERS[:, :-1] * np.arange(1, 10)])


def gill(x: Array) -> Answer:
    """Gill's maximum of a penalty function, Watson's function and a chained Rosenbrock."""
    return largest(_penalty(x), _watson(x), _chained_rosenbrock(x))


def _penalty(x: Array) -> Answer:
    offset, sphere = x - 1, x @ x - 0.25
    return float(offset @ offset + 1e-3 * sphere * sphere), 2 * offset + 4e-3 * sphere * x


def _watson(x: Array) -> Answer:
    polynomial = _POWERS @ x
    residuals, last = _POWER_SLOPES @ x - polynomial * polynomial - 1, x[1] - x[0] ** 2 - 1
    gradient = 2 * residuals @ _POWER_SLOPES - 4 * (residuals * polynomial) @ _POWERS
    gradient[:2] += (2 * x[0] - 4 * x[0] * last, 2 * last)
    return residuals @ residuals + x[0] ** 2 + last * last, gradient


def _chained_rosenbrock(x: Array) -> Answer:
    left, right = x[:-1], x[1:]
    heights, gaps = right - left * left, 1 - right
    gradient = chain(-400 * left * heights, 200 * heights - 2 * gaps)
    return float(100 * heights @ heights + gaps @ gaps), gradient


# A path runs from the first end through six junctions to the last, each tied to one site.
_FIRST_END, _LAST_END = np.zeros((2, 1)), np.array([[5.5], [-1.0]])
_SITES = np.array([[0, 2, 3, 4, 5, 6], [2, 3, -1, -0.5, 2, 2]])
_TIE_COSTS = np.array([2.0, 1, 1, 5, 1, 1])
_LINK_COSTS = np.array([1.0, 1, 1, 2, 3, 2, 1])


def steiner2(x: Array) -> Answer:
    """The weighted length of a Steiner tree with six junctions in the plane."""
    junctions = x.reshape(2, 6)
    ties, links = junctions - _SITES, np.diff(np.hstack([_FIRST_END, junctions, _LAST_END]))
    tie_lengths, link_lengths = np.hypot(*ties), np.hypot(*links)
    pulls = _LINK_COSTS * links / np.maximum(link_lengths, 1e-300)
    gradient = _TIE_COSTS * ties / np.maximum(tie_lengths, 1e-300) + pulls[:, :-1] - pulls[:, 1:]
    return float(_TIE_COSTS @ tie_lengths + _LINK_COSTS @ link_lengths), gradient.ravel()


def steiner2_start() -> Array:
    """Each junction at the centroid of the junction before it, its site and the next site."""
    sites, path = np.hstack([_SITES, _LAST_END]).T, [_FIRST_END.ravel()]
    for junction in range(6):
        path.append((path[-1] + sites[junction] + sites[junction + 1]) / 3)
    return np.array(path[1:]).T.ravel()
