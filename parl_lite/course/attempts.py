"""A notebook as a student saved it: which assignment it is, and which cells are the student's own."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from nbformat import from_dict
from nbgrader.utils import compute_checksum

from parl_lite.course.assignment import KEY
from parl_lite.course.cells import grading, has_tag, kind

EMPTY, UNREADABLE, TOO_LARGE = "empty file", "unreadable", "too large"
LIMIT_MB, LIMIT_CELLS = 100, 1000
SCRATCH = "# scratch"
DEFINED = re.compile(r"(?m)^(?:def |class |(?=\w+ *(?::[^=\n]*)?=))(\w+)")
FENCED = re.compile(r"(?ms)^```\w* *\n(.*?)^```")


class BadFile(ValueError):
    """Its text is the status."""


@dataclass(frozen=True)
class Attempt:
    cells: list[Any]  # without their outputs
    about: dict[str, Any]  # what `release` left in the metadata, if it is still there

    def assignment(self, sources: Mapping[str, list[Any]]) -> str | None:
        """By the metadata, or else by the source with which it has the most in common."""
        if isinstance(self.about.get("name"), str):
            return self.about["name"]
        ours = {_plain(cell) for cell in self.cells} | {_signature(cell) for cell in self.cells}
        shared = {
            name: len((ours - {""}) & {f(cell) for cell in cells for f in (_plain, _signature)})
            for name, cells in sources.items()
        }
        best = max(shared, key=shared.__getitem__)
        return best if shared[best] >= 2 else None

    def own_cells(self, released: list[Any]) -> dict[str, Any]:
        """Those that the student wrote or changed, named by their place in the notebook."""
        ours = {_plain(cell) for cell in released}
        return {
            f"cell {number}": cell
            for number, cell in enumerate(self.cells, 1)
            if _plain(cell) and _plain(cell) not in ours and not _is_untouched(cell)
        }

    def code(self, released: list[Any], answers: Collection[str]) -> dict[str, str]:
        """The student's cells that grading runs, in order."""
        strays = self.code_as_text(released, answers)
        return {
            name: strays.get(name, cell.source)
            for name, cell in self.own_cells(released).items()
            if name in strays or _is_run(cell)
        }

    def code_as_text(self, released: list[Any], answers: Collection[str]) -> dict[str, str]:
        """Answers that stand only in a Markdown or raw cell. One key pressed by mistake does that."""
        own, found = self.own_cells(released), {}
        defined = {name for cell in own.values() if _is_run(cell) for name in DEFINED.findall(cell.source)}
        for name, cell in own.items():
            if cell.cell_type != "code" and kind(cell) != "written":
                code = "\n".join(FENCED.findall(cell.source)) or cell.source
                new = set(DEFINED.findall(code)) - defined
                if new & set(answers) or (new and grading(cell).get("solution")):
                    found[name] = code
        return found

    def edited(self, released: list[Any]) -> list[str]:
        """The tests and constants that were changed or deleted."""
        sources = {_plain(cell) for cell in self.cells}
        untouched = {grading(cell)["grade_id"] for cell in self.cells if _is_untouched(cell)}
        return [
            "the constants" if kind(cell) == "constants" else grading(cell)["grade_id"]
            for cell in released
            if kind(cell) in ("test", "constants")
            and _plain(cell) not in sources
            and grading(cell)["grade_id"] not in untouched
        ]


def read_attempt(raw: bytes) -> Attempt:
    if len(raw) > LIMIT_MB * 10**6:
        raise BadFile(TOO_LARGE)
    if not raw.strip():
        raise BadFile(EMPTY)
    try:
        notebook = json.loads(raw.decode(json.detect_encoding(raw), "replace"))
        cells = [_cell(cell) for cell in notebook["cells"][: LIMIT_CELLS + 1]]
        about = dict(notebook.get("metadata", {}).get(KEY, {}))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadFile(UNREADABLE) from error
    if len(cells) > LIMIT_CELLS:
        raise BadFile(TOO_LARGE)
    if not any(map(_plain, cells)):
        raise BadFile(EMPTY)
    return Attempt(cells, about)


def _cell(saved: Any) -> Any:
    source = "".join(saved.get("source") or "").encode(errors="replace").decode().replace("\r\n", "\n")
    metadata = {key: value for key, value in saved.get("metadata", {}).items() if key in ("nbgrader", "tags")}
    return from_dict({"cell_type": str(saved["cell_type"]), "source": source, "metadata": metadata})


def _is_run(cell: Any) -> bool:
    skipped = has_tag(cell, "demo") or has_tag(cell, "constants")
    return cell.cell_type == "code" and not (skipped or cell.source.lstrip().casefold().startswith(SCRATCH))


def _plain(cell: Any) -> str:
    """Editors trim the ends of lines."""
    return "\n".join(line.rstrip() for line in cell.source.strip().splitlines())


def _signature(cell: Any) -> str:
    return next((x.partition("(")[0] for x in cell.source.splitlines() if x.startswith("def ")), "")


def _is_untouched(cell: Any) -> bool:
    """By its own checksum, so that it is still so after the instructor has mended the source."""
    try:
        stated = grading(cell)
        return isinstance(stated["grade_id"], str) and stated["checksum"] == compute_checksum(cell)
    except (LookupError, TypeError, ValueError, AttributeError):
        return False
