"""From one notebook to its result. A result holds nothing of a hidden test but its hints."""

import hashlib
import json
import re
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nbformat.v4 import new_code_cell
from pydantic import BaseModel, ValidationError

from parl_lite.course.assignment import FORMAT, Assignment
from parl_lite.course.attempts import LIMIT_MB, Attempt, BadFile, read_attempt
from parl_lite.course.cells import grading, kind
from parl_lite.course.checks import Outcome
from parl_lite.course.deadlines import HandedIn
from parl_lite.course.editions import Edition
from parl_lite.course.supervisor import Limits, Ran, Supervisor
from parl_lite.support.files import open_text

RAISED, EDITED, OTHER_EDITION = "a cell raised an error", "tests edited or deleted", "another class's edition"
NO_DISK, FULL = "out of disk", re.compile(r"OSError: \[Errno 2[78]\]")  # a file too large, or no space

Allowed = dict[str, list[str]]  # for each test, as in a `Link`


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
    return Result(
        assignment=assignment.name,
        statuses=[status],
        problems=problems,
        written=assignment.written,
        file=file,
    )


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def tests_of(assignment: Assignment) -> str:
    return fingerprint(assignment.model_dump(include={"tests", "written"}))


def digest(assignment: Assignment, attempt: Attempt) -> str:
    return fingerprint([assignment.model_dump(), attempt.cells, attempt.about.get("edition")])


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


def _share(ran: Ran, test: str) -> float:
    outcomes = ran.outcomes.get(test, [])
    return sum(x.passed for x in outcomes) / max(len(outcomes), 1)


def _problems(assignment: Assignment, ran: Ran) -> dict[str, Problem]:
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
