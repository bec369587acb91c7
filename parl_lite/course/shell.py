"""The student's process. It runs their cells, and then their answers on whatever inputs it is sent.

It never holds a test, an expected value or a score, so nothing that it does to itself earns a point.
"""

import os
import signal
import sys
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from parl_lite.course.checks import WATCH, ChecksFailed
from parl_lite.course.link import Closed, Link

MOST_TASKS, MOST_FILES = 256, 256  # processes and threads; files open in each


class QuietShell(InteractiveShell):
    """Understands a notebook's magics. `!pip install` and the like do nothing."""

    def system(self, command: str) -> None:
        pass

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        return None, "agg"


class Notebook:
    def __init__(self, link: Link) -> None:
        self.link, self.shell = link, QuietShell.instance()

    def start(self, givens: list[str]) -> None:
        self.shell.reset()
        for code in givens:
            exec(code, self.shell.user_ns)
        self.link.learn_classes(self.shell.user_ns)

    def run_cell(self, code: str) -> str | None:
        """The error that it raised, if any. An interrupt says that time is up, and is heeded only in here."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            result = self.shell.run_cell(code, silent=True)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        error = result.error_before_exec or result.error_in_exec
        if isinstance(error, MemoryError):
            raise error
        expected = error is None or isinstance(error, NotImplementedError | ChecksFailed | KeyboardInterrupt)
        return None if expected else f"{type(error).__name__}: {error}"

    def answer(self, name: str) -> Any:
        return self.shell.user_ns[name]


def main() -> None:
    link = Link(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), is_examiner=False)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # `input()` fails at once
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.argv[1:]:  # in the sandbox, where these limits concern nobody else
        import resource

        resource.setrlimit(resource.RLIMIT_NPROC, (MOST_TASKS, MOST_TASKS))
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), int(sys.argv[1])))
        resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_FILES, MOST_FILES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    link.name_of(Notebook(link))  # the first name, which the examiner knows
    sys.addaudithook(WATCH.refuse_to_stop)
    try:
        link.serve_for_ever()
    except Closed:
        os._exit(0)  # without waiting for the student's threads


if __name__ == "__main__":
    main()
