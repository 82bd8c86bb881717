"""Robust regression beside its peers. Run each part as `python -m benchmarks.regression.PART`."""
