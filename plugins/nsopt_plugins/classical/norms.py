"""Test functions of any size that are built from the largest or the summed entries of a vector."""

from functools import lru_cache

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.classical.pieces import Answer, along_axis, sign


def maxq(x: Array) -> Answer:
    """The largest square of a coordinate."""
    top = abs(x).argmax()
    return float(x[top] ** 2), along_axis(x.size, top, 2 * x[top])


def maxl(x: Array) -> Answer:
    """The largest magnitude of a coordinate."""
    top = abs(x).argmax()
    return float(abs(x[top])), along_axis(x.size, top, sign(x[top]))


def goffin(x: Array) -> Answer:
    """Goffin's polyhedral function: n times the largest coordinate, less their sum."""
    top, subgradient = x.argmax(), np.full(x.size, -1.0)
    subgradient[top] += x.size
    return float((x[top] - x).sum()), subgradient


def active_faces(x: Array) -> Answer:
    """The logarithm of one plus the largest magnitude among the coordinates and their sum."""
    total, top = x.sum(), abs(x).argmax()
    if abs(total) >= abs(x[top]):
        return float(np.log1p(abs(total))), np.full(x.size, sign(total) / (1 + abs(total)))
    slope = sign(x[top]) / (1 + abs(x[top]))
    return float(np.log1p(abs(x[top]))), along_axis(x.size, top, slope)


def mxhilb(x: Array) -> Answer:
    """The maximum norm of the Hilbert matrix times x."""
    entries = _hilbert_entries(x.size)
    product = np.correlate(entries, x)
    top = abs(product).argmax()
    return float(abs(product[top])), sign(product[top]) * entries[top : top + x.size]


def l1hilb(x: Array) -> Answer:
    """The L1 norm of the Hilbert matrix times x."""
    entries = _hilbert_entries(x.size)
    product = np.correlate(entries, x)
    return float(abs(product).sum()), np.correlate(entries, sign(product))


@lru_cache(maxsize=4)
def _hilbert_entries(size: int) -> Array:
    """The Hilbert matrix's rows are windows on this vector, so it need never be stored."""
    return 1 / np.arange(1.0, 2 * size)
