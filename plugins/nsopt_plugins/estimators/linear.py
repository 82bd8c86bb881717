"""Robust linear regression as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.linalg.lapack import dpstrf

from nsopt.initializer import Initializer
from nsopt.loss import Loss
from nsopt.sets.norms import row_norms
from nsopt.solver import Solver
from nsopt.validation import Array, finite_array
from nsopt_plugins.estimators.base import RobustRegressor
from nsopt_plugins.estimators.outliers import has_wild_input
from nsopt_plugins.estimators.recipe import Fit, Recipe
from nsopt_plugins.estimators.samples import Samples
from nsopt_plugins.estimators.scaling import Scaling, input_scaling, target_scaling
from nsopt_plugins.estimators.training import Trainer
from nsopt_plugins.linear import LinearProblem

# With fewer rows the minimiser is often not unique. Merging makes the choice among minimisers
# the same for weighted rows as for repeated ones.
_MERGED_ROWS = 10_000


class RobustLinearRegressor(RobustRegressor):
    """Linear regression with any loss, solved exactly: median and quantile regression, and more.

    Args:
        loss: A registered loss's name, or a loss. It sees residuals in units of the targets' scale,
            and is minimised on all rows. The default is the absolute loss without wild inputs.
        beta: The ridge penalty on the coefficients of the scaled inputs, or "auto" to
            cross-validate it.
        fit_intercept: Whether the model has an intercept, which is never penalised.
        initializer: Picks the start. The default is the targets' median.

    The other arguments are those of `RobustMLPRegressor`.

    Attributes:
        coef_: In the data's own units, of shape (features,) or (outputs, features).
        intercept_: A number, or one per output.

    `RobustRegressor` lists the other attributes.
    """

    format_name = "linear"
    _resolution = 1e-6

    def __init__(
        self,
        *,
        loss: str | Loss | None = None,
        beta: float | str = 0.0,
        fit_intercept: bool = True,
        initializer: str | Initializer | None = None,
        method: str | Solver | None = None,
        tol: float = 1e-8,
        max_iter: int = 3000,
        warm_start: bool = False,
        n_jobs: int | None = None,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.beta = beta
        self.fit_intercept = fit_intercept
        self.initializer = initializer
        self.method = method
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def _train(
        self, samples: Samples, trainer: Callable[..., Trainer], is_warm: bool
    ) -> tuple[Fit, Scaling]:
        centred = bool(self.fit_intercept)
        if len(samples) <= _MERGED_ROWS and samples.may_repeat():
            samples = samples.merged()
        inputs = input_scaling(samples.inputs, samples.weights, centred)
        targets = target_scaling(samples.targets, samples.weights, centred)
        samples = replace(
            samples, inputs=inputs.apply(samples.inputs), targets=targets.apply(samples.targets)
        )
        recipe = Recipe(self.beta)
        if is_warm:
            slopes = np.atleast_2d(self.coef_) * inputs.scale / targets.scale[:, None]
            biases = targets.apply(self._outputs(inputs.center[None])).T
            start = np.hstack([biases, slopes])[:, 1 - centred :].ravel()
            recipe = Recipe(self.beta_ if isinstance(self.beta, str) else self.beta, points=[start])
        linear = trainer(partial(LinearProblem, intercept=centred))
        fit_to = partial(_fit_in_span, recipe, linear, centred)
        fit = _fit_without_levers(fit_to, linear, samples) if self.loss is None else fit_to(samples)

        rows = fit.results[0].x.reshape(len(targets.scale), -1)
        slopes = rows[:, centred:] * targets.scale[:, None] / inputs.scale
        biases = targets.invert(centred * rows[:, 0]) - slopes @ inputs.center
        self._keep(slopes, biases)
        return fit, targets

    def _keep(self, slopes: Array, biases: Array) -> None:
        self.coef_: Array = slopes.reshape(*self.target_shape_, self.n_features_in_)
        self.intercept_: Any = biases.reshape(self.target_shape_)[()]

    def _outputs(self, inputs: Array) -> Array:
        outputs: Array = inputs @ np.atleast_2d(self.coef_).T + self.intercept_
        return outputs

    def _export(self) -> dict[str, Any]:
        return {"coefficients": self.coef_, "intercept": self.intercept_}

    def _restore(self, model: dict[str, Any]) -> None:
        shape = (*self.target_shape_, self.n_features_in_)
        self._keep(
            finite_array("coefficients", model["coefficients"], shape),
            finite_array("intercept", model["intercept"], self.target_shape_),
        )


def _fit_without_levers(
    fit_to: Callable[[Samples], Fit], trainer: Trainer, samples: Samples
) -> Fit:
    """Leave out the rows with a wild input, unless they agree with the fit to the others.

    Whatever the loss, one such row would force its column's coefficient to 0.
    """
    is_wild = has_wild_input(samples.inputs)
    if not is_wild.any() or is_wild.mean() > 0.25:
        return fit_to(samples)
    fit = fit_to(samples[~is_wild])
    wild = samples[is_wild]
    misses = trainer.problem(wild, 0).residuals(fit.results[0].x)
    is_wild[is_wild] = (np.abs(misses) > 10 * (1 + np.abs(wild.targets))).any(axis=1)
    return fit if is_wild.sum() == len(wild) else fit_to(samples[~is_wild])


def _fit_in_span(recipe: Recipe, trainer: Trainer, centred: bool, samples: Samples) -> Fit:
    """With more columns than rows, the shortest best coefficients are a mix of the rows."""
    inputs, outputs = samples.inputs, samples.targets.shape[1]
    basis = _span(inputs, centred) if len(inputs) <= inputs.shape[1] else None
    if basis is None or not basis.size:
        return recipe.fit(trainer, samples)
    lift = block_diag(np.eye(int(centred)), basis)
    points = [(x.reshape(outputs, -1) @ lift).ravel() for x in recipe.points]
    fit = replace(recipe, points=points).fit(trainer, replace(samples, inputs=inputs @ basis))
    fit.results[0].x = (fit.results[0].x.reshape(outputs, -1) @ lift.T).ravel()
    return fit


def _span(rows: Array, centred: bool) -> Array:
    """Orthonormal columns that span the rows or their differences, without what rounding adds."""
    offsets = rows - centred * rows[row_norms(rows, np.inf).argmin()]
    offsets /= np.maximum(row_norms(offsets, np.inf), 1)[:, None]  # lest a far row hide the rest
    # A pivoted Cholesky factor takes a tenth of the time of a singular value decomposition.
    products = offsets @ offsets.T
    factor, pivots, rank, _ = dpstrf(products, tol=1e-12 * products.max(), lower=True)
    return solve_triangular(factor[:rank, :rank], offsets[pivots[:rank] - 1], lower=True).T
