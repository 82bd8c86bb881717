"""The interface of a loss: a function of one sample's residual, applied to all at once."""

from abc import ABC, abstractmethod

from nsopt.sets import ConvexSet
from nsopt.validation import Array


class Loss(ABC):
    """A function of a residual vector, where a residual is prediction minus target.

    Every method takes all residuals, of shape (samples, outputs). With `value` and
    `subgradient` a loss works in every problem; `subdifferential` adds exact certificates.
    """

    @abstractmethod
    def value(self, residuals: Array) -> Array:
        """Each sample's loss, of shape (samples,)."""

    @abstractmethod
    def subgradient(self, residuals: Array) -> Array:
        """One subgradient per sample, of shape (samples, outputs)."""

    def subdifferential(self, residuals: Array, tolerance: float = 0.0) -> ConvexSet:
        """Every sample's subdifferential, as one set of shape (samples, outputs).

        A residual within `tolerance` of a kink counts as lying on it.
        """
        raise NotImplementedError(f"The loss {self!r} does not define subdifferential()")

    @property
    def has_subdifferential(self) -> bool:
        return type(self).subdifferential is not Loss.subdifferential
