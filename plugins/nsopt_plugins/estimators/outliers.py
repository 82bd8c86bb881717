"""Telling outliers from noise, and keeping the wildest values out of the arithmetic."""

import numpy as np
from numpy.typing import NDArray

from nsopt.loss import Loss
from nsopt.sets.norms import row_norms
from nsopt.validation import Array
from nsopt_plugins.estimators.samples import Samples
from nsopt_plugins.estimators.scaling import MAD_TO_DEVIATION

_CUTOFF = 4.0  # standard deviations of the noise
_NEIGHBOURS, _MOST_NEIGHBOURS = 4, 20_000
_LEAST_DROPPED = 0.5  # times the targets' scale or the prediction, whichever is larger
_GAP = 20.0  # the ratio of a wild input to the next smaller one


def flag_outliers(
    residuals: Array, counts: NDArray[np.bool_], parameters: int, least: float | Array
) -> NDArray[np.bool_]:
    """The rows whose scaled residuals stand out from those of the rows that count.

    A robust fit passes through up to as many rows as it has `parameters`, so the noise is
    judged without the smallest residuals. No residual below `least` stands out.
    """
    outputs = residuals.shape[1]
    sizes = row_norms(residuals - np.median(residuals[counts], axis=0), np.inf)
    through = min(parameters / outputs / counts.sum(), 0.3)
    noise = MAD_TO_DEVIATION * np.quantile(sizes[counts], (1 + through) / 2, method="lower")
    is_outlier: NDArray[np.bool_] = sizes > np.maximum(_CUTOFF * noise, least)
    return is_outlier


def rows_to_drop(samples: Samples, residuals: Array) -> NDArray[np.bool_]:
    """The outliers of a first fit, but for those whose miss may be the model's own fault."""
    reach = np.maximum(row_norms(samples.targets + residuals, np.inf), 1)
    suspects = flag_outliers(residuals, samples.weights > 0, 0, _LEAST_DROPPED * reach)
    kept = np.ones(len(samples), dtype=bool)
    # A row that only dropped rows vouched for would be left alone, for a network to bend to.
    for _ in range(2):
        if (left := suspects & kept).any():
            kept[left] = _echoed_by_neighbours(samples.inputs[kept], residuals[kept], left[kept])
    return ~kept


def _echoed_by_neighbours(
    inputs: Array, residuals: Array, suspects: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """For each suspect row, whether most of the rows nearest to it are missed the same way.

    Such rows show a feature that the model has not found yet, rather than bad data.
    """
    from sklearn.neighbors import NearestNeighbors  # slow, and of no use to a linear model

    reference = inputs[:_MOST_NEIGHBOURS]
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(reference)), algorithm="brute")
    nearest = search.fit(reference).kneighbors(inputs[suspects], return_distance=False)
    own = residuals[suspects]
    echoes = np.einsum("ikj,ij->ik", residuals[nearest], own) > (own**2).sum(axis=1)[:, None] / 4
    is_other = nearest != np.flatnonzero(suspects)[:, None]
    is_echoed: NDArray[np.bool_] = (echoes & is_other).sum(axis=1) > _NEIGHBOURS / 2
    return is_echoed


def has_wild_input(inputs: Array) -> NDArray[np.bool_]:
    """The rows with a scaled input that a wide gap parts from the rest of its column."""
    is_wild = np.zeros(len(inputs), dtype=bool)
    if max(inputs.max(), -inputs.min()) < _GAP:
        return is_wild
    for sizes in np.abs(inputs.T):
        ladder = np.append(1.0, np.sort(sizes[sizes > 1]))
        above_gaps = ladder[1:][ladder[1:] > _GAP * ladder[:-1]]
        is_wild |= sizes >= above_gaps.min(initial=np.inf)
    return is_wild


def is_robust_and_symmetric(loss: Loss, outputs: int) -> bool:
    """Whether the loss aims at the bulk's centre, so that dropping outliers keeps its aim."""
    far, farther, opposite = loss.subgradient(np.outer([1e3, 2e3, -1e3], np.ones(outputs)))
    return bool(np.allclose(far, -opposite) and (farther <= 1.01 * far).all())


def pull_in(targets: Array, bound: float) -> Array:
    """Move the targets that lie beyond the bound straight towards 0, until they lie on it."""
    sizes = row_norms(targets, np.inf)[:, None]
    return np.where(sizes > bound, targets / np.maximum(sizes, bound) * bound, targets)


def pull_is_harmless(loss: Loss, outputs: Array, targets: Array, pulled: Array) -> bool:
    """Whether a fit to the pulled-in targets is a fit to the true ones as well.

    It is if the loss has the same slopes for both, as a robust loss does while the fit stays
    well inside the bound. The arguments are the rows that were moved.
    """
    true, used = loss.subgradient(outputs - targets), loss.subgradient(outputs - 0.8 * pulled)
    return bool(np.allclose(used, true, rtol=0, atol=1e-3 * np.abs(used).max()))
