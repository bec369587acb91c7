"""Tool calls as lines of text, for servers and small models that have no native ones.

A call is written as in Python, `assign_task("reader", "Who wrote it?")`. It is parsed, and never run as code.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from parl_lite.llm.chat import Call, Conversation, Tool, encodable

HOW = 'To use tools, reply with one call on each line, like tool("argument").'
LONGEST_CALL = 50  # lines


def messages(conversation: Conversation) -> list[dict[str, Any]]:
    tools = [f"{x.name}({x.signature}): {x.description}" for x in conversation.tools]
    system = "\n".join([conversation.system, *([HOW, *tools] if tools else [])])
    found = [{"role": "system", "content": system}, {"role": "user", "content": conversation.prompt}]
    for turn in conversation.turns:
        between = "\n---\n" if any("\n" in result for result in turn.results) else "\n"
        heard = between.join(
            [*(result or "(nothing)" for result in turn.results), *filter(None, [turn.note])]
        )
        found.append({"role": "assistant", "content": turn.reply.text} | turn.reply.echo)
        found.append({"role": "user", "content": heard})
    return found


def write(name: str, *arguments: str) -> str:
    return f"{name}({', '.join(json.dumps(x, ensure_ascii=False) for x in arguments)})"


def read(text: str, tools: Sequence[Tool]) -> Iterator[Call]:
    """A line that starts with a tool's name and a bracket is a call, even in a list or in backticks.

    So is one with nearly that name, which will go back as an error. Any other code is just text.
    """
    known, lines, start = {tool.name: tool for tool in tools}, text.split("\n"), 0
    while start < len(lines):
        match = re.match(r"[-*`\[\d.) \t]*(?:\w+ = )?((\w+)\(.*)", lines[start])
        length = 1
        if match and match[2] in known:
            call, length = _read_call(known[match[2]], [match[1], *lines[start + 1 : start + LONGEST_CALL]])
            yield call
        elif match and get_close_matches(match[2], known, cutoff=0.75):
            yield Call(match[2])
        start += length


def _read_call(tool: Tool, lines: list[str]) -> tuple[Call, int]:
    """The call that the fewest of these lines make, and how many that is."""
    for length in range(1, len(lines) + 1):
        try:
            with warnings.catch_warnings(action="ignore"):  # of unknown escapes
                tree = ast.parse("\n".join(lines[:length]).rstrip("`];,. \t\r"), mode="eval")
            node = _JsonWords().visit(tree).body
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                passed = [*zip(tool.parameters[: len(node.args)], node.args, strict=True)]
                passed += [(str(x.arg), x.value) for x in node.keywords]
                return Call(tool.name, encodable({name: ast.literal_eval(x) for name, x in passed})), length
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            continue
    return Call(tool.name, fault=f"write it as {tool.name}({tool.signature}), with any text in quotes"), 1


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(json.loads(node.id)) if node.id in ("true", "false", "null") else node
