"""Tool calls that a server left in a reply's text, because it has no parser for the model's format."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from parl_lite.llm import native_form, text_form
from parl_lite.llm.chat import Call
from parl_lite.llm.tools import Tool

# What each family of models writes before a call.
MARKS = [
    r"<(?:\w+:)?tool_call>|<function=|<invoke name=\"|```tool_code",  # Hermes, Qwen, GLM, MiniMax, Gemma
    r"\[TOOL_CALLS\]|<\|python_(?:tag|start)\|>",  # Mistral, Llama
    r"<\|tool_calls?_(?:section_)?begin\|>",  # Kimi
    "<\uff5ctool\u2581calls?\u2581begin\uff5c>(?:function<\uff5ctool\u2581sep\uff5c>)?",  # DeepSeek
    r"(?:<\|start\|>assistant)?<\|channel\|>\w+ to=",  # gpt-oss
]
# What follows must look like a call, and not like a sentence about such a mark.
MARK = re.compile(rf"(?:{'|'.join(MARKS)})(?=\s*(?:[{{\[<`]|functions\.|\w+\s*[({{\[<>\"\n]|\Z))")
NAME = re.compile(
    r"\s*(?:functions\.)?(\w+)(?::\d+)?"  # and then whatever stands between it and the arguments
    r'(?:"?>|\[ARGS\]|<[|\uff5c][^>]*>|```|json|\s)*(?=[{<]|\Z)'
)
PARAMETER = re.compile(
    r'(?:<parameter(?:=| name=")|<arg_key>)(\w+)(?:"?>|</arg_key>\s*<arg_value>)'
    r"\n?(.*?)\n?</(?:parameter|arg_value)>",
    re.DOTALL,
)
OBJECT = re.compile(r'\{\s*"(?:name|type|id|function|arguments|parameters)"')
UNREADABLE = 'write a call as {"name": ..., "arguments": {...}}, in valid JSON'


def read(text: str, tools: Sequence[Tool]) -> tuple[str, list[Call]]:
    """The text before the calls, and the calls. One that cannot be read will go back as an error."""
    known = {tool.name for tool in tools}
    if MARK.search(text):
        before, *parts = MARK.split(text)
        calls = [call for part in parts if part.strip() for call in _marked(part, tools)]
        quoted = before.count("`") % 2  # then it may be an example in an answer
        if not quoted or any(call.name in known for call in calls):
            return before.rstrip(), calls or [Call("unknown", fault=UNREADABLE)]
    if calls := [call for call in _in_json(text) if call.name in known]:
        return re.sub(r"(```\w*)?[\s\[]*\Z", "", OBJECT.split(text)[0]).rstrip(), calls
    if (broken := re.match(r'\s*(?:```\w*\s*)?\[?\s*\{\s*"name"\s*:\s*"(\w+)"', text)) and broken[1] in known:
        return "", [Call(broken[1], fault=UNREADABLE)]
    if text.rstrip("`] \r\n").endswith(")"):
        return text, [call for call in _in_python(text, tools) if call.name in known and not call.fault]
    return text, []


def _marked(part: str, tools: Sequence[Tool]) -> list[Call]:
    if named := NAME.match(part):
        rest = part[named.end() :]
        if not rest.startswith("{"):
            return [_call(named[1], dict(PARAMETER.findall(rest)))]
        with suppress(ValueError, RecursionError):
            return [_call(named[1], json.JSONDecoder(strict=False).raw_decode(rest)[0])]
    calls = list(_in_json(part)) or _in_python(
        re.sub(r"(?m)<[/|][\w|]+>|^print\((.*)\)$", r"\1", part), tools
    )
    meant = next((tool.name for tool in tools if tool.name in part), "unknown")
    return calls or [Call(meant, fault=UNREADABLE)]


def _in_json(text: str) -> Iterator[Call]:
    end = 0
    while found := OBJECT.search(text, end):
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, found.start())
        except (ValueError, RecursionError):
            end = found.end()
            continue
        value = value["function"] if isinstance(value.get("function"), dict) else value
        if "name" in value and value.keys() & {"arguments", "parameters"}:
            yield _call(value["name"], value.get("arguments", value.get("parameters")))


def _in_python(text: str, tools: Sequence[Tool]) -> list[Call]:
    """The text form, or a list of such calls on the last line."""
    *lines, last = text.strip().split("\n")
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        if isinstance(listed := ast.parse(last.strip(), mode="eval").body, ast.List):
            last = "\n".join(map(ast.unparse, listed.elts))
    return list(text_form.read("\n".join([*lines, last]), tools))


def _call(name: Any, arguments: Any) -> Call:
    return native_form.read({"function": {"name": name, "arguments": arguments}})
