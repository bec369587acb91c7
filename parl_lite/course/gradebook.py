"""The folder of grades: the class, the marks, and each student's results, saved as soon as they are known."""

from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from parl_lite.course.assignment import FORMAT
from parl_lite.course.choosing import Key
from parl_lite.course.marking import Allowed, Result
from parl_lite.course.sheets import Row
from parl_lite.course.students import Class
from parl_lite.experiments.folder import read_record
from parl_lite.support.files import write_json

RECORD = "gradebook.json"
MISSING = "missing"

Place = tuple[str, str, str, str]  # of a mark: student, assignment, problem, column


class Column(NamedTuple):
    """Of Canvas's gradebook."""

    heading: str
    points: float | None


class Change(BaseModel):
    """Of one cell of the rubric. A mark is what its last change left."""

    time: str = Field(default_factory=lambda: datetime.now().astimezone().isoformat(" ", "seconds"))
    place: Place
    before: str
    after: str


class Record(BaseModel):
    format: int = FORMAT
    edition: str
    people: Class = Class()
    due: dict[str, Result] = {}  # what a student gets who handed nothing in
    tests: dict[str, str] = {}  # a fingerprint of each assignment's latest tests
    files: dict[str, list[tuple[str, str, str, str]]] = {}  # the listing of each folder or zip
    history: list[Change] = []
    unsure: list[str] = []  # assignments that some handed in, and that may not be due
    groups: dict[str, dict[str, list[str]]] = {}  # by assignment: each group's members
    canvas_columns: dict[str, float | None] = {}  # each heading, and its points
    moodle_points: dict[str, float] = {}
    solutions: dict[str, Allowed] = {}  # from trying the instructor's own, by a fingerprint of the assignment
    # The scores that grades.csv may hold, by student and assignment. Any other was typed in by hand.
    shown: dict[str, dict[str, list[float]]] = {}
    once_shown: dict[str, dict[str, list[float]]] = {}  # to tell an old copy of the sheet


class Gradebook:
    def __init__(self, folder: Path, edition: str) -> None:
        self.folder = folder
        self.record = Record.model_validate(read_record(folder / RECORD, FORMAT) or {"edition": edition})
        if self.record.edition != edition:
            raise ValueError(f"{folder} was graded with another class seed: give the same --source as before")
        self.people, self.students = self.record.people, self.record.people.students
        self.results: dict[Key, Result] = {
            (label, path.stem): Result.model_validate(read_record(path, FORMAT))
            for label, student in self.students.items()
            for path in (folder / "results" / student.folder).glob("*.json")
        }
        self.cells: dict[Place, str] = {}  # the marks as they are now
        self._marks: dict[Key, dict[str, Row]] = defaultdict(lambda: defaultdict(dict))
        self._apply(self.record.history)

    def change_marks(self, changes: list[Change]) -> None:
        self.record.history += changes
        self._apply(changes)

    def marks(self, key: Key) -> dict[str, Row]:
        """By problem."""
        return {problem: row for problem, row in self._marks[key].items() if any(row.values())}

    def group_of(self, key: Key) -> str:
        """The group whose work counts for this student, if any."""
        groups = {} if key in self.results else self.record.groups.get(key[1], {})
        return next(
            (x for x, members in groups.items() if key[0] in members and (x, key[1]) in self.results), ""
        )

    def save(self) -> None:
        write_json(self.folder / RECORD, self.record.model_dump())

    def keep(self, key: Key, result: Result) -> None:
        path = self.place("results", key, ".json")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, result.model_dump())
        self.results[key] = result

    def place(self, part: str, key: Key, suffix: str) -> Path:
        return self.folder / part / self.students[key[0]].folder / f"{key[1]}{suffix}"

    def rows(self) -> dict[Key, Result]:
        """Every result, and one for whatever is due and missing, in the order of the sheets."""
        people = [label for label, student in self.students.items() if not student.is_group]
        missing = {
            (x, name): self.results.get((self.group_of((x, name)), name), result)
            for x in people
            for name, result in self.record.due.items()
        }
        return dict(sorted((missing | self.results).items(), key=lambda x: (x[0][0].casefold(), x[0])))

    def _apply(self, changes: list[Change]) -> None:
        for change in changes:
            student, assignment, problem, column = change.place
            self._marks[student, assignment][problem][column] = self.cells[change.place] = change.after
