"""Everything that is made from the gradebook, and what the instructor should look at in it."""

from collections.abc import Iterator, Mapping
from typing import Any

from parl_lite.course.choosing import Key
from parl_lite.course.exports import write_exports
from parl_lite.course.feedback import feedback
from parl_lite.course.gradebook import Gradebook
from parl_lite.course.grades import Grade, all_grades, things_to_look_at
from parl_lite.course.marking import Result
from parl_lite.course.picture import missed
from parl_lite.course.rubric import read_marks, write_grades
from parl_lite.course.settings import Settings
from parl_lite.course.sheets import write_sheet
from parl_lite.course.similarity import SOLUTION, close_pairs
from parl_lite.support.files import write_atomically
from parl_lite.viz.style import save

SIMILAR = "similar.csv"


def report(
    book: Gradebook, settings: Settings, sources: Mapping[str, list[Any]], before: Mapping[Key, Result]
) -> tuple[dict[Key, Grade], list[str]]:
    """`sources` has each assignment's cells, and `before` the results from before this grading."""
    changes, notes = read_marks(book)
    book.change_marks(changes)
    grades = all_grades(book, settings)
    notes += [*_changed(book, grades, before), *things_to_look_at(book, settings, grades), *_groups(book)]
    write_grades(book, grades)
    listing = [[name, *row] for name, rows in book.record.files.items() for row in rows]
    write_sheet(book.folder / "files.csv", [["from", "file", "student", "assignment", "fate"], *listing])
    notes += write_exports(book, settings, grades)
    for key, grade in grades.items():
        path = book.place("feedback", key, ".html")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, feedback(key[0], grade))
    save(missed(grades.values()), book.folder / "problems.png")
    return grades, notes + _write_similar(book, sources)


def _changed(book: Gradebook, grades: Mapping[Key, Grade], before: Mapping[Key, Result]) -> Iterator[str]:
    for key, grade in grades.items():
        who, old = f"{key[0]}: {key[1]}", before.get(key, grade.result)
        shown = book.record.shown.get(key[0], {}).get(key[1], [0])[-1]
        if old.score != grade.result.score:
            yield f"{who} went from {old.score:g} to {grade.result.score:g} on its tests"
        if round(grade.score, 4) < shown and (shown, grade.score) != (old.score, grade.result.score):
            yield f"{who} fell from {shown:g} to {grade.score:g} ({grade.status})"
        if old.work != grade.result.work and grade.marks:
            yield f"{who} has other answers than when it was marked by hand; the marks are kept"


def _groups(book: Gradebook) -> Iterator[str]:
    for name, groups in book.record.groups.items():
        if unknown := [group for group, members in groups.items() if not members]:
            yield (
                f"{name}: {', '.join(unknown)} may be groups, whose ids are no participant's, so nothing of "
                "theirs is exported. Give Moodle's grading worksheet as --roster"
            )


def _write_similar(book: Gradebook, sources: Mapping[str, list[Any]]) -> list[str]:
    rows: list[list[object]] = [["assignment", "student", "close_to", "share"]]
    notes = []
    for name, cells in sources.items():
        results = {student: x for (student, assignment), x in book.results.items() if assignment == name}
        pairs = sorted(close_pairs(cells, results), key=lambda x: (x[1] != SOLUTION, -x[2]))
        rows += [[name, *pair] for pair in pairs]
        if ours := sum(second == SOLUTION for _, second, _ in pairs):
            notes.append(f"{SIMILAR}: in {name}, notebooks that are close to the solution: {ours}")
        if students := {x for pair in pairs if pair[1] != SOLUTION for x in pair[:2]}:
            notes.append(f"{SIMILAR}: in {name}, notebooks that are close to another: {len(students)}")
    write_sheet(book.folder / SIMILAR, rows, for_excel=True)
    return notes
