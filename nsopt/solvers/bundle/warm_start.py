"""What one bundle run hands to the next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nsopt.solver import Evaluation
from nsopt.solvers.bundle.cuts import Bundle
from nsopt.validation import Array


@dataclass(frozen=True)
class WarmStart:
    """The function's cuts around `x`, where its parts had the values `levels`."""

    x: Array = field(repr=False)
    levels: Array = field(repr=False)
    subgradients: Array = field(repr=False)
    errors: Array = field(repr=False)
    components: Any = field(repr=False)
    payloads: list[Any] = field(repr=False)

    @classmethod
    def of(cls, bundle: Bundle, x: Array, levels: Array) -> "WarmStart":
        of_function = (bundle.components >= 0) & (bundle.components < len(levels))
        rows = np.flatnonzero(of_function & (bundle.weights > 0))
        cuts = bundle.subgradients[rows], bundle.errors[rows], bundle.components[rows]
        return cls(x, levels.copy(), *cuts, [bundle.payloads[row] for row in rows])

    def restore(self, bundle: Bundle, start: Evaluation, levels: Array, doubt: float) -> None:
        """Add the cuts as hints. The function may have changed, so their drift is at least `doubt`."""
        has_payloads = [each is not None for each in (self.payloads[0], start.parts[0].payload)]
        if (self.x.shape, len(self.levels), has_payloads[0]) != (
            start.x.shape,
            len(levels),
            has_payloads[1],
        ):
            raise ValueError(
                "warm_start comes from a run with another number of variables or of terms, "
                "or only one of the two runs has payloads"
            )
        offset = start.x - self.x
        changes = (levels - self.levels)[self.components]
        errors = self.errors + changes - self.subgradients @ offset
        distance = float(np.linalg.norm(start.x))
        for cut in zip(self.subgradients, self.components, errors, self.payloads, strict=True):
            subgradient, component, error, payload = cut
            bundle.add_cut(subgradient, component, error, distance, doubt, payload)
