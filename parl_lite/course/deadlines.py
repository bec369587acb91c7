"""How late a notebook is. A file's time may be that of a download or a copy, so it is not always believed."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import BaseModel

from parl_lite.course.settings import Late, Settings

MINUTE, HOUR, DAY = 60, 3600, 86400


class HandedIn(BaseModel):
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


def deadline(settings: Settings, assignment: str, extension: datetime | float | None) -> Deadline:
    terms = settings.terms(assignment)
    late = terms.late or settings.late
    if terms.due is None:
        return Deadline(late)
    own = extension if isinstance(extension, datetime) else terms.due + timedelta(days=extension or 0)
    return Deadline(late, settings.timestamp(terms.due), settings.timestamp(own))
