"""The values of one call between the examiner and a student's process, as JSON and bytes.

What comes from the student is plain data: numbers, text, containers, arrays, tensors, tables and instances of
the assignment's own classes. Reading it runs none of the student's code. Anything else stays in its process,
and is named by a number. Only the examiner may also send a pickle, as it does for a policy and its optimiser.
"""

import dataclasses
import io
import json
import pickle
import re
import sys
from collections import Counter, OrderedDict, deque, namedtuple
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from importlib import import_module
from itertools import chain
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np

OURS = "__main__"  # the module of whatever a notebook's cell defines
TENSOR_TYPES = r"bool|uint8|int(8|16|32|64)|bfloat16|float(16|32|64)|complex(64|128)"
ARRAY_KINDS = "biufcmMSU"  # none of which holds a pointer


class Side(Protocol):
    """What a message needs of the process that it is in."""

    is_examiner: bool
    classes: Mapping[str, type]  # the assignment's own, by name
    received_text: set[str]  # all the text that the other side has sent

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
                self.side.received_text.add(node)
            return node
        kind, *parts = node
        if kind in ("bytes", "again"):
            return (self.buffers if kind == "bytes" else self.objects)[parts[0]]
        place = self._keep(None)
        if kind in FILLED or kind == "record":
            value = FILLED[kind]() if kind in FILLED else self._empty_record(parts.pop(0))
            self._keep(value, place)
            fill(value, [self.read(part) for part in parts])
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
        frozen = kind == "record" and getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
        stateful = kind in ("pickle", "series", "frame") and _accessors(value)
        if (kind in (*FILLED, "tensor", "array", "record") and not frozen) or stateful:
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
            role, gradient = ("leaf", value.grad) if value.is_leaf else ("result", None)
            role = "parameter" if is_a(value, "torch.nn", "Parameter") else role
            return "tensor", [role, value.requires_grad, gradient, *_tensor_parts(value)]
        if id(kind) in names and isinstance(value, Enum):
            return "member", [names[id(kind)], value.name]
        if id(kind) in names and hasattr(kind, "_fields"):
            return "row", [names[id(kind)], *value]
        if id(kind) in names and _is_record(kind):
            return "record", [names[id(kind)], *contents(value)]
        may_pickle = self.side.is_examiner and kind not in PLAIN and self._may_be_copied(value)
        if may_pickle and (copy := self._pickle(value)):
            return "pickle", copy
        if kind.__name__ in ("NAType", "NaTType"):
            return "missing", []
        for name, (base, parts, _) in CODECS.items():
            if is_a(value, "pandas", base) if isinstance(base, str) else isinstance(value, base):
                return name, parts(value)
        for name, container in FILLED.items():
            if isinstance(value, container):
                return name, contents(value)
        return "name", self.side.name_of(value)

    def _put_together(self, kind: str, nodes: list[Any]) -> Any:
        if kind == "pickle" and not self.side.is_examiner:
            unpickler = _Unpickler(io.BytesIO(self.buffers[nodes[0][1]]))
            unpickler.message = self
            return unpickler.load()
        parts = [self.read(node) for node in nodes]
        if kind in CODECS:
            value = CODECS[kind].make(*parts)
            if kind in ("scalar", "array") and value.dtype.kind == "U":
                self.side.received_text.update(np.ravel(value).tolist())
            return value
        if kind == "missing":
            return None
        if kind == "name":
            return self.side.named(*parts)
        if kind == "tensor":
            return self._tensor(*parts)
        cls: Any = self.side.classes[parts[0]]
        if kind == "member":
            return cls.__members__[parts[1]]
        return {"class": lambda: cls, "row": lambda: cls._make(parts[1:])}[kind]()

    def _empty_record(self, name: str) -> Any:
        if not _is_record(self.side.classes[name]):
            raise ValueError(f"a {name} is not plain data")
        return object.__new__(self.side.classes[name])

    def _tensor(self, role: str, requires_grad: bool, gradient: Any, *parts: Any) -> Any:
        """One that was computed from others gets its gradient later, when the call is joined to the graph."""
        import torch

        tensor = _make_tensor(*parts)
        if role == "parameter":
            tensor = torch.nn.Parameter(tensor, requires_grad)
        if role != "result":
            tensor.requires_grad_(requires_grad)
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


def is_a(value: object, module: str, *names: str) -> bool:
    """Without importing the module: if nothing has, this cannot be one of its objects."""
    loaded = sys.modules.get(module)
    return loaded is not None and issubclass(type(value), tuple(getattr(loaded, x) for x in names))


def _array_parts(array: Any) -> list[Any]:
    array = np.asarray(array)
    if array.dtype.kind in ARRAY_KINDS:
        return [array.dtype.str, array.shape, array.tobytes()]
    return ["object", array.shape, tuple(array.ravel().tolist())]


def _make_array(dtype: str, shape: tuple[int, ...], content: Any) -> np.ndarray:
    if dtype == "object":
        return np.fromiter(content, object).reshape(shape)
    if np.dtype(dtype).kind not in ARRAY_KINDS:
        raise ValueError(f"an array of {dtype} is not plain data")
    array = np.frombuffer(bytes.__bytes__(content), dtype).reshape(shape).copy()
    return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array


def _tensor_parts(tensor: Any) -> list[Any]:
    """Only its own elements, and not the rest of a larger tensor that it is a view of."""
    import torch

    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().to_dense().reshape(-1))
    dtype = str(tensor.dtype).removeprefix("torch.")
    return [dtype, tuple(tensor.shape), flat.view(torch.uint8).numpy().tobytes()]


def _make_tensor(dtype: str, shape: tuple[int, ...], content: bytes) -> Any:
    import torch

    if not re.fullmatch(TENSOR_TYPES, dtype):
        raise ValueError(f"a tensor of {dtype} is not plain data")
    if not content:
        return torch.empty(0, dtype=getattr(torch, dtype)).reshape(shape).clone()
    raw = torch.from_numpy(np.frombuffer(content, np.uint8).copy())
    return (raw != 0 if dtype == "bool" else raw.view(getattr(torch, dtype))).reshape(shape).clone()


def _make_tuple(fields: tuple[str, ...] | None, *items: Any) -> tuple[Any, ...]:
    return items if fields is None else namedtuple("Record", fields)(*items)


def _make_index(names: tuple[Any, ...], dtype: str, values: Any) -> Any:
    import pandas as pd

    if len(names) > 1:
        return pd.MultiIndex.from_tuples(list(values), names=names)
    return pd.Index(values, dtype=dtype, name=names[0], tupleize_cols=False)


def _frame_parts(frame: Any) -> list[Any]:
    columns = (frame.iloc[:, i] for i in range(frame.shape[1]))
    return [frame.index, frame.columns, *((str(x.dtype), x.to_numpy()) for x in columns)]


def _make_frame(index: Any, names: Any, *columns: tuple[str, Any]) -> Any:
    import pandas as pd

    series = {i: pd.Series(values, dtype=dtype) for i, (dtype, values) in enumerate(columns)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(names, axis=1)


class Codec(NamedTuple):
    """For a type that is built from its parts."""

    kind: type | str  # or the name of one of pandas's, which may not be loaded
    parts: Callable[[Any], Any]
    make: Callable[..., Any]


CODECS = {  # the first that matches is used
    "scalar": Codec(np.generic, _array_parts, lambda *parts: _make_array(*parts)[()]),
    "int": Codec(int, lambda x: [hex(x)], partial(int, base=16)),
    "float": Codec(float, lambda x: [float(x)], float),
    "str": Codec(str, lambda x: ["".join(x)], str),
    "complex": Codec(complex, lambda x: [x.real, x.imag], complex),
    "fraction": Codec(Fraction, Fraction.as_integer_ratio, lambda above, below: Fraction(above, below)),
    "decimal": Codec(Decimal, lambda x: [str(x)], Decimal),
    "datetime": Codec(datetime, lambda x: [x.isoformat()], datetime.fromisoformat),
    "date": Codec(date, lambda x: [x.isoformat()], date.fromisoformat),
    "timedelta": Codec(timedelta, lambda x: [x.days, x.seconds, x.microseconds], timedelta),
    "range": Codec(range, lambda x: [x.start, x.stop, x.step], range),
    "slice": Codec(slice, lambda x: [x.start, x.stop, x.step], slice),
    "tuple": Codec(tuple, lambda x: [getattr(x, "_fields", None), *x], _make_tuple),
    "frozenset": Codec(frozenset, list, lambda *items: frozenset(items)),
    "array": Codec(np.ndarray, _array_parts, _make_array),
    "index": Codec("Index", lambda x: [tuple(x.names), str(x.dtype), x.to_numpy()], _make_index),
    "series": Codec(
        "Series",
        lambda x: [x.to_numpy(), x.index, str(x.dtype), x.name],
        lambda *parts: import_module("pandas").Series(*parts),
    ),
    "frame": Codec("DataFrame", _frame_parts, _make_frame),
}
# Types that are made empty and then filled, so that one may hold itself.
FILLED: dict[str, Any] = {
    x.__name__: x for x in (Counter, OrderedDict, dict, list, set, deque, SimpleNamespace)
}
PLAIN = (tuple, np.ndarray, *FILLED.values())  # these never need a pickle
# The other types whose changes are sent back, by module and name: how to read their state, and to set it.
STATEFUL: dict[tuple[str, ...], tuple[Callable[..., Any], Callable[..., Any]]] = {
    ("pandas", "DataFrame", "Series"): (lambda x: x.copy(), lambda x, state: type(x).__init__(x, state)),
    ("torch.optim", "Optimizer"): (lambda x: x.state_dict(), lambda x, state: x.load_state_dict(state)),
    ("torch", "Generator"): (lambda x: x.get_state(), lambda x, state: x.set_state(state)),
    ("random", "Random"): (lambda x: x.getstate(), lambda x, state: x.setstate(state)),
    ("numpy.random", "Generator"): (
        lambda x: x.bit_generator.state,
        lambda x, state: setattr(x.bit_generator, "state", state),
    ),
}


def _accessors(value: Any) -> tuple[Callable[..., Any], Callable[..., Any]] | None:
    return next((pair for kind, pair in STATEFUL.items() if is_a(value, *kind)), None)


def contents(value: Any) -> list[Any]:
    """All that `fill` needs to make another object of its type equal to it."""
    if isinstance(value, dict):
        return list(chain(*value.items()))
    if isinstance(value, list | set | deque):
        return list(value)
    if is_a(value, "torch", "Tensor"):
        return [value.detach().clone(), value.grad if value.is_leaf else None]
    if isinstance(value, np.ndarray):
        return [value.copy()]
    if accessors := _accessors(value):
        return [accessors[0](value)]
    names = vars(value) if hasattr(value, "__dict__") else value.__dataclass_fields__
    return list(chain(*((name, getattr(value, name)) for name in names)))


def fill(value: Any, items: list[Any]) -> None:
    """In place, so that a caller sees what a function in the other process did to its argument."""
    pairs = zip(items[::2], items[1::2], strict=True)
    if isinstance(value, dict):
        value.clear()
        for key, item in pairs:
            value[key] = item
    elif isinstance(value, list | set | deque):
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(items)
    elif is_a(value, "torch", "Tensor"):
        _fill_tensor(value, *items)
    elif isinstance(value, np.ndarray):
        value[...] = items[0]
    elif accessors := _accessors(value):
        accessors[1](value, items[0])
    else:
        for name, item in pairs:
            if name.startswith("__") or callable(getattr(type(value), name, None)):
                raise ValueError(f"{name} is not an attribute that holds data")
            object.__setattr__(value, name, item)


def _fill_tensor(tensor: Any, values: Any, gradient: Any) -> None:
    import torch

    if values.shape != tensor.shape:
        tensor.data = values.to(tensor.dtype)
    elif _tensor_parts(values) != _tensor_parts(tensor):
        with torch.no_grad():
            tensor.copy_(values)
    if tensor.is_leaf and tensor.requires_grad:
        tensor.grad = gradient


class Snapshot:
    """To tell later whether an object has changed."""

    def __init__(self, value: Any) -> None:
        self.value, self.before = value, self._look(value)

    def changed(self) -> bool:
        if is_a(self.value, "pandas", "DataFrame", "Series"):
            return not self.value.equals(self.before[0])
        now = self._look(self.value)
        same = (
            a is b or (type(a) is type(b) is bytes and a == b) for a, b in zip(now, self.before, strict=False)
        )
        return len(now) != len(self.before) or not all(same)

    @staticmethod
    def _look(value: Any) -> list[Any]:
        if is_a(value, "torch", "Tensor"):
            tensors = [value, value.grad] if value.is_leaf and value.grad is not None else [value]
            return [repr(value.shape).encode(), *(_tensor_parts(x)[2] for x in tensors)]
        return [value.tobytes()] if isinstance(value, np.ndarray) else contents(value)
