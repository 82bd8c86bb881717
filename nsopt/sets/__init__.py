"""Clarke subdifferentials as objects: compact convex sets, and the calculus that joins them."""

from nsopt.sets.base import ConvexSet, LinearImage, LinearMap, Sum
from nsopt.sets.shapes import Box, ConvexHull, NormBall, Point

__all__ = [
    "Box",
    "ConvexHull",
    "ConvexSet",
    "LinearImage",
    "LinearMap",
    "NormBall",
    "Point",
    "Sum",
]
