"""`course.toml`: the class's seed, the deadlines, what being late costs, and the columns in Canvas."""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError

from parl_lite.course.assignment import FORMAT
from parl_lite.support.files import read_toml

SETTINGS = "course.toml"
TEMPLATE = f"""format = {FORMAT}

# Keep this private, and do not change it once you have released. It picks the problems' constants and the
# hidden tests' inputs. The solutions in this folder are public: they come with parl-lite.
seed = "{{seed}}"

# The rest is optional. To use a line, take away its "#".
# timezone = "Europe/Paris"

# [late]
# percent_per_day = 10
# most_percent = 50

# [assignments.rewards]
# due = 2027-02-01 23:59:00
# extensions = {{{{ s1042 = 2027-02-04, s1077 = 2 }}}}
"""
MINUTE, HOUR, DAY = 60, 3600, 86400


def _moment(value: Any) -> datetime:
    """A day with no time means its end."""
    text = value.isoformat() if isinstance(value, date) else value
    if not (isinstance(text, str) and re.match(r"\d{4}-\d\d-\d\d", text)):
        raise ValueError("write a day and a time as in 2027-02-01 23:59:00")
    if len(text) == len("2027-02-01"):
        return datetime.combine(date.fromisoformat(text), time(23, 59))
    return datetime.fromisoformat(text)


def _extension(value: Any) -> datetime | float:
    return value if type(value) in (int, float) and 0 <= value <= 1000 else _moment(value)


Percent = Annotated[float, Field(ge=0, le=100, strict=True)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Late(Table):
    """Shares of the assignment's full points."""

    percent: Percent = 0  # once
    percent_per_day: Percent = 0  # for each day that has begun
    most_percent: Percent = 100

    def share(self, days: int) -> float:
        return min(self.percent + self.percent_per_day * days, self.most_percent) / 100 if days else 0


class Terms(Table):
    due: Annotated[datetime, BeforeValidator(_moment)] | None = None
    # By student: a new deadline, or a number of days more.
    extensions: dict[str, Annotated[float | datetime, BeforeValidator(_extension)]] = {}
    late: Late | None = None  # in place of the course's
    canvas: str = ""  # the heading of its column


class Settings(Table):
    format: int = FORMAT
    seed: str | StrictInt = ""
    timezone: ZoneInfo | None = None  # of times that state none; by default this computer's
    late: Late = Late()
    assignments: dict[str, Terms] = {}

    def terms(self, assignment: str) -> Terms:
        return self.assignments.get(assignment, Terms())

    def timestamp(self, moment: datetime) -> float:
        return moment.replace(tzinfo=moment.tzinfo or self.timezone).timestamp()

    def deadline(self, assignment: str, extension: datetime | float | None) -> "Deadline":
        terms = self.terms(assignment)
        late = terms.late or self.late
        if terms.due is None:
            return Deadline(late)
        own = extension if isinstance(extension, datetime) else terms.due + timedelta(days=extension or 0)
        return Deadline(late, self.timestamp(terms.due), self.timestamp(own))


class HandedIn(BaseModel):
    """A file's time may be that of a download or a copy, so it is not always believed."""

    time: float
    first: float | None  # the earliest time of the files that came with it; None if Moodle stated this one


@dataclass(frozen=True)
class Deadline:
    """One student's, for one assignment."""

    late: Late
    of_class: float | None = None
    own: float | None = None  # the same, unless they have an extension

    def days_late(self, handed_in: HandedIn | None, canvas_says_late: bool | None) -> int | None:
        """None if it is late, or may be, and nothing tells by how much."""
        if canvas_says_late is False:
            return 0
        if handed_in is None or self.own is None or self.of_class is None:
            return None if canvas_says_late else 0
        days = max(math.ceil((handed_in.time // MINUTE * MINUTE - self.own) / DAY), 0)
        if handed_in.first is None:
            return days
        if days == 0:  # no copy is older than the file itself
            return None if canvas_says_late and self.own == self.of_class else 0
        copied_together = (
            handed_in.first >= self.of_class + MINUTE and handed_in.time - handed_in.first < HOUR
        )
        return None if copied_together else days


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS
    if not path.is_file():
        raise ValueError(f"{folder} has no {SETTINGS}: make the sources with parl-lite course init")
    written = read_toml(path)
    if written.get("format", FORMAT) != FORMAT:
        raise ValueError(
            f"{path} has format {written['format']!r}, and this version of parl-lite reads {FORMAT}"
        )
    if type(written.get("seed")) not in (str, int) or written["seed"] == "":
        raise ValueError(f'{path} needs a line such as: seed = "some long private text", above any [table]')
    try:
        settings = Settings(**written)
    except ValidationError as error:
        fault = error.errors()[0]
        why = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        where = ".".join(map(str, fault["loc"]))
        raise ValueError(f"{path}, {where}: {why.removeprefix('Value error, ')}") from error
    for name, terms in settings.assignments.items():
        if terms.extensions and terms.due is None:
            raise ValueError(f"{path}: {name} has extensions, and so needs a line such as: due = 2027-02-01")
    return settings
