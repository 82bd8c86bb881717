"""What the survey times. Each module of `areas` lists its jobs as `JOBS`."""

from collections.abc import Callable
from dataclasses import dataclass

Call = Callable[[], object]


@dataclass(frozen=True)
class Job:
    name: str
    #: The nearest peer or, where there is none, a baseline.
    peer: str
    #: A small and a large size. The survey adds ten times the large one.
    sizes: tuple[int, int]
    #: Makes the input of a size, outside the timing, and returns nsopt's call and the peer's.
    #: The peer's is None where it would take minutes.
    prepare: Callable[[int], tuple[Call, Call | None]]
