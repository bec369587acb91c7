"""The class: one name for each student, however they were spelt, and the ids that Canvas and Moodle know.

Its list is Canvas's or Moodle's gradebook, Moodle's worksheet, or any sheet of names and ids.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from dateutil.parser import parse
from pydantic import BaseModel

from parl_lite.course.submissions import File, Owner
from parl_lite.support.sheets import TOTALS, Row, Sheet, number, read_sheet
from parl_lite.support.terminal import printable

# Headings, by their letters alone.
NAMES = ("student", "fullname", "name", "studentname")
FIRST_NAMES, SURNAMES = ("firstname", "givenname"), ("lastname", "surname", "familyname")
IDS = ("sisuserid", "idnumber", "studentid", "studentnumber", "studentno", "userid", "sid", "number")
LOGINS = ("sisloginid", "username", "login", "netid")
EMAILS = ("emailaddress", "email", "studentemail")
CANVAS_COLUMN = re.compile(r"(?P<title>.+) \(\d+\)")
# Before version 4.1 each member had a folder, `Group-Full Name`, which has the participant's id.
GROUP = re.compile(
    r"(?i)\b(group|team|pair|groupe|équipe|gruppe|grupo|equipo|gruppo|groep)(?![^\W\d])(?!.*-[^\W\d]\S* \S)"
)


def normalise(name: str) -> str:
    """Without accents, capitals or gaps."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum())


class Student(BaseModel):
    name: str
    folder: str = ""  # safe as a file's name, and theirs alone
    id: str = ""  # the school's
    canvas: str = ""
    login: str = ""
    email: str = ""
    moodle: dict[str, str] = {}  # the participant's id, for each assignment
    aliases: list[str] = []  # from the roster
    is_group: bool = False


class Class(BaseModel):
    students: dict[str, Student] = {}  # by the name that the sheets use

    def enrol(self, roster: list[Student]) -> list[str]:
        """Give those who are here the roster's ids, add the rest, and return the label of each."""
        spellings, labels = Counter(alias for entry in roster for alias in entry.aliases), []
        for entry in roster:
            label = (
                _only(x for x, y in self.students.items() if entry.canvas and y.canvas == entry.canvas)
                or _only(x for x, y in self.students.items() if y.aliases == entry.aliases)
                or _only(x for x, y in self.students.items() if entry.id and y.id == entry.id)
                or _only(
                    x
                    for x, y in self.students.items()
                    if normalise(y.name) in entry.aliases
                    and spellings[normalise(y.name)] == 1
                    and not (y.canvas and entry.canvas)
                    and not (y.aliases and y.id and entry.id)
                )
                or self._add(entry, entry.id or entry.canvas or entry.email or entry.login or "2")
            )
            stated = entry.model_dump(exclude_defaults=True)
            self.students[label] = self.students[label].model_copy(update=stated)
            labels.append(label)
        return labels

    def labels(self, owners: Collection[Owner], assignment: str) -> dict[Owner, str]:
        """Each owner's name in the sheets. Namesakes are corrected apart by their ids."""
        known = {y.moodle[assignment]: x for x, y in self.students.items() if assignment in y.moodle}
        namesakes = Counter(owner.name for owner in owners if owner.moodle)
        names, labels = {owner.name for owner in owners}, {}
        for owner in sorted(owners, key=lambda x: (x.name, x.canvas, x.moodle)):
            label = known.get(owner.moodle)
            if label is None or not self._answers_to(label, owner):
                taken = any(self._answers_to(x, owner) for x in known.values())
                label = self._label(owner, bool(owner.moodle) and (namesakes[owner.name] > 1 or taken), names)
            labels[owner] = label
            self.students[label].is_group = owner.is_group and not self.students[label].aliases
        return labels

    def spelt(self, text: str) -> str | None:
        """The label that a spreadsheet saved as `text`: it drops the zeros of 007."""
        text = unicodedata.normalize("NFC", text)
        if text in self.students:
            return text
        return _only(x for x in self.students if x.casefold().lstrip("0") == text.casefold().lstrip("0"))

    def find(self, text: str) -> str | None:
        """The student whom an instructor means by a name, an id, a login or an address."""
        names = {x: {normalise(x), normalise(y.id), y.canvas, *y.aliases} for x, y in self.students.items()}
        return self.spelt(text) or _only(x for x in names if normalise(text) in names[x] - {""})

    def _answers_to(self, label: str, owner: Owner) -> bool:
        student = self.students[label]
        name = normalise(student.name.removesuffix(f" ({owner.moodle})"))
        return normalise(owner.name) in (name, *student.aliases)

    def _label(self, owner: Owner, has_namesake: bool, names: Collection[str]) -> str:
        name, everyone = printable(owner.name).strip(), self.students.items()
        if has_namesake:
            name = f"{name} ({owner.moodle})"
        free = [(x, y) for x, y in everyone if not (owner.canvas and y.canvas)]
        label = (
            _only(x for x, y in everyone if owner.canvas and y.canvas == owner.canvas)
            or _only(x for x, y in free if x == name and not y.aliases)
            or _only(x for x, y in free if normalise(name) in y.aliases)
            or _only(x for x, y in free if y.name == name and not y.aliases)
            or _only(x for x, y in free if y.name.casefold() == name.casefold() and y.name not in names)
            or self._add(Student(name=name, id="" if owner.from_export else name), owner.canvas or "?")
        )
        self.students[label].canvas = owner.canvas or self.students[label].canvas
        return label

    def _add(self, student: Student, detail: str) -> str:
        label = student.name
        while label in self.students:
            label = f"{label} ({detail})"
        taken = {x.folder.casefold() for x in self.students.values()}
        stem = re.sub(r"\W+", "-", label).strip("-")[:50] or "student"
        folders = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(taken) + 2))
        folder = next(x for x in folders if x.casefold() not in taken)
        self.students[label] = student.model_copy(update={"folder": folder})
        return label


def _only(labels: Iterable[str]) -> str | None:
    found = list(labels)
    return found[0] if len(found) == 1 else None


@dataclass(frozen=True)
class RosterRow:
    student: Student
    # These come from Moodle's worksheet, and hold for its assignment only.
    participant: str = ""
    group: str = ""
    handed_in: datetime | None = None


@dataclass(frozen=True)
class Roster:
    rows: list[RosterRow] = field(default_factory=list)
    canvas_columns: dict[str, float | None] = field(default_factory=dict)  # each heading, and its points
    moodle_points: float | None = None


def read_roster(path: Path) -> Roster:
    def is_header(headings: Collection[str]) -> bool:
        names = set(map(normalise, headings))
        return bool({*NAMES, *SURNAMES} & names and {"id", "identifier", *IDS, *LOGINS, *EMAILS} & names)

    sheet = read_sheet(path, is_header, "the columns student and id")
    found: dict[tuple[str, ...], RosterRow] = {}
    points: Row = {}
    for line, row in sheet.rows:
        where = f"{path}, line {line}"
        entry = _read_row(where, {normalise(heading): cell for heading, cell in row.items()})
        student = entry.student
        ids = (student.id, student.canvas, student.login, student.email, entry.participant)
        if student.name.casefold() == "points possible":  # Canvas puts this under its header
            points = row
        elif not TOTALS.fullmatch(student.name or student.id) and (student.name or any(ids)):
            if not student.name or not any(ids):
                raise ValueError(f"{where}: a student needs a name and an id")
            if re.fullmatch(r"\d[.,]\d+E\+\d+", student.id):
                raise ValueError(f"{where}: a spreadsheet has rounded the id to {student.id}")
            if found.setdefault(ids, entry).student.name != student.name:
                raise ValueError(f"{where}: {student.name} has the id of {found[ids].student.name}")
    if not found:
        raise ValueError(f"{path} lists no students")
    columns = {y: number(points.get(x, "")) for x, y in sheet.headings.items() if CANVAS_COLUMN.fullmatch(y)}
    return Roster(list(found.values()), columns, _maximum(path, sheet))


def _maximum(path: Path, sheet: Sheet) -> float | None:
    """Moodle's worksheet repeats it on every student's row."""
    rows = [row for _, row in sheet.rows if row.get("identifier", "").startswith("Participant")]
    stated = sorted({row["maximum grade"] for row in rows if row.get("maximum grade")})
    points = set(map(number, stated))
    if None in points or len(points) > 1:
        raise ValueError(f"{path}: Maximum Grade must be one number for everybody, and has {stated[:3]}")
    return next(iter(points), None)


def _read_row(where: str, row: Row) -> RosterRow:
    def first(*headings: str) -> str:
        text = " ".join(next((row[x] for x in headings if row.get(x)), "").split())
        return printable(re.sub(r"^(\d+)[.,]0+$", r"\1", text))  # a spreadsheet may write the id 12 as 12.0

    name = unicodedata.normalize("NFC", first(*NAMES) or f"{first(*FIRST_NAMES)} {first(*SURNAMES)}".strip())
    from_canvas = "sisloginid" in row or "sisuserid" in row
    participant = re.fullmatch(r"Participant ?(\d+)", first("identifier"))
    student = Student(
        name=name,
        id=first(*IDS) if from_canvas or participant else first(*IDS, "id", "identifier"),
        canvas=first("id") if from_canvas else "",
        login=first(*LOGINS),
        email=first(*EMAILS),
    )
    words = name.replace(",", " ").split()
    orders = [" ".join(words[i:] + words[:i]) for i in range(len(words))]  # the surname first, or last
    others = [student.id, student.login, student.email, student.email.partition("@")[0]]
    if participant and not any(others):  # so that namesakes stay apart
        others = [participant[0]]
    student.aliases = sorted({normalise(x) for x in orders + others} - {""})
    if not participant:
        return RosterRow(student)
    return RosterRow(student, participant[1], first("group"), _moment(where, first("lastmodifiedsubmission")))


def _moment(where: str, text: str) -> datetime | None:
    if text in ("", "-"):
        return None
    try:
        # It must not matter whether the day comes first, nor what would stand in for a missing part.
        readings = {parse(text, default=datetime(2000 + x, 1 + x, 1 + x), dayfirst=bool(x)) for x in (0, 1)}
        (moment,) = {datetime.fromisoformat(text)} if re.match(r"\d{4}-", text) else readings
    except (ValueError, OverflowError):
        raise ValueError(
            f"{where}: {text!r} is not one clear time. Give the worksheet as Moodle wrote it, in English"
        ) from None
    return moment


def identify_groups(files: list[File], roster: Roster, people: Class) -> list[File]:
    """Moodle names a group's folder as it does a student's. Mistaken, its id would grade a stranger.

    An export is all of groups or all of students. The worksheet tells which, or else the names may.
    """
    owners = {x.owner for x in files if x.owner and (x.owner.moodle or x.owner.is_group)}
    participants = {x.participant: x.student.name for x in roster.rows if x.participant}
    groups = {normalise(x.group) for x in roster.rows if x.group}
    students = {alias for student in people.students.values() for alias in student.aliases}
    names = {normalise(x.name) for x in owners}
    if participants:
        are_groups = bool(names & groups)
        if owners and not are_groups and not participants.keys() & {x.moodle for x in owners}:
            raise ValueError(
                "the worksheet has none of this export's students or groups: is it another assignment's?"
            )
    elif students:
        are_groups = not any(name.endswith(alias) for name in names for alias in students if len(alias) > 4)
        are_groups = are_groups and not names & students
    else:
        are_groups = any(x.is_group or GROUP.search(x.name) for x in owners)

    def corrected(owner: Owner | None) -> Owner | None:
        if owner is None or owner not in owners:
            return owner
        if are_groups:
            return Owner(owner.name, is_group=True)
        return replace(owner, name=participants.get(owner.moodle, owner.name))

    return [replace(x, owner=corrected(x.owner)) for x in files]
