"""Notebooks that go wrong, and a grader that is interrupted, on real processes."""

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
