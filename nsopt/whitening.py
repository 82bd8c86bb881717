"""Variables in which a residual problem's Jacobian has orthonormal columns.

Whatever is measured in them is the same under any linear change of the problem's own variables.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, svd
from scipy.linalg.lapack import dgeqrt, dpotrf, dtrtri

from nsopt.validation import EPSILON, Array

if TYPE_CHECKING:
    from nsopt.curvature import Curvature
    from nsopt.residual import Linearization, ResidualProblem

Mask = NDArray[np.bool_]
_WORST_FOR_CHOLESKY = 1e4  # a condition number, whose square the normal equations lose
_FLATTEST = 1e-11  # a squared singular value that they can still tell from 0
_PANEL = 32  # columns that LAPACK factorises at once
_ROUNDING = 32, 1000  # the range of numpy's rank rule, rows × ε, that is of use


@dataclass(frozen=True)
class Basis:
    """The change of variables `x = B z`, where B is block diagonal.

    Attributes:
        blocks: Of shape (blocks, size, size). A single block stands for any number of copies.
        is_real: Of shape (blocks, size). False for the axes along which no residual changes.
        condition: About the condition number of the Jacobian, with its columns at length 1.
    """

    blocks: Array
    is_real: Mask
    condition: float

    @property
    def real(self) -> Array:
        """The blocks, with 0 for the axes that have no effect."""
        return self.blocks * self.is_real[:, None]

    def pull_back(self, slope: Array) -> Array:
        """A gradient in the new variables. Along an axis without effect it is only rounding."""
        return (_times(self.blocks.mT, slope) * self.is_real).ravel()

    def apply(self, z: Array) -> Array:
        return _times(self.blocks, z).ravel()

    def apply_real(self, z: Array) -> Array:
        """The adjoint of `pull_back`."""
        return self.apply(z.reshape(-1, self.is_real.shape[1]) * self.is_real)

    def real_matrix(self, dimension: int) -> Array:
        return joined(self.real, dimension)

    def matching(self, stack: Array) -> Array:
        """The blocks, repeated or joined to fit a stack that may couple more variables."""
        if stack.shape[1] == self.blocks.shape[1]:
            return np.broadcast_to(self.blocks, stack.shape)
        return joined(self.blocks, stack.shape[1])[None]

    def hessian(self, local: Linearization, curvature: Curvature) -> Array:
        """The blocks of the Gauss-Newton matrix in the new variables."""
        zeros = np.zeros_like(local.residuals)
        if self.condition > _WORST_FOR_CHOLESKY:
            return as_blocks(local.in_basis(self).hessian(curvature, zeros))
        return self.transform(local.hessian(curvature, zeros))

    def transform(self, hessian: Array) -> Array:
        """`BᵀHB`, which loses the square of the condition number."""
        lower = np.tril(as_blocks(hessian))
        axes = replace(self, blocks=self.real).matching(lower)
        blocks: Array = axes.mT @ (lower + np.tril(lower, -1).mT) @ axes
        return blocks

    def then(self, inner: Basis) -> Basis:
        """This change of variables, followed by another of the new ones."""
        blocks = replace(self, blocks=self.real).matching(inner.blocks) @ inner.blocks
        return Basis(blocks, inner.is_real, self.condition * inner.condition)


def as_blocks(hessian: Array) -> Array:
    return hessian.reshape(-1, *hessian.shape[-2:])


def diagonal(blocks: Array) -> Array:
    return blocks.diagonal(0, 1, 2).ravel()


def joined(blocks: Array, dimension: int) -> Array:
    """The block-diagonal matrix itself."""
    size = blocks.shape[-1]
    matrix: Array = block_diag(*np.broadcast_to(blocks, (dimension // size, size, size)))
    return matrix


def triangular_root(rows: Array) -> Array:
    """The R of a QR factorisation, which may overwrite the rows."""
    size = rows.shape[1]
    root: Array = np.triu(dgeqrt(min(size, _PANEL), rows, overwrite_a=True)[0][:size])
    return root


def whiten(
    problem: ResidualProblem, local: Linearization, ridge: Array, held: Mask | None = None
) -> Basis:
    """The basis in which `JᵀWJ + diag(ridge)` is the identity.

    A variable that is `held` moves along one axis alone, so that a bound on it stays a bound. That
    axis is orthogonal to those of the free variables.
    """
    held = np.zeros(len(ridge), bool) if held is None else held
    if not problem.is_affine or ridge.any() or held.any():
        return _whiten(problem, local, ridge, held)
    if problem.affine_basis is None:
        problem.affine_basis = _whiten(problem, local, ridge, held)
    return problem.affine_basis


def _whiten(problem: ResidualProblem, local: Linearization, ridge: Array, held: Mask) -> Basis:
    grams = problem.gram(local)
    ridges, helds = ridge.reshape(grams.shape[:2]), held.reshape(grams.shape[:2])
    if len(grams) > 1 and all((stack == stack[0]).all() for stack in (grams, ridges, helds)):
        grams, ridges, helds = grams[:1], ridges[:1], helds[:1]
    grams = grams.copy()
    diagonals = np.einsum("kii->ki", grams)  # a view
    diagonals += ridges
    worst = _WORST_FOR_CHOLESKY
    if problem.is_well_scaled:  # a network's Jacobian is too costly to form
        diagonals *= 1 + _FLATTEST
        worst = np.inf
    if basis := whiten_matrix(grams, helds, worst):
        return basis
    if not np.isfinite(grams).all():  # nothing can be measured, so leave the variables as they are
        return Basis(np.eye(grams.shape[1])[None], np.ones((1, grams.shape[1]), bool), 1.0)
    lengths = np.sqrt(diagonals)
    errors = problem.column_errors(local).reshape(-1, grams.shape[1])[: len(grams)]
    errors = errors / np.where(lengths > 0, lengths, np.inf)
    rounding = EPSILON * np.clip(local.residuals.size, *_ROUNDING)
    bases, size = [], grams.shape[1]
    for index, (gram, error) in enumerate(zip(grams, np.maximum(errors, rounding), strict=True)):
        root = _root(problem.weights, local, gram, ridge, slice(index * size, (index + 1) * size))
        bases.append(_whiten_root(root, error, helds[index]))
    return _stack(bases)


def whiten_matrix(blocks: Array, held: Mask, worst: float = np.inf) -> Basis | None:
    """The same for a matrix, or None if its root's condition number is worse than `worst`."""
    bases = []
    for block, is_held in zip(blocks, held.reshape(blocks.shape[:2]), strict=True):
        lengths = np.sqrt(block.diagonal())
        if not 0 < lengths.min() <= lengths.max() < np.inf:
            return None
        root, failed = dpotrf((block / lengths / lengths[:, None]).T, overwrite_a=True)
        if failed:
            return None
        inverse = dtrtri(root)[0]
        condition = float(np.abs(inverse).max())
        if not condition <= worst:
            return None
        bases.append(
            _whiten_root(root * lengths, np.zeros(len(root)), is_held)
            if is_held.any()
            else Basis(inverse[None] / lengths[:, None], ~is_held[None], condition)
        )
    return _stack(bases)


def _root(weights: Array, local: Linearization, gram: Array, ridge: Array, block: slice) -> Array:
    """A matrix R with `RᵀR = gram`, whose flat directions come from the Jacobian itself.

    The Gram matrix has lost those to rounding, but tells the others well enough.
    """
    lengths = np.sqrt(gram.diagonal())
    lengths[lengths == 0] = 1
    squares, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
    is_flat = squares < _WORST_FOR_CHOLESKY**-2
    sizes, steep, flat = np.sqrt(squares[~is_flat, None]), axes.T[~is_flat], axes.T[is_flat]
    root, direction = sizes * steep, np.zeros(len(ridge))
    scales = np.sqrt(weights[:, None])

    def change(axis: Array) -> Array:
        direction[block] = axis / lengths
        return scales * local.pushforward(direction)

    rows = []
    for axis in flat:
        # Take out what rounding has mixed in of the steep directions.
        pull = local.pullback(scales * change(axis)) + ridge * direction
        shares = steep @ (pull[block] / lengths) / sizes[:, 0]
        root += np.outer(shares, axis)
        rest = change(axis - (shares / sizes[:, 0]) @ steep)
        rows.append(np.append(rest, (np.sqrt(ridge) * direction)[block]))
    if rows:
        root = np.vstack([root, triangular_root(np.transpose(rows)) @ flat])
    scaled: Array = root * np.sqrt(gram.diagonal())
    return scaled


def _whiten_root(root: Array, errors: Array, held: Mask) -> Basis:
    """An axis has no effect if the columns' relative `errors` could make all of it."""
    lengths = np.linalg.norm(root, axis=0)
    lengths[lengths == 0] = 1
    root, free = root / lengths, np.flatnonzero(~held)
    left, singular, right = svd(root[:, free], full_matrices=False)
    is_kept = singular > np.linalg.norm(right * errors[free], axis=1)
    axes, sizes = np.eye(len(root)), np.empty(len(root))
    axes[np.ix_(free, free)], sizes[free] = right.T, singular
    shares = left[:, is_kept].T @ root[:, held]
    axes[np.ix_(free, held)] = -right[is_kept].T / singular[is_kept] @ shares
    sizes[held] = np.linalg.norm(root[:, held] - left[:, is_kept] @ shares, axis=0)
    is_real = sizes > np.linalg.norm(axes.T * errors, axis=1)
    sizes[~is_real] = 1
    return Basis((axes / sizes / lengths[:, None])[None], is_real[None], 1 / sizes.min())


def _stack(bases: list[Basis]) -> Basis:
    if len(bases) == 1:
        return bases[0]
    return Basis(
        np.concatenate([basis.blocks for basis in bases]),
        np.concatenate([basis.is_real for basis in bases]),
        max(basis.condition for basis in bases),
    )


def _times(blocks: Array, vector: Array) -> Array:
    rows = vector.reshape(-1, blocks.shape[1])
    return rows @ blocks[0].T if len(blocks) == 1 else (blocks @ rows[:, :, None])[:, :, 0]
