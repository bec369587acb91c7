"""`parl-lite course grade`, on real processes."""

import json
import signal

import pytest

pytestmark = pytest.mark.slow

LOOP = "while True: pass"


def doubled(body):
    return {"doubled_answer": f"def doubled(x):\n    {body}"}


def test_one_bad_notebook_costs_nobody_else_and_its_owner_only_that_part(course):
    stripped = json.loads(course.notebook())
    for part in (stripped, *stripped["cells"]):
        part["metadata"] = {}
    notebooks = {
        "right": (course.notebook(extra=["%matplotlib inline\n!false", "abs = Checks = 0"]), 10, "graded"),
        "scratch": (course.notebook(extra=["# scratch\n" + LOOP]), 10, "graded"),
        "stripped": (json.dumps(stripped).encode(), 10, "graded"),
        "blank": (course.notebook(solved=False), 0, "blank"),
        "half-right": (course.notebook(**doubled("return 2 * abs(x)")), 8, "graded"),
        "crash": (course.notebook(**doubled("import os; os._exit(0)")), 5, "crashed"),
        "segfault": (course.notebook(extra=["import ctypes; ctypes.string_at(0)"]), 10, "crashed"),
        "memory": (
            course.notebook(extra=["x = []\nwhile True: x.append(b'1' * 10**7)"]),
            10,
            "out of memory",
        ),
        "refused": (course.notebook(**doubled("return [0] * 10**15")), 5, "out of memory"),
        "output": (course.notebook(extra=["while True: print('x' * 10**4)"]), 10, "too much output"),
        "syntax": (course.notebook(**doubled("return (")), 5, "a cell raised an error"),
        "input": (course.notebook(extra=["input()", "raise SystemExit"]), 10, "a cell raised an error"),
        "edited": (course.notebook(doubled="pass", **doubled("return 0")), 5, "tests edited or deleted"),
        "deleted": (course.notebook(scaled=None), 10, "tests edited or deleted"),
        "moved": (course.notebook(doubled_answer=None, extra=["doubled = lambda x: 2 * x"]), 10, "graded"),
        "broken": (course.notebook()[:500], 0, "unreadable"),
        "empty": (b"", 0, "empty file"),
        "other": (course.notebook("essay"), 0, "wrong assignment"),
    }
    files = {f"{name}/work.ipynb": content for name, (content, *_) in notebooks.items()}
    course.grade(course.hand_in(files | {"paper/work.pdf": b"%PDF"}), "--timeout", 120, "--memory", 500)
    assert course.grades() == {x: y[1:] for x, y in notebooks.items()} | {"paper": (0, "not a notebook")}
    assert list(course.sheet("grades.csv")[0]) == ["student", "assignment", "score", "max_score", "status"]
    assert "Mind the sign." in course.feedback("half-right")
    assert (course.out / "problems.png").read_bytes().startswith(b"\x89PNG")


def test_an_endless_loop_is_stopped_and_is_run_again_only_with_another_limit(course):
    stubborn = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n" + LOOP
    files = {
        "inside.ipynb": course.notebook(**doubled(LOOP)),
        "after.ipynb": course.notebook(**doubled(f"return 2 * x\n{LOOP}")),
        "stubborn.ipynb": course.notebook(extra=[stubborn]),
        "right.ipynb": course.notebook(),
    }
    submissions = course.hand_in(files)
    for seconds, ran in [(3, 4), (3, 0), (2, 3)]:
        assert f"Ran {ran} notebooks" in course.grade(submissions, "--timeout", seconds).stdout
        stopped = {"inside": (5, "timed out"), "after": (10, "timed out"), "stubborn": (10, "timed out")}
        assert course.grades() == stopped | {"right": (10, "graded")}


def test_feedback_shows_nothing_of_the_hidden_tests_and_keeps_text_as_text(course):
    telltale = "print(x); raise ValueError(f'<script>{x}')"
    course.grade(course.hand_in({"<b>/x.ipynb": course.notebook(**doubled(telltale))}))
    page = course.feedback("b")
    assert "&lt;script&gt;3" in page
    secrets = [line.split()[-1] for line in course.edition().assignment.secrets.splitlines()]
    assert not [x for x in ["<script>", "<b>", "secret name", "_SECRET", *secrets] if x in page]


def test_a_canvas_zip(course):
    right, half = course.notebook(), course.notebook(**doubled("return 0"))
    files = {
        "aéa_11_500_two-sums.ipynb": half,
        "aéa_LATE_11_600_two-sums-1.ipynb": right,
        "same_12_501_my work.ipynb": right,
        "same_13_502_work.zip": course.zipped(
            {"in/x.ipynb": half, "in/two-sums (1).ipynb": course.notebook(solved=False)}
        ),
        "wrong_14_503_essay.ipynb": course.notebook("essay"),
        "../escape.ipynb": right,
        str(course.folder / "absolute.ipynb"): right,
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


def test_another_class_seed_is_refused(course):
    submissions = course.hand_in({"a/x.ipynb": course.notebook()})
    course.grade(submissions)
    (course.source / "course.toml").write_text('seed = "another"')
    assert "released with another class seed" in course.grade(submissions, code=2).stderr
    others = course.hand_in({"a/x.ipynb": course.notebook()}, "others")
    assert "graded with another class seed" in course.grade(others, code=2).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_or_folder_and_resumes(course, interrupt, how, monkeypatch):
    (temporary := course.folder / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    waits = f"import subprocess\nsubprocess.run({course.sleeper})"
    submissions = course.hand_in(
        {"a/x.ipynb": course.notebook(), "b/x.ipynb": course.notebook(extra=[waits])}
    )

    def ready():
        return (course.out / "results/a/two-sums.json").exists() and course.sleepers()

    stopped = interrupt(course.arguments(submissions, "--timeout", 600), ready, how)
    assert how == signal.SIGKILL or (stopped.returncode, "Traceback" in stopped.stderr) == (130, False)
    course.wait_for_no_sleeper()

    assert "Ran 1 notebooks" in course.grade(submissions, "--timeout", 3).stdout
    assert course.grades() == {"a": (10, "graded"), "b": (10, "timed out")}
    assert not [*temporary.iterdir(), *course.out.glob(".scratch")]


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
        "draft.ipynb": turned("raw", extra=["doubled = lambda x: 2 * x"], **doubled("return 0")),
    }
    course.grade(course.hand_in(files))
    named = dict.fromkeys(["markdown", "raw", "fenced"], (10, "cell 7 is not a code cell"))
    assert course.grades() == named | {"draft": (10, "graded")}
