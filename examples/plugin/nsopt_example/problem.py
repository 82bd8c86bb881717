import numpy as np

import nsopt
from nsopt.sets import ConvexHull
from nsopt.validation import sample_matrix


class EnclosingBall(nsopt.Problem):
    """The centre of the smallest ball around some points. The value is its squared radius."""

    def __init__(self, points):
        self.points = sample_matrix("points", points)
        self.dimension = self.points.shape[1]
        self.x0 = self.points.mean(axis=0)

    def oracle(self, x):
        offsets = x - self.points
        farthest = offsets[np.vecdot(offsets, offsets).argmax()]
        return farthest @ farthest, 2 * farthest

    def subdifferential(self, x, tolerance=0.0):
        """Optional. For a maximum, it is the hull of the gradients of the largest terms."""
        offsets = x - self.points
        squares = np.vecdot(offsets, offsets)
        return ConvexHull(2 * offsets[squares >= squares.max() - tolerance])

    def certify(self, x, start, tol):
        """Optional. With it, `success` means that 0 is in the subdifferential, up to `tol`."""
        value, _ = self.oracle(x)
        locality = tol * value
        distance = np.linalg.norm(self.subdifferential(x, locality).min_norm_element())
        return nsopt.Certificate(
            distance, locality, error=distance, tolerance=np.sqrt(tol * value), exact=True
        )
