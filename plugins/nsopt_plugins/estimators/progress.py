"""A one-line display of an estimator's progress, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def fit_counter(enabled: bool) -> Iterator[Callable[[str], None]]:
    """Yields a function to call with a description of each finished run."""
    if not enabled:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.completed} runs, {task.description}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True)) as display:
        task = display.add_task("starting", total=None)
        yield lambda description: display.update(task, advance=1, description=description)
