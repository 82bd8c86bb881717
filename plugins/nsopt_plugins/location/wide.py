"""A shortcut for a few very long vectors: find the median in their span, from their Gram matrix.

The Gram matrix squares the condition number, so it serves only where that is harmless: centred
on a data point near the median, and with the points not close to one line, unless they are two.
"""

from collections.abc import Iterator

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.location.kernel import search_each
from nsopt_plugins.location.samples import Points

MOST_POINTS, LEAST_DIMENSIONS = 200, 8192
_BLOCK_WIDTH = 8192


@np.errstate(all="ignore")
def solve_wide(points: Points, weights: Array, omit: bool) -> Array | None:
    """The median of one sample, or None if the shortcut cannot vouch for it."""
    glimpse = points[:, :: points.shape[1] // 256]
    centre = int(np.nan_to_num(_distances(glimpse, weights, omit)[1], nan=np.inf).argmin())
    for _ in range(2):
        coordinates = _coordinates(points, centre)
        if coordinates is None:
            return None
        offsets, distances = _distances(coordinates, weights, omit)
        if distances[centre] <= 10 * distances.min():
            break
        centre = int(distances.argmin())
    else:
        return None

    origin: Points = points[centre]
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
    spread = weights.clip(min=0).sum() / pulls.sum()
    if points.dtype == float and points.flags.forc and np.linalg.norm(origin) < 100 * spread:
        return np.asarray(shares @ points)
    median = origin.astype(float)
    for columns, block in _centred_blocks(points, centre):
        median[columns] += shares @ block
    return median


def _distances(points: Points, weights: Array, omit: bool) -> tuple[Array, Array]:
    """The points' offsets from their median, and their lengths: infinite if they have no weight."""
    median = np.zeros((1, points.shape[1]))
    search_each(points[None], weights[None], omit, median)
    offsets = points - median
    return offsets, np.where(weights > 0, np.linalg.norm(offsets, axis=1), np.inf)


def _coordinates(points: Points, centre: int) -> Array | None:
    """The offsets from a data point, in an orthonormal basis of their span."""
    gram = np.zeros((len(points), len(points)))
    for _, block in _centred_blocks(points, centre):
        gram += block @ block.T
    lengths = np.sqrt(gram.diagonal())
    underflows = (
        not np.array_equal(points[i], points[centre]) for i in np.flatnonzero(lengths < 1e-100)
    )
    if not (lengths < 1e100).all() or any(underflows):
        return None
    # Factoring the cosines, not the products, keeps far points from drowning near ones.
    divisors = np.where(lengths > 0, lengths, 1.0)
    values, vectors = np.linalg.eigh(gram / np.outer(divisors, divisors))
    coordinates: Array = lengths[:, None] * vectors * np.sqrt(values.clip(min=0))
    return coordinates


def _centred_blocks(points: Points, centre: int) -> Iterator[tuple[slice, Array]]:
    buffer = np.empty((len(points), _BLOCK_WIDTH))
    for first in range(0, points.shape[1], _BLOCK_WIDTH):
        columns = slice(first, first + _BLOCK_WIDTH)
        block = points[:, columns]
        yield columns, np.subtract(block, block[centre], buffer[:, : block.shape[1]], dtype=float)
