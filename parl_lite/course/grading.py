"""Grading a class, from its files to the sheets. Run again, it marks only what is new or has changed."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from statistics import mode

from parl_lite.course.attempts import Attempt
from parl_lite.course.choosing import Choice, Entry, Key, choose
from parl_lite.course.editions import Edition, make_edition
from parl_lite.course.entering import enter, enter_times, enter_worksheet
from parl_lite.course.gradebook import RECORD, Gradebook
from parl_lite.course.grades import LATE, Grade
from parl_lite.course.groups import tell_groups
from parl_lite.course.inbox import read_inbox
from parl_lite.course.marking import Allowed, Result, digest, fingerprint, mark, try_solution
from parl_lite.course.owners import find_owners
from parl_lite.course.report import report
from parl_lite.course.roster import Roster, read_roster
from parl_lite.course.rubric import read_marks
from parl_lite.course.sandbox import sandbox
from parl_lite.course.settings import Settings, read_settings
from parl_lite.course.sources import find_sources
from parl_lite.course.supervisor import Limits, Supervisor
from parl_lite.experiments.folder import claim
from parl_lite.experiments.workers import core_count
from parl_lite.support.errors import unknown
from parl_lite.support.terminal import progress_bar

MOST_JOBS = 4  # each may use the whole limit on memory
SCRATCH = ".scratch"


@dataclass(frozen=True)
class Graded:
    grades: dict[Key, Grade]  # the whole gradebook
    marked: int  # notebooks that were run this time
    warnings: list[str]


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
    edition = cache(lambda name: make_edition(sources[name]))
    stamp = next(iter(sources.values())).edition
    roster = read_roster(roster_file) if roster_file else Roster()
    handed = find_owners(read_inbox(submissions, skip=out), sources, zipped=submissions.is_file())
    _refuse_another_class([x.file.attempt for x in handed if x.file.attempt], stamp)
    private = [x for x in (submissions, source, out, roster_file) if x]
    if not unconfined:
        sandbox(private)  # refuse before a folder is made
    cells = {name: source.read().cells for name, source in sources.items()}

    def is_blank(name: str, attempt: Attempt) -> bool:
        return not attempt.own_cells(edition(name).notebook.cells)

    with claim(out, RECORD, resume=True):
        book = Gradebook(out, stamp)
        read_marks(book)  # a slip in a sheet is reported now, and not after the wait
        enrolled = dict(
            zip(book.people.enrol([x.student for x in roster.listed]), roster.listed, strict=True)
        )
        book.record.canvas_columns = roster.canvas_columns or book.record.canvas_columns
        handed = tell_groups(handed, roster, book.people)
        owners = {x.owner for x in handed if x.owner}
        holds = [x.file.attempt.assignment(cells) if x.file.attempt else None for x in handed]
        commonest = only or mode([name for name in holds if name in sources] or [""])
        from_moodle = any(x.moodle or x.is_group for x in owners)
        worksheet = {label: x for label, x in enrolled.items() if x.participant and from_moodle}
        for label, listed in worksheet.items():
            book.students[label].moodle[commonest] = listed.participant
        labels = book.people.labels(owners, commonest)
        entries = [
            Entry(x, labels[x.owner] if x.owner else None, name)
            for x, name in zip(handed, holds, strict=True)
        ]
        times = enter_worksheet(book, commonest, worksheet, roster.moodle_points) if worksheet else {}
        choice, origin = choose(entries, sources, only, is_blank), submissions.resolve().name
        warnings = enter(book, choice, edition, origin)

        before = {key: result for key, result in book.results.items() if result.digest}
        with (
            _scratch(out) as folder,
            Supervisor(limits, folder, [] if unconfined else sandbox(private)) as runner,
        ):
            marked = _mark_all(book, choice, edition, runner, origin)
        enter_times(book, choice, {label: settings.timestamp(x) for label, x in times.items()})
        grades, more = report(book, settings, cells, before)
        return Graded(grades, marked, warnings + more)


def _refuse_another_class(attempts: list[Attempt], stamp: str) -> None:
    stamps = [x.about["edition"] for x in attempts if "edition" in x.about]
    if stamp not in stamps and len(stamps) > len(attempts) / 2:
        raise ValueError(
            "these notebooks were released with another class seed: give the same --source as then"
        )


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


def _stands(kept: Result | None, edition: Edition, attempt: Attempt, supervisor: Supervisor) -> bool:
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


def _mark_all(
    book: Gradebook, choice: Choice, edition: Callable[[str], Edition], supervisor: Supervisor, origin: str
) -> int:
    jobs = {}
    for key, entry in choice.graded.items():
        attempt, ours = entry.handed.file.attempt, edition(key[1])
        assert attempt is not None
        if not _stands(book.results.get(key), ours, attempt, supervisor):
            has_code = attempt.code(ours.notebook.cells, ours.assignment.answers)
            allowed = _allowed(book, ours, supervisor) if has_code else {}
            jobs[key] = (ours.assignment, ours.notebook.cells, attempt, supervisor, allowed)

    with (
        ThreadPoolExecutor(min(core_count(), MOST_JOBS)) as pool,
        progress_bar("notebooks", len(jobs)) as progress,
    ):
        try:
            futures = {pool.submit(mark, *job): key for key, job in jobs.items()}
            for done, future in enumerate(as_completed(futures), 1):
                key, result = futures[future], future.result()
                handed, kept = choice.graded[key].handed, book.results.get(key, result)
                if kept.attempts[-1:] == result.attempts:
                    result.handed_in = kept.handed_in
                result.attempts = [x for x in kept.attempts if x not in result.attempts] + result.attempts
                result.origin, result.file, result.upload = origin, handed.file.path, handed.upload
                result.statuses += [LATE] * handed.late
                book.keep(key, result)
                progress(done)
        finally:
            supervisor.stop.set()
            pool.shutdown(cancel_futures=True)
    return len(jobs)
