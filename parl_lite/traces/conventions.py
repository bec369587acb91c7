"""What a span's attributes say that it is, by OpenTelemetry's GenAI conventions and OpenInference's."""

import json
from typing import Any

from parl_lite.traces.counts import NOUNS, parse_counts
from parl_lite.traces.rows import json_text
from parl_lite.traces.spans import Kind

MEMORY = ("search", "create", "update", "upsert", "delete")

# For each attribute that tells a span's kind, the kind of each of its values.
KINDS = {
    "openinference.span.kind": {
        "llm": Kind.MODEL,
        "tool": Kind.TOOL,
        "agent": Kind.AGENT,
        **dict.fromkeys(("retriever", "embedding", "reranker"), Kind.LOOKUP),
        **dict.fromkeys(("chain", "guardrail", "evaluator", "prompt"), Kind.PLUMBING),
    },
    "gen_ai.operation.name": {
        **dict.fromkeys(("chat", "generate_content", "text_completion"), Kind.MODEL),
        "execute_tool": Kind.TOOL,
        "invoke_agent": Kind.AGENT,
        **dict.fromkeys(("retrieval", "embeddings", *(f"{verb}_memory" for verb in MEMORY)), Kind.LOOKUP),
        **dict.fromkeys(("invoke_workflow", "create_agent", "plan"), Kind.PLUMBING),
    },
    # OpenLLMetry's, which are older than those conventions.
    "traceloop.span.kind": {"tool": Kind.TOOL, "agent": Kind.AGENT},
    "llm.request.type": {
        **dict.fromkeys(("chat", "completion"), Kind.MODEL),
        **dict.fromkeys(("embedding", "rerank"), Kind.LOOKUP),
    },
}
MODEL_NAMES = ("gen_ai.request.model", "llm.model_name")
TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolcall.name")  # the last is Vercel's
AGENT_NAMES = ("gen_ai.agent.name", "agent.name")
MERGED = "(merged tools)"  # a span that Google's ADK adds to calls that it has recorded already

# Cached and reasoning tokens are parts of these, so are not added.
INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
TOTAL = ("gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens")


def describe(attributes: dict[str, Any], scope: str) -> dict[str, str]:
    """The fields of a `Span` that say what it is. `scope` names the instrumentation that recorded it."""
    metadata = _metadata(attributes)
    model, tool = _first(attributes, MODEL_NAMES), _first(attributes, TOOL_NAMES)
    stated = [values.get(_first(attributes, (name,)).lower()) for name, values in KINDS.items()]
    implied = Kind.TOOL if tool else Kind.MODEL if model else None  # all that older instrumentations give
    work = [x for x in stated if x and x is not Kind.PLUMBING]
    kind: Kind | None = work[0] if work else Kind.PLUMBING if any(stated) else implied
    # OpenInference calls any part of LangChain an agent if its name has that word in it, even a parser.
    langchain = scope == "openinference.instrumentation.langchain" or "langgraph_node" in metadata
    if kind is Kind.AGENT and langchain:
        kind = implied or Kind.GRAPH
    return {
        "kind": Kind.PLUMBING if tool == MERGED else kind or "",
        "agent": _first(attributes, AGENT_NAMES) or _first(metadata, ("lc_agent_name",)),
        "callee": model if kind is Kind.MODEL else tool,
        "usage": "+".join(filter(None, (_first(attributes, INPUT), _first(attributes, OUTPUT))))
        or _first(attributes, TOTAL),
        "node": _first(metadata, ("langgraph_checkpoint_ns",)),
    }


def tokens(line: int, attributes: dict[str, Any]) -> str:
    """Input plus output, or else the total. Empty if the span reports none."""

    def reported(names: tuple[str, ...]) -> str:
        return next(filter(None, (json_text(line, name, attributes.get(name)) for name in names)), "")

    parts = [text for text in (reported(INPUT), reported(OUTPUT)) if text]
    if len(parts) < 2 and reported(TOTAL):
        return reported(TOTAL)
    return str(sum(parse_counts(parts, [line] * len(parts), None, NOUNS["tokens"]))) if parts else ""


def _first(attributes: dict[str, Any], names: tuple[str, ...]) -> str:
    return next((x for name in names if isinstance(x := attributes.get(name), str) and x), "")


def _metadata(attributes: dict[str, Any]) -> dict[str, Any]:
    """OpenInference keeps a framework's own notes on a span as JSON, in one attribute."""
    try:
        metadata = json.loads(_first(attributes, ("metadata",)) or "{}")
    except (ValueError, RecursionError):  # an exporter may cut a long attribute short
        return {}
    return metadata if isinstance(metadata, dict) else {}
