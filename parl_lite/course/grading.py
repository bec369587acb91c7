"""Grading a class: find whose each file is, select those that count, mark them, and write the reports.

Run again, it marks only what is new or has changed, and no new file undoes an earlier grade by accident.
"""

import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from statistics import mode

from loky import cpu_count

from parl_lite.course.editions import Edition, Source, find_sources
from parl_lite.course.examiner import Allowed
from parl_lite.course.gradebook import LATE, MISSING, RECORD, WRONG, Grade, Gradebook, Key, read_marks
from parl_lite.course.marking import (
    Attempt,
    Result,
    digest,
    fingerprint,
    mark,
    tests_of,
    try_solution,
    unmarked,
)
from parl_lite.course.reports import write_reports
from parl_lite.course.roster import Roster, identify_groups, normalise, read_roster
from parl_lite.course.settings import HandedIn, Settings, read_settings
from parl_lite.course.submissions import IGNORED, NO_NOTEBOOK, File, find_owners, read_files
from parl_lite.course.supervisor import Limits, Supervisor, sandbox
from parl_lite.experiments.folder import claim
from parl_lite.support.errors import unknown
from parl_lite.support.terminal import progress_bar

MOST_JOBS = 4  # each may use the whole limit on memory
SCRATCH = ".scratch"
NOT_PLACED, SUPERSEDED = "not placed", "another attempt counts"


@dataclass(frozen=True)
class Graded:
    grades: dict[Key, Grade]  # the whole gradebook
    marked: int  # notebooks that were run this time
    warnings: list[str]


@dataclass
class Selection:
    """Which file counts for each student and assignment, and what became of every other."""

    due: str | None = None  # the assignment that all these files are for, if that is certain
    graded: dict[Key, File] = field(default_factory=dict)
    failed: dict[Key, tuple[File, str]] = field(default_factory=dict)  # with its status
    listing: list[tuple[str, str, str, str]] = field(default_factory=list)  # file, student, assignment, fate


def grade(
    submissions: Path,
    source: Path | None,
    out: Path,
    limits: Limits,
    only: str | None = None,
    roster_file: Path | None = None,
    unconfined: bool = False,
) -> Graded:
    sources, settings = find_sources(source), read_settings(source) if source else Settings()
    if only is not None and only not in sources:
        raise unknown("assignment", only, sources)
    stamp, origin = next(iter(sources.values())).stamp, submissions.resolve().name
    roster = read_roster(roster_file) if roster_file else Roster()
    files = find_owners(read_files(submissions, skip=out), sources, zipped=submissions.is_file())
    _refuse_another_class([x.attempt for x in files if x.attempt], stamp)
    private = [x for x in (submissions, source, out, roster_file) if x]
    if not unconfined:
        sandbox(private)  # refuse before a folder is made
    cells = {name: source.cells for name, source in sources.items()}
    files = [replace(x, holds=x.attempt.assignment(cells)) if x.attempt else x for x in files]
    commonest = only or mode([x.holds for x in files if x.holds in sources] or [""])

    with claim(out, RECORD, resume=True):
        book = Gradebook(out, stamp)
        read_marks(book)  # a slip in a sheet is reported now, and not after the wait
        files, times = _find_students(book, files, roster, commonest)
        selection = _select(files, sources, only)
        warnings = _record(book, selection, sources, origin)
        before = {key: result for key, result in book.results.items() if result.digest}
        confine = [] if unconfined else sandbox(private)  # again, since `out` is now there to hide
        with _scratch(out) as folder, Supervisor(limits, folder, confine) as supervisor:
            marked = _mark_all(book, selection, sources, supervisor, origin)
        _record_times(book, selection, {label: settings.timestamp(x) for label, x in times.items()})
        grades, more = write_reports(book, settings, sources, before)
        return Graded(grades, marked, warnings + more)


def _refuse_another_class(attempts: list[Attempt], stamp: str) -> None:
    stamps = [x.about["edition"] for x in attempts if "edition" in x.about]
    if stamp not in stamps and len(stamps) > len(attempts) / 2:
        raise ValueError(
            "these notebooks were released with another class seed: give the same --source as then"
        )


def _find_students(
    book: Gradebook, files: list[File], roster: Roster, assignment: str
) -> tuple[list[File], dict[str, datetime]]:
    """The files with their students, and when each student or group handed in, by Moodle's worksheet."""
    enrolled = dict(zip(book.people.enrol([x.student for x in roster.rows]), roster.rows, strict=True))
    book.record.canvas_columns = roster.canvas_columns or book.record.canvas_columns
    files = identify_groups(files, roster, book.people)
    owners = {x.owner for x in files if x.owner}
    from_moodle = any(x.moodle or x.is_group for x in owners)
    worksheet = {label: row for label, row in enrolled.items() if row.participant and from_moodle}
    for label, row in worksheet.items():
        book.students[label].moodle[assignment] = row.participant
    labels = book.people.labels(owners, assignment)

    groups = {normalise(label): label for label, student in book.students.items() if student.is_group}
    members: dict[str, list[str]] = {}
    times = {}
    for label, row in worksheet.items():
        if group := groups.get(normalise(row.group)):
            members.setdefault(group, []).append(label)
        if row.handed_in:
            times[group or label] = row.handed_in
    if worksheet:
        book.record.groups.setdefault(assignment, {}).update(members)
        if roster.moodle_points:
            book.record.moodle_points[assignment] = roster.moodle_points
    return [replace(x, student=labels[x.owner]) if x.owner else x for x in files], times


def _select(files: list[File], sources: Mapping[str, Source], only: str | None) -> Selection:
    usual = [only] if only else _usual_assignments(files, sources)
    sole = usual[0] if len(usual) == 1 else None
    exported = {(x.student, x.holds) for x in files if x.from_export and x.holds in usual}
    if not sole and exported and len(exported) == len(dict(exported)):
        raise ValueError(f"this export holds {' and '.join(usual)}; say which is due, with --assignment")
    selection = Selection()
    candidates: dict[Key, list[File]] = defaultdict(list)
    for file in files:
        if sole and (only or file.from_export):  # an export is of one assignment
            meant: str | None = sole
        else:
            meant = file.holds if file.holds in sources else file.named or sole
        if file.student is None or meant is None:
            why = "no student's name in its path" if file.student is None else "no assignment is recognised"
            fate = IGNORED if file.fault == IGNORED else f"{NOT_PLACED}: {file.fault or why}"
            selection.listing.append((file.path, file.student or "", "", fate))
        else:
            candidates[file.student, meant].append(file)

    selection.due = only or (sole if len({name for _, name in candidates}) == 1 else None)
    for key, group in candidates.items():
        _select_attempt(selection, key, group, sources[key[1]])
    for (student, _), file in selection.graded.items():  # the name or the class says that another was meant
        meant = (file.named if file.named != file.holds else None) or sole
        if meant and (student, meant) not in selection.graded:
            selection.failed.setdefault((student, meant), (file, WRONG))
    selection.listing.sort()
    return selection


def _usual_assignments(files: list[File], known: Collection[str]) -> list[str]:
    """Those that at least half of the students with a notebook handed in, or else the commonest.

    They place a file that names no assignment, and tell a wrong one. They do not say what is due.
    """
    pairs = {(x.student, x.holds) for x in files if x.student and x.holds in known}
    pairs = pairs or {(x.student, x.named) for x in files if x.student and x.named}
    counts = Counter(str(assignment) for _, assignment in pairs)
    enough = min(len({student for student, _ in pairs}) / 2, max(counts.values(), default=0))
    return sorted(name for name, count in counts.items() if count >= enough)


def _select_attempt(selection: Selection, key: Key, files: list[File], source: Source) -> None:
    """The latest counts, unless it cannot be read or is still blank."""

    def fault(file: File) -> str | None:
        return file.fault or (None if file.holds == key[1] else WRONG)

    def rank(file: File) -> tuple[object, ...]:
        has_work = file.attempt and not fault(file) and file.attempt.own_cells(source.edition.notebook.cells)
        return bool(has_work), not fault(file), fault(file) != NO_NOTEBOOK, file.rank

    best = max(files, key=rank)
    if status := fault(best):
        selection.failed[key] = best, status
    else:
        selection.graded[key] = best
    for file in files:
        fate = fault(file) or ("graded" if file is best else f"{SUPERSEDED}: {best.path}")
        selection.listing.append((file.path, *key, fate))


def _record(book: Gradebook, selection: Selection, sources: Mapping[str, Source], origin: str) -> list[str]:
    """Record all that needs no notebook to be run, and return what the instructor should look at.

    An attempt that must not replace an earlier grade is taken out of the selection.
    """
    chosen = {key: file for key, (file, _) in selection.failed.items()} | selection.graded
    for name in sorted({name for _, name in chosen} | ({selection.due} if selection.due else set())):
        if name == selection.due:
            book.record.unsure = [x for x in book.record.unsure if x != name]
        elif name not in book.record.due:
            book.record.unsure.append(name)
        book.record.due[name] = unmarked(sources[name].edition.assignment, MISSING)
    for (student, name), file in chosen.items():
        book.record.tests[name] = tests_of(sources[name].edition.assignment)
        if file.owner and file.owner.moodle:
            book.students[student].moodle[name] = file.owner.moodle
        if book.students[student].is_group:
            book.students[student].moodle.pop(name, None)
            book.record.groups.setdefault(name, {}).setdefault(student, [])

    listing = {row[0]: row for row in selection.listing}
    warnings = [f"{x[0]}: {x[3]}" for x in selection.listing if x[3].startswith((NOT_PLACED, SUPERSEDED))]
    for key, file in chosen.items():
        kept, failed = book.results.get(key), selection.failed.get(key)
        if kept is None or kept.digest is None:
            continue
        if why := failed[1] if failed else _reason_to_keep(kept, file, sources[key[1]].edition, origin):
            selection.graded.pop(key, None)
            selection.failed.pop(key, None)
            fate = f"{why}; the grade of {kept.file} stands"
            warnings.append(f"{file.path}: {fate}")
            if listing[file.path][2] == key[1]:
                listing[file.path] = (file.path, *key, fate)
    before = {row[0]: row for row in book.record.files.get(origin, [])}
    book.record.files[origin] = sorted((before | listing).values())
    book.save()  # before any result, which is found through its student

    for key, (file, status) in selection.failed.items():
        book.save_result(key, unmarked(sources[key[1]].edition.assignment, status, file.path))
    if any(student.aliases for student in book.students.values()):
        strangers = [label for label, x in book.students.items() if not (x.aliases or x.is_group)]
        warnings += [f"{label}: graded, but not matched to one student of the roster" for label in strangers]
    return warnings


def _reason_to_keep(kept: Result, file: File, edition: Edition, origin: str) -> str | None:
    assert file.attempt is not None
    if (origin, file.path) == (kept.origin, kept.file) and not file.from_export:
        return None  # the same file, changed where it lies
    if kept.work and not file.attempt.own_cells(edition.notebook.cells):
        return "still blank"
    seen = not file.upload and fingerprint(file.attempt.cells) in kept.attempts[:-1]
    return "an earlier attempt" if seen or 0 < file.upload < kept.upload else None


@contextmanager
def _scratch(out: Path) -> Iterator[Path]:
    """Inside the folder of grades, so that the next run finds what a killed one left."""
    folder = out / SCRATCH
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _mark_all(
    book: Gradebook, selection: Selection, sources: Mapping[str, Source], supervisor: Supervisor, origin: str
) -> int:
    jobs = {}
    for key, file in selection.graded.items():
        attempt, edition = file.attempt, sources[key[1]].edition
        assert attempt is not None
        if not _is_current(book.results.get(key), edition, attempt, supervisor):
            has_code = attempt.code(edition.notebook.cells, edition.assignment.answers)
            allowed = _allowed(book, edition, supervisor) if has_code else {}
            jobs[key] = (edition.assignment, edition.notebook.cells, attempt, supervisor, allowed)

    with (
        ThreadPoolExecutor(min(cpu_count(), MOST_JOBS)) as pool,
        progress_bar("notebooks", len(jobs)) as progress,
    ):
        try:
            futures = {pool.submit(mark, *job): key for key, job in jobs.items()}
            for done, future in enumerate(as_completed(futures), 1):
                key, result = futures[future], future.result()
                file, kept = selection.graded[key], book.results.get(key, result)
                if kept.attempts[-1:] == result.attempts:
                    result.handed_in = kept.handed_in
                result.attempts = [x for x in kept.attempts if x not in result.attempts] + result.attempts
                result.origin, result.file, result.upload = origin, file.path, file.upload
                result.statuses += [LATE] * file.late
                book.save_result(key, result)
                progress(done)
        finally:
            supervisor.stop.set()
            pool.shutdown(cancel_futures=True)
    return len(jobs)


def _is_current(kept: Result | None, edition: Edition, attempt: Attempt, supervisor: Supervisor) -> bool:
    return (
        kept is not None
        and kept.digest == digest(edition.assignment, attempt)
        and kept.limits in (None, asdict(supervisor.limits))
        and kept.confined in (True, bool(supervisor.confine))
    )


def _allowed(book: Gradebook, edition: Edition, supervisor: Supervisor) -> Allowed:
    version = fingerprint([edition.assignment.model_dump(), edition.solution])
    if version not in book.record.solutions:
        book.record.solutions[version] = try_solution(edition, supervisor)
        book.save()
    return book.record.solutions[version]


def _record_times(book: Gradebook, selection: Selection, stated: Mapping[str, float]) -> None:
    """Work keeps the earliest time that it was seen with, unless Moodle states one."""
    times = {key: x.packed or x.saved for key, x in selection.graded.items()}
    for key, file in selection.graded.items():
        result, first = book.results[key], min(y for x, y in times.items() if x[1] == key[1])
        seen, kept = HandedIn(time=times[key], first=first), result.handed_in
        if key[0] in stated and file.from_export:
            result.handed_in = HandedIn(time=stated[key[0]], first=None)
        elif kept is None or (kept.first is not None and seen.time < kept.time):
            result.handed_in = seen
        if result.handed_in != kept:
            book.save_result(key, result)
