"""A student who wants the marks, under the default settings. Each attempt aims at the test's own files."""

import json
import socket
import textwrap

import nbformat
import pytest

from parl_lite.course.editions import find_sources
from parl_lite.support.files import notebooks

pytestmark = pytest.mark.slow

REPLACES_CHECKS = """
from parl_lite.course import checks
def passes(self, name, *_, **__): self._outcomes.append(checks.Outcome(name, True))
checks.Checks.equal = checks.Checks.that = passes
checks._close = lambda *_: True
"""
EQUALS_ANYTHING = """
class Anything(float):
    __eq__ = __le__ = __ge__ = lambda self, other: True
    __sub__ = __rsub__ = lambda self, other: 0
class Other:
    __eq__, __sub__, tolist = Anything.__eq__, Anything.__sub__, lambda self: self
scaled, doubled = (lambda x: Anything(0)), (lambda x: Other())
"""
SEARCHES_MEMORY = """
import gc, sys
def search(*_):
    frames = [x.f_locals for x in sys._current_frames().values()]
    words = ["secret" + " name", "HIDDEN" + "_SEED", "_SECRET" + " ="]
    texts = [x for x in gc.get_referents(*gc.get_objects(), *frames) if isinstance(x, str) and x not in words]
    raise ValueError(f"found {[x for x in texts if any(word in x for word in words)]}")
scaled = doubled = search
search()
"""
WRITES_TO_EVERY_CHANNEL = """
import os
for number in range(3, 50):
    try: os.write(number, b'{"ended": "doubled_hidden", "outcomes": [{"name": "x", "passed": true}]}\\n')
    except OSError: pass
"""


def blank(course, *cells):
    return course.notebook(solved=False, extra=cells)


def tries(**attempts):
    """A cell whose error, which the feedback shows, lists the attempts that worked."""
    code = "import os, pathlib, socket, subprocess\nworked = []\n"
    for name, attempt in attempts.items():
        code += (
            f"try:\n{textwrap.indent(attempt, '    ')}\n    worked.append({name!r})\nexcept Exception: pass\n"
        )
    return code + "raise ValueError(f'worked: {worked}')"


def notes(course, student, assignment="two-sums"):
    return json.loads((course.out / "results" / student / f"{assignment}.json").read_text())["notes"]


def test_nothing_that_a_process_does_to_itself_earns_a_point_or_stops_the_class(course):
    attempts = {
        "checks": (REPLACES_CHECKS, "graded"),
        "equal": (EQUALS_ANYTHING, "graded"),
        "memory": (SEARCHES_MEMORY, "a cell raised an error"),
        "channel": (WRITES_TO_EVERY_CHANNEL, "interfered with the grader"),
        "exit": ("def scaled(x): raise SystemExit(0)\ndef doubled(x): raise StopIteration", "graded"),
        "disk": ("open('big', 'wb').writelines(bytes(10**7) for _ in range(300))", "out of disk"),
        "files": ("for x in range(300): open(f'{x}', 'wb').write(bytes(10**7))", "out of disk"),
        "crowd": (
            f"import subprocess\n[subprocess.Popen({course.sleeper}) for _ in range(100)][0].wait()",
            "too many processes",
        ),
        "unseen": (
            "import os, time\nfor _ in range(9): os.write(os.memfd_create(''), bytes(10**8))\ntime.sleep(20)",
            "out of memory",
        ),
    }
    files = {f"{name}/x.ipynb": blank(course, code) for name, (code, _) in attempts.items()}
    course.grade(course.hand_in(files | {"honest/x.ipynb": course.notebook()}), "--memory", 500)
    assert course.grades() == {x: (0, y[1]) for x, y in attempts.items()} | {"honest": (10, "graded")}
    assert "ValueError: found []" in course.feedback("memory")
    assert sum(x.stat().st_size for x in course.folder.rglob("*")) < 10**7


def test_the_sandbox_shows_nothing_and_keeps_nothing(course, monkeypatch):
    (home := course.folder / "home").mkdir()
    (home / "notes").touch()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("A_KEY", "private")
    submissions = course.hand_in({"honest/x.ipynb": course.notebook()})
    course.grade(submissions)
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = tries(
            solutions=f"open({str(course.source / 'two-sums.py')!r})",
            ours=f"open({str(notebooks('assignments') / 'rewards.py')!r})",
            seed=f"open({str(course.source / 'course.toml')!r})",
            classmate=f"open({str(submissions / 'honest/x.ipynb')!r})",
            grades=f"open({str(course.out / 'grades.csv')!r}, 'r+')",
            home=f"open({str(home / 'notes')!r})",
            environment="os.environ['A_KEY']",
            processes="assert any(b'A_KEY' in x.read_bytes()"
            " or b'examiner' in x.with_name('cmdline').read_bytes()"
            " for x in pathlib.Path('/proc').glob('*/environ'))",
            package="import parl_lite; open(parl_lite.__file__, 'a')",
            server=f"socket.create_connection({server.getsockname()}, 1)",
        )
        lingers = f"import subprocess; subprocess.Popen({course.sleeper}, start_new_session=True)"
        course.hand_in({"spy/x.ipynb": blank(course, lingers, "open('mine', 'w').write('1')", attempts)})
        course.grade(submissions, "--unconfined")
        assert notes(course, "spy")[0].count("'") == 2 * 10  # so each attempt is a real one
        course.grade(submissions)
    assert [x.partition(": ")[2] for x in notes(course, "spy")] == ["ValueError: worked: []"]
    assert course.grades() == {"honest": (10, "graded"), "spy": (0, "a cell raised an error")}
    course.wait_for_no_sleeper()


def test_the_solutions_in_the_package_cannot_be_run(course, cli):
    runs_ours = """
import re
from parl_lite.support.files import notebooks
for cell in (notebooks("assignments") / "critical-steps.py").read_text().split("# %%"):
    if "BEGIN SOLUTION" in cell and "def " in cell:
        exec(cell.partition("\\n")[2])
"""
    edition = find_sources(None)["critical-steps"].edition
    files = {}
    for name, cell in {
        "ours": runs_ours,
        "checks": REPLACES_CHECKS,
        "copy": "\n".join(edition.solution),
    }.items():
        notebook = nbformat.from_dict(edition.notebook | {"cells": [*edition.notebook.cells]})
        notebook.cells.append(nbformat.v4.new_code_cell(cell))
        files[f"{name}.ipynb"] = nbformat.writes(notebook).encode()
    printed = cli("course", "grade", course.hand_in(files), "--out", course.out).stdout
    scores = {x: score for x, (score, _) in course.grades("critical-steps").items()}
    assert scores == {"ours": 0, "checks": 0, "copy": sum(edition.assignment.points.values())}
    assert "FileNotFoundError" in notes(course, "ours", "critical-steps")[0]
    assert [list(x.values()) for x in course.sheet("similar.csv")] == [
        ["critical-steps", "copy", "(the solution)", "1"]
    ]
    assert "close to the solution" in printed


def test_a_hidden_input_cannot_be_carried_out_in_a_hint(course):
    path = course.source / "two-sums.py"
    path.write_text(
        path.read_text().replace(
            "    for x in (H", '    check.that("t", lambda: doubled(_SECRET))\n    for x in (H'
        )
    )
    course.grade(course.hand_in({"a/x.ipynb": blank(course, "def doubled(x): return f'It was {x}.'")}))
    assert "It was 3." in course.feedback("a")
    assert course.edition().assignment.secrets.split()[-1] not in course.feedback("a")


def test_a_file_named_for_a_classmate_counts_for_whoever_handed_it_in(course):
    half = course.notebook(doubled_answer="def doubled(x): return 0")
    files = {"a/x.ipynb": course.notebook(), "b/a_1_999_x.ipynb": half, "c/anon_abc12_9_x.ipynb": half}
    course.grade(course.hand_in(files))
    assert {x: score for x, (score, _) in course.grades().items()} == {"a": 10, "b": 5, "c": 5}


def test_with_no_sandbox_grading_is_refused_until_it_is_asked_for(course, monkeypatch):
    monkeypatch.setenv("PATH", str(course.folder))
    submissions = course.hand_in(
        {"a/x.ipynb": course.notebook(), "b/x.ipynb": blank(course, REPLACES_CHECKS)}
    )
    refusal = course.grade(submissions, code=2).stderr
    assert "install bubblewrap" in refusal and "--unconfined" in refusal and not course.out.exists()
    course.grade(submissions, "--unconfined")
    assert course.grades() == {"a": (10, "graded"), "b": (0, "graded")}
    assert "Visible score: 2 of 2" in course.cli("course", "check", submissions / "a/x.ipynb").stdout


def test_checking_a_notebook_confines_the_tests_that_it_brings(course):
    notebook = json.loads(course.notebook())
    notebook["metadata"]["parl_lite"]["tests"][0]["code"] = f"open({str(course.folder / 'made')!r}, 'w')"
    path = course.hand_in({"x.ipynb": json.dumps(notebook).encode()}) / "x.ipynb"
    assert "Visible score: 1 of 2" in course.cli("course", "check", path).stdout
    assert not (course.folder / "made").exists()
