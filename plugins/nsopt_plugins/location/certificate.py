"""The optimality condition (2.14), checked in plain numpy, apart from the search that it judges."""

from typing import Any

import numpy as np

from nsopt.result import Certificate, Result, Status
from nsopt.validation import Array
from nsopt_plugins.location.samples import Points, precision_of

_BLOCK_ENTRIES = 2**16


def rounding_of(centres: Points) -> Any:
    """How far the input's rounding may move each centre: a few units in its last place."""
    return 4 * _lengths(np.nan_to_num(np.spacing(np.abs(centres)).astype(float)))


@np.errstate(all="ignore")
def evidence(points: Points, weights: Points | None, centres: Points, locality: Any) -> Array:
    """Sums over each sample's points, seen from its centre, that add up across blocks of points.

    Along the last axis: the objective, Σ w, the weight within `locality` of the centre, and over
    the other points Σ w · locality / r and the gradient.
    """
    count, dimension = points.shape[-2:]
    weights = np.broadcast_to(1.0 if weights is None else weights, points.shape[:-1])
    sums = np.zeros((*points.shape[:-2], 4 + dimension))
    # The difference of halves cannot overflow.
    half_centres, reach = (
        centres[..., None, :].astype(float) / 2,
        np.asarray(locality)[..., None] / 2,
    )
    step = max(_BLOCK_ENTRIES * count // points.size, 1)
    for first in range(0, count, step):
        block = np.ma.filled(points[..., first : first + step, :].astype(float), np.nan)
        halves = half_centres - block / 2
        radii = _lengths(halves)
        shares = np.where(np.isnan(radii), 0.0, weights[..., first : first + step])
        pulls = np.where(radii > reach, shares, 0.0)
        sums[..., 0] += 2 * np.nansum(shares * radii, axis=-1)
        sums[..., 1] += shares.sum(axis=-1)
        sums[..., 2] += (shares - pulls).sum(axis=-1)
        radii = np.where(pulls > 0, radii, np.inf)
        sums[..., 3] += (pulls * (reach / radii)).sum(axis=-1)
        halves[np.isnan(halves)] = 0
        sums[..., 4:] += (pulls[..., None, :] @ (halves / radii[..., None]))[..., 0, :]
    return sums


@np.errstate(all="ignore")
def judge(sums: Array, locality: Any, accuracy: float) -> tuple[Certificate, Array]:
    """The certificate of the sample that comes out worst, and every sample's least subgradient.

    The tolerance is the most by which the subgradient can change when the centre moves by
    `locality`, and by `accuracy` times the data's spread.
    """
    weight, held, blur = np.moveaxis(sums[..., 1:4], -1, 0)
    pull = _lengths(sums[..., 4:])
    distance = np.maximum(pull - held, 0.0)
    tolerance = 2 * (accuracy * weight + blur)
    worst = np.where(distance == 0, 0.0, distance / tolerance).argmax()
    error, near, bound = (float(np.ravel(each)[worst]) for each in (distance, locality, tolerance))
    subgradients = sums[..., 4:] * np.where(distance > 0, distance / pull, 0.0)[..., None]
    return Certificate(error, near, error, bound, exact=True), subgradients


def full_result(medians: Points, sums: Array) -> Result:
    """The result for medians whose `evidence` was gathered to within their rounding."""
    accuracy = precision_of(medians.dtype).accuracy
    certificate, subgradients = judge(sums, rounding_of(medians), accuracy)
    status = Status.CONVERGED if certificate.holds else Status.STALLED
    return Result(
        x=medians,
        fun=np.where(sums[..., 1] > 0, sums[..., 0], np.nan)[()],
        jac=subgradients,
        success=certificate.holds,
        status=status,
        message=status.message,
        certificate=certificate,
    )


@np.errstate(all="ignore")
def _lengths(vectors: Array) -> Any:
    """Euclidean norms that neither overflow nor underflow."""
    lengths = np.array(np.sqrt(np.einsum("...i,...i", vectors, vectors)))
    extreme = (lengths < 1e-140) | (lengths > 1e140)
    lengths[extreme] = np.hypot.reduce(vectors[extreme], axis=-1, initial=0.0)
    return lengths
