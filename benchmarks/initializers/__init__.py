"""The `ols-lattice` initializer beside its paper, its peers and random starts."""
