"""The values of one call between the examiner and a student's process, as JSON and bytes.

What comes from the student is plain data: numbers, text, containers, arrays, tensors, tables and instances of
the assignment's own classes. Reading it runs none of the student's code. Anything else stays in its process,
and is named by a number. Only the examiner may also send a pickle, as it does for a policy and its optimiser.
"""

import dataclasses
import datetime
import io
import json
import pickle
from collections import Counter, OrderedDict, deque, namedtuple
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np

from parl_lite.course import arrays, changes
from parl_lite.course.arrays import is_a

OURS = "__main__"  # the module of whatever a notebook's cell defines


class Fixed(NamedTuple):
    """A type that is built from its parts."""

    matches: Callable[[Any], bool]
    parts: Callable[[Any], Any]
    make: Callable[..., Any]


def _of(kind: Any) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind)


def _dated(kind: Any) -> Fixed:
    return Fixed(_of(kind), lambda x: [x.isoformat()], kind.fromisoformat)


FIXED = {  # the first that matches is used
    "scalar": Fixed(_of(np.generic), arrays.array_parts, lambda *parts: arrays.make_array(*parts)[()]),
    "missing": Fixed(lambda x: type(x).__name__ in ("NAType", "NaTType"), lambda x: [], lambda: None),
    "int": Fixed(_of(int), lambda x: [hex(x)], partial(int, base=16)),
    "float": Fixed(_of(float), lambda x: [float(x)], float),
    "str": Fixed(_of(str), lambda x: ["".join(x)], str),
    "complex": Fixed(_of(complex), lambda x: [x.real, x.imag], complex),
    "fraction": Fixed(_of(Fraction), Fraction.as_integer_ratio, lambda above, below: Fraction(above, below)),
    "decimal": Fixed(_of(Decimal), lambda x: [str(x)], Decimal),
    "datetime": _dated(datetime.datetime),
    "date": _dated(datetime.date),
    "timedelta": Fixed(
        _of(datetime.timedelta), lambda x: [x.days, x.seconds, x.microseconds], datetime.timedelta
    ),
    "range": Fixed(_of(range), lambda x: [x.start, x.stop, x.step], range),
    "slice": Fixed(_of(slice), lambda x: [x.start, x.stop, x.step], slice),
    "named": Fixed(
        lambda x: isinstance(x, tuple) and hasattr(x, "_fields"),
        lambda x: [x._fields, *x],
        lambda fields, *items: namedtuple("Record", fields)(*items),
    ),
    "tuple": Fixed(_of(tuple), list, lambda *items: items),
    "frozenset": Fixed(_of(frozenset), list, lambda *items: frozenset(items)),
    "array": Fixed(_of(np.ndarray), arrays.array_parts, arrays.make_array),
    "index": Fixed(lambda x: is_a(x, "pandas", "Index"), arrays.index_parts, arrays.make_index),
    "series": Fixed(lambda x: is_a(x, "pandas", "Series"), arrays.series_parts, arrays.make_series),
    "frame": Fixed(lambda x: is_a(x, "pandas", "DataFrame"), arrays.frame_parts, arrays.make_frame),
}
# Types that are made empty and then filled, so that one may hold itself.
FILLED: dict[str, Any] = {
    x.__name__: x for x in (Counter, OrderedDict, dict, list, set, deque, SimpleNamespace)
}
PLAIN = (tuple, np.ndarray, *FILLED.values())  # these never need a pickle


class Side(Protocol):
    """What a message needs of the process that it is in."""

    is_examiner: bool
    classes: Mapping[str, type]  # the assignment's own, by name
    heard: set[str]  # all the text that the other side has sent

    def name_of(self, value: Any) -> list[Any]: ...
    def named(self, *name: Any) -> Any: ...
    def is_theirs(self, value: Any) -> bool: ...


class Message:
    """A call and its reply. Each object is written once, so two arguments that are one object stay one."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.buffers: list[bytes] = []  # of the half that is being written or read
        self.objects: list[Any] = []
        self.places: dict[int, int] = {}  # by `id`
        self.changeable: set[int] = set()  # places
        # The tensors that take a gradient, and whether each is computed from others.
        self.differentiable: list[tuple[Any, bool]] = []

    def write(self, value: Any) -> Any:
        if value is None or type(value) in (bool, float, str) or (type(value) is int and abs(value) < 2**63):
            return value
        if type(value) is bytes:
            self.buffers.append(value)
            return ["bytes", len(self.buffers) - 1]
        if id(value) in self.places:
            return ["again", self.places[id(value)]]
        place = self._keep(value)
        kind, parts = self._take_apart(value)
        self._note(place, kind)
        return [kind, parts] if kind == "pickle" else [kind, *map(self.write, parts)]

    def read(self, node: Any) -> Any:
        if not isinstance(node, list):
            if isinstance(node, str):
                self.side.heard.add(node)
            return node
        kind, *parts = node
        if kind in ("bytes", "again"):
            return (self.buffers if kind == "bytes" else self.objects)[parts[0]]
        place = self._keep(None)
        if kind in FILLED or kind == "record":
            value = FILLED[kind]() if kind in FILLED else self._empty_record(parts.pop(0))
            self._keep(value, place)
            changes.fill(value, [self.read(part) for part in parts])
        else:
            self._keep(self._put_together(kind, parts), place)
        self._note(place, kind)
        return self.objects[place]

    def _keep(self, value: Any, place: int | None = None) -> int:
        if place is None:
            place = len(self.objects)
            self.objects.append(None)
        self.objects[place], self.places[id(value)] = value, place
        return place

    def _note(self, place: int, kind: str) -> None:
        value = self.objects[place]
        if (
            kind in (*FILLED, "tensor", "array")
            or (kind in ("pickle", "series", "frame") and changes.has_state(value))
            or (
                kind == "record"
                and not getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
            )
        ):
            self.changeable.add(place)

    def _take_apart(self, value: Any) -> tuple[str, Any]:
        kind, names = type(value), {id(kind): name for name, kind in self.side.classes.items()}
        if self.side.is_theirs(value):
            return "name", self.side.name_of(value)
        if id(value) in names:
            return "class", [names[id(value)]]
        if is_a(value, "torch", "Tensor"):
            if value.requires_grad:
                self.differentiable.append((value, not value.is_leaf))
            role = (
                "parameter" if is_a(value, "torch.nn", "Parameter") else "leaf" if value.is_leaf else "result"
            )
            return "tensor", [
                role,
                value.requires_grad,
                value.grad if value.is_leaf else None,
                *arrays.tensor_parts(value),
            ]
        if id(kind) in names and isinstance(value, Enum):
            return "member", [names[id(kind)], value.name]
        if id(kind) in names and hasattr(kind, "_fields"):
            return "row", [names[id(kind)], *value]
        if id(kind) in names and _is_record(kind):
            return "record", [names[id(kind)], *changes.contents(value)]
        if (
            self.side.is_examiner
            and kind not in PLAIN
            and self._may_be_copied(value)
            and (copy := self._pickle(value))
        ):
            return "pickle", copy
        for name, fixed in FIXED.items():
            if fixed.matches(value):
                return name, fixed.parts(value)
        for name, container in FILLED.items():
            if isinstance(value, container):
                return name, changes.contents(value)
        return "name", self.side.name_of(value)

    def _put_together(self, kind: str, nodes: list[Any]) -> Any:
        if kind == "pickle" and not self.side.is_examiner:
            unpickler = _Unpickler(io.BytesIO(self.buffers[nodes[0][1]]))
            unpickler.message = self
            return unpickler.load()
        parts = [self.read(node) for node in nodes]
        if kind in FIXED:
            value = FIXED[kind].make(*parts)
            if kind in ("scalar", "array") and value.dtype.kind == "U":
                self.side.heard.update(np.ravel(value).tolist())
            return value
        if kind == "name":
            return self.side.named(*parts)
        if kind == "tensor":
            return self._tensor(*parts)
        given: Any = self.side.classes[parts[0]]
        if kind == "member":
            return given.__members__[parts[1]]
        return {"class": lambda: given, "row": lambda: given._make(parts[1:])}[kind]()

    def _empty_record(self, name: str) -> Any:
        if not _is_record(self.side.classes[name]):
            raise ValueError(f"a {name} is not plain data")
        return object.__new__(self.side.classes[name])

    def _tensor(self, role: str, requires_grad: bool, gradient: Any, *parts: Any) -> Any:
        """One that was computed from others gets its gradient later, when the call is joined to the graph."""
        import torch

        tensor = arrays.make_tensor(*parts)
        if role != "result":
            tensor = (
                torch.nn.Parameter(tensor, requires_grad)
                if role == "parameter"
                else tensor.requires_grad_(requires_grad)
            )
            tensor.grad = gradient
        if requires_grad:
            self.differentiable.append((tensor, role == "result"))
        return tensor

    def _may_be_copied(self, value: Any) -> bool:
        """Not if a test defined it, or it may hold something of a test's, as a bound method does."""
        bound = not isinstance(getattr(value, "__self__", None), ModuleType | None)
        hidden = getattr(value, "__module__", None) == OURS and type(value) not in self.side.classes.values()
        return not (hidden or bound or isinstance(value, partial | Iterator))

    def _pickle(self, value: Any) -> list[Any] | None:
        sizes, content = [len(x) for x in (self.objects, self.buffers, self.differentiable)], io.BytesIO()
        pickler = _Pickler(content)
        pickler.message, pickler.root = self, value
        try:
            pickler.dump(value)
        except (pickle.PicklingError, TypeError, AttributeError):  # then it stays here, and gets a name
            del self.objects[sizes[0] :], self.buffers[sizes[1] :], self.differentiable[sizes[2] :]
            self.places = {key: place for key, place in self.places.items() if place < sizes[0]}
            self.changeable = {place for place in self.changeable if place < sizes[0]}
            return None
        return list(self.write(content.getvalue()))


def _is_record(kind: type) -> bool:
    """A dataclass, or a class of the assignment's whose instances are only their attributes."""
    simple = all(base.__module__ in (OURS, "abc", "typing") for base in kind.__mro__[:-1])
    return dataclasses.is_dataclass(kind) or (simple and "__slots__" not in vars(kind))


class _Pickler(pickle.Pickler):
    """Tensors, and whatever a notebook defined, are written as they would be outside a pickle."""

    message: Message
    root: Any

    def persistent_id(self, value: Any) -> str | None:
        apart = self.message.side.is_theirs(value) or is_a(value, "torch", "Tensor")
        if value is not self.root and (apart or getattr(value, "__module__", None) == OURS):
            return json.dumps(self.message.write(value))
        return None


class _Unpickler(pickle.Unpickler):
    message: Message

    def persistent_load(self, node: str) -> Any:
        return self.message.read(json.loads(node))
