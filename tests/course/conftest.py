"""A small course of two assignments that need no PyTorch, so that a notebook is graded in a second or two."""

import copy
import csv
import io
import json
import time
import uuid
import zipfile
from functools import cache

import nbformat
import psutil
import pytest

from parl_lite.course.assignment import grading
from parl_lite.course.editions import find_sources
from parl_lite.course.supervisor import Supervisor, sandbox

one_sandbox = cache(sandbox)


def cell(name, points=None, solution=False, kind=""):
    stated = {"grade": points is not None, "grade_id": name, "solution": solution}
    return f"\n# %% {kind}nbgrader={json.dumps(stated | ({} if points is None else {'points': points}))}\n"


def problem(name, body):
    return f"""{cell(f"{name}_answer", solution=True)}def {name}(x):
    ### BEGIN SOLUTION
    return {body}
    ### END SOLUTION
{cell(name, 1)}with Checks(forbid=["statistics"]) as check:
    check.equal("three", lambda: {name}(3), (lambda x: {body})(3))
{cell(f"{name}_hidden", 4)}### BEGIN HIDDEN TESTS
with Checks() as check:
    for x in (HIDDEN_SEED, -_SECRET):
        check.equal("secret name", lambda: {name}(x), {body}, wrong={{"Mind the sign.": abs({body})}})
### END HIDDEN TESTS
"""


def source(title, *problems):
    return f"""# %% [markdown]
# # {title}

# %% tags=["constants"]
FACTOR = 2 + SEED % 1000
_SECRET = 1 + SEED % 777_777

# %%
from parl_lite.course import Checks

# %% tags=["demo"]
while True: pass
{"".join(problems)}"""


class Course:
    def __init__(self, folder, cli):
        self.folder, self.cli, self.source, self.out = folder, cli, folder / "source", folder / "out"
        self.source.mkdir()
        (self.source / "course.toml").write_text('seed = "one class"')
        (self.source / "two-sums.py").write_text(
            source("Sums", problem("scaled", "FACTOR * x"), problem("doubled", "x + x"))
        )
        essay = cell("why", 3, solution=True, kind="[markdown] ") + "# Because.\n"
        (self.source / "essay.py").write_text(source("Essay", problem("tripled", "x + x + x"), essay))
        self.sleeper = ["sleep", f"600.{uuid.uuid4().int % 10**9}"]  # a command that no other test runs

    def sleepers(self):
        return [x for x in psutil.process_iter(["cmdline"]) if x.info["cmdline"] == self.sleeper]

    def wait_for_no_sleeper(self):
        deadline = time.monotonic() + 60
        while self.sleepers():
            assert time.monotonic() < deadline, "the student's process outlived the grader"
            time.sleep(0.1)

    def settings(self, text):
        (self.source / "course.toml").write_text(f'seed = "one class"\n{text}', "utf-8")

    def edition(self, name="two-sums"):
        return find_sources(self.source)[name].edition

    def notebook(self, name="two-sums", solved=True, extra=(), **cells):
        """As a student saves it. A keyword replaces the cell with that id, or deletes it if it is None."""
        edition = self.edition(name)
        notebook = edition.notebook
        answers = iter(edition.solution)
        for one in notebook.cells:
            if one.cell_type == "code" and grading(one)["solution"] and solved:
                one.source = next(answers)
            one.source = cells.get(grading(one)["grade_id"], one.source)
        notebook.cells = [one for one in notebook.cells if one.source is not None]
        notebook.cells += map(nbformat.v4.new_code_cell, extra)
        return nbformat.writes(notebook).encode()

    def hand_in(self, files, name="class"):
        path = self.folder / name
        if name.endswith(".zip"):
            path.write_bytes(self.zipped(files))
            return path
        for file, content in files.items():
            (path / file).parent.mkdir(parents=True, exist_ok=True)
            (path / file).write_bytes(content)
        return path

    def zipped(self, files):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for file, data in files.items():
                archive.writestr(zipfile.ZipInfo(file), data)
        return content.getvalue()

    def arguments(self, submissions, *options):
        return ["course", "grade", submissions, "--source", self.source, "--out", self.out, *options]

    def grade(self, submissions, *options, code=0):
        result = self.cli(*self.arguments(submissions, *options))
        assert result.returncode == code, result.stderr
        return result

    def sheet(self, name):
        return list(csv.DictReader(io.StringIO((self.out / name).read_text("utf-8-sig"))))

    def grades(self, assignment="two-sums"):
        rows = [x for x in self.sheet("grades.csv") if x["assignment"] == assignment]
        return {x["student"]: (float(x["score"]), x["status"]) for x in rows}

    def feedback(self, folder, assignment="two-sums"):
        return (self.out / "feedback" / folder / f"{assignment}.html").read_text("utf-8")

    def edit(self, name, old, new):
        text = (self.out / name).read_text("utf-8-sig")
        assert old in text
        (self.out / name).write_text(text.replace(old, new), "utf-8")


@pytest.fixture
def course(tmp_path, cli):
    return Course(tmp_path, cli)


@pytest.fixture(scope="session")
def executions():
    return {}


@pytest.fixture
def bookkeeping(monkeypatch, executions):
    """For tests of what becomes of a result: each notebook is really run once, and no picture is rendered."""
    run = Supervisor.run

    def run_once(self, *arguments, **options):
        key = repr((self.limits, arguments, options))
        if key not in executions:
            executions[key] = run(self, *arguments, **options)
        return copy.deepcopy(executions[key])

    monkeypatch.setattr(Supervisor, "run", run_once)
    monkeypatch.setattr("parl_lite.course.grading.sandbox", lambda private: one_sandbox())
    monkeypatch.setattr("parl_lite.course.reports.save", lambda *_: None)
