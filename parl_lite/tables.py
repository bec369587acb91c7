"""Plain-text tables, quick enough for a million rows."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Control characters spelled out, so that text from a file cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def format_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is names, set to the left. The rest are numbers, set to the right."""
    names, *numbers = zip(headings, *rows, strict=True)
    columns = [list(map(printable, names)), *numbers]
    widths = [min(max(map(len, column)), 60) for column in columns]  # one long name must not pad every row
    line = "  ".join([f"{{:<{widths[0]}}}", *(f"{{:>{width}}}" for width in widths[1:])])
    heading, *body = map(line.format, *columns)
    return "\n".join([heading, "-" * len(heading), *body])
