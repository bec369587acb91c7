"""The class list: Canvas's or Moodle's gradebook, Moodle's worksheet, or any sheet of names and ids."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from dateutil.parser import parse

from parl_lite.course.sheets import TOTALS, Row, Sheet, number, read_sheet
from parl_lite.course.students import Student, loose
from parl_lite.support.terminal import printable

# Headings, by their letters alone.
NAMES = ("student", "fullname", "name", "studentname")
FIRST_NAMES, SURNAMES = ("firstname", "givenname"), ("lastname", "surname", "familyname")
IDS = ("sisuserid", "idnumber", "studentid", "studentnumber", "studentno", "userid", "sid", "number")
LOGINS = ("sisloginid", "username", "login", "netid")
EMAILS = ("emailaddress", "email", "studentemail")
CANVAS_COLUMN = re.compile(r"(?P<title>.+) \(\d+\)")


@dataclass(frozen=True)
class Listed:
    student: Student
    # These come from Moodle's worksheet, and hold for its assignment only.
    participant: str = ""
    group: str = ""
    handed_in: datetime | None = None


@dataclass(frozen=True)
class Roster:
    listed: list[Listed] = field(default_factory=list)
    canvas_columns: dict[str, float | None] = field(default_factory=dict)  # each heading, and its points
    moodle_points: float | None = None


def read_roster(path: Path) -> Roster:
    def is_header(headings: Collection[str]) -> bool:
        names = set(map(loose, headings))
        return bool({*NAMES, *SURNAMES} & names and {"id", "identifier", *IDS, *LOGINS, *EMAILS} & names)

    sheet = read_sheet(path, is_header, "the columns student and id")
    found: dict[tuple[str, ...], Listed] = {}
    points: Row = {}
    for line, row in sheet.rows:
        where = f"{path}, line {line}"
        entry = _listed(where, {loose(heading): cell for heading, cell in row.items()})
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


def _listed(where: str, row: Row) -> Listed:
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
    student.aliases = sorted({loose(x) for x in orders + others} - {""})
    if not participant:
        return Listed(student)
    return Listed(student, participant[1], first("group"), _moment(where, first("lastmodifiedsubmission")))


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
