"""The folder of grades: each student's results, the marks entered by hand, and the grade that they make.

A result is saved as soon as it is known. The marks live in the gradebook too, so a sheet can add or change
one, but cannot lose one.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from parl_lite.course.assignment import FORMAT
from parl_lite.course.examiner import Allowed
from parl_lite.course.marking import Result
from parl_lite.course.roster import Class
from parl_lite.course.settings import Deadline, Settings
from parl_lite.experiments.folder import read_record
from parl_lite.support.files import write_json
from parl_lite.support.sheets import TOTALS, Row, number, read_sheet, write_sheet

RECORD, RUBRIC, GRADES, HISTORY = "gradebook.json", "rubric.csv", "grades.csv", "history.csv"
COLUMNS = ["student", "assignment", "problem", "max_points", "points", "comment"]
# Rows of the rubric, beside those of the written problems.
OVERRIDE, ADJUSTMENT, DAYS_LATE = "override", "adjustment", "days late"
CLEAR, INSIST = "clear", "!"
MOST_DAYS = 1000
# Statuses.
MISSING, WRONG = "missing", "wrong assignment"
AWAITING, AWAITING_DAYS, BY_HAND = "awaiting rubric", "awaiting days late", "set by hand"
STALE, LATE, BLANK, NOT_YET = "graded with older tests", "late", "blank", "not yet due"

Key = tuple[str, str]  # student, assignment
Place = tuple[str, str, str, str]  # of a mark: student, assignment, problem, column


@dataclass(frozen=True)
class Grade:
    """The tests' result, the marks entered by hand, and the penalty for being late."""

    result: Result
    marks: dict[str, Row]  # by problem
    deadline: Deadline
    stale: bool
    is_due: bool  # so that handing in nothing earns 0
    group: str = ""  # whose work it is, if not the student's alone

    def points(self, problem: str) -> float | None:
        return number(self.marks.get(problem, {}).get("points", ""))

    def comment(self, problem: str) -> str:
        return self.marks.get(problem, {}).get("comment", "")

    @property
    def has_work(self) -> bool:
        return self.result.digest is not None and bool(self.result.work)

    @property
    def days_late(self) -> int | None:
        if (typed := self.points(DAYS_LATE)) is not None:
            return int(typed)
        canvas_says = LATE in self.result.statuses if self.result.upload else None
        return self.deadline.days_late(self.result.handed_in, canvas_says) if self.has_work else 0

    @property
    def late_share(self) -> float | None:
        """None if it hangs on a number of days that is not known."""
        late = self.deadline.late
        if self.days_late is not None:
            return late.share(self.days_late)
        fewest = 1 if LATE in self.result.statuses and self.deadline.own == self.deadline.of_class else 0
        return late.share(fewest) if late.share(fewest) == late.share(10**6) else None

    @property
    def earned(self) -> float:
        return self.result.score + sum(self.points(x) or 0 for x in self.result.written)

    @property
    def penalty(self) -> float:
        return min((self.late_share or 0) * self.result.max_score, self.earned)

    @property
    def score(self) -> float:
        if (override := self.points(OVERRIDE)) is not None:
            return override
        return round(max(self.earned - self.penalty + (self.points(ADJUSTMENT) or 0), 0), 2)

    @property
    def awaiting(self) -> list[str]:
        unmarked = self.has_work and any(self.points(problem) is None for problem in self.result.written)
        awaited = [AWAITING] * unmarked + [AWAITING_DAYS] * (self.late_share is None)
        return awaited if self.points(OVERRIDE) is None else []

    @property
    def is_absent(self) -> bool:
        return self.result.statuses in ([MISSING], [WRONG]) and self.points(OVERRIDE) is None

    @property
    def is_final(self) -> bool:
        return not (self.awaiting or self.stale or (self.is_absent and not self.is_due))

    @property
    def status(self) -> str:
        if self.is_absent and time.time() < (self.deadline.own or 0):
            return NOT_YET
        days, is_set = self.days_late, self.points(OVERRIDE) is not None
        parts = [BLANK] * (self.result.digest is not None and not self.has_work)
        parts += [x for x in self.result.statuses if x != LATE or days is None]
        parts += [f"{LATE} by {days} day{'s' * (days > 1)}"] if days else []
        parts += [STALE] * self.stale + self.awaiting + [BY_HAND] * is_set
        if not is_set and self.points(ADJUSTMENT):
            parts.append(f"adjusted by {self.points(ADJUSTMENT):+g}")
        return "; ".join(parts) or "graded"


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

    def save_result(self, key: Key, result: Result) -> None:
        write_json(self.path_for("results", key, ".json"), result.model_dump())
        self.results[key] = result

    def path_for(self, part: str, key: Key, suffix: str) -> Path:
        """To write to, in the student's own folder."""
        folder = self.folder / part / self.students[key[0]].folder
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{key[1]}{suffix}"

    def rows(self) -> dict[Key, Result]:
        """Every result, and one for whatever is due and missing, in the order of the sheets."""
        people = [label for label, student in self.students.items() if not student.is_group]
        missing = {
            (x, name): self.results.get((self.group_of((x, name)), name), result)
            for x in people
            for name, result in self.record.due.items()
        }
        return dict(sorted((missing | self.results).items(), key=lambda x: (x[0][0].casefold(), x[0])))

    def grades(self, settings: Settings) -> dict[Key, Grade]:
        extensions = {
            (self.people.find(student), name): extension
            for name, terms in settings.assignments.items()
            for student, extension in terms.extensions.items()
        }
        grades = {}
        for key, result in self.rows().items():
            name, group = key[1], self.group_of(key)
            own = settings.deadline(name, extensions.get(key, extensions.get((group, name))))
            stale = result.digest is not None and result.tests != self.record.tests[name]
            is_due = name not in self.record.unsure if own.own is None else own.own < time.time()
            is_due = is_due and all(
                self.record.groups.get(name, {}).values()
            )  # or they may be in one of them
            marks = self.marks((group, name)) | self.marks(key)
            grades[key] = Grade(result, marks, own, stale, is_due, group)
        return grades

    def _apply(self, changes: list[Change]) -> None:
        for change in changes:
            student, assignment, problem, column = change.place
            self._marks[student, assignment][problem][column] = self.cells[change.place] = change.after


def read_marks(book: Gradebook) -> tuple[list[Change], list[str]]:
    """What the two sheets change, and what they would have undone."""
    kept, earlier = book.cells, {(x.place, x.before) for x in book.record.history}
    typed, changes, notes = _typed(book, kept), {}, []
    for place, text in typed.items():
        if text == kept.get(place):
            continue
        if text.casefold() == CLEAR:
            changes[place] = ""
        elif (place, text) not in earlier:
            may_insist = place[3] == "points" or (place, text[:-1]) in earlier
            changes[place] = text.removesuffix(INSIST) if may_insist else text
        else:
            notes.append(
                f"{RUBRIC}: {_describe(place)} was once {text!r}, so this may be an old copy, and it stays "
                f"{kept[place]!r}. To go back, type {text + INSIST!r}"
            )
    changes |= _typed_scores(book, kept | changes)
    if lacking := [place for place, text in kept.items() if text and place not in typed | changes]:
        named = "; ".join(map(_describe, lacking[:3])) + f"; and {len(lacking) - 3} more" * (len(lacking) > 3)
        notes.append(
            f"{RUBRIC}: it lacked {named}. They are kept, and are back in it. To remove one, type {CLEAR!r}"
        )
    made = [
        Change(place=x, before=kept.get(x, ""), after=y) for x, y in changes.items() if y != kept.get(x, "")
    ]
    return made, notes


def _typed(book: Gradebook, kept: Mapping[Place, str]) -> dict[Place, str]:
    typed: dict[Place, str] = {}
    for where, key, result, row in _rows(book, RUBRIC, ["problem", "points"]):
        ranges = _ranges(result)
        problem = next((x for x in ranges if x.casefold() == row["problem"].casefold()), row["problem"])
        for column, text in row.items():
            place = (*key, problem, column)
            if column in COLUMNS[:4] or not text:
                continue
            if problem not in ranges and place not in kept:
                choices = ", ".join(ranges)
                raise ValueError(f"{where}: {key[1]} has no problem {problem!r}; choose from: {choices}")
            if column == "points" and text.casefold() != CLEAR and problem in ranges:
                points = _points(where, text.removesuffix(INSIST), *ranges[problem])
                if problem == DAYS_LATE and not float(points).is_integer():
                    raise ValueError(f"{where}: {text!r} is not a whole number of days")
                text = points + INSIST * text.endswith(INSIST)
            if typed.setdefault(place, text) != text:
                raise ValueError(f"{where}: {key[0]} has two different rows for {problem}; delete one")
    return typed


def _typed_scores(book: Gradebook, marks: Mapping[Place, str]) -> dict[Place, str]:
    """A score typed into the sheet of grades is an override."""
    typed = {}
    for where, key, result, row in _rows(book, GRADES, ["score"]):
        shown, place = book.record.shown.get(key[0], {}).get(key[1], []), (*key, OVERRIDE, "points")
        if row["score"] and number(row["score"]) not in shown:
            score = typed[place] = _points(where, row["score"], 0, result.max_score)
            if float(score) in book.record.once_shown.get(key[0], {}).get(key[1], []):
                raise ValueError(
                    f"{where}: {score} is an earlier score of {key[0]}, so this may be an old copy of the "
                    f"sheet. Clear that cell; if you do mean it, put it in the {OVERRIDE} row of {RUBRIC}"
                )
            if number(marks.get(place, "")) not in (None, float(score), *shown):
                raise ValueError(f"{where}: {RUBRIC} gives {key[0]} another score by hand; make them agree")
    return typed


def _rows(book: Gradebook, name: str, columns: list[str]) -> Iterator[tuple[str, Key, Result, Row]]:
    path = book.folder / name
    if not path.exists() or not path.stat().st_size:
        return
    needed, results = ["student", "assignment", *columns], book.rows()
    sheet = read_sheet(path, lambda names: {*needed} <= {*names}, f"the columns {', '.join(needed)}")
    for line, row in sheet.rows:
        key = book.people.spelt(row["student"]) or "", row["assignment"]
        key = next((x for x in (key, (key[0], key[1].casefold())) if x in results), key)
        labels = [row[x] for x in needed[:-1]]
        is_total = not key[0] and (not any(labels) or any(map(TOTALS.fullmatch, labels)))
        where = f"{path}, line {line}"
        if key in results:
            yield where, key, results[key], row
        elif (row[columns[-1]] or row.get("comment")) and not is_total:
            raise ValueError(f"{where}: {row['student']!r} has no grade for {row['assignment']!r}")


def _ranges(result: Result) -> dict[str, tuple[float, float]]:
    most = result.max_score
    others = {OVERRIDE: (0, most), ADJUSTMENT: (-most, most), DAYS_LATE: (0, MOST_DAYS)}
    return others | {problem: (0, points) for problem, points in result.written.items()}


def _points(where: str, text: str, least: float, most: float) -> str:
    points = number(text)
    if points is None or not least <= points <= most:
        raise ValueError(f"{where}: {text!r} is not a number of points from {least:g} to {most:g}")
    return f"{round(points, 4):g}"


def _describe(place: Place) -> str:
    return f"the {place[3]} of {place[0]} for {place[2]} in {place[1]}"


def write_grades(book: Gradebook, grades: Mapping[Key, Grade]) -> None:
    """The gradebook is saved first, so that whenever this is killed, no mark is lost or invented."""
    for (student, name), grade in grades.items():
        book.record.shown.setdefault(student, {}).setdefault(name, []).append(round(grade.score, 4))
    book.save()
    write_sheet(book.folder / RUBRIC, _rubric(book, grades), for_excel=True)
    rows = [[*key, x.score, x.result.max_score, x.status] for key, x in grades.items()]
    write_sheet(book.folder / GRADES, [["student", "assignment", "score", "max_score", "status"], *rows])
    history = [
        [x.time, *x.place, *(_cell(x.place[3], y) for y in (x.before, x.after))] for x in book.record.history
    ]
    write_sheet(book.folder / HISTORY, [["time", *COLUMNS[:3], "column", "before", "after"], *history], True)
    for student, name in grades:
        shown, once = book.record.shown[student], book.record.once_shown.setdefault(student, {})
        shown[name], once[name] = shown[name][-1:], sorted({*once.get(name, []), *shown[name]})
    book.save()


def _rubric(book: Gradebook, grades: Mapping[Key, Grade]) -> Iterator[list[object]]:
    columns = list(dict.fromkeys([*COLUMNS, *(place[3] for place, text in book.cells.items() if text)]))
    yield [*columns]
    for key, grade in grades.items():
        marks, most = book.marks(key), grade.result.written | {OVERRIDE: grade.result.max_score}
        written = grade.result.written if grade.has_work and not grade.group else {}
        is_late = grade.days_late != 0 and grade.deadline.late.share(1) > 0
        for problem in dict.fromkeys([*written, OVERRIDE, ADJUSTMENT, *[DAYS_LATE] * is_late, *marks]):
            typed = (_cell(x, marks.get(problem, {}).get(x, "")) for x in columns[4:])
            yield [*key, problem, most.get(problem), *typed]


def _cell(column: str, text: str) -> object:
    return number(text) if column == "points" else text
