"""Watching how an answer works: which modules it calls, and how many lines it runs.

In grading, the answer's own process does the watching and reports it. A student who tampers with that can
hide a forbidden call or a loop, but still needs the right result.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

# Printing a tensor or an array loops in Python, and that is no loop of the answer's.
PRINTERS = ("torch._tensor_str", "numpy._core.arrayprint", "numpy.core.arrayprint")


class Watch:
    def __init__(self) -> None:
        self.forbidden: tuple[str, ...] = ()
        self.borrowed = ""  # the first of those modules that was called
        self.counting, self.lines = False, 0
        self._following = False

    @contextmanager
    def forbidding(self, modules: Sequence[str]) -> Iterator[None]:
        """Python reports each call to the profiler, so no other name for a function hides it."""
        prefixes = tuple(f"{module}." for module in modules)

        def seen(frame: FrameType, event: str, _: Any) -> None:
            if event == "call" and frame.f_code.co_name != "<module>":
                name = f"{frame.f_globals.get('__name__', '')}."
                if name.startswith(prefixes) and not self.borrowed:
                    self.borrowed = next(x for x in modules if name.startswith(f"{x}."))

        before, self.forbidden = (self.forbidden, sys.getprofile()), tuple(modules)
        sys.setprofile(seen if modules else None)
        try:
            yield
        finally:
            sys.setprofile(before[1])
            self.forbidden = before[0]

    @contextmanager
    def counting_lines(self) -> Iterator[None]:
        printer = None

        def trace(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal printer
            if event == "call" and printer is None and frame.f_globals.get("__name__") in PRINTERS:
                printer = frame
            elif event == "return" and frame is printer:
                printer = None
            self.lines += event == "line" and printer is None
            return trace

        before, self.counting = (self.counting, sys.gettrace()), True
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(before[1])
            self.counting = before[0]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While a call is carried to the other process, which is not the answer's work."""
        before, self._following = (sys.getprofile(), sys.gettrace(), self._following), False
        sys.setprofile(None)
        sys.settrace(None)
        try:
            yield
        finally:
            sys.setprofile(before[0])
            sys.settrace(before[1])
            self._following = before[2]

    def orders(self) -> list[Any]:
        """For `following`, in the student's process."""
        return [self.forbidden, self.counting]

    @contextmanager
    def following(self, forbidden: Sequence[str], counting: bool) -> Iterator[list[Any]]:
        """Yields a list that gets the arguments of `add`, for the examiner."""
        report: list[Any] = []
        start, self.borrowed = self.lines, ""
        with ExitStack() as stack:
            stack.enter_context(self.forbidding(forbidden))
            if counting:
                stack.enter_context(self.counting_lines())
            self._following = bool(forbidden or counting)
            try:
                yield report
            finally:
                self._following = False
        report += [self.borrowed, self.lines - start]

    def add(self, borrowed: str, lines: int) -> None:
        if borrowed in self.forbidden:  # any other text could carry a hidden input to the feedback
            self.borrowed = self.borrowed or borrowed
        self.lines += max(int(lines), 0)

    def refuse_to_look_away(self, event: str, _: Any) -> None:
        """An audit hook, for the student's process."""
        if self._following and event in ("sys.setprofile", "sys.settrace"):
            raise RuntimeError("an answer may not switch off the watch on it")


WATCH = Watch()
