"""One gradebook over a term: later files must not quietly undo or merge earlier grades."""

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def good(course):
    return course.notebook()


@pytest.fixture
def half(course):
    return course.notebook(doubled_answer="def doubled(x): return 0")


@pytest.mark.parametrize(
    "paths", [("a_1_900_x.ipynb", "a_1_950_x.ipynb"), ("a_7_assignsubmission_file_/x.ipynb",) * 2]
)
def test_neither_an_older_zip_nor_a_blank_one_undoes_a_resubmission(course, good, half, paths):
    first = course.hand_in({paths[0]: half}, "first.zip")
    course.grade(first)
    assert "went from 5 to 10" in course.grade(course.hand_in({paths[1]: good}, "second.zip")).stdout
    assert "an earlier attempt" in course.grade(first).stdout
    blank = course.hand_in({paths[1].replace("950", "990"): course.notebook(solved=False)}, "third.zip")
    assert "still blank" in course.grade(blank).stdout
    assert course.grades() == {"a": (10, "graded")}
    assert [x["fate"] == "graded" for x in course.sheet("files.csv")] == [False, True, False]


def test_a_file_that_changes_in_its_folder_is_always_graded_again(course, good, half):
    for content, score in [(good, 10), (half, 5), (good, 10)]:
        course.grade(course.hand_in({"a/x.ipynb": content}))
        assert course.grades() == {"a": (score, "graded")}


def test_moodle_namesakes_in_two_zips_stay_two_and_both_listings_are_kept(course, good, half):
    files = [{"A B_77_assignsubmission_file_/x.ipynb": good}, {"A B_78_assignsubmission_file_/x.ipynb": half}]
    for batch in [*files, files[0] | files[1]]:
        course.grade(course.hand_in(batch, "submissions.zip"))
    assert course.grades() == {"A B": (10, "graded"), "A B (78)": (5, "graded")}
    course.grade(course.hand_in(files[0], "submissions.zip"))
    assert len(course.sheet("files.csv")) == 2


def test_a_second_roster_does_not_take_over_a_student_of_the_first(course, good, half):
    roster = course.folder / "roster.csv"
    for name, number, content in [("A B", "s1", good), ("B\u00a0A", "12.0", half)]:
        roster.write_text(f"student,id\n{name},{number}\n", "utf-8")
        folder = number.removesuffix(".0")
        course.grade(course.hand_in({f"{folder}/x.ipynb": content}, folder), "--roster", roster)
    assert {x["ID number"]: x["two-sums"] for x in course.sheet("moodle.csv")} == {"s1": "10", "12": "5"}


def test_a_stray_file_or_a_capital_letter_makes_no_new_student(course, good):
    course.grade(course.hand_in({"hw/a/x.ipynb": good, "hw/b/x.ipynb": good, "notes.txt": b""}, "one.zip"))
    course.grade(course.hand_in({"A/x.ipynb": course.notebook("essay")}))
    assert course.grades("essay") == {"a": (5, "awaiting rubric"), "b": (0, "missing")}


def test_a_grade_from_older_tests_is_not_exported(course, good):
    early = course.hand_in({"a/x.ipynb": good}, "early")
    course.grade(early)
    path = course.source / "two-sums.py"
    path.write_text(path.read_text().replace('"points": 4', '"points": 9'))
    assert "a: two-sums was graded with older" in course.grade(course.hand_in({"b/x.ipynb": good})).stdout
    assert [x["two-sums"] for x in course.sheet("canvas.csv")] == ["20", "20"]
    course.grade(early)
    assert course.grades() == dict.fromkeys("ab", (20, "graded"))


def test_an_old_copy_of_the_grades_is_not_taken_for_marks_by_hand(course, good, half):
    course.grade(course.hand_in({"a/x.ipynb": half}))
    old = (course.out / "grades.csv").read_bytes()
    submissions = course.hand_in({"a/x.ipynb": good})
    course.grade(submissions)
    (course.out / "grades.csv").write_bytes(old)
    assert "old copy" in course.grade(submissions, code=2).stderr
    course.edit("grades.csv", ",5,", ",,")
    course.grade(submissions)
    assert course.grades() == {"a": (10, "graded")}


def test_an_export_that_is_evenly_split_needs_its_assignment_named(course, good):
    submissions = course.hand_in({"a_1_5_x.ipynb": good, "b_2_6_x.ipynb": course.notebook("essay")}, "x.zip")
    assert "--assignment" in course.grade(submissions, code=2).stderr
    course.grade(submissions, "--assignment", "two-sums")
    assert course.grades() == {"a": (10, "graded"), "b": (0, "wrong assignment")}
