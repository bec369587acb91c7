"""Progress on standard error: a bar in a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 5


@contextmanager
def progress_bar(label: str, total: int, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number done so far. The bar never goes back."""
    console = Console(stderr=True, quiet=not show)
    columns = TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, disable=not show) as bar:
        task, last_line = bar.add_task(label, total=total), time.monotonic()

        def report(done: int) -> None:
            nonlocal last_line
            done = max(done, int(bar.tasks[0].completed))
            bar.update(task, completed=done)
            live = console.is_terminal or console.is_jupyter
            if not live and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                console.print(f"{label} {done}/{total}", markup=False)
                last_line = time.monotonic()

        yield report
