"""Decides how many units to keep."""

from dataclasses import dataclass, field

from nsopt_plugins.initializers.lattice.selection import Selection


def final_prediction_error(error: float, observations: float, parameters: int) -> float:
    """Akaike's estimate of the error on new data, `E (K + p) / (K - p)`."""
    if parameters >= observations:
        return float("inf")
    return error * (observations + parameters) / (observations - parameters)


@dataclass
class Shortlist:
    """Remembers the subsets that a selection passes through, and names the best.

    That is the smallest that reaches `target_error`. Failing that, it is the one with the least
    final prediction error or, if the size is fixed, with the least error.

    Attributes:
        samples: The effective number of samples, or None if the size is fixed.
    """

    inputs: int
    outputs: int
    samples: float | None
    target_error: float
    _seen: list[tuple[bool, float, int, float, list[int]]] = field(default_factory=list)

    def note(self, selection: Selection) -> None:
        size, error = len(selection.chosen), selection.error
        misses = error > self.target_error**2
        if not misses:
            rank = 0.0
        elif self.samples is None:
            rank = -size
        else:
            parameters = (self.inputs + 1 + self.outputs) * size + self.outputs
            rank = final_prediction_error(error, self.samples * self.outputs, parameters)
        if size:
            self._seen.append((misses, rank, size, error, list(selection.chosen)))

    @property
    def best(self) -> list[int]:
        return min(self._seen)[-1] if self._seen else []
