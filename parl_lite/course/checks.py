"""What a test cell is written with: checks that earn partial credit, and give hints and not answers.

A `Watch` sees how an answer works: which modules it calls, and how many lines it runs. In grading, the
answer's own process does the watching and reports it. A student who tampers with that can hide a forbidden
call or a loop, but still needs the right result.
"""

import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from types import FrameType
from typing import Any, ClassVar, Self

import numpy as np

# Printing a tensor or an array loops in Python, and that is no loop of the answer's.
PRINTERS = ("torch._tensor_str", "numpy._core.arrayprint", "numpy.core.arrayprint")


@dataclass(frozen=True)
class Outcome:
    name: str
    passed: bool
    hint: str = ""  # written by the test's author, and safe to show for a hidden test
    detail: str = ""  # what the student's code returned or raised, which could give a hidden input away
    returned: bool = False  # whether the hint is text that the call returned


class ChecksFailed(AssertionError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this, and not a traceback through our code."""
        return [str(self)]


class Checks:
    """The checks of one test cell, as a `with` block. Each is worth the same share of the cell's points.

    `forbid` names modules. If the student's code calls a function of one, the whole cell earns nothing.
    """

    latest: ClassVar[list[Outcome]] = []  # of the last block to end, for the grader

    def __init__(self, forbid: Iterable[str] = ()) -> None:
        self._forbidden = [forbid] if isinstance(forbid, str) else list(forbid)
        self._outcomes: list[Outcome] = []
        self._called = WATCH.called = ""

    def equal(
        self,
        name: str,
        call: Callable[[], Any],
        expected: Any,
        hint: str = "",
        wrong: Mapping[str, Any] | None = None,
    ) -> None:
        """`call()` must be close to `expected`. `wrong` maps a hint to the result of the mistake it names."""

        def judge(result: Any) -> Outcome:
            if _close(result, expected):
                return Outcome(name, True)
            known = next((text for text, value in (wrong or {}).items() if _close(result, value)), None)
            shown = _Brief().repr(result.tolist() if hasattr(result, "tolist") else result)
            return Outcome(name, False, known or _form_hint(result, expected) or hint, f"Yours gave {shown}.")

        self._run(name, call, judge, watch=True)

    def that(self, name: str, call: Callable[[], Any], hint: str = "", watch: bool = True) -> None:
        """`call()` must be true. If it gives text, the check fails with that as its hint.

        With `watch=False` it may reach forbidden modules, as training does.
        """

        def judge(result: Any) -> Outcome:
            if isinstance(result, str):
                return Outcome(name, False, result, returned=True)
            return Outcome(name, True) if result else Outcome(name, False, hint)

        self._run(name, call, judge, watch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            return
        if self._called:
            hint = f"Your answer calls `{self._called}`, which earns nothing: write it yourself."
            self._outcomes = [Outcome("your own work", False, hint)]
        Checks.latest = self._outcomes
        for x in self._outcomes:
            print(f"ok      {x.name}" if x.passed else f"FAILED  {x.name}: {x.detail} {x.hint}".rstrip())
        if failed := sum(not x.passed for x in self._outcomes):
            raise ChecksFailed(f"{failed} of {len(self._outcomes)} checks failed")

    def _run(self, name: str, call: Callable[[], Any], judge: Callable[[Any], Outcome], watch: bool) -> None:
        try:
            with WATCH.forbidding(self._forbidden) if watch and self._forbidden else nullcontext():
                result = call()
            outcome = judge(result)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            outcome = _raised(name, error)
        self._called, WATCH.called = self._called or WATCH.called, ""
        self._outcomes.append(outcome)


def lines_run(call: Callable[[], Any]) -> int:
    """How many lines of Python `call()` runs. For vectorised code this does not grow with the input."""
    before = WATCH.lines
    with WATCH.counting_lines():
        call()
    return WATCH.lines - before


class _Brief(reprlib.Repr):
    def repr_float(self, value: float, level: int) -> str:
        return f"{value:.5g}"


def _raised(name: str, error: BaseException) -> Outcome:
    if isinstance(error, NotImplementedError):
        return Outcome(name, False, "There is no answer yet.")
    detail = f"{type(error).__name__}: {str(error)[:300]}."
    if isinstance(error, NameError):
        return Outcome(name, False, "A name is not defined: answer and run the cells above.", detail)
    return Outcome(name, False, "Your code raised an error.", detail)


def _array(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
    except (TypeError, ValueError, RuntimeError):
        return None
    return array if array.dtype.kind in "biuf" else None


def _close(result: Any, expected: Any) -> bool:
    """Numbers agree to about four digits, and a list, a tuple, an array and a tensor are all alike."""
    if isinstance(expected, Mapping):
        same_keys = isinstance(result, Mapping) and result.keys() == expected.keys()
        return same_keys and all(_close(result[key], expected[key]) for key in expected)
    if isinstance(expected, list | tuple) and isinstance(result, list | tuple):
        return len(result) == len(expected) and all(map(_close, result, expected))
    ours, theirs = _array(expected), _array(result)
    if ours is None or theirs is None:
        return ours is theirs and (result == expected) is True
    return ours.shape == theirs.shape and np.allclose(theirs, ours, rtol=1e-4, atol=1e-6)


def _form_hint(result: Any, expected: Any) -> str | None:
    """A hint for a result of the wrong kind altogether."""
    ours, theirs = _array(expected), _array(result)
    if result is None:
        return "The result is None: is a `return` missing?"
    if ours is not None and theirs is not None:
        if ours.shape != theirs.shape:
            return "The result has the wrong shape."
        if not np.isfinite(theirs).all():
            return "The result holds a NaN or an infinity."
    return None


class Watch:
    """Each process has one. The examiner's adds up what the student's reports."""

    def __init__(self) -> None:
        self.forbidden: tuple[str, ...] = ()
        self.called = ""  # the first of those modules that was called
        self.counting, self.lines = False, 0
        self._reporting = False

    @contextmanager
    def forbidding(self, modules: Sequence[str]) -> Iterator[None]:
        """Python reports each call to the profiler, so no other name for a function hides it."""
        prefixes = tuple(f"{module}." for module in modules)

        def seen(frame: FrameType, event: str, _: Any) -> None:
            if event == "call" and frame.f_code.co_name != "<module>":
                name = f"{frame.f_globals.get('__name__', '')}."
                if name.startswith(prefixes) and not self.called:
                    self.called = next(x for x in modules if name.startswith(f"{x}."))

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
        before, self._reporting = (sys.getprofile(), sys.gettrace(), self._reporting), False
        sys.setprofile(None)
        sys.settrace(None)
        try:
            yield
        finally:
            sys.setprofile(before[0])
            sys.settrace(before[1])
            self._reporting = before[2]

    @contextmanager
    def reporting(self, forbidden: Sequence[str], counting: bool) -> Iterator[list[Any]]:
        """In the student's process, as the examiner asked. Yields a list that gets the arguments of `add`."""
        report: list[Any] = []
        start, self.called = self.lines, ""
        with ExitStack() as stack:
            stack.enter_context(self.forbidding(forbidden))
            if counting:
                stack.enter_context(self.counting_lines())
            self._reporting = bool(forbidden or counting)
            try:
                yield report
            finally:
                self._reporting = False
        report += [self.called, self.lines - start]

    def add(self, called: str, lines: int) -> None:
        if called in self.forbidden:  # any other text could carry a hidden input to the feedback
            self.called = self.called or called
        self.lines += max(int(lines), 0)

    def refuse_to_stop(self, event: str, _: Any) -> None:
        """An audit hook, for the student's process."""
        if self._reporting and event in ("sys.setprofile", "sys.settrace"):
            raise RuntimeError("an answer may not switch off the watch on it")


WATCH = Watch()
