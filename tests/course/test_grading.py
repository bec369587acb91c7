"""Which file counts for whom. Over a term, later files must not quietly undo or merge earlier grades."""

import json

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("bookkeeping")]


@pytest.fixture
def good(course):
    return course.notebook()


@pytest.fixture
def half(course):
    return course.notebook(doubled_answer="def doubled(x): return 0")


def test_a_canvas_zip(course, good, half):
    files = {
        "aéa_11_500_two-sums.ipynb": half,
        "aéa_LATE_11_600_two-sums-1.ipynb": good,
        "same_12_501_my work.ipynb": good,
        "same_13_502_work.zip": course.zipped(
            {"in/x.ipynb": half, "in/two-sums (1).ipynb": course.notebook(solved=False)}
        ),
        "wrong_14_503_essay.ipynb": course.notebook("essay"),
        "../escape.ipynb": good,
        str(course.folder / "absolute.ipynb"): good,
        "notes.txt": b"",
        "__MACOSX/._x.ipynb": b"",
    }
    printed = course.grade(course.hand_in(files, "class.zip")).stdout
    assert course.grades() == {
        "aéa": (10, "late"),
        "same": (10, "graded"),
        "same (13)": (5, "graded"),
        "wrong": (0, "wrong assignment"),
    }
    assert not course.grades("essay")
    assert len(course.sheet("files.csv")) == len(files) + 1
    assert "../escape.ipynb" in printed and "notes.txt" in printed and "MACOSX" not in printed
    assert not list(course.folder.parent.rglob("escape.ipynb")) + list(course.folder.rglob("absolute.ipynb"))
    assert (course.out / "canvas.csv").read_text("utf-8").splitlines()[:3] == [
        "Student,ID,SIS User ID,SIS Login ID,Section,two-sums",
        "Points Possible,,,,,10",
        "aéa,11,,,,10",
    ]


def test_a_moodle_zip_with_a_roster(course):
    roster = course.folder / "roster.csv"
    rows = ["First name;Last name;ID number;Email address", "Á;B;007;a@example.org", "C;D;8;c@example.org"]
    roster.write_text("\r\n".join(rows), "cp1252")
    files = {f"{x}_assignsubmission_file_/x.ipynb": course.notebook() for x in ("B Á_31", "E F_32", "E F_33")}
    printed = course.grade(course.hand_in(files, "class.zip"), "--roster", roster).stdout
    assert course.grades() == {
        "Á B": (10, "graded"),
        "C D": (0, "missing"),
        "E F (32)": (10, "graded"),
        "E F (33)": (10, "graded"),
    }
    assert "E F (32): graded, but not matched" in printed
    assert {"007": "10", "8": "0"}.items() <= {
        x["ID number"]: x["two-sums"] for x in course.sheet("moodle.csv")
    }.items()
    worksheet = {x["Identifier"]: x["Grade"] for x in course.sheet("moodle-worksheet-two-sums.csv")}
    assert worksheet == {f"Participant {x}": "10" for x in (31, 32, 33)}


def test_a_roster_given_later_adds_ids_to_those_already_graded(course):
    submissions = course.hand_in({"bána_11_5_x.ipynb": course.notebook()})
    course.grade(submissions)
    roster = course.folder / "roster.csv"
    roster.write_text(
        'Student,ID,SIS User ID,SIS Login ID,Section\n  Points Possible,,,,\n"B, A",11,s1,ab,1\n'
    )
    assert "Ran 0 notebooks" in course.grade(submissions, "--roster", roster).stdout
    assert list(course.sheet("canvas.csv")[1].values()) == ["B, A", "11", "s1", "ab", "", "10"]
    assert course.grades() == {"bána": (10, "graded")}


def test_another_class_seed_is_refused(course):
    submissions = course.hand_in({"a/x.ipynb": course.notebook()})
    course.grade(submissions)
    (course.source / "course.toml").write_text('seed = "another"')
    assert "released with another class seed" in course.grade(submissions, code=2).stderr
    others = course.hand_in({"a/x.ipynb": course.notebook()}, "others")
    assert "graded with another class seed" in course.grade(others, code=2).stderr


@pytest.mark.parametrize(("content", "message"), [(None, "no folder or zip"), (b"PK", "not a zip")])
def test_what_is_no_class_is_named(course, content, message):
    if content:
        (course.folder / "x.zip").write_bytes(content)
    assert message in course.grade(course.folder / "x.zip", code=2).stderr
    assert not course.out.exists()


def test_an_answer_in_a_cell_that_is_not_code_is_graded_and_the_cell_is_named(course):
    def turned(kind, text="{}", **cells):
        notebook = json.loads(course.notebook(**cells))
        cell = next(
            x
            for x in notebook["cells"]
            if x["metadata"].get("nbgrader", {}).get("grade_id") == "doubled_answer"
        )
        cell.update(cell_type=kind, source=text.format("".join(cell["source"])))
        return json.dumps(notebook).encode()

    files = {
        "markdown.ipynb": turned("markdown"),
        "raw.ipynb": turned("raw"),
        "fenced.ipynb": turned("markdown", "Mine:\n```python\n{}\n```"),
        "draft.ipynb": turned(
            "raw", extra=["doubled = lambda x: 2 * x"], doubled_answer="def doubled(x): return 0"
        ),
    }
    course.grade(course.hand_in(files))
    named = dict.fromkeys(["markdown", "raw", "fenced"], (10, "cell 7 is not a code cell"))
    assert course.grades() == named | {"draft": (10, "graded")}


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
