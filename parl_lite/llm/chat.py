"""One agent's conversation, apart from how any server wants it written."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from parl_lite.llm.tools import Tool

__all__ = ["Chat"]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None  # why it could not be read
    id: str | None = None  # the server's, for a native call
    echo: dict[str, Any] = field(default_factory=dict)  # fields that the server wants back with it


@dataclass(frozen=True)
class Reply:
    text: str
    calls: Sequence[Call] = ()
    tokens: int | None = None  # written; None if the server did not say
    cut_off: bool = False  # by the token limit
    echo: dict[str, Any] = field(default_factory=dict)  # likewise, such as a thinking model's reasoning
    native: bool = False  # the form of its calls, which the rest of the conversation keeps


@dataclass(frozen=True)
class Turn:
    reply: Reply
    results: Sequence[str]  # one for each call
    note: str = ""  # said to the model after them


@dataclass
class Conversation:
    system: str
    prompt: str
    tools: Sequence[Tool]
    turns: list[Turn] = field(default_factory=list)
    deadline: asyncio.Timeout | None = None  # a `Chat` may put it off while the agent waits in line


class ChatError(Exception):
    """The model gave no reply."""


#: A model: a server, a policy in training, or a script.
Chat = Callable[[Conversation], Awaitable[Reply]]
