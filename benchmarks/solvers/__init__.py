"""The black-box solvers beside their peers: `python -m benchmarks.solvers --help`."""
