"""Shares a batch of samples in memory between threads, and each piece between the methods."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from math import prod

import numpy as np

from nsopt.validation import Array
from nsopt_plugins.location import lockstep, smooth, wide
from nsopt_plugins.location.kernel import search_each
from nsopt_plugins.location.samples import MASKED, Points, precision_of, refuse, unmask

Index = tuple[int | slice, ...]
_PIECE_ENTRIES = 2**19
_FEWEST_IN_LOCKSTEP = 32
_MOST_SORTED = 2**22  # sorting takes a copy


def medians_of(points: Points, weights: Array | None, omit: bool, threads: int = 1) -> Points:
    """The medians of `points`, of shape (..., count, dimension), with valid weights."""
    batch, (count, dimension) = points.shape[:-2], points.shape[-2:]
    dtype = precision_of(points.dtype).dtype
    solve = _solve
    if dimension == 1 and weights is None and count <= _MOST_SORTED:
        solve = _solve_by_sorting
    elif prod(batch) >= _FEWEST_IN_LOCKSTEP and lockstep.takes(count, dimension):
        solve = _solve_in_lockstep
    if not batch:
        points, weights = unmask(points, weights)
        return np.asarray(solve(points[None], weights[None], omit)[0], dtype)

    medians = np.empty((*batch, dimension), dtype)
    if weights is not None:
        weights = np.broadcast_to(weights, points.shape[:-1])

    def solve_piece(index: Index) -> None:
        piece, shares = unmask(points[index], None if weights is None else weights[index])
        # These copy the piece only if its batch axes cannot be merged in place.
        piece, shares = piece.reshape(-1, count, dimension), shares.reshape(-1, count)
        medians[index] = solve(piece, shares, omit).reshape(medians[index].shape)

    indices = list(pieces(batch, count * dimension))
    if threads == 1 or len(indices) == 1:
        for index in indices:
            solve_piece(index)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(solve_piece, indices))
    return medians


def pieces(shape: tuple[int, ...], item_size: int) -> Iterator[Index]:
    """Indices that cut an array of items into pieces of a few megabytes, or into single items."""
    row_size = prod(shape[1:]) * item_size
    if row_size > _PIECE_ENTRIES and len(shape) > 1:
        for row in range(shape[0]):
            yield from ((row, *rest) for rest in pieces(shape[1:], item_size))
    else:
        step = max(_PIECE_ENTRIES // row_size, 1)
        yield from ((slice(row, row + step),) for row in range(0, shape[0], step))


def _solve(points: Points, weights: Array, omit: bool) -> Array:
    items, count, dimension = points.shape
    medians = np.zeros((items, dimension))
    is_wide = wide.takes(count, dimension)
    if not (is_wide or smooth.takes(count, dimension)):
        search_each(points, weights, omit, medians)
        return medians
    for item, sample in enumerate(zip(points, weights, strict=True)):
        median = wide.solve_wide(*sample, omit) if is_wide else smooth.solve_smooth(*sample)
        if median is None:
            search_each(points[item, None], weights[item, None], omit, medians[item, None])
        else:
            medians[item] = median
    return medians


def _solve_in_lockstep(points: Points, weights: Array, omit: bool) -> Points:
    medians, proved = lockstep.solve_easy(points, weights, omit)
    if not proved.all():
        rest = np.flatnonzero(~proved)
        guesses = np.nan_to_num(medians[rest].astype(float), posinf=0.0, neginf=0.0)
        search_each(points[rest], weights[rest], omit, guesses)
        medians[rest] = guesses
    return medians


def _solve_by_sorting(points: Points, weights: Array, omit: bool) -> Points:
    """For points of one coordinate and equal weight."""
    counted = weights > MASKED
    values = np.where(counted, points[..., 0], np.nan)
    values.sort()  # NaN comes last
    counts = np.isfinite(values).sum(axis=1)
    if counts.sum() < np.count_nonzero(counted):
        has_infinity = bool(np.isinf(values).any())
        if has_infinity or not omit:
            raise refuse(has_infinity)
    items = np.arange(len(values))
    low, high = values[items, (counts - 1) // 2], values[items, counts // 2]
    return np.asarray(np.where(low == high, low, low / 2 + high / 2))[:, None]
