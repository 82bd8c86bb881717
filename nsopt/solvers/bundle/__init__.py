"""The bundle methods, and the bundle, metric and penalty that they are made of."""
