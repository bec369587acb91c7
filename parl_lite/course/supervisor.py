"""Keeping a notebook within its limits. A step that breaks one is stopped, and left out of a new try."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from parl_lite.course import sandbox
from parl_lite.course.assignment import Assignment
from parl_lite.course.cells import HIDDEN
from parl_lite.course.checks import Outcome
from parl_lite.course.examiner import CRASHED, INTERRUPT, NO_MEMORY, kill_descendants

TIMED_OUT, CROWDED = "timed out", "too many processes"
SLOW = 10  # times the limit, for a test that trains
ALL_CELLS = 30  # times the limit, for all of a student's cells and every new try
STARTING = 300  # seconds for the imports, before any of the student's code
PATIENCE = 3  # seconds from interrupting a cell to killing it
MOST_PROCESSES = 64
LOOK_EVERY = 0.05  # seconds

EXAMINER, SHELL = ([sys.executable, "-P", "-m", f"parl_lite.course.{name}"] for name in ("examiner", "shell"))


@dataclass(frozen=True)
class Limits:
    seconds: float = 30  # a cell
    memory_mb: int = 2000


@dataclass
class Ran:
    """By step, which is the name of a student's cell or the id of a test."""

    limits: Limits
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    troubles: dict[str, str] = field(default_factory=dict)
    used: dict[str, list[str]] = field(default_factory=dict)  # on the student's objects, as in a `Link`
    seconds_left: float = 0  # for the student's cells


def _in_memory_files(pid: int) -> int:
    """A process can fill memory through files that have no folder, and Linux does not count those."""
    with contextlib.suppress(OSError):
        files = [x for x in Path(f"/proc/{pid}/fd").iterdir() if str(x.readlink()).startswith("/memfd:")]
        return sum(x.stat().st_blocks * 512 for x in files)
    return 0


class Examiner:
    """The grader's end of an examiner's process."""

    def __init__(self, command: list[str], environment: dict[str, str], folder: Path) -> None:
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,  # out of the reach of the grader's Ctrl-C
        )
        self.events: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, line: str) -> None:
        with contextlib.suppress(OSError):  # its end will be noticed
            print(line, file=self.process.stdin, flush=True)

    def load(self) -> tuple[int, int]:
        """How many processes it and the student have, and their bytes of memory."""
        family, memory = [], 0
        with contextlib.suppress(psutil.Error):
            family = [
                psutil.Process(self.process.pid),
                *psutil.Process(self.process.pid).children(recursive=True),
            ]
        for member in family:
            with contextlib.suppress(psutil.Error):
                memory += member.memory_info().rss + _in_memory_files(member.pid)
        return len(family), memory

    def kill(self) -> None:
        with contextlib.suppress(psutil.Error, OSError):
            kill_descendants(psutil.Process(self.process.pid))
            if os.name == "posix":
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            assert self.process.stdin is not None
            self.process.stdin.close()

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout, contextlib.suppress(ValueError):  # a last line that was cut short
            for line in self.process.stdout:
                self.events.put(json.loads(line))
        self.events.put({"trouble": CRASHED})


class Supervisor(contextlib.AbstractContextManager["Supervisor"]):
    """Runs notebooks, from several threads at once. An examiner that ends one well takes the next.

    `confine` is a sandbox's command, or empty for none. It goes round the student's process, or with
    `whole` round the examiner too, for tests that come from the student's own file.
    """

    def __init__(self, limits: Limits, folder: Path, confine: list[str], whole: bool = False) -> None:
        self.limits, self.folder, self.confine, self.whole = limits, folder, confine, whole
        self.stop = threading.Event()
        self._idle: dict[str, queue.SimpleQueue[Examiner]] = {}  # by assignment, whose cells may set anything

    def __exit__(self, *_: object) -> None:
        for idle in self._idle.values():
            while not idle.empty():
                idle.get().kill()

    def run(
        self,
        assignment: Assignment,
        cells: dict[str, str],
        allowed: dict[str, list[str]] | None,
        trusted: bool = False,
        limits: Limits | None = None,
    ) -> Ran:
        """`allowed` is as in a `Link`, for each test. `trusted` cells run in the tests' own process."""
        limits = limits or self.limits
        seconds = limits.seconds
        ran, steps = Ran(limits, seconds_left=seconds * ALL_CELLS), dict.fromkeys(cells, seconds)
        steps |= {test.id: seconds * (SLOW if test.slow else 1) for test in assignment.tests}
        job: dict[str, Any] = {"assignment": assignment.model_dump(), "cells": cells, "allowed": allowed}
        job |= {"command": None if trusted else SHELL, "environment": None}
        if self.confine and not trusted:
            confined = [*([] if self.whole else self.confine), *SHELL, str(sandbox.SCRATCH_MB * 10**6)]
            job |= {"command": confined, "environment": sandbox.environment()}
        while (fatal := self._try(assignment.name, job, steps, ran)) is not None:
            if ran.seconds_left <= 0:
                ran.troubles |= {x.id: TIMED_OUT for x in assignment.tests if x.id not in ran.outcomes}
                break
            # Visible tests run again, since a hidden one may use what they define.
            over = {fatal, *(x for x in ran.outcomes if x.endswith(HIDDEN))}
            steps = {x: seconds for x, seconds in steps.items() if not {x, x.removesuffix(HIDDEN)} & over}
        return ran

    def _try(self, name: str, job: dict[str, Any], steps: dict[str, float], ran: Ran) -> str | None:
        idle = self._idle.setdefault(name, queue.SimpleQueue())
        try:
            examiner = idle.get_nowait()
        except queue.Empty:
            examiner = self._new_examiner()
        fatal: str | None = ""
        try:
            examiner.tell(json.dumps(job | {"steps": list(steps)}))
            fatal = self._watch(examiner, job["cells"], steps, ran)
        finally:
            if fatal is None:
                idle.put(examiner)
            else:
                examiner.kill()
        return fatal

    def _new_examiner(self) -> Examiner:
        if self.whole and self.confine:
            return Examiner([*self.confine, *EXAMINER], sandbox.environment(), self.folder)
        folder = tempfile.mkdtemp(dir=self.folder.absolute())
        here = dict.fromkeys(("IPYTHONDIR", "TMPDIR"), folder)
        return Examiner(EXAMINER, os.environ | sandbox.SETTINGS | here, Path(folder))

    def _watch(
        self, examiner: Examiner, cells: dict[str, str], steps: dict[str, float], ran: Ran
    ) -> str | None:
        """Follow a try to its end, and return the step that had to be killed, if one did."""
        step: Any = None
        interrupted, own_memory = False, 0
        looked = time.monotonic()
        deadline = looked + STARTING
        while not self.stop.is_set():
            event: dict[str, Any] = {}
            with contextlib.suppress(queue.Empty):
                event = examiner.events.get(timeout=LOOK_EVERY)
            now, trouble = time.monotonic(), event.get("trouble")
            if "finished" in event:
                return None
            if "started" in event:
                step, interrupted, own_memory = event["started"], False, own_memory or event["memory"]
                # Each stopped cell halves the time of the next, so that many cannot hold the class up.
                halvings = min(len(ran.troubles), 4) if step in cells else 0
                deadline = now + steps[step] / 2**halvings
            elif "outcomes" in event:
                ran.outcomes.setdefault(event["ended"], [Outcome(**x) for x in event["outcomes"]])
                ran.used[event["ended"]] = event["used"]
            elif event.get("error"):
                ran.errors[event["ended"]] = event["error"]

            if now - looked >= LOOK_EVERY and examiner.events.empty():  # or the step before might be blamed
                if step in cells or (step is None and ran.troubles):
                    ran.seconds_left -= now - looked
                looked, trouble = now, trouble or (step and _overload(examiner, own_memory, ran.limits))
            if not trouble and (now > deadline or (step in cells and ran.seconds_left <= 0)):
                if step not in cells or interrupted or ran.seconds_left <= 0 or os.name != "posix":
                    trouble = TIMED_OUT
                else:  # an interrupted cell keeps what it had defined
                    examiner.tell(INTERRUPT)
                    ran.troubles[step], deadline, interrupted = TIMED_OUT, now + PATIENCE, True
            if trouble and step is None:
                cause = event.get("detail", "")
                raise ValueError(f"the assignment's own cells {trouble}, before any student's code. {cause}")
            if trouble:
                ran.troubles.setdefault(step, trouble)
                return step
        raise KeyboardInterrupt


def _overload(examiner: Examiner, own_memory: int, limits: Limits) -> str | None:
    processes, memory = examiner.load()
    if processes > MOST_PROCESSES:
        return CROWDED
    return NO_MEMORY if memory - own_memory > limits.memory_mb * 10**6 else None
