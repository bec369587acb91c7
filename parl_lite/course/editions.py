"""From a source to a class's edition of it: the students' notebook, and what grades it."""

import ast
import contextlib
import io
import pprint
import re
import symtable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from nbgrader.preprocessors import ClearSolutions, ComputeChecksums, LockCells

from parl_lite.course.assignment import FORMAT, KEY, Assignment, Test
from parl_lite.course.cells import HIDDEN, grading, has_tag, kind
from parl_lite.course.sources import Source
from parl_lite.support.files import write_atomically

CONSTANT, SECRET = re.compile(r"[A-Z][A-Z\d_]*"), re.compile(r"_[A-Z][A-Z\d_]*")
FOLDED_FROM = 20  # lines of constants
KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}


@dataclass(frozen=True)
class Edition:
    assignment: Assignment
    notebook: Any  # as students get it
    solution: list[str]  # the answer cells of the source


def make_edition(source: Source) -> Edition:
    cells = [cell for cell in source.read().cells if kind(cell) != "parameters"]
    secrets = [f"HIDDEN_SEED = {source.seed('hidden')}", *_fix_constants(source, cells)]
    solution = [cell.source for cell in cells if kind(cell) == "answer"]
    tests = [
        Test(id=grading(x)["grade_id"], code=x.source, points=grading(x)["points"], slow=has_tag(x, "slow"))
        for x in cells
        if kind(x) == "test"
    ]
    assignment = Assignment(
        name=source.name,
        edition=source.edition,
        givens=[cell.source for cell in cells if kind(cell) in ("constants", "given")],
        secrets="\n".join(secrets),
        answers=_asked_for(solution, cells),
        tests=sorted(tests, key=lambda test: test.hidden),
        written={grading(x)["grade_id"]: grading(x)["points"] for x in cells if kind(x) == "written"},
    )
    return Edition(assignment, _for_students(assignment, cells), solution)


def release(sources: list[Source], out: Path) -> list[Assignment]:
    """A file that is already there may hold somebody's work, so it is kept unless it would not change."""
    editions = {out / f"{source.name}.ipynb": make_edition(source) for source in sources}
    contents = {path: nbformat.writes(edition.notebook).encode() for path, edition in editions.items()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise ValueError(f"{path} is already there, and differs; move it, or choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        write_atomically(path, content)
    return [edition.assignment for edition in editions.values()]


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
