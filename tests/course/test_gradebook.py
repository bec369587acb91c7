"""Marks entered by hand, and the sheets that might lose them."""

import shutil
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bookkeeping")]


@pytest.fixture
def grade(course):
    """Two essays, graded once. It returns what grading again prints."""
    submissions = course.hand_in({f"{x}/essay.ipynb": course.notebook("essay", why="Mine.") for x in "ab"})
    course.grade(submissions)
    return lambda **options: course.grade(submissions, **options).stdout


def test_an_older_shorter_or_deleted_rubric_loses_nothing(course, grade):
    rubric = course.out / "rubric.csv"
    unmarked = rubric.read_bytes()
    course.edit("rubric.csv", "a,essay,why,3,,", "a,essay,why,3,1,Thin.")
    grade()
    first = rubric.read_bytes()
    course.edit("rubric.csv", "1,Thin.", "3,Good!")
    assert "Look at" not in grade()
    marked = rubric.read_bytes()
    for content in (unmarked, first, unmarked.splitlines()[0], b"", None):
        rubric.unlink() if content is None else rubric.write_bytes(content)
        assert "the points of a for why in essay" in grade()
        assert course.grades("essay")["a"] == (8, "graded")
        assert rubric.read_bytes() == marked and "Good!" in course.feedback("a", "essay")
    history = [(x["column"], x["before"], x["after"]) for x in course.sheet("history.csv")]
    assert history == [
        ("points", "", "1"),
        ("comment", "", "Thin."),
        ("points", "1", "3"),
        ("comment", "Thin.", "Good!"),
    ]


def test_a_mark_goes_back_or_away_only_when_that_is_asked_for(course, grade):
    for old, new, score in [("", "1", 6), ("1", "2", 7), ("2", "1", 7), ("2", "1!", 6), ("1", "Clear", 5)]:
        course.edit("rubric.csv", f"a,essay,why,3,{old},", f"a,essay,why,3,{new},")
        printed = grade()
        assert course.grades("essay")["a"][0] == score
    assert "a: essay fell from 6 to 5 (awaiting rubric)" in printed


def test_two_markers_copies_add_up(course, grade):
    unmarked = (course.out / "rubric.csv").read_bytes()
    for student in "ab":
        (course.out / "rubric.csv").write_bytes(unmarked)
        course.edit("rubric.csv", f"{student},essay,why,3,,", f"{student},essay,why,3,2,")
        grade()
    assert course.grades("essay") == dict.fromkeys("ab", (7, "graded"))


@pytest.mark.parametrize("totals", ["Total,,,6,2.5,", ",,,6,2.5,", ",,Sum:,,2.5,"])
def test_a_spreadsheets_exponent_is_read_and_its_totals_are_passed_over(course, grade, totals):
    course.edit("rubric.csv", "a,essay,why,3,,", "a,essay,why,3,2.5E+00,")
    course.edit("rubric.csv", "b,essay,adjustment,,,", totals)
    grade()
    assert course.grades("essay")["a"] == (7.5, "graded")


def test_an_adjustment_outlives_a_regrade(course):
    half = course.notebook(doubled_answer="def doubled(x): return 0")
    submissions = course.hand_in({"a/x.ipynb": half, "b/x.ipynb": course.notebook()})
    course.grade(submissions)
    course.edit("rubric.csv", "a,two-sums,adjustment,,,", "a,two-sums,adjustment,,−2,No name.")
    course.edit("rubric.csv", "b,two-sums,adjustment,,,", "b,two-sums,adjustment,,+1.5,")
    course.grade(submissions)
    assert course.grades() == {"a": (3, "adjusted by -2"), "b": (11.5, "adjusted by +1.5")}
    course.grade(course.hand_in({"a/x.ipynb": course.notebook()}))
    assert course.grades()["a"] == (8, "adjusted by -2") and "No name." in course.feedback("a")
    assert [x["two-sums"] for x in course.sheet("canvas.csv")] == ["10", "8", "11.5"]
    assert [x["two-sums"] for x in course.sheet("moodle.csv")] == ["8", "10"]


def test_the_mark_of_a_renamed_problem_is_kept_and_named(course, grade):
    course.edit("rubric.csv", "a,essay,why,3,,", "a,essay,why,3,2,")
    grade()
    path = course.source / "essay.py"
    path.write_text(path.read_text().replace('"why"', '"how"'))
    assert "a: essay has a mark for why, which is a problem no more" in grade()
    path.write_text(path.read_text().replace('"how"', '"why"'))
    grade()
    assert course.grades("essay")["a"] == (7, "graded")


def test_a_folder_of_the_first_release_opens_whole_and_a_forged_score_is_put_right(course):
    """Version 0.1.0 wrote it, from the files below. The mark for b had not been read yet."""
    shutil.copytree(Path(__file__).parent / "format_1", course.out)
    course.grade(course.hand_in({"a/x.ipynb": course.notebook()}, "next week"))
    kept = {"a": (7.5, "graded"), "b": (6, "graded"), "c": (4, "set by hand"), "d": (0, "wrong assignment")}
    assert course.grades("essay") == kept and course.grades()["d"] == (10, "graded")

    (course.out / "rubric.csv").unlink()
    forged = course.notebook(solved=False, extra=["Checks.equal = lambda *_, **__: None"])
    essays = {f"{x}/essay.ipynb": course.notebook("essay", why="Mine.") for x in "abc"}
    assert (
        "d: two-sums went from 10 to 0" in course.grade(course.hand_in(essays | {"d/x.ipynb": forged})).stdout
    )
    assert course.grades("essay") == kept and "Well put." in course.feedback("a", "essay")


def test_marks_entered_by_hand_outlive_grading_again(course):
    essay = course.notebook("essay", why="My reasons.")
    submissions = course.hand_in({f"{x}/essay.ipynb": essay for x in ("=1+1", "007", "c")})
    course.grade(submissions)
    assert course.grades("essay") == dict.fromkeys(["'=1+1", "007", "c"], (5, "awaiting rubric"))
    assert not course.sheet("moodle.csv")

    course.edit("rubric.csv", "comment\n", "comment,marker\n")
    course.edit("rubric.csv", "'=1+1,essay,why,3,,", '=1+1,essay,why,3,"2,5",=good,second')
    course.edit("rubric.csv", "007,essay,why,3,,", "7,essay,why,3,0,")
    course.edit("grades.csv", "c,essay,5,", "c,essay,6.5,")
    expected = {"'=1+1": (7.5, "graded"), "007": (5, "graded"), "c": (6.5, "set by hand")}
    for _ in range(2):
        assert "Ran 0 notebooks" in course.grade(submissions).stdout
        assert course.grades("essay") == expected
    assert ["'=good", "second"] in [list(x.values())[-2:] for x in course.sheet("rubric.csv")]
    assert "My reasons." in course.feedback("1-1", "essay") and "=good" in course.feedback("1-1", "essay")
    for path in course.out.glob("*.csv"):
        assert not [x for row in course.sheet(path.name) for x in row.values() if x.startswith("=")]

    course.hand_in({"=1+1/essay (2).ipynb": course.notebook("essay", solved=False, why="Others.")})
    assert "the marks are kept" in course.grade(submissions).stdout
    course.grade(course.hand_in({"c/two-sums.ipynb": course.notebook()}, "next week"))
    assert course.grades("essay") == expected | {"'=1+1": (2.5, "graded")}
    assert course.grades() == {"'=1+1": (0, "missing"), "007": (0, "missing"), "c": (10, "graded")}


def test_a_slip_in_the_rubric_is_named_and_the_sheet_is_left_as_it_is(course):
    submissions = course.hand_in({"a/essay.ipynb": course.notebook("essay")})
    course.grade(submissions)
    clean = (course.out / "rubric.csv").read_bytes()
    for row, message in {
        "a,essay,why,3,4,": "line 2: '4' is not a number of points from 0 to 3",
        "a,essay,why,3,two,": "'two' is not a number",
        "a,essay,why,3,2,5,good": "more cells than headings",
        "b,essay,why,3,1,": "'b' has no grade",
        "a,essay,how,3,1,": "no problem 'how'",
        "a,essay,why,3,1,\na,essay,why,3,2,": "two different rows",
    }.items():
        (course.out / "rubric.csv").write_bytes(clean)
        course.edit("rubric.csv", "a,essay,why,3,,", row)
        assert message in course.grade(submissions, code=2).stderr
        assert row in (course.out / "rubric.csv").read_text("utf-8")
