"""From one notebook, as a student saved it, to its result.

An `Attempt` tells the student's own cells from those that were handed out, and `mark` runs them against the
tests. A result holds nothing of a hidden test but its hints.
"""

import hashlib
import json
import re
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nbformat import from_dict
from nbformat.v4 import new_code_cell
from nbgrader.utils import compute_checksum
from pydantic import BaseModel, ValidationError

from parl_lite.course.assignment import FORMAT, KEY, Assignment, grading, has_tag, kind
from parl_lite.course.checks import Outcome
from parl_lite.course.editions import Edition
from parl_lite.course.examiner import Allowed
from parl_lite.course.settings import HandedIn
from parl_lite.course.supervisor import Execution, Limits, Supervisor
from parl_lite.support.files import open_text

EMPTY, UNREADABLE, TOO_LARGE = "empty file", "unreadable", "too large"
RAISED, EDITED, OTHER_EDITION = "a cell raised an error", "tests edited or deleted", "another class's edition"
NO_DISK, FULL = "out of disk", re.compile(r"OSError: \[Errno 2[78]\]")  # a file too large, or no space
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


class Problem(BaseModel):
    score: float = 0
    max_score: float
    visible: list[Outcome] = []
    hidden: list[bool] = []  # which checks passed
    hints: list[str] = []


class Result(BaseModel):
    format: int = FORMAT
    assignment: str
    statuses: list[str]  # what went wrong
    notes: list[str] = []
    problems: dict[str, Problem]
    written: dict[str, float]  # the points of each problem that is marked by hand
    origin: str = ""  # the folder or zip
    file: str = ""
    upload: int = 0  # Canvas counts them
    attempts: list[str] = []  # a fingerprint of each that has been graded, and this one last
    tests: str = ""  # a fingerprint of those that graded it
    digest: str | None = None  # of all that was run; None if nothing was
    limits: dict[str, float] | None = None  # if a cell was stopped
    confined: bool | None = None  # None if the student's own process reached the verdict, as in version 0.1
    handed_in: HandedIn | None = None
    work: list[tuple[str, str]] = []  # the student's own cells, each with a title

    @property
    def score(self) -> float:
        return round(sum(problem.score for problem in self.problems.values()), 2)

    @property
    def max_score(self) -> float:
        return sum(problem.max_score for problem in self.problems.values()) + sum(self.written.values())


def unmarked(assignment: Assignment, status: str, file: str = "") -> Result:
    problems = {name: Problem(max_score=points) for name, points in assignment.points.items()}
    name, written = assignment.name, assignment.written
    return Result(assignment=name, statuses=[status], problems=problems, written=written, file=file)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def tests_of(assignment: Assignment) -> str:
    return fingerprint(assignment.model_dump(include={"tests", "written"}))


def digest(assignment: Assignment, attempt: Attempt) -> str:
    return fingerprint([assignment.model_dump(), attempt.cells, attempt.about.get("edition")])


def mark(
    assignment: Assignment,
    released: list[Any],
    attempt: Attempt,
    supervisor: Supervisor,
    allowed: Allowed | None,
) -> Result:
    ran = supervisor.run(assignment, attempt.code(released, assignment.answers), allowed)
    statuses = list(dict.fromkeys(ran.troubles.values()))
    notes = [f"{step}: {x}" for step, x in (ran.errors | ran.troubles).items() if step.startswith("cell ")]
    if any(map(FULL.match, [*ran.errors.values(), *(x.detail for y in ran.outcomes.values() for x in y)])):
        statuses.append(NO_DISK)
    if not all(map(FULL.match, ran.errors.values())):
        statuses.append(RAISED)
    for name in attempt.code_as_text(released, assignment.answers):
        statuses.append(f"{name} is not a code cell")
        notes.append(f"{name} holds an answer as text. It was run as code.")
    if edited := attempt.edited(released):
        statuses.append(EDITED)
        notes.append(f"Changed or deleted, so the originals were used: {', '.join(edited)}.")
    if attempt.about.get("edition", assignment.edition) != assignment.edition:
        statuses.append(OTHER_EDITION)
        notes.append("This notebook was not released for this class, and its constants may differ.")
    return Result(
        assignment=assignment.name,
        statuses=statuses,
        notes=notes,
        problems=_problems(assignment, ran),
        written=assignment.written,
        attempts=[fingerprint(attempt.cells)],
        tests=tests_of(assignment),
        digest=digest(assignment, attempt),
        limits=asdict(ran.limits) if ran.troubles else None,
        confined=bool(supervisor.confine),
        work=[
            (str(grading(cell).get("grade_id")) if kind(cell) == "written" else name, cell.source[:20_000])
            for name, cell in attempt.own_cells(released).items()
        ],
    )


def _problems(assignment: Assignment, ran: Execution) -> dict[str, Problem]:
    problems = {name: Problem(max_score=points) for name, points in assignment.points.items()}
    for test in assignment.tests:
        problem = problems[test.problem]
        trouble = ran.troubles.get(test.id) or ran.troubles.get(test.problem)
        outcomes = ran.outcomes.get(test.id) or [Outcome(test.problem, False, f"It was stopped: {trouble}.")]
        problem.score += test.points * _share(ran, test.id)
        if test.hidden:
            problem.hidden = [x.passed for x in outcomes]
            problem.hints = list(dict.fromkeys(x.hint for x in outcomes if x.hint))
        else:
            problem.visible = outcomes
    return problems


def _share(ran: Execution, test: str) -> float:
    outcomes = ran.outcomes.get(test, [])
    return sum(x.passed for x in outcomes) / max(len(outcomes), 1)


def try_solution(edition: Edition, supervisor: Supervisor) -> Allowed:
    """Grade the instructor's own solution, and return what each test used of the objects that it gave."""
    assignment = edition.assignment
    cells = {f"cell {number}": code for number, code in enumerate(edition.solution, 1)}
    asked, usual = supervisor.limits, Limits()
    limits = Limits(max(asked.seconds, usual.seconds), max(asked.memory_mb, usual.memory_mb))
    apart = supervisor.run(assignment, cells, None, limits=limits)
    if any(_share(apart, test.id) < 1 for test in assignment.tests):
        together = supervisor.run(assignment, cells, None, trusted=True, limits=limits)
        for test in assignment.tests:
            if _share(apart, test.id) < _share(together, test.id):
                failed = [f"{x.detail} {x.hint}" for x in apart.outcomes.get(test.id, []) if not x.passed]
                cause = next(iter([*apart.errors.values(), *apart.troubles.values(), *failed]), "").strip()
                raise ValueError(
                    f"your solution to {assignment.name} passes {test.id} only if they share a process, "
                    f"which a student's code may not. See 'What a test can do' in the manual. "
                    f"The cause: {cause}"
                )
    return apart.used


def check(path: Path, limits: Limits, confine: list[str]) -> Result:
    """By the visible tests, as they were released: the notebook's metadata has a copy of them."""
    try:
        attempt = read_attempt(open_text(path, LIMIT_MB).read().encode())
    except BadFile as error:
        raise ValueError(f"{path} is not a notebook that can be checked: {error}") from error
    if attempt.about.get("format", FORMAT) != FORMAT:
        raise ValueError(f"{path} was released by a later version of parl-lite; upgrade it")
    try:
        assignment = Assignment(**attempt.about)
    except ValidationError as error:
        raise ValueError(
            f"{path} is not a released assignment, or has lost its metadata: copy your answers to a new one"
        ) from error
    released = [
        new_code_cell(test.code, metadata={"nbgrader": {"grade": True, "grade_id": test.id}})
        for test in assignment.tests
    ]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Supervisor(limits, Path(folder), confine, whole=True) as supervisor,
    ):
        return mark(assignment, released, attempt, supervisor, None)
