"""A stand-in for a function or object that stays in the other process, and what may be asked of it."""

import copy
import operator
from collections.abc import Callable
from typing import Any, Protocol

ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow")
COMPARISONS = ("eq", "lt", "le", "gt", "ge")


def _binary(name: str) -> Callable[[Any, Any], tuple[Any, ...]]:
    """Its result in a tuple, which is empty if the object has no such operator."""

    def apply(value: Any, other: Any) -> tuple[Any, ...]:
        method = getattr(type(value), f"__{name}__", None)
        result = method(value, other) if method else NotImplemented
        return () if result is NotImplemented else (result,)

    return apply


# Each is sent by its name. These give the object nothing but inputs.
READING: dict[str, Callable[..., Any]] = {
    **{x.__name__: x for x in (operator.call, operator.getitem, operator.neg, copy.deepcopy)},
    **{x.__name__: x for x in (len, iter, next, bool, int, float, str, repr, abs)},
}
# With one of these a test might show the object its expected value, as in `result == expected`.
BINARY = {name: _binary(name) for name in (*ARITHMETIC, *COMPARISONS, *(f"r{x}" for x in ARITHMETIC))}
OTHERS: dict[str, Callable[..., Any]] = {
    **{x.__name__: x for x in (getattr, setattr, operator.setitem, operator.delitem, operator.contains)},
    "instancecheck": lambda kind, value: isinstance(value, kind),
}
OPERATIONS: dict[str, Callable[..., Any]] = READING | BINARY | OTHERS


class Asker(Protocol):
    used: set[str]

    def ask(self, operation: str, /, *arguments: Any, **keywords: Any) -> Any: ...
    def may_ask(self, use: str) -> bool: ...


class Remote:
    __slots__ = ("_link", "_number", "_passes_for")
    _link: Asker
    _number: int
    _passes_for: type | None

    def __init__(self, link: Asker, number: int, passes_for: type | None = None) -> None:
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
