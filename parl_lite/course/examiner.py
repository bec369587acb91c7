"""The process that holds the tests and reaches the verdict. It runs no student's code.

It reads a job from the grader, starts a student's process for it, and reports each step as a line of JSON.
"""

import contextlib
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import IO, Any

import numpy.random  # noqa: F401  NumPy loads it late, and its seeding must be noticed
import psutil

from parl_lite.course.assignment import Assignment, Test
from parl_lite.course.checks import Checks, ChecksFailed, Outcome
from parl_lite.course.link import Closed, Garbled, Json, Link, Remote, share_seeds

CRASHED, NO_MEMORY, FLOODED = "crashed", "out of memory", "too much output"
INTERFERED = "interfered with the grader"
INTERRUPT = "interrupt"
OUTPUT_MB = 20  # in one step

Allowed = dict[str, list[str]]  # for each test, as in a `Link`
Report = Callable[[Json], None]


def new_namespace(assignment: Assignment) -> dict[str, Any]:
    """With what the cells that were handed out define."""
    names: dict[str, Any] = {"__name__": "__main__"}
    if any("torch" in test.code for test in assignment.tests):
        with contextlib.suppress(ImportError):
            import torch  # noqa: F401  so that its seeding is noticed
    share_seeds()
    for code in assignment.givens:
        exec(code, names)
    share_seeds()
    return names


def run_test(assignment: Assignment, test: Test, names: dict[str, Any]) -> list[Outcome]:
    Checks.latest = []
    try:
        exec(assignment.secrets if test.hidden else "", names)
        exec(test.code, names)
    except ChecksFailed:
        pass
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        return [Outcome(test.problem, False, "The test stopped at an error.", repr(error)[:300])]
    return Checks.latest or [Outcome(test.problem, True)]  # a cell of plain asserts is one check


class StudentProcess:
    def __init__(self, command: list[str], environment: dict[str, str], folder: str, report: Report) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, cwd=folder
        )
        assert self.process.stdin and self.process.stdout
        self.link = Link(self.process.stdout, self.process.stdin, is_examiner=True)
        self.notebook = Remote(self.link, 0)
        self.printed, self.output_tail, self.over = 0, b"", threading.Event()
        self.listener = threading.Thread(target=self._listen, args=(self.process.stderr, report), daemon=True)
        self.listener.start()

    def answers(self, names: list[str]) -> dict[str, Any]:
        found = {}
        for name in names:
            with contextlib.suppress(Exception):  # then the tests find it missing
                found[name] = self.notebook.answer(name)
        return found

    def _listen(self, output: IO[bytes], report: Report) -> None:
        """Its output is counted and thrown away."""
        with output:
            while content := os.read(output.fileno(), 2**16):
                self.printed += len(content)
                self.output_tail = (self.output_tail + content)[-1000:]
                if self.printed > OUTPUT_MB * 10**6 and not self.over.is_set():
                    return report({"trouble": FLOODED})


def examine(job: Json, report: Report) -> None:
    """`job["steps"]` names the cells and the tests to run, in order. Hidden tests come last."""
    assignment, cells = Assignment(**job["assignment"]), job["cells"]
    with _student(job, report) as student:
        names = new_namespace(assignment)
        if student:
            student.link.learn_classes(names)
            student.notebook.start(assignment.givens)
        answers = None
        for step in job["steps"]:
            report({"started": step, "memory": psutil.Process().memory_info().rss})
            if student:
                student.printed = 0
            if step in cells:
                error = student.notebook.run_cell(cells[step]) if student else None
                report({"ended": step, "error": error[:300] if isinstance(error, str) else None})
                continue
            if answers is None:
                answers = student.answers(assignment.answers) if student else _own_answers(assignment, cells)
                names |= answers
            test = next(test for test in assignment.tests if test.id == step)
            if student:
                student.link.allowed = None if job["allowed"] is None else job["allowed"].get(step, [])
                student.link.used = set()
            outcomes = run_test(assignment, test, names)
            if student and test.hidden and job["allowed"] is not None:  # or it is the solution
                outcomes = [_redacted(x, assignment, student.link.received_text) for x in outcomes]
            used = sorted(student.link.used) if student else []
            report({"ended": step, "outcomes": [asdict(x) for x in outcomes], "used": used})


@contextlib.contextmanager
def _student(job: Json, report: Report) -> Iterator[StudentProcess | None]:
    """None for the instructor's own solution, when it is to be run beside the tests."""
    if job["command"] is None:
        yield None
        return
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as folder:
        student = StudentProcess(job["command"], job["environment"] or dict(os.environ), folder, report)
        try:
            yield student
        except Closed as error:
            student.listener.join(0.2)
            last = student.output_tail.decode(errors="replace").strip().rpartition("\n")[2]
            report({"trouble": INTERFERED if isinstance(error, Garbled) else CRASHED, "detail": last})
        finally:
            kill_descendants(psutil.Process())
            student.process.wait()
            student.over.set()
            for pipe in (student.link.reader, student.link.writer):
                with contextlib.suppress(OSError):
                    pipe.close()


def _own_answers(assignment: Assignment, cells: dict[str, str]) -> dict[str, Any]:
    names = new_namespace(assignment)
    for code in cells.values():
        exec(code, names)
    return {name: names[name] for name in assignment.answers if name in names}


def _redacted(outcome: Outcome, assignment: Assignment, received: set[str]) -> Outcome:
    """A hint may be text that a check returned. If that is the student's, it could hold a hidden input."""
    code = "".join([*assignment.givens, *(test.code for test in assignment.tests)])
    theirs = outcome.returned and outcome.hint not in code and any(x and x in outcome.hint for x in received)
    return replace(outcome, detail="", hint="" if theirs else outcome.hint)


def kill_descendants(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for child in process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()


def _read_jobs(grader: IO[str], jobs: queue.SimpleQueue[Json]) -> None:
    """However the grader ends, its pipe closes, and then so does all this."""
    for line in grader:
        if line.strip() != INTERRUPT:
            jobs.put(json.loads(line))
            continue
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if child.name() != "bwrap":
                    child.send_signal(signal.SIGINT)
    kill_descendants(psutil.Process())
    os._exit(0)


def main() -> None:
    grader, events = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    for number, mode in enumerate((os.O_RDONLY, os.O_WRONLY, os.O_WRONLY)):
        os.dup2(os.open(os.devnull, mode), number)
    jobs: queue.SimpleQueue[Json] = queue.SimpleQueue()
    threading.Thread(target=_read_jobs, args=(grader, jobs), daemon=True).start()
    lock = threading.Lock()

    def report(event: Json) -> None:
        with lock:
            print(json.dumps(event), file=events, flush=True)

    while True:
        try:
            examine(jobs.get(), report)
        except Exception as error:
            trouble = NO_MEMORY if isinstance(error, MemoryError) else CRASHED
            report({"trouble": trouble, "detail": f"{type(error).__name__}: {error}"[:300]})
        report({"finished": True})


if __name__ == "__main__":
    main()
