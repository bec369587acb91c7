"""Calls between the examiner and a student's process, over a pair of pipes.

A test calls an answer as if it were here. The answer may call a function that the test passed it, which runs
in the examiner. Changes to the arguments come back with the result, and gradients flow through either call.
"""

import builtins
import copy
import io
import json
import operator
import random
import struct
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import is_dataclass
from functools import wraps
from importlib import import_module
from typing import IO, Any

from parl_lite.course.checks import WATCH
from parl_lite.course.messages import OURS, Message, Snapshot, contents, fill, is_a

HEAD = struct.Struct("<4sII")  # a mark, the length of the JSON, and that of the bytes after it
MARK, CALL_MB = b"parl", 100
PRINTED = 100_000  # characters of what one call prints that a test can read

Json = dict[str, Any]


class Closed(BaseException):
    """The other process has ended. This is no `Exception`, so that no test takes it for a wrong answer."""


class Garbled(Closed):
    """It wrote something that is no message."""


class Link:
    """One end. Either side may `ask`, and serves the other's requests while it waits."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes], is_examiner: bool) -> None:
        self.reader, self.writer, self.is_examiner = reader, writer, is_examiner
        self.classes: Mapping[str, type] = {}
        self.received_text: set[str] = set()
        self.ours: list[Any] = []  # what the other side may name
        self.numbers: dict[int, int] = {}  # by `id`
        self.asked = 0
        # The attributes and operators that a test may use on the student's objects, and has used. It may
        # use those that it does on the solution's, so an object that equals anything is no help.
        self.allowed: Collection[str] | None = None
        self.used: set[str] = set()

    def may_ask(self, use: str) -> bool:
        return self.allowed is None or use in self.allowed

    def learn_classes(self, namespace: Mapping[str, Any]) -> None:
        """Those that the given cells define, and the dataclasses and named tuples that they import."""
        classes = {name: x for name, x in namespace.items() if isinstance(x, type)}
        self.classes = {
            name: x
            for name, x in classes.items()
            if x.__module__ == OURS or is_dataclass(x) or hasattr(x, "_fields")
        }

    def is_theirs(self, value: Any) -> bool:
        return type(value) is Remote

    def name_of(self, value: Any) -> list[Any]:
        if self.is_theirs(value):
            return ["yours", value._number]
        if self.numbers.setdefault(id(value), len(self.ours)) == len(self.ours):
            self.ours.append(value)
        bases = (name for base in type(value).__mro__ for name, x in self.classes.items() if x is base)
        return ["mine", self.numbers[id(value)], next(bases, "nn.Module" * is_a(value, "torch.nn", "Module"))]

    def named(self, *name: Any) -> Any:
        if name[0] == "yours":
            return self.ours[name[1]]
        _, number, base = name
        if base == "nn.Module":
            from torch import nn

            return Remote(self, int(number), nn.Module)
        cls = self.classes.get(base)
        return Remote(self, int(number), cls if cls and cls.__module__ == OURS else None)

    def ask(self, operation: str, /, *arguments: Any, **keywords: Any) -> Any:
        with WATCH.paused():
            self.asked += 1
            message, number = Message(self), self.asked
            request = {"ask": operation, "number": number, "value": message.write((arguments, keywords))}
            if torch := sys.modules.get("torch"):
                request["gradients"] = torch.is_grad_enabled()
            if self.is_examiner:
                request["watch"] = WATCH.forbidden, WATCH.counting
                request["generators"] = message.write(_newly_seeded())
            changeable, inputs = set(message.changeable), [x for x, _ in message.differentiable]
            self._send(request, message.buffers)
            while "ask" in (reply := self._receive())[0]:
                self.serve(*reply)
            if reply[0].get("number") != number:
                raise Garbled
            message.buffers, message.differentiable = reply[1], []
            try:
                result, error = self._accept(reply[0], message, changeable, inputs)
            except MemoryError:
                raise
            except Exception as cause:
                raise TypeError("what it returned could not be read") from cause
        if error:
            name, base, text = error
            raise _exception(name, base, text, may_stop=operation == "next")
        return result

    def _accept(
        self, reply: Json, message: Message, changeable: set[int], inputs: list[Any]
    ) -> tuple[Any, Any]:
        if "refused" in reply:
            return None, tuple(str(reply["refused"][x]) for x in range(3))
        result, error, changed, printed, seen = message.read(reply["value"])
        results = [x for x, computed in message.differentiable if computed]
        backward, left_over = message.read(reply["graph"])
        for place, items in changed:
            if place not in changeable:
                raise ValueError("that argument cannot change")
            fill(message.objects[place], list(items))
        if results:
            from parl_lite.course.gradients import join

            join(inputs, results, backward)
        for tensor, gradient in zip(inputs, left_over, strict=False):
            if gradient is not None:
                tensor.backward(gradient, retain_graph=True)
        if self.is_examiner:
            print(printed, end="")
            WATCH.add(*seen)
        return result, error and (str(error[0]), str(error[1]), str(error[2]))

    def serve_for_ever(self) -> None:
        while True:
            self.serve(*self._receive())

    def serve(self, request: Json, buffers: list[bytes]) -> None:
        message, printed = Message(self), _Tee()
        message.buffers = buffers
        try:
            arguments, keywords = message.read(request["value"])
            operation = OPERATIONS[request["ask"]]
            if not self.is_examiner:
                for name, state in message.read(request["generators"]).items():
                    getattr(import_module(name), GENERATORS[name][2])(state)
        except Exception as error:
            if self.is_examiner:
                raise Garbled from error
            return self._refuse(request, error)
        graph = None
        if torch := sys.modules.get("torch"):
            from parl_lite.course.gradients import Graph

            graph = Graph(message.differentiable)
        snapshots = {place: Snapshot(message.objects[place]) for place in sorted(message.changeable)}

        result, failure = None, None
        watching: Any = nullcontext([]) if self.is_examiner else WATCH.reporting(*request["watch"])
        mode = torch.set_grad_enabled(bool(request.get("gradients", True))) if torch else nullcontext()
        with mode, redirect_stdout(printed), watching as seen:
            try:
                if self.is_examiner and not self._is_allowed(request["ask"], *arguments):
                    raise AttributeError("the test does not allow that with what it passed you")
                result = operation(*arguments, **keywords)
            except (Exception, SystemExit, KeyboardInterrupt) as error:
                failure = _describe(error)

        message.buffers, message.differentiable = [], []
        try:
            changed = tuple((place, contents(x.value)) for place, x in snapshots.items() if x.changed())
            reply = {"value": message.write((result, failure, changed, printed.kept.getvalue(), tuple(seen)))}
            backward = None
            if results := [x for x, computed in message.differentiable if computed]:
                from parl_lite.course.gradients import Graph

                backward = (graph or Graph([])).backward_from(results)
            left_over = graph.left_over() if graph else []
            reply["graph"] = message.write((backward, left_over))
            self._send(reply | {"number": request.get("number")}, message.buffers)
        except Exception as error:
            self._refuse(request, error)

    def _refuse(self, request: Json, error: Exception) -> None:
        self._send({"number": request.get("number"), "refused": _describe(error)}, [])

    def _is_allowed(self, operation: str, target: Any, name: Any = None, *_: Any) -> bool:
        """A student may call what a test passed, and use the public attributes of a test's own class."""
        if id(target) not in self.numbers:
            return False
        own = [base for base in type(target).__mro__ if base.__module__ == OURS]
        if operation in ("getattr", "setattr"):
            declared = any(name in getattr(x, "__dict__", ()) for x in (target, *own))
            return bool(own) and declared and not name.startswith("_")
        steps_through = operation in ("iter", "next") and isinstance(target, Iterator)
        return bool(own) or operation == "call" or steps_through

    def _send(self, body: Json, buffers: list[bytes]) -> None:
        text = json.dumps(body | {"sizes": list(map(len, buffers))}).encode()
        size = sum(map(len, buffers))
        if len(text) + size > CALL_MB * 10**6:
            raise ValueError(f"the values of one call are past the limit of {CALL_MB} MB")
        try:
            self.writer.write(b"".join([HEAD.pack(MARK, len(text), size), text, *buffers]))
            self.writer.flush()
        except OSError:
            raise Closed from None

    def _receive(self) -> tuple[Json, list[bytes]]:
        mark, length, size = HEAD.unpack(self._read(HEAD.size))
        if mark != MARK or length + size > CALL_MB * 10**6:
            raise Garbled
        text, rest = self._read(length), io.BytesIO(self._read(size))
        try:
            body = json.loads(text)
            return body, [rest.read(size) for size in body["sizes"]]
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise Garbled from None

    def _read(self, size: int) -> bytes:
        if len(content := self.reader.read(size)) < size:
            raise Closed
        return content


class _Tee:
    """Standard output, with a copy of the start of what is printed."""

    def __init__(self) -> None:
        self.real, self.kept = sys.stdout, io.StringIO()

    def write(self, text: str) -> int:
        self.kept.write(text[: max(PRINTED - self.kept.tell(), 0)])
        return self.real.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


def _describe(error: BaseException) -> tuple[str, str, str]:
    """Its name, that of the nearest built-in exception, and its message."""
    base = next(x for x in type(error).__mro__ if getattr(builtins, x.__name__, None) is x)
    return type(error).__name__, base.__name__, str(error)[:1000]


def _exception(name: str, base: str, text: str, may_stop: bool) -> Exception:
    """A `StopIteration` would end a test's loop early, and so pass what was left of it."""
    kind = getattr(builtins, base, None)
    usable = isinstance(kind, type) and issubclass(kind, Exception)
    parent: Any = kind if usable and (may_stop or kind is not StopIteration) else RuntimeError
    plain = {"__init__": Exception.__init__, "__str__": Exception.__str__}
    try:
        return type(name[:100], (parent,), plain)(text)
    except (TypeError, ValueError):
        return RuntimeError(text)


def _binary(name: str) -> Callable[[Any, Any], tuple[Any, ...]]:
    """Its result in a tuple, which is empty if the object has no such operator."""

    def apply(value: Any, other: Any) -> tuple[Any, ...]:
        method = getattr(type(value), f"__{name}__", None)
        result = method(value, other) if method else NotImplemented
        return () if result is NotImplemented else (result,)

    return apply


ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow")
COMPARISONS = ("eq", "lt", "le", "gt", "ge")
# With one of these a test might show the object its expected value, as in `result == expected`.
BINARY = {name: _binary(name) for name in (*ARITHMETIC, *COMPARISONS, *(f"r{x}" for x in ARITHMETIC))}
# All that one process may ask of the other's objects. Each is sent by its name.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{x.__name__: x for x in (operator.call, operator.getitem, operator.neg, copy.deepcopy)},
    **{x.__name__: x for x in (len, iter, next, bool, int, float, str, repr, abs)},
    **{x.__name__: x for x in (getattr, setattr, operator.setitem, operator.delitem, operator.contains)},
    "instancecheck": lambda kind, value: isinstance(value, kind),
    **BINARY,
}


class Remote:
    """A stand-in for a function or object that stays in the other process."""

    __slots__ = ("_link", "_number", "_passes_for")
    _link: Link
    _number: int
    _passes_for: type | None

    def __init__(self, link: Link, number: int, passes_for: type | None = None) -> None:
        for name, value in (("_link", link), ("_number", number), ("_passes_for", passes_for)):
            object.__setattr__(self, name, value)

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":  # so that a student's network is an instance of `nn.Module`
            return self._passes_for or Remote
        if name in ("__name__", "__doc__"):
            return self._link.ask("getattr", self, name)
        if name in Remote.__slots__ or name.startswith("__"):
            return object.__getattribute__(self, name)
        if not self._link.may_ask(f".{name}"):
            raise AttributeError(f"the result is not of the expected type, which has {name}")
        found = self._link.ask("getattr", self, name)
        self._link.used.add(f".{name}")
        return found

    def __hash__(self) -> int:
        return self._number

    def __deepcopy__(self, _: Any) -> Any:
        return self._link.ask("deepcopy", self)

    def __contains__(self, item: Any) -> bool:
        if self._link.may_ask("contains"):
            self._link.used.add("contains")
            return bool(self._link.ask("contains", self, item))
        return any(x == item for x in self._link.ask("iter", self))


def _forward(name: str) -> Callable[..., Any]:
    def method(self: Remote, /, *arguments: Any, **keywords: Any) -> Any:
        if name not in BINARY:
            return self._link.ask(name, self, *arguments, **keywords)
        if name == "eq" and type(arguments[0]) is Remote and arguments[0]._number == self._number:
            return True
        if not (self._link.may_ask(name) and (found := self._link.ask(name, self, *arguments))):
            return NotImplemented
        self._link.used.add(name)
        return found[0]

    return method


for _name in OPERATIONS.keys() - {"getattr", "deepcopy", "contains"}:
    setattr(Remote, f"__{_name}__", _forward(_name))

# For each module with a global random generator: how it is seeded, and how its state is read and set.
GENERATORS = {
    random.__name__: ("seed", "getstate", "setstate"),
    "numpy.random": ("seed", "get_state", "set_state"),
    "torch": ("manual_seed", "get_rng_state", "set_rng_state"),
}
_seeded: set[str] = set()  # since the last call


def share_seeds() -> None:
    """From now on, a test that seeds a loaded module seeds the student's too. Nothing goes the other way."""
    for name, (seed, *_) in GENERATORS.items():
        if name in sys.modules and not hasattr(getattr(sys.modules[name], seed), "noticed"):
            setattr(sys.modules[name], seed, _noticed(name, getattr(sys.modules[name], seed)))


def _noticed(name: str, seed: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(seed)
    def function(*arguments: Any, **keywords: Any) -> Any:
        _seeded.add(name)
        return seed(*arguments, **keywords)

    function.noticed = True  # type: ignore[attr-defined]
    return function


def _newly_seeded() -> dict[str, Any]:
    states = {name: getattr(sys.modules[name], GENERATORS[name][1])() for name in _seeded}
    _seeded.clear()
    return states
