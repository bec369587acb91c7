"""Plain-text tables, quick enough for a million rows, in which users' text stays text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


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


def as_text(cell: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
