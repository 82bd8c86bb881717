"""Picks a network's hidden units from a lattice by orthogonal least squares.

After Colla, Reyneri and Sgarbi, "Orthogonal Least Squares Algorithm Applied to the
Initialization of Multi-Layer Perceptrons".
"""

from nsopt_plugins.initializers.lattice.initializer import OLSLattice, SelectedNetwork

__all__ = ["OLSLattice", "SelectedNetwork"]
