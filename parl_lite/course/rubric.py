"""Marks entered by hand. They live in the gradebook: a sheet can add or change one, but cannot lose one."""

from collections.abc import Iterator, Mapping

from parl_lite.course.choosing import Key
from parl_lite.course.gradebook import Change, Gradebook, Place
from parl_lite.course.grades import ADJUSTMENT, DAYS_LATE, OVERRIDE, Grade
from parl_lite.course.marking import Result
from parl_lite.course.sheets import TOTALS, Row, number, read_sheet, write_sheet

RUBRIC, GRADES, HISTORY = "rubric.csv", "grades.csv", "history.csv"
COLUMNS = ["student", "assignment", "problem", "max_points", "points", "comment"]
CLEAR, INSIST = "clear", "!"
MOST_DAYS = 1000


def read_marks(book: Gradebook) -> tuple[list[Change], list[str]]:
    """What the two sheets change, and what they would have undone."""
    kept, earlier = book.cells, {(x.place, x.before) for x in book.record.history}
    typed, changes, notes = _typed(book, kept), {}, []
    for place, text in typed.items():
        if text == kept.get(place):
            continue
        if text.casefold() == CLEAR:
            changes[place] = ""
        elif (place, text) not in earlier:
            changes[place] = (
                text.removesuffix(INSIST) if place[3] == "points" or (place, text[:-1]) in earlier else text
            )
        else:
            notes.append(
                f"{RUBRIC}: {_said(place)} was once {text!r}, so this may be an old copy, and it stays "
                f"{kept[place]!r}. To go back, type {text + INSIST!r}"
            )
    changes |= _typed_scores(book, kept | changes)
    if lacking := [place for place, text in kept.items() if text and place not in typed | changes]:
        named = "; ".join(map(_said, lacking[:3])) + f"; and {len(lacking) - 3} more" * (len(lacking) > 3)
        notes.append(
            f"{RUBRIC}: it lacked {named}. They are kept, and are back in it. To remove one, type {CLEAR!r}"
        )
    made = [
        Change(place=x, before=kept.get(x, ""), after=y) for x, y in changes.items() if y != kept.get(x, "")
    ]
    return made, notes


def write_grades(book: Gradebook, grades: Mapping[Key, Grade]) -> None:
    """The gradebook is saved first, so that whenever this is killed, no mark is lost or invented."""
    for (student, name), grade in grades.items():
        book.record.shown.setdefault(student, {}).setdefault(name, []).append(round(grade.score, 4))
    book.save()
    write_sheet(book.folder / RUBRIC, _rubric(book, grades), for_excel=True)
    rows = [[*key, x.score, x.result.max_score, x.status] for key, x in grades.items()]
    write_sheet(book.folder / GRADES, [["student", "assignment", "score", "max_score", "status"], *rows])
    history = [
        [x.time, *x.place, *(_cell(x.place[3], y) for y in (x.before, x.after))] for x in book.record.history
    ]
    write_sheet(book.folder / HISTORY, [["time", *COLUMNS[:3], "column", "before", "after"], *history], True)
    for student, name in grades:
        shown, once = book.record.shown[student], book.record.once_shown.setdefault(student, {})
        shown[name], once[name] = shown[name][-1:], sorted({*once.get(name, []), *shown[name]})
    book.save()


def _rubric(book: Gradebook, grades: Mapping[Key, Grade]) -> Iterator[list[object]]:
    columns = list(dict.fromkeys([*COLUMNS, *(place[3] for place, text in book.cells.items() if text)]))
    yield [*columns]
    for key, grade in grades.items():
        marks, most = book.marks(key), grade.result.written | {OVERRIDE: grade.result.max_score}
        problems = [
            *(grade.result.written if grade.has_work and not grade.group else []),
            OVERRIDE,
            ADJUSTMENT,
        ]
        is_late = grade.days_late != 0 and grade.deadline.late.share(1) > 0
        for problem in dict.fromkeys([*problems, *[DAYS_LATE] * is_late, *marks]):
            typed = (_cell(x, marks.get(problem, {}).get(x, "")) for x in columns[4:])
            yield [*key, problem, most.get(problem), *typed]


def _cell(column: str, text: str) -> object:
    return number(text) if column == "points" else text


def _said(place: Place) -> str:
    return f"the {place[3]} of {place[0]} for {place[2]} in {place[1]}"


def _typed(book: Gradebook, kept: Mapping[Place, str]) -> dict[Place, str]:
    typed: dict[Place, str] = {}
    for where, key, result, row in _rows(book, RUBRIC, ["problem", "points"]):
        ranges = _ranges(result)
        problem = next((x for x in ranges if x.casefold() == row["problem"].casefold()), row["problem"])
        for column, text in row.items():
            place = (*key, problem, column)
            if column in COLUMNS[:4] or not text:
                continue
            if problem not in ranges and place not in kept:
                choices = ", ".join(ranges)
                raise ValueError(f"{where}: {key[1]} has no problem {problem!r}; choose from: {choices}")
            if column == "points" and text.casefold() != CLEAR and problem in ranges:
                points = _points(where, text.removesuffix(INSIST), *ranges[problem])
                if problem == DAYS_LATE and not float(points).is_integer():
                    raise ValueError(f"{where}: {text!r} is not a whole number of days")
                text = points + INSIST * text.endswith(INSIST)
            if typed.setdefault(place, text) != text:
                raise ValueError(f"{where}: {key[0]} has two different rows for {problem}; delete one")
    return typed


def _typed_scores(book: Gradebook, marks: Mapping[Place, str]) -> dict[Place, str]:
    """A score typed into the sheet of grades is an override."""
    typed = {}
    for where, key, result, row in _rows(book, GRADES, ["score"]):
        shown, place = book.record.shown.get(key[0], {}).get(key[1], []), (*key, OVERRIDE, "points")
        if row["score"] and number(row["score"]) not in shown:
            score = typed[place] = _points(where, row["score"], 0, result.max_score)
            if float(score) in book.record.once_shown.get(key[0], {}).get(key[1], []):
                raise ValueError(
                    f"{where}: {score} is an earlier score of {key[0]}, so this may be an old copy of the "
                    f"sheet. Clear that cell; if you do mean it, put it in the {OVERRIDE} row of {RUBRIC}"
                )
            if number(marks.get(place, "")) not in (None, float(score), *shown):
                raise ValueError(f"{where}: {RUBRIC} gives {key[0]} another score by hand; make them agree")
    return typed


def _ranges(result: Result) -> dict[str, tuple[float, float]]:
    most = result.max_score
    others = {OVERRIDE: (0, most), ADJUSTMENT: (-most, most), DAYS_LATE: (0, MOST_DAYS)}
    return others | {problem: (0, points) for problem, points in result.written.items()}


def _rows(book: Gradebook, name: str, columns: list[str]) -> Iterator[tuple[str, Key, Result, Row]]:
    path = book.folder / name
    if not path.exists() or not path.stat().st_size:
        return
    needed, results = ["student", "assignment", *columns], book.rows()
    sheet = read_sheet(path, lambda names: {*needed} <= {*names}, f"the columns {', '.join(needed)}")
    for line, row in sheet.rows:
        key = book.people.spelt(row["student"]) or "", row["assignment"]
        key = next((x for x in (key, (key[0], key[1].casefold())) if x in results), key)
        labels = [row[x] for x in needed[:-1]]
        is_total = not key[0] and (not any(labels) or any(map(TOTALS.fullmatch, labels)))
        if key in results:
            yield f"{path}, line {line}", key, results[key], row
        elif (row[columns[-1]] or row.get("comment")) and not is_total:
            raise ValueError(
                f"{path}, line {line}: {row['student']!r} has no grade for {row['assignment']!r}"
            )


def _points(where: str, text: str, least: float, most: float) -> str:
    points = number(text)
    if points is None or not least <= points <= most:
        raise ValueError(f"{where}: {text!r} is not a number of points from {least:g} to {most:g}")
    return f"{round(points, 4):g}"
