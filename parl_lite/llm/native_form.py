"""Tool calls as OpenAI's chat completions API writes them, and as each family of models does.

A server turns a model's own format into the API's. One that has no parser for it leaves the calls, and the
thinking, in the reply's text, where `text_of` and `calls_in_text` find them.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from parl_lite.llm import text_form
from parl_lite.llm.chat import Call, Conversation, Tool, encodable

# Not of OpenAI's API. Kimi's and other servers refuse a history that lacks the reasoning that they sent.
REASONING = ("reasoning", "reasoning_content", "reasoning_details")
ECHOED = (*REASONING, "extra_content")
THINKING = {  # how thinking opens and closes
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "seed:think")},
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis": "<|end|>",
}
# What gpt-oss puts round its answer.
FINAL = re.compile(r"\A\s*(<\|start\|>assistant)?<\|channel\|>final<\|message\|>|<\|return\|>\s*\Z")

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


def describe(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def messages(conversation: Conversation) -> list[dict[str, Any]]:
    """Each call must be answered by a `tool` message with its id. Some servers give none, so we make one."""
    found: list[dict[str, Any]] = [
        {"role": "system", "content": conversation.system},
        {"role": "user", "content": conversation.prompt},
    ]
    for number, turn in enumerate(conversation.turns):
        calls = [_write(call, f"c{number:04}{place:04}") for place, call in enumerate(turn.reply.calls)]
        found.append({"role": "assistant", "content": turn.reply.text, "tool_calls": calls} | turn.reply.echo)
        for call, result in zip(calls, turn.results, strict=True):
            found.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if turn.note:  # not in a message of its own, since Mistral's servers allow no user after a tool
            found[-1]["content"] += f"\n\n{turn.note}"
    return found


def _write(call: Call, spare_id: str) -> dict[str, Any]:
    """Arguments that were not JSON go back as {}, since some servers parse the history."""
    function = {"name": call.name, "arguments": json.dumps(call.arguments)}
    return {"id": call.id or spare_id, "type": "function", "function": function} | call.echo


def read(call: dict[str, Any]) -> Call:
    function = call["function"]
    return _call(function.get("name"), function.get("arguments"), id=call.get("id"), echo=echo(call))


def _call(name: Any, written: Any, **more: Any) -> Call:
    """The API warns that a model's arguments need not be valid JSON."""
    try:
        arguments = json.loads(written) if written and isinstance(written, str) else written or {}
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        fault = f"the arguments must be one JSON object, not {str(written)[:200]}"
        return Call(str(name), fault=fault, **more)
    return Call(str(name), encodable(arguments), **more)


def echo(part: dict[str, Any]) -> dict[str, Any]:
    return {name: part[name] for name in ECHOED if part.get(name) is not None}


def text_of(message: dict[str, Any]) -> str:
    """Content may be null or a list of parts. Thinking that a server left in it is no part of the reply."""
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(
            part.get("text", "") for part in content if part.get("type") not in ("thinking", "reasoning")
        )
    for opening, closing in THINKING.items():
        *thoughts, reply = re.split(rf"(?<![`'\"]){re.escape(closing)}", content)  # but not one in quotes
        if content.lstrip().startswith(opening):
            after_first = content.partition(closing)[2]
            content = after_first if opening in after_first or not thoughts else reply
        elif thoughts and opening not in thoughts[0]:  # a chat template may write the opening tag itself
            content = reply
        else:
            continue
        content = content.lstrip()
    return FINAL.sub("", content)


def calls_in_text(text: str, tools: Sequence[Tool]) -> tuple[str, list[Call]]:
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
