"""Running a notebook in a sandbox, and within its limits.

The supervisor starts an examiner, which starts the student's process inside bubblewrap. The sandbox
begins empty, and is shown only what Python needs. A step that breaks a limit is stopped, and left out of a
new try.
"""

import contextlib
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib
import psutil

from parl_lite.course.assignment import HIDDEN, Assignment
from parl_lite.course.checks import Outcome
from parl_lite.course.examiner import CRASHED, INTERRUPT, NO_MEMORY, Allowed, kill_descendants

TIMED_OUT, TOO_MANY = "timed out", "too many processes"
SLOW = 10  # times the limit, for a test that trains
ALL_CELLS = 30  # times the limit, for all of a student's cells and every new try
START_UP = 300  # seconds for the imports, before any of the student's code
GRACE = 3  # seconds from interrupting a cell to killing it
MOST_PROCESSES = 64
LOOK_EVERY = 0.05  # seconds
EXAMINER, SHELL = ([sys.executable, "-P", "-m", f"parl_lite.course.{name}"] for name in ("examiner", "shell"))

PACKAGE = Path(__file__).parents[1]
SCRATCH_MB = 200
HOME, NOBODY = "/tmp/scratch", "65534"
VARIABLES = {
    "MPLBACKEND": "agg",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUTF8": "1",
    "CUDA_VISIBLE_DEVICES": "",
}
# Programs and libraries. Not all of /usr or /etc, where somebody may keep a course.
SYSTEM = (
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "lib", "lib64")),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/usr/share/zoneinfo", "/nix/store"),
)
ADVICE = (
    "On Linux, install bubblewrap 0.8 or later, as with: sudo apt install bubblewrap. On Windows, grade in "
    "WSL 2, and on macOS in a Linux virtual machine. Or pass --unconfined, to run the students' code with "
    "your own rights"
)


class NoSandbox(ValueError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"there is no sandbox for the students' code: {cause}. {ADVICE}")


def sandbox(private: Iterable[Path] = ()) -> list[str]:
    """What to put before a command to confine it. `private` paths are hidden even if they are in Python's."""
    program = shutil.which("bwrap") if sys.platform == "linux" else None
    if program is None:
        raise NoSandbox("bwrap was not found" if sys.platform == "linux" else "bubblewrap needs Linux")
    command = [program, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    command += ["--uid", NOBODY, "--gid", NOBODY, "--hostname", "sandbox"]
    command += ["--die-with-parent", "--new-session"]
    command += ["--proc", "/proc", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm"):
        command += ["--size", str(SCRATCH_MB * 10**6), "--tmpfs", folder]
    command += [*_mounts([*private, Path.home()]), "--dir", HOME, "--chdir", HOME]
    # Or each process would list the fonts again.
    for fonts in Path(matplotlib.get_cachedir()).glob("fontlist-*.json"):
        command += ["--ro-bind-try", str(fonts), f"/tmp/.matplotlib/{fonts.name}"]
    command += ["--remount-ro", "/dev", "--remount-ro", "/proc", "--remount-ro", "/"]

    probe = subprocess.run(
        [*command, sys.executable, "-c", "import parl_lite"], env=_environment(), capture_output=True
    )
    if probe.returncode:
        raise NoSandbox(probe.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return command


def _environment() -> dict[str, str]:
    """All that the sandbox gets. The two settings of ours that pass tell NumPy which processor it has."""
    passed = {name: x for name, x in os.environ.items() if name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    paths = [str(x) for x in (PACKAGE.parent, *_library_folders())]
    user = {"USER": "student", "PATH": "/usr/bin:/bin", "PYTHONPATH": os.pathsep.join(paths)}
    folders = {"HOME": HOME, "IPYTHONDIR": "/tmp/.ipython", "MPLCONFIGDIR": "/tmp/.matplotlib"}
    return VARIABLES | passed | user | folders


def _library_folders() -> list[Path]:
    """Those that packages are installed in. Others on the path, such as a checkout, could hold anything."""
    folders = (Path(entry).absolute() for entry in sys.path if entry)
    return [x for x in folders if x.name.endswith("-packages") and x.is_dir()]


def _mounts(private: list[Path]) -> Iterator[str]:
    program = Path(sys.executable)
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), program.resolve().parents[1]}
    wanted = [prefix / name for prefix in prefixes for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    shown = sorted({x for x in (*map(Path, SYSTEM), *wanted, *_library_folders(), PACKAGE) if x.exists()})
    shown = [x for x in shown if not any(parent in shown for parent in x.parents)]
    for path in shown:
        yield from ("--ro-bind", str(path), str(path))
    while program.is_symlink():  # each link on the way to Python itself
        if not any(map(program.is_relative_to, shown)):
            yield from ("--symlink", str(program.readlink()), str(program))
        program = Path(os.path.normpath(program.parent / program.readlink()))

    # Every installed copy of the package holds the solutions.
    copies = [x for path in shown for x in path.glob("python*/*-packages/parl_lite/notebooks")]
    copies += [PACKAGE / "notebooks", *(x / "parl_lite" / "notebooks" for x in _library_folders())]
    for secret in {x.resolve() for x in (*private, *copies) if x.exists()}:
        for path in (path for path in shown if secret.is_relative_to(path.resolve())):
            place = str(path / secret.relative_to(path.resolve()))
            if secret.is_dir():
                yield from ("--tmpfs", place, "--remount-ro", place)
            else:
                yield from ("--ro-bind", "/dev/null", place)


@dataclass(frozen=True)
class Limits:
    seconds: float = 30  # a cell
    memory_mb: int = 2000


@dataclass
class Execution:
    """By step, which is the name of a student's cell or the id of a test."""

    limits: Limits
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    troubles: dict[str, str] = field(default_factory=dict)
    used: Allowed = field(default_factory=dict)  # of the student's objects
    seconds_left: float = 0  # for the student's cells


class _Examiner:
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

    def overload(self, own_memory: int, limits: Limits) -> str | None:
        """The limit that it and the student's processes are past, if any."""
        family, memory = [], 0
        with contextlib.suppress(psutil.Error):
            examiner = psutil.Process(self.process.pid)
            family = [examiner, *examiner.children(recursive=True)]
        if len(family) > MOST_PROCESSES:
            return TOO_MANY
        for member in family:
            with contextlib.suppress(psutil.Error):
                memory += member.memory_info().rss + _in_memory_files(member.pid)
        return NO_MEMORY if memory - own_memory > limits.memory_mb * 10**6 else None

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


def _in_memory_files(pid: int) -> int:
    """A process can fill memory through files that have no folder, and Linux does not count those."""
    with contextlib.suppress(OSError):
        files = [x for x in Path(f"/proc/{pid}/fd").iterdir() if str(x.readlink()).startswith("/memfd:")]
        return sum(x.stat().st_blocks * 512 for x in files)
    return 0


class Supervisor(contextlib.AbstractContextManager["Supervisor"]):
    """Runs notebooks, from several threads at once. An examiner that ends one well takes the next.

    `confine` is a sandbox's command, or empty for none. It goes round the student's process, or with
    `whole` round the examiner too, for tests that come from the student's own file.
    """

    def __init__(self, limits: Limits, folder: Path, confine: list[str], whole: bool = False) -> None:
        self.limits, self.folder, self.confine, self.whole = limits, folder, confine, whole
        self.stop = threading.Event()
        self._idle: dict[str, queue.SimpleQueue[_Examiner]] = {}  # by assignment, which may set anything

    def __exit__(self, *_: object) -> None:
        for idle in self._idle.values():
            while not idle.empty():
                idle.get().kill()

    def run(
        self,
        assignment: Assignment,
        cells: dict[str, str],
        allowed: Allowed | None,
        trusted: bool = False,
        limits: Limits | None = None,
    ) -> Execution:
        """`trusted` cells run in the tests' own process."""
        limits = limits or self.limits
        seconds = limits.seconds
        ran, steps = Execution(limits, seconds_left=seconds * ALL_CELLS), dict.fromkeys(cells, seconds)
        steps |= {test.id: seconds * (SLOW if test.slow else 1) for test in assignment.tests}
        job: dict[str, Any] = {"assignment": assignment.model_dump(), "cells": cells, "allowed": allowed}
        job |= {"command": None if trusted else SHELL, "environment": None}
        if self.confine and not trusted:
            confined = [*([] if self.whole else self.confine), *SHELL, str(SCRATCH_MB * 10**6)]
            job |= {"command": confined, "environment": _environment()}
        while (fatal := self._try(assignment.name, job, steps, ran)) is not None:
            if ran.seconds_left <= 0:
                ran.troubles |= {x.id: TIMED_OUT for x in assignment.tests if x.id not in ran.outcomes}
                break
            # Visible tests run again, since a hidden one may use what they define.
            over = {fatal, *(x for x in ran.outcomes if x.endswith(HIDDEN))}
            steps = {x: seconds for x, seconds in steps.items() if not {x, x.removesuffix(HIDDEN)} & over}
        return ran

    def _try(self, name: str, job: dict[str, Any], steps: dict[str, float], ran: Execution) -> str | None:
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

    def _new_examiner(self) -> _Examiner:
        if self.whole and self.confine:
            return _Examiner([*self.confine, *EXAMINER], _environment(), self.folder)
        folder = tempfile.mkdtemp(dir=self.folder.absolute())
        here = dict.fromkeys(("IPYTHONDIR", "TMPDIR"), folder)
        return _Examiner(EXAMINER, os.environ | VARIABLES | here, Path(folder))

    def _watch(
        self, examiner: _Examiner, cells: dict[str, str], steps: dict[str, float], ran: Execution
    ) -> str | None:
        """Follow a try to its end, and return the step that had to be killed, if one did."""
        step: Any = None
        interrupted, own_memory = False, 0
        looked = time.monotonic()
        deadline = looked + START_UP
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
                looked, trouble = now, trouble or (step and examiner.overload(own_memory, ran.limits))
            if not trouble and (now > deadline or (step in cells and ran.seconds_left <= 0)):
                if step not in cells or interrupted or ran.seconds_left <= 0 or os.name != "posix":
                    trouble = TIMED_OUT
                else:  # an interrupted cell keeps what it had defined
                    examiner.tell(INTERRUPT)
                    ran.troubles[step], deadline, interrupted = TIMED_OUT, now + GRACE, True
            if trouble and step is None:
                cause = event.get("detail", "")
                raise ValueError(f"the assignment's own cells {trouble}, before any student's code. {cause}")
            if trouble:
                ran.troubles.setdefault(step, trouble)
                return step
        raise KeyboardInterrupt
