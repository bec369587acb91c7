"""From an instructor's sources to a class's edition of them: the students' notebook, and what grades it.

A source is a jupytext file with solutions and hidden tests. The class's seed picks its constants and the
hidden tests' inputs.
"""

import ast
import contextlib
import copy
import hashlib
import io
import pprint
import re
import shutil
import symtable
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from typing import Any

import jupytext
import nbformat
from nbgrader.preprocessors import ClearSolutions, ComputeChecksums, LockCells

from parl_lite.course.assignment import FORMAT, HIDDEN, KEY, Assignment, Test, grading, has_tag, kind
from parl_lite.course.settings import SETTINGS, TEMPLATE, Settings, read_settings
from parl_lite.support.errors import unknown
from parl_lite.support.files import notebooks, open_text, write_atomically

PUBLIC_SEED = "public"
HIDDEN_MARK = "BEGIN HIDDEN TESTS"
CONSTANT, SECRET = re.compile(r"[A-Z][A-Z\d_]*"), re.compile(r"_[A-Z][A-Z\d_]*")
FOLDED_FROM = 20  # lines of constants
KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}


@dataclass(frozen=True)
class Edition:
    assignment: Assignment
    notebook: Any  # as students get it
    solution: list[str]  # the answer cells of the source


@dataclass(frozen=True)
class Source:
    path: Path
    class_seed: str

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def stamp(self) -> str:
        """Stands for the class seed, and does not reveal it."""
        return _digest(self.class_seed, "edition")[:12]

    def seed(self, purpose: str) -> int:
        """31 bits for each purpose, so that the constants say nothing of the hidden inputs."""
        return int(_digest(self.class_seed, self.name, purpose), 16) % 2**31

    @cached_property
    def cells(self) -> list[Any]:
        text = open_text(self.path, limit_mb=10).read()
        try:
            cells = jupytext.reads(text, fmt="py:percent").cells
        except Exception as error:
            raise ValueError(f"{self.path} is not a jupytext notebook: {error}") from error
        if fault := _fault(cells):
            raise ValueError(f"{self.path}: {fault}")
        return cells

    @cached_property
    def edition(self) -> Edition:
        return _make_edition(self)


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
    (out / SETTINGS).write_text(TEMPLATE.format(seed=token_hex(16)), "utf-8")
    return list(sources)


def release(sources: Iterable[Source], out: Path) -> list[Assignment]:
    """A file that is already there may hold somebody's work, so it is kept unless it would not change."""
    editions = {out / f"{source.name}.ipynb": source.edition for source in sources}
    contents = {path: nbformat.writes(edition.notebook).encode() for path, edition in editions.items()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise ValueError(f"{path} is already there, and differs; move it, or choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        write_atomically(path, content)
    return [edition.assignment for edition in editions.values()]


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


def _make_edition(source: Source) -> Edition:
    cells = [copy.deepcopy(cell) for cell in source.cells if kind(cell) != "parameters"]
    secrets = [f"HIDDEN_SEED = {source.seed('hidden')}", *_fix_constants(source, cells)]
    solution = [cell.source for cell in cells if kind(cell) == "answer"]
    tests = [
        Test(id=grading(x)["grade_id"], code=x.source, points=grading(x)["points"], slow=has_tag(x, "slow"))
        for x in cells
        if kind(x) == "test"
    ]
    assignment = Assignment(
        name=source.name,
        edition=source.stamp,
        givens=[cell.source for cell in cells if kind(cell) in ("constants", "given")],
        secrets="\n".join(secrets),
        answers=_asked_for(solution, cells),
        tests=sorted(tests, key=lambda test: test.hidden),
        written={grading(x)["grade_id"]: grading(x)["points"] for x in cells if kind(x) == "written"},
    )
    return Edition(assignment, _for_students(assignment, cells), solution)


def _fix_constants(source: Source, cells: list[Any]) -> list[str]:
    """Run each cell of constants, and put its NAMES in its place as literals. Its _NAMES are returned."""
    names: dict[str, Any] = {"SEED": source.seed("constants")}
    secrets = []
    for cell in (cell for cell in cells if kind(cell) == "constants"):
        before = set(names)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                exec(cell.source, names)
            new = {name: value for name, value in names.items() if name not in before}
            cell.source = "\n".join(_literal(name, new[name]) for name in new if CONSTANT.fullmatch(name))
            secrets += [_literal(name, new[name]) for name in new if SECRET.fullmatch(name)]
        except Exception as error:
            raise ValueError(
                f"{source.path}: its constants raised {type(error).__name__}: {error}"
            ) from error
        if cell.source.count("\n") >= FOLDED_FROM:
            cell.metadata["jupyter"] = {"source_hidden": True}
    return secrets


def _literal(name: str, value: Any) -> str:
    if isinstance(value, str) and "\n" in value and not {'"', "\\"} & set(value):
        return f'{name} = """\\\n{value}"""'
    text = pprint.pformat(value, width=100, compact=True, sort_dicts=False)
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise ValueError(f"{name} must be made of plain numbers, text, lists and dicts") from None
    return f"{name} = {text}"


def _asked_for(solution: list[str], cells: list[Any]) -> list[str]:
    """What the solutions define and a cell of ours uses. The names of their helpers would be a hint."""
    symbols = symtable.symtable("\n".join(solution), "solution", "exec").get_symbols()
    ours = [ast.parse(cell.source) for cell in cells if kind(cell) in ("test", "given")]
    used = {node.id for tree in ours for node in ast.walk(tree) if isinstance(node, ast.Name)}
    stubs = re.sub(r"(?s)BEGIN SOLUTION.*?END SOLUTION", "", "\n".join(solution))
    named = set(re.findall(r"\w+", stubs + " ".join(x.source for x in cells if kind(x) == "prose")))
    return sorted({x.get_name() for x in symbols if x.is_assigned()} & used & named)


def _for_students(assignment: Assignment, cells: list[Any]) -> Any:
    cells = [x for x in cells if not (kind(x) == "test" and grading(x)["grade_id"].endswith(HIDDEN))]
    for number, cell in enumerate(cells):
        cell["id"] = f"cell-{number}"
        cell.metadata.pop("lines_to_next_cell", None)
        stated = {"grade": False, "solution": False, "grade_id": cell["id"]} | grading(cell)
        cell.metadata["nbgrader"] = stated | {"locked": not stated["solution"], "schema_version": 3}
    about = {"format": FORMAT} | assignment.visible().model_dump()
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": KERNEL, KEY: about})
    notebook.cells = [nbformat.from_dict(cell) for cell in cells]
    for step in (LockCells, ClearSolutions, ComputeChecksums):
        notebook, _ = step().preprocess(notebook, {})
    return notebook
