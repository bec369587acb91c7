"""What is due, when, and what being late costs."""

import os
from datetime import datetime

import pytest

from parl_lite.course.settings import read_settings

pytestmark = pytest.mark.usefixtures("bookkeeping")

TERMS = """
timezone = "Asia/Tokyo"
[late]
percent_per_day = 10
most_percent = 35
[assignments.two-sums]
due = 2020-03-02
extensions = { extended = 2, "S-9" = 2020-03-03T12:00:00, nobody = 1 }
"""


def dated(course, times, name="class"):
    folder = course.hand_in({f"{x}/x.ipynb": course.notebook() for x in times}, name)
    for student, time in times.items():
        os.utime(
            folder / student / "x.ipynb", (datetime.fromisoformat(f"2020-03-{time}+09:00").timestamp(),) * 2
        )
    return folder


@pytest.mark.slow
def test_the_penalty_is_for_each_day_begun_after_the_students_own_deadline(course):
    course.settings(TERMS)
    times = {
        "just": ("02 23:59:50", (10, "graded")),
        "minute": ("03 00:00:10", (9, "late by 1 day")),
        "two": ("04 08:00", (8, "late by 2 days")),
        "capped": ("20 08:00", (6.5, "late by 18 days")),
        "extended": ("04 23:00", (10, "graded")),
        "s9": ("03 13:00", (9, "late by 1 day")),
    }
    printed = course.grade(dated(course, {x: y[0] for x, y in times.items()})).stdout
    assert course.grades() == {x: y[1] for x, y in times.items()}
    assert "extension of nobody" in printed and "Late penalty: 2 taken off." in course.feedback("two")

    course.settings(TERMS.replace("nobody", "two"))
    copied = dated(course, dict.fromkeys(times, "25 09:00"), "copied")
    assert "Ran 0 notebooks" in course.grade(copied).stdout
    assert course.grades() == {x: y[1] for x, y in times.items()} | {"two": (9, "late by 1 day")}


@pytest.mark.slow
def test_the_time_of_a_copy_costs_nobody_a_point(course):
    course.settings(TERMS)
    submissions = dated(course, {"a": "09 10:00", "b": "09 10:01"})
    assert "'days late' rows" in course.grade(submissions).stdout
    assert course.grades() == dict.fromkeys("ab", (10, "awaiting days late"))
    assert len(course.sheet("canvas.csv")) == 1
    course.edit("rubric.csv", "a,two-sums,days late,,", "a,two-sums,days late,,0")
    course.edit("rubric.csv", "b,two-sums,days late,,", "b,two-sums,days late,,3")
    course.grade(submissions)
    assert course.grades() == {"a": (10, "graded"), "b": (7, "late by 3 days")}


@pytest.mark.slow
def test_a_student_cannot_backdate_a_file_in_their_own_zip(course):
    course.settings(TERMS)
    submissions = dated(course, {"a": "01 10:00"})
    course.hand_in({"b/work.zip": course.zipped({"x.ipynb": course.notebook()})})
    course.grade(submissions)
    assert course.grades()["b"][0] == 6.5


@pytest.mark.slow
def test_canvas_says_who_is_late_but_not_by_how_much(course):
    files = {f"{x}_x.ipynb": course.notebook() for x in ("a_1_5", "b_LATE_2_6", "extended_LATE_3_7")}
    submissions = course.hand_in(files, "class.zip")
    for penalty, late in {
        "percent": (8, "late"),
        "percent_per_day": (10, "late; awaiting days late"),
    }.items():
        course.settings(TERMS.replace("percent_per_day = 10", f"{penalty} = 20"))
        course.grade(submissions)
        assert course.grades() == {"a": (10, "graded"), "b": late, "extended": (10, "graded")}


@pytest.mark.slow
def test_those_who_did_not_hand_in_are_listed_however_few_did(course):
    files = {f"s{x}/x.ipynb": course.notebook() for x in range(5)}
    submissions = course.hand_in(files | {"s0/essay.ipynb": course.notebook("essay", solved=False)})
    assert "essay: 4 of the class did not hand it in" in course.grade(submissions).stdout
    missing = {f"s{x}": (0, "missing") for x in range(1, 5)}
    assert course.grades("essay") == {"s0": (0, "blank")} | missing
    for due, status, exported in [(None, "missing", 1), ("2999", "not yet due", 1), ("2020", "missing", 5)]:
        course.settings(f"[assignments.essay]\ndue = {due}-01-01" if due else "")
        course.grade(submissions)
        assert (course.grades("essay")["s1"][1], len(course.sheet("moodle-essay.csv"))) == (status, exported)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[late]\npercent_a_day = 1", "late.percent_a_day: there is no such setting"),
        ("[late]\npercent = 150", "late.percent: Input should be less than or equal to 100"),
        ("[assignments.esay]\ndue = 2027-01-01", "did you mean 'essay'"),
        ("[assignments.essay]\ndue = '01/02/2027'", "assignments.essay.due: write a day and a time as in"),
        ("[assignments.essay]\nextensions = {a = 1}", "essay has extensions, and so needs"),
        ("timezone = 'Paris'", "timezone: invalid timezone: Paris"),
    ],
)
def test_a_slip_in_the_settings_is_named(course, text, message):
    course.settings(text)
    assert message in course.grade(course.folder, code=2).stderr


def test_the_examples_in_a_new_courses_settings_work(cli, tmp_path):
    cli("course", "init", "--out", tmp_path)
    top, examples = (tmp_path / "course.toml").read_text().split('its "#".')
    (tmp_path / "course.toml").write_text(top + examples.replace("\n# ", "\n"))
    assert read_settings(tmp_path).terms("rewards").extensions == {
        "s1042": datetime(2027, 2, 4, 23, 59),
        "s1077": 2,
    }
