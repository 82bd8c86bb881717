"""What the estimators share: checks, the course of a fit, what it leaves behind, and saving."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from nsopt.initializer import Initializer
from nsopt.loss import Loss
from nsopt.registry import make_initializer, make_loss, make_solver
from nsopt.result import Certificate
from nsopt.solver import Solver
from nsopt.threads import one_thread
from nsopt.validation import (
    Array,
    check_count,
    check_number,
    sample_matrix,
    sample_weights,
    unknown_name,
)
from nsopt_plugins.estimators import storage
from nsopt_plugins.estimators.outliers import flag_outliers
from nsopt_plugins.estimators.progress import fit_counter
from nsopt_plugins.estimators.recipe import Fit
from nsopt_plugins.estimators.samples import Samples
from nsopt_plugins.estimators.scaling import Scaling
from nsopt_plugins.estimators.training import Trainer
from nsopt_plugins.estimators.weight_decay import STRATEGIES


class RobustRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """The base of the robust estimators.

    Attributes:
        residuals_: Prediction minus target on the training rows, shaped like `y`.
        outliers_: Which training rows have a residual beyond four robust standard deviations.
        certificate_: The distance from 0 to the subdifferential of the objective that was
            minimised, on scaled data. For an ensemble, that of its worst member.
        converged_: Whether the certificate holds.
        objective_: That objective's least value.
        beta_: The weight decay.
        beta_scores_: The score of each weight decay that the last search tried.
        n_iter_: The iterations of the longest of the final runs.
        target_names_: The names of the targets, if `y` had any, or else None.
    """

    #: The estimator's name in a model file.
    format_name: ClassVar[str]
    #: How closely the model can follow noise-free targets, as a share of their scale.
    _resolution: ClassVar[float]

    loss: str | Loss | None
    beta: float | str
    initializer: str | Initializer | None
    method: str | Solver | None
    tol: float
    max_iter: int
    warm_start: bool
    n_jobs: int | None
    progress: bool
    random_state: Any

    certificate_: Certificate | None
    target_names_: list[str] | None
    target_shape_: tuple[int, ...]

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to inputs `X` and one or several targets `y`. A failed fit changes nothing."""
        before = dict(vars(self))
        try:
            with fit_counter(self.progress) as report, one_thread():
                self._fit(X, y, sample_weight, report)
        except BaseException as error:
            self.__dict__ = before
            if vars(error).pop("nsopt_result", None):  # one run on scaled data is no model
                error.__notes__[-1] = "The estimator is as it was before this fit."
            raise
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The predictions, shaped like `y`."""
        inputs: Any = X
        if not self._is_plain(X):
            check_is_fitted(self)
            inputs = validate_data(self, X, reset=False, dtype=np.float64, order="C")
        return self._outputs(inputs).reshape(len(inputs), *self.target_shape_)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, for `nsopt.load_model`. The file is replaced atomically."""
        check_is_fitted(self)
        storage.write(path, storage.describe(self) | {"model": self._export()})

    @abstractmethod
    def _train(
        self, samples: Samples, trainer: Callable[..., Trainer], is_warm: bool
    ) -> tuple[Fit, Scaling]:
        """Scale the data, fit and keep the model, and return the fit and the targets' scaling.

        `trainer` takes what builds the problem.
        """

    @abstractmethod
    def _outputs(self, inputs: Array) -> Array:
        """The predictions for checked inputs, of shape (samples, outputs)."""

    @abstractmethod
    def _export(self) -> dict[str, Any]:
        """All that `_outputs` needs."""

    @abstractmethod
    def _restore(self, model: dict[str, Any]) -> None:
        """The inverse of `_export`, which checks what it reads."""

    def _fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, report: Callable[[str], None]
    ) -> None:
        if not isinstance(self.beta, str):
            check_number("beta", self.beta, 0, np.inf)
        elif self.beta not in STRATEGIES:
            raise ValueError(unknown_name("beta", self.beta, STRATEGIES) + " Or pass a number.")
        check_number("tol", self.tol, 0, 1)
        check_count("max_iter", self.max_iter)
        trainer = partial(
            Trainer,
            loss=make_loss("absolute" if self.loss is None else self.loss),
            initializer=None if self.initializer is None else make_initializer(self.initializer),
            method=None if self.method is None else make_solver(self.method),
            tol=self.tol,
            max_iterations=self.max_iter,
            n_jobs=self.n_jobs,
            rng=_generator(self.random_state),
            report=report,
        )
        is_warm = self.warm_start and hasattr(self, "target_shape_")
        names = _names_of(y)
        inputs, y = validate_data(
            self, X, y, reset=not is_warm, dtype=np.float64, order="C", multi_output=True
        )
        if is_warm and y.shape[1:] != self.target_shape_:
            raise ValueError(f"A warm start needs y shaped as before, not {y.shape}")
        targets = sample_matrix("y", y)
        weights = sample_weights(
            None if sample_weight is None else np.asarray(sample_weight), len(y)
        )
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # exact, and keeps sums finite
        self.target_names_, self.target_shape_ = names, y.shape[1:]

        fit, scaling = self._train(Samples.of(inputs, targets, weights), trainer, is_warm)
        self._record(fit)
        residuals = self._outputs(inputs) - targets
        self.residuals_ = residuals.reshape(y.shape)
        self.outliers_ = flag_outliers(
            residuals / scaling.scale, weights > 0, len(fit.results[0].x), self._resolution
        )

    def _is_plain(self, X: Any) -> bool:
        """Whether `X` needs none of scikit-learn's checks, which outlast a small prediction."""
        return (
            type(X) is np.ndarray
            and (X.dtype, X.shape[1:]) == (np.float64, (getattr(self, "n_features_in_", None),))
            and X.flags.c_contiguous
            and not hasattr(self, "feature_names_in_")
            and 0 < float(np.vdot(X, X)) < np.inf
        )

    def _record(self, fit: Fit) -> None:
        worst = max(
            fit.results, key=lambda run: (not run.success, getattr(run.certificate, "error", 0))
        )
        self.certificate_, self.converged_ = worst.certificate, worst.success
        self.objective_ = fit.results[0].fun
        self.beta_, self.beta_scores_ = float(fit.beta), fit.scores
        self.n_iter_ = max(result.nit for result in fit.results)
        if not worst.success:
            advice = worst.message.replace("max_iterations", "max_iter")
            message = f"The fit ended before its certificate held. {advice}"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _names_of(y: Any) -> list[str] | None:
    """The names of a data frame's columns or of a series."""
    names: list[Any] = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
    return names if all(isinstance(name, str) for name in names) else None


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**31))
    return np.random.default_rng(check_random_state(random_state).randint(2**31))
