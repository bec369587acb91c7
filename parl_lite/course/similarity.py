"""Code that is close to the solution or to a classmate's, by copydetect. It is for a person to read.

copydetect ignores names, comments and spacing, and takes a fingerprint of every stretch of what is left.
"""

import ast
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

from copydetect import CodeFingerprint

from parl_lite.course.cells import HIDDEN, grading, kind
from parl_lite.course.marking import Result

SOLUTION = "(the solution)"
SOLVED = re.compile(r"(?s)#+ *BEGIN SOLUTION.*?END SOLUTION")
STRETCH = 25  # characters, once each name is one
FEWEST, CLOSE = 30, 0.6  # stretches in common, and their share of the shorter code's
LIMIT = 200_000  # characters of a notebook's code


def close_pairs(source: list[Any], results: Mapping[str, Result]) -> Iterator[tuple[str, str, float]]:
    """Two students, or one and the solution, and how much they share. What was handed out does not count."""
    shown = [
        x for x in source if kind(x) != "constants" and not grading(x).get("grade_id", "").endswith(HIDDEN)
    ]
    given = _stretches(
        SOLVED.sub("pass", x.source) for x in shown if "BEGIN SOLUTION" in x.source or kind(x) != "answer"
    )
    codes = {x: _stretches(text for _, text in result.work) - given for x, result in sorted(results.items())}
    codes[SOLUTION] = _stretches(x.source for x in source if kind(x) == "answer") - given
    for (first, ours), (second, theirs) in combinations(codes.items(), 2):
        common = len(ours & theirs)
        if common >= FEWEST and (share := common / min(len(ours), len(theirs))) >= CLOSE:
            yield first, second, round(share, 2)


def _stretches(cells: Iterable[str]) -> set[int]:
    found, left = set(), LIMIT
    for cell in cells:
        if left > 0 and re.search(r"\b(def|lambda)\b", cell) and (code := _plain_python(cell)):
            found |= CodeFingerprint("cell.py", STRETCH, 1, language="python", fp=io.StringIO(code)).hashes
        left -= len(cell)
    return found


def _plain_python(cell: str) -> str:
    """Prose gives nothing: with each word taken for a name, all of it would look alike."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.unparse(ast.parse(re.sub(r"(?m)^[%!].*", "", cell)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ""
