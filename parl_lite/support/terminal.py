"""Output for a terminal: progress, and tables quick enough for a million rows. Users' text stays text."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 5


def printable(text: str) -> str:
    """Control characters spelled out, so that text from a file cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def format_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(table_lines(headings, *zip(*rows, strict=True)))


def table_lines(headings: Sequence[str], names: Sequence[str], *numbers: Sequence[str]) -> Iterator[str]:
    """A table from its columns: names set to the left, and numbers set to the right."""
    columns = [list(map(printable, names)), *numbers]
    longest = (max(len(heading), max(map(len, c))) for heading, c in zip(headings, columns, strict=True))
    first, *rest = (min(width, 60) for width in longest)  # one long name must not pad every row
    line = "  ".join([f"%-{first}s", *(f"%{width}s" for width in rest)])
    yield line % tuple(headings)
    yield "-" * len(line % tuple(headings))
    yield from map(line.__mod__, zip(*columns, strict=True))


@contextmanager
def progress_bar(label: str, total: int, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number done. A terminal gets a bar, and a log an occasional line."""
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
