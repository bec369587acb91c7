"""The folder of grades: the class, and each student's results, saved as soon as they are known."""

from pathlib import Path

from pydantic import BaseModel

from parl_lite.course.assignment import FORMAT
from parl_lite.course.choosing import Key
from parl_lite.course.marking import Result
from parl_lite.course.students import Class
from parl_lite.experiments.folder import read_record
from parl_lite.files import write_json

RECORD = "gradebook.json"
MISSING = "missing"


class Record(BaseModel):
    format: int = FORMAT
    edition: str
    people: Class = Class()
    due: dict[str, Result] = {}  # what a student gets who handed nothing in
    tests: dict[str, str] = {}  # a fingerprint of each assignment's latest tests
    files: dict[
        str, list[tuple[str, str, str, str]]
    ] = {}  # the listing of each folder or zip that was graded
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
        missing = {(x, name): result for x in self.students for name, result in self.record.due.items()}
        return dict(sorted((missing | self.results).items(), key=lambda x: (x[0][0].casefold(), x[0])))
