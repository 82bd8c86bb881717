"""A one-line display of a run's progress, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_display(enabled: bool) -> Iterator[Callable[[int, float], None] | None]:
    """Yields a function of the number of calls and the best value, or None if not enabled."""
    if not enabled:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.completed} calls, best {task.fields[best]:.10g}"
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True)) as display:
        task = display.add_task("", total=None, best=float("nan"))
        yield lambda calls, best: display.update(task, completed=calls, best=best)
