"""The location problem, and the spatial median that solves it for the Euclidean loss."""

from nsopt.hooks import Factories, hookimpl
from nsopt_plugins.location.problem import Location


@hookimpl
def nsopt_problems() -> Factories:
    return {"location": Location}
