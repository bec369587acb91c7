"""A student's grade: the tests' result, the marks entered by hand, and the penalty for being late."""

import time
from dataclasses import dataclass

from parl_lite.course.choosing import WRONG, Key
from parl_lite.course.deadlines import Deadline, deadline
from parl_lite.course.gradebook import MISSING, Gradebook
from parl_lite.course.marking import Result
from parl_lite.course.settings import SETTINGS, Settings
from parl_lite.course.sheets import Row, number

# Rows of the rubric, beside those of the written problems.
OVERRIDE, ADJUSTMENT, DAYS_LATE = "override", "adjustment", "days late"
AWAITING, AWAITING_DAYS, BY_HAND = "awaiting rubric", "awaiting days late", "set by hand"
STALE, LATE, BLANK, NOT_YET = "graded with older tests", "late", "blank", "not yet due"


@dataclass(frozen=True)
class Grade:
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


def all_grades(book: Gradebook, settings: Settings) -> dict[Key, Grade]:
    extensions = {
        (book.people.find(student), name): extension
        for name, terms in settings.assignments.items()
        for student, extension in terms.extensions.items()
    }
    grades = {}
    for key, result in book.rows().items():
        name, group = key[1], book.group_of(key)
        own = deadline(settings, name, extensions.get(key, extensions.get((group, name))))
        stale = result.digest is not None and result.tests != book.record.tests[name]
        is_due = name not in book.record.unsure if own.own is None else own.own < time.time()
        is_due = is_due and all(book.record.groups.get(name, {}).values())  # or they may be in one of them
        marks = book.marks((group, name)) | book.marks(key)
        grades[key] = Grade(result, marks, own, stale, is_due, group)
    return grades


def things_to_look_at(book: Gradebook, settings: Settings, grades: dict[Key, Grade]) -> list[str]:
    found = [
        f"{SETTINGS}: the extension of {student} in {name} matches no single student"
        for name, terms in settings.assignments.items()
        for student in terms.extensions
        if name in book.record.due and book.people.find(student) is None
    ]
    for name in book.record.unsure:
        if absent := sum(
            x.is_absent and x.deadline.own is None for key, x in grades.items() if key[1] == name
        ):
            found.append(
                f"{name}: {absent} of the class did not hand it in. If it is due, say so with "
                f"--assignment or in {SETTINGS}, and their 0 will be exported"
            )
    for (student, name), grade in grades.items():
        who, counted = f"{student}: {name}", {*grade.result.written, OVERRIDE, ADJUSTMENT, DAYS_LATE}
        if grade.stale:
            found.append(f"{who} was {STALE}; grade its file again")
        if grade.points(OVERRIDE) is not None and grade.points(ADJUSTMENT):
            found.append(f"{who} has an {OVERRIDE}, so its {ADJUSTMENT} does not count")
        found += [
            f"{who} has a mark for {x}, which is a problem no more" for x in grade.marks.keys() - counted
        ]
    return found
