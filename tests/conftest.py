"""Some tests run a sample of a benchmark, which is not part of the installed package."""

import sys
from pathlib import Path

# Last, so that an installed wheel is still what gets tested.
sys.path.append(str(Path(__file__).parents[1]))
