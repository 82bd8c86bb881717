"""A shortcut for a few very long vectors: find the median in their span, from their Gram matrix.

The Gram matrix squares the condition number, so it serves only where that is harmless: centred
on a data point near the median, and with the points not close to one line, unless they are two.
"""

from collections.abc import Iterator

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.location.kernel import search_each
from nsopt_plugins.location.samples import Points, Rows

_MOST_POINTS = 200
_BLOCK_WIDTH = 8192


@np.errstate(all="ignore")
def solve_in_span(points: Points, rows: Rows, weights: Array) -> Array | None:
    """The median of `points[rows]`, or None if the shortcut cannot vouch for it."""
    if len(rows) > _MOST_POINTS or not weights.any():
        return None
    centre = int(_distances(points[rows, :: points.shape[1] // 64], weights)[1].argmin())
    for _ in range(2):
        coordinates = _coordinates(points, rows, centre)
        if coordinates is None:
            return None
        offsets, distances = _distances(coordinates, weights)
        if distances[centre] <= 10 * distances.min():
            break
        centre = int(distances.argmin())
    else:
        return None

    origin: Points = points[rows[centre]]
    pulls = np.where(distances > 0, weights / distances, 0.0)
    if distances[centre] == 0:
        held = weights[distances == 0].sum()
        if np.linalg.norm(pulls @ offsets) < held * (1 - 1e-9):
            return origin
    shares = pulls / pulls.sum()
    directions = offsets * np.where(shares > 0, np.sqrt(shares) / distances, 0.0)[:, None]
    if not np.isfinite(directions).all():
        return None
    if np.linalg.norm(directions, 2) ** 2 > 0.999 and (weights > 0).sum() > 2:
        return None
    if distances[centre] == 0:
        return origin
    # The median is the mean of the points, each weighted by its pull. Centring them again costs a
    # pass, which only a far origin calls for.
    is_plain = points.dtype == float and points.flags.forc and len(rows) == len(points)
    if is_plain and np.linalg.norm(origin) < 100 * weights.sum() / pulls.sum():
        return np.asarray(shares @ points)
    median = origin.astype(float)
    for columns, block in _centred_blocks(points, rows, centre):
        median[columns] += shares @ block
    return median


def _distances(points: Points, weights: Array) -> tuple[Array, Array]:
    """The points' offsets from their median, and their lengths: infinite if they have no weight."""
    median = np.zeros((1, points.shape[1]))
    search_each(points[None], weights[None], False, median)
    offsets = points - median
    return offsets, np.where(weights > 0, np.linalg.norm(offsets, axis=1), np.inf)


def _coordinates(points: Points, rows: Rows, centre: int) -> Array | None:
    """The offsets from a data point, in an orthonormal basis of their span."""
    gram = np.zeros((len(rows), len(rows)))
    for _, block in _centred_blocks(points, rows, centre):
        gram += block @ block.T
    lengths = np.sqrt(gram.diagonal())
    underflows = (
        not np.array_equal(points[row], points[rows[centre]]) for row in rows[lengths < 1e-100]
    )
    if not (lengths < 1e100).all() or any(underflows):
        return None
    # Factoring the cosines, not the products, keeps far points from drowning near ones.
    divisors = np.where(lengths > 0, lengths, 1.0)
    values, vectors = np.linalg.eigh(gram / np.outer(divisors, divisors))
    coordinates: Array = lengths[:, None] * vectors * np.sqrt(values.clip(min=0))
    return coordinates


def _centred_blocks(points: Points, rows: Rows, centre: int) -> Iterator[tuple[slice, Array]]:
    buffer = np.empty((len(rows), min(_BLOCK_WIDTH, points.shape[1])))
    for first in range(0, points.shape[1], _BLOCK_WIDTH):
        columns = slice(first, first + _BLOCK_WIDTH)
        block = points[:, columns] if len(rows) == len(points) else points[rows, columns]
        yield columns, np.subtract(block, block[centre], buffer[:, : block.shape[1]], dtype=float)
