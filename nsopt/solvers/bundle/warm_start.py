"""What one bundle run hands to the next."""

from dataclasses import dataclass

import numpy as np

from nsopt.solver import Answer, Evaluation
from nsopt.solvers.bundle.cuts import Bundle
from nsopt.validation import Array


@dataclass(frozen=True, repr=False)
class WarmStart:
    """The function's cuts that were in use, each by its value at the last centre `x`."""

    x: Array
    parts: int
    components: list[int]
    cuts: list[Answer]

    @classmethod
    def of(cls, bundle: Bundle, centre: Evaluation) -> "WarmStart":
        parts = len(centre.parts)
        rows = np.flatnonzero(np.isin(bundle.components, range(parts)) & (bundle.weights > 0))
        levels = np.array([part.value + part.gap for part in centre.parts])
        values = levels[bundle.components[rows]] - bundle.errors[rows]
        payloads = [bundle.payloads[row] for row in rows]
        cuts = list(map(Answer, values, bundle.subgradients[rows], payloads))
        return cls(centre.x, parts, bundle.components[rows].tolist(), cuts)

    def restore(self, bundle: Bundle, start: Evaluation, doubt: float) -> None:
        """Add the cuts as mere hints, with a drift of `doubt`: the function may have changed."""
        mine = self.x.size, self.parts, self.cuts[0].payload is None
        if mine != (start.x.size, len(start.parts), start.parts[0].payload is None):
            raise ValueError(
                "warm_start comes from a run with another number of variables or of terms, "
                "or only one of the two runs has payloads"
            )
        far = start.x if start.x.any() else np.ones(start.x.size)  # where they came from is unknown
        for component, cut in zip(self.components, self.cuts, strict=True):
            part = start.parts[component]
            error = part.value + part.gap - cut.value - cut.subgradient @ (start.x - self.x)
            if error >= -doubt:
                depth = float(error - cut.subgradient @ far)
                bundle.add_cut(cut.subgradient, component, far, depth, doubt, cut.payload)

    def __repr__(self) -> str:
        return f"<{len(self.cuts)} cuts>"
