"""Tool calls as OpenAI's chat completions API writes them."""

import json
import re
from typing import Any

from parl_lite.llm.chat import Call, Conversation
from parl_lite.llm.tools import Tool, encodable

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
    """The API warns that a model's arguments need not be valid JSON."""
    function, key = call["function"], call.get("id")
    name, written = str(function.get("name")), function.get("arguments") or {}
    try:
        arguments = json.loads(written) if isinstance(written, str) else written
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return Call(
            name, {}, f"the arguments must be one JSON object, not {str(written)[:200]}", key, echo(call)
        )
    return Call(name, encodable(arguments), None, key, echo(call))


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
            content = (
                content.partition(closing)[2]
                if opening in content.partition(closing)[2] or not thoughts
                else reply
            )
        elif thoughts and opening not in thoughts[0]:  # a chat template may write the opening tag itself
            content = reply
        else:
            continue
        content = content.lstrip()
    return FINAL.sub("", content)
