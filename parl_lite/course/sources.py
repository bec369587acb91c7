"""A class's sources: a jupytext file for each assignment, and the seed that makes the class's own edition."""

import hashlib
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext

from parl_lite.course.cells import HIDDEN, HIDDEN_MARK, grading, kind
from parl_lite.course.settings import SETTINGS, TEMPLATE, Settings, read_settings
from parl_lite.support.errors import unknown
from parl_lite.support.files import notebooks, open_text

PUBLIC_SEED = "public"


@dataclass(frozen=True)
class Source:
    path: Path
    class_seed: str

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def edition(self) -> str:
        return _digest(self.class_seed, "edition")[:12]

    def seed(self, purpose: str) -> int:
        """31 bits for each purpose, so that the constants say nothing of the hidden inputs."""
        return int(_digest(self.class_seed, self.name, purpose), 16) % 2**31

    def read(self) -> Any:
        text = open_text(self.path, limit_mb=10).read()
        try:
            notebook = jupytext.reads(text, fmt="py:percent")
        except Exception as error:
            raise ValueError(f"{self.path} is not a jupytext notebook: {error}") from error
        if fault := _fault(notebook.cells):
            raise ValueError(f"{self.path}: {fault}")
        return notebook


def find_sources(folder: Path | None) -> dict[str, Source]:
    """With no folder, the package's own, in the public edition."""
    settings = read_settings(folder) if folder else Settings(seed=PUBLIC_SEED)
    paths = sorted((folder or notebooks("assignments")).glob("[!.]*.py"))
    if not paths:
        raise ValueError(f"{folder} holds no assignment: each is a file NAME.py")
    sources = {path.stem: Source(path, str(settings.seed)) for path in paths}
    if strays := settings.assignments.keys() - sources.keys():
        raise ValueError(f"{SETTINGS}: {unknown('assignment', min(strays), sources)}")
    return sources


def init(out: Path) -> list[str]:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ValueError(f"{out} is not an empty folder; choose a new one, so that nothing is overwritten")
    out.mkdir(parents=True, exist_ok=True)
    sources = find_sources(None)
    for source in sources.values():
        shutil.copyfile(source.path, out / source.path.name)
    (out / SETTINGS).write_text(TEMPLATE.format(seed=secrets.token_hex(16)), "utf-8")
    return list(sources)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _fault(cells: list[Any]) -> str | None:
    """A slip in editing that would give an answer away, or lose points."""
    seen = set()
    for cell in cells:
        name, points, first = grading(cell).get("grade_id"), grading(cell).get("points"), cell.source[:50]
        if kind(cell) in ("answer", "test", "written"):
            if not isinstance(name, str) or name in seen:
                return f"the cell that starts {first!r} needs a grade_id of its own"
            seen.add(name)
        if kind(cell) in ("test", "written") and not (isinstance(points, int | float) and 0 <= points < 1e6):
            return f"{name} needs a number of points"
        hidden = kind(cell) == "test" and str(name).endswith(HIDDEN)
        if HIDDEN_MARK in cell.source and not hidden:
            return f"hidden tests need a test cell of their own, with an id that ends in {HIDDEN}: {first!r}"
        if "BEGIN SOLUTION" in cell.source and not grading(cell).get("solution"):
            return f"the cell that starts {first!r} holds a solution, but is not marked as an answer"
        if cell.source.count("BEGIN SOLUTION") != cell.source.count("END SOLUTION"):
            return f"in {name}, each BEGIN SOLUTION needs its END SOLUTION"
        if kind(cell) in ("answer", "test", "given", "constants"):
            try:
                compile(cell.source, "cell", "exec")
            except SyntaxError as error:
                return f"line {error.lineno} of the cell that starts {first!r} is not Python: {error.msg}"
    if not any(kind(cell) == "test" for cell in cells):
        return "it has no test cell; keep only assignments in this folder"
    return None
