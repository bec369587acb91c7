"""Grades and feedback as Canvas and Moodle import them.

Both gradebooks take a blank cell as an order to erase, so a grade that is not final is left out with its row.
"""

import html
import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

import nbformat

from parl_lite.course.choosing import Key
from parl_lite.course.feedback import feedback
from parl_lite.course.gradebook import Column, Gradebook
from parl_lite.course.grades import Grade
from parl_lite.course.owners import CANVAS, NAMELESS
from parl_lite.course.roster import CANVAS_COLUMN
from parl_lite.course.settings import SETTINGS, Settings
from parl_lite.course.sheets import write_sheet
from parl_lite.course.students import Student, loose
from parl_lite.support.files import write_atomically

# What may stand before an assignment's name in the title of its column.
NUMBERING = r"(?:parl(?:lite)?|assignment|homework|hw|lab|problemset|pset|ps|week|exercise|a|\d+)*"
WORKSHEET = [
    "Identifier",
    "Full name",
    "Grade",
    "Maximum Grade",
    "Last modified (grade)",
    "Feedback comments",
]

Final = dict[str, Grade]  # of one assignment, by student


def write_exports(book: Gradebook, settings: Settings, grades: Mapping[Key, Grade]) -> list[str]:
    """Returns what the instructor should look at."""
    # Those that were run with the latest tests come last, and have the last word.
    ordered = sorted(grades.items(), key=lambda x: (x[0][1], bool(x[1].result.digest and not x[1].stale)))
    most = {name: grade.result.max_score for (_, name), grade in ordered}
    people = {x: y for x, y in sorted(book.students.items(), key=lambda x: x[0].casefold()) if not y.is_group}
    final = {
        name: {x: grades[x, name] for x in people if (x, name) in grades and grades[x, name].is_final}
        for name in most
    }
    columns, notes = {}, []
    for name, points in most.items():
        column = _canvas_column(book, settings, name)
        columns[name] = column or Column(name, points)
        if book.record.canvas_columns and not column:
            notes.append(
                f"{name}: Canvas will make a new column for it. To use one that exists, name it in {SETTINGS}"
            )
        _write_canvas(book.folder / f"canvas-{name}.csv", people, {name: columns[name]}, final)
        _write_zip(book.folder / f"canvas-feedback-{name}.zip", dict(_for_canvas(people, final[name])))
        notes += _write_for_moodle(book, name, final[name], book.record.moodle_points.get(name, points))

    together = [name for name in most if len(final[name]) == len(people)] or list(most)
    _write_canvas(book.folder / "canvas.csv", people, {name: columns[name] for name in together}, final)
    _write_moodle(book.folder / "moodle.csv", people, together, final)
    for name in most:
        _write_moodle(book.folder / f"moodle-{name}.csv", people, [name], final)
        if 0 < len(final[name]) < len(people) and len(most) > 1:
            notes.append(f"{name}: only some grades are final. Import canvas-{name}.csv or moodle-{name}.csv")
    return notes


def _canvas_column(book: Gradebook, settings: Settings, name: str) -> Column | None:
    """Canvas finds a column by the id in its heading. Its export of the gradebook has those."""
    known, stated = book.record.canvas_columns, settings.terms(name).canvas
    titles = {x: loose(x.rpartition(" (")[0]) for x in known}
    wanted = re.escape(loose(stated)) if stated else NUMBERING + re.escape(loose(name))
    found = [x for x in known if x == stated] or [x for x in known if re.fullmatch(wanted, titles[x])]
    if len(found) == 1:
        return Column(found[0], known[found[0]])
    return Column(stated, None) if stated and (CANVAS_COLUMN.fullmatch(stated) or not known) else None


def _write_canvas(
    path: Path, people: Mapping[str, Student], columns: Mapping[str, Column], final: Mapping[str, Final]
) -> None:
    """The row of points sets the column's own. Where those are not known, a percentage is still right."""

    def cell(grade: Grade, column: Column) -> object:
        return f"{_out_of(100, grade):g}%" if column.points is None else _out_of(column.points, grade)

    rows: list[list[object]] = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *(x.heading for x in columns.values())],
        ["Points Possible", "", "", "", "", *(x.points for x in columns.values())],
    ]
    for label, x in people.items():
        if all(label in final[name] for name in columns):
            scores = (cell(final[name][label], column) for name, column in columns.items())
            rows.append([x.name, x.canvas, x.id, x.login, "", *scores])
    write_sheet(path, rows)


def _write_moodle(
    path: Path, people: Mapping[str, Student], names: list[str], final: Mapping[str, Final]
) -> None:
    rows: list[list[object]] = [["ID number", "Email address", "Full name", *names]]
    for label, x in people.items():
        if all(label in final[name] for name in names):
            grades = (final[name][label] for name in names)
            rows.append([x.id, x.email, x.name, *(min(y.score, y.result.max_score) for y in grades)])
    write_sheet(path, rows)


def _write_for_moodle(book: Gradebook, name: str, final: Final, points: float) -> list[str]:
    """The worksheet and the feedback take an id that belongs to the assignment, as its export has."""
    now = datetime.now(UTC).isoformat(
        timespec="seconds"
    )  # Moodle skips a row that is older than its own grade
    rows: list[list[object]] = [[*WORKSHEET]]
    pages, notes = {}, []
    for label, grade in final.items():
        student, score = book.students[label], _out_of(points, grade)
        if participant := student.moodle.get(name):
            rows.append(
                [
                    f"Participant {participant}",
                    student.name,
                    min(score, points),
                    points,
                    now,
                    _comments(grade),
                ]
            )
            folder = f"{student.folder.replace('_', '-')}_{participant}_assignsubmission_file_"
            pages[f"{folder}/feedback-{name}.html"] = feedback(student.name, grade)
            if score > points:
                notes.append(f"{label}: Moodle takes no more than {points:g} for {name}, so it gets that")
    worksheet = book.folder / f"moodle-worksheet-{name}.csv"
    if any(name in x.moodle for x in book.students.values()):
        write_sheet(worksheet, rows)
    else:
        worksheet.unlink(missing_ok=True)
    _write_zip(book.folder / f"moodle-feedback-{name}.zip", pages)
    return notes


def _out_of(points: float, grade: Grade) -> float:
    most = grade.result.max_score
    return round(grade.score * points / most, 2) if points and most else grade.score


def _comments(grade: Grade) -> str:
    """Moodle shows these as HTML."""
    lines = [f"Score: {grade.score:g} of {grade.result.max_score:g} ({grade.status})."]
    lines += [f"{problem}: {grade.comment(problem)}" for problem in grade.marks if grade.comment(problem)]
    return "<br>".join(html.escape(x, quote=False) for line in lines for x in line.splitlines())


def _for_canvas(people: Mapping[str, Student], final: Final) -> Iterator[tuple[str, bytes]]:
    """Canvas needs the two ids in a file's name, and shows it under the name that it was handed in with."""
    for label, grade in final.items():
        parts = grade.result.file.split("/") if people[label].canvas else []
        name = next((x for x in parts if CANVAS.fullmatch(x) or NAMELESS.fullmatch(x)), "")
        page = feedback(people[label].name, grade)
        if name.casefold().endswith(".zip"):
            yield name, _zipped({"feedback.html": page})
        elif ".ipynb" in name.casefold():
            shown = nbformat.v4.new_output("display_data", {"text/html": page.decode()})
            cell = nbformat.v4.new_code_cell("# Your feedback", outputs=[shown], id="feedback")
            yield name, nbformat.writes(nbformat.v4.new_notebook(cells=[cell])).encode()


def _write_zip(path: Path, files: Mapping[str, bytes]) -> None:
    if files:
        write_atomically(path, _zipped(files))
    else:
        path.unlink(missing_ok=True)


def _zipped(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()
