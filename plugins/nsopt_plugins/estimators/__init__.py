"""Robust regression as scikit-learn estimators, on top of the `linear` and `mlp` problems."""

from nsopt_plugins.estimators.linear import RobustLinearRegressor
from nsopt_plugins.estimators.loading import load_model
from nsopt_plugins.estimators.mlp import RobustMLPRegressor

__all__ = ["RobustLinearRegressor", "RobustMLPRegressor", "load_model"]
