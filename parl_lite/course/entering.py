"""Setting new files beside what the gradebook already holds, so that no grade is lost by accident."""

from collections.abc import Callable, Mapping
from datetime import datetime

from parl_lite.course.choosing import NOT_PLACED, SUPERSEDED, Choice, Entry
from parl_lite.course.deadlines import HandedIn
from parl_lite.course.editions import Edition
from parl_lite.course.gradebook import MISSING, Gradebook
from parl_lite.course.marking import Result, fingerprint, tests_of, unmarked
from parl_lite.course.roster import Listed
from parl_lite.course.students import loose


def enter(book: Gradebook, choice: Choice, edition: Callable[[str], Edition], origin: str) -> list[str]:
    """Record all that needs no notebook to be run, and return what the instructor should look at.

    An attempt that must not replace an earlier grade is taken out of `choice.graded`.
    """
    chosen = {key: entry for key, (entry, _) in choice.failed.items()} | choice.graded
    for name in sorted({name for _, name in chosen} | ({choice.due} if choice.due else set())):
        if name == choice.due:
            book.record.unsure = [x for x in book.record.unsure if x != name]
        elif name not in book.record.due:
            book.record.unsure.append(name)
        book.record.due[name] = unmarked(edition(name).assignment, MISSING)
    for (student, name), entry in chosen.items():
        book.record.tests[name] = tests_of(edition(name).assignment)
        if entry.handed.owner and entry.handed.owner.moodle:
            book.students[student].moodle[name] = entry.handed.owner.moodle
        if book.students[student].is_group:
            book.students[student].moodle.pop(name, None)
            book.record.groups.setdefault(name, {}).setdefault(student, [])

    listing = {row[0]: row for row in choice.listing}
    warnings = [
        f"{x}: {fate}" for x, _, _, fate in choice.listing if fate.startswith((NOT_PLACED, SUPERSEDED))
    ]
    for key, entry in chosen.items():
        kept, path = book.results.get(key), entry.handed.file.path
        if kept is None or kept.digest is None:
            continue
        why = (
            choice.failed[key][1] if key in choice.failed else _why_not(kept, entry, edition(key[1]), origin)
        )
        if why:
            choice.graded.pop(key, None)
            choice.failed.pop(key, None)
            fate = f"{why}; the grade of {kept.file} stands"
            warnings.append(f"{path}: {fate}")
            if listing[path][2] == key[1]:
                listing[path] = (path, *key, fate)
    before = {row[0]: row for row in book.record.files.get(origin, [])}
    book.record.files[origin] = sorted((before | listing).values())
    book.save()  # before any result, which is found through its student

    for key, (entry, status) in choice.failed.items():
        book.keep(key, unmarked(edition(key[1]).assignment, status, entry.handed.file.path))
    if any(student.aliases for student in book.students.values()):
        strangers = [
            label for label, student in book.students.items() if not (student.aliases or student.is_group)
        ]
        warnings += [f"{label}: graded, but not matched to one student of the roster" for label in strangers]
    return warnings


def enter_worksheet(
    book: Gradebook, assignment: str, listed: Mapping[str, Listed], points: float | None
) -> dict[str, datetime]:
    """Record what Moodle's worksheet says, and return when each student or group handed in."""
    groups = {loose(label): label for label, student in book.students.items() if student.is_group}
    members: dict[str, list[str]] = {}
    times = {}
    for label, entry in listed.items():
        if group := groups.get(loose(entry.group)):
            members.setdefault(group, []).append(label)
        if entry.handed_in:
            times[group or label] = entry.handed_in
    book.record.groups.setdefault(assignment, {}).update(members)
    if points:
        book.record.moodle_points[assignment] = points
    return times


def enter_times(book: Gradebook, choice: Choice, stated: Mapping[str, float]) -> None:
    """Work keeps the earliest time that it was seen with, unless Moodle states one."""
    times = {key: x.handed.file.packed or x.handed.file.saved for key, x in choice.graded.items()}
    for key, entry in choice.graded.items():
        result, first = book.results[key], min(y for x, y in times.items() if x[1] == key[1])
        seen, kept = HandedIn(time=times[key], first=first), result.handed_in
        if key[0] in stated and entry.from_export:
            result.handed_in = HandedIn(time=stated[key[0]], first=None)
        elif kept is None or (kept.first is not None and seen.time < kept.time):
            result.handed_in = seen
        if result.handed_in != kept:
            book.keep(key, result)


def _why_not(kept: Result, entry: Entry, edition: Edition, origin: str) -> str | None:
    handed, attempt = entry.handed, entry.handed.file.attempt
    assert attempt is not None
    if (origin, handed.file.path) == (kept.origin, kept.file) and not entry.from_export:
        return None  # the same file, changed where it lies
    if kept.work and not attempt.own_cells(edition.notebook.cells):
        return "still blank"
    if 0 < handed.upload < kept.upload or (
        not handed.upload and fingerprint(attempt.cells) in kept.attempts[:-1]
    ):
        return "an earlier attempt"
    return None
