"""Spans from OpenTelemetry: OTLP/JSON, and what the Python SDK's ConsoleSpanExporter prints.

A span's attributes say what it is, by OpenTelemetry's GenAI conventions or OpenInference's.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from parl_lite.support.sheets import tidy_name
from parl_lite.traces.spans import Kind, Record, Span, limited, make_spans
from parl_lite.traces.tables import DECODER, NOUNS, json_text, parse_counts

LIMIT_MB = 100  # parsed JSON takes several times the memory of its text
OBJECT = re.compile(r'\{\s*"')
BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
# The Collector and the console exporters write these to the same place as spans. Each has one of these keys.
OTHER_SIGNALS = {"resourceMetrics", "resourceLogs", "resourceProfiles", "severityNumber"}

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

Raw = tuple[dict[str, Any], dict[str, Any]]  # a span's fields under our names, and its attributes


def otel_spans(file: TextIO, count: str, columns: Mapping[str, str]) -> list[Span]:
    if not set(columns) <= {"steps", "tokens", "agent"}:
        raise ValueError(
            "in OpenTelemetry's JSON, --column can name an attribute only for steps, tokens or agent"
        )
    text = file.read(LIMIT_MB * 10**6 + 1)
    if len(text) > LIMIT_MB * 10**6:
        raise ValueError(f"this is larger than the limit of {LIMIT_MB} MB for OpenTelemetry's JSON")
    records = limited(_records(text, count, columns))
    for field in columns.keys() & {count, "agent"}:
        if not any(record[field] for _, record in records):
            raise ValueError(f"no span has the attribute {columns[field]!r}, which --column names")
    return make_spans(records, count, None, "ns")


def _records(text: str, count: str, columns: Mapping[str, str]) -> Iterator[Record]:
    for line, value in _objects(text):
        if OTHER_SIGNALS & _camel(value).keys() and "resourceSpans" not in _camel(value):
            continue
        try:
            spans = [_console(value)] if "context" in value else list(_otlp(value))
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"line {line}: this object is neither OTLP spans nor a console span") from error
        for fields, attributes in spans:
            fields |= _describe(attributes, fields["source"])
            if "agent" in columns:
                fields["agent"] = attributes.get(columns["agent"])
            if count in columns and count != "seconds":
                fields[count] = attributes.get(columns[count])
            elif count == "tokens":
                fields[count] = _tokens(line, attributes)
            record = {field: json_text(line, field, written) for field, written in fields.items()}
            yield line, record | {field: _hex(record[field]) for field in ("episode", "id", "parent")}


def _objects(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object and its first line. What a program printed between them is passed over."""
    line, start, end = 1, 0, 0
    while found := OBJECT.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}: not valid JSON; was the file cut short?") from error
        except RecursionError as error:
            raise ValueError(f"line {line}: the JSON is nested too deeply") from error
        yield line, value


def _console(span: dict[str, Any]) -> Raw:
    fields = {
        "episode": span["context"]["trace_id"],
        "id": span["context"]["span_id"],
        "parent": span["parent_id"],
        "start": span["start_time"],
        "end": span["end_time"],
        "name": span.get("name"),
        "source": span.get("name"),  # the console leaves the instrumentation out, but each has its own names
    }
    return fields, {tidy_name(key): value for key, value in (span.get("attributes") or {}).items()}


def _otlp(request: dict[str, Any]) -> Iterator[Raw]:
    """Protobuf's JSON leaves out whatever is empty."""
    for resource in _camel(request)["resourceSpans"]:
        resource = _camel(resource)
        for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or []:
            source = (scope := _camel(scope)).get("scope") or scope.get("instrumentationLibrary") or {}
            for span in map(_camel, scope.get("spans") or []):
                fields = {
                    "episode": span.get("traceId"),
                    "id": span.get("spanId"),
                    "parent": span.get("parentSpanId"),
                    "start": span.get("startTimeUnixNano"),
                    "end": span.get("endTimeUnixNano"),
                    "name": span.get("name"),
                    "source": source.get("name"),
                }
                # A value stands alone under its type, as in {"intValue": "7"}.
                pairs = ((pair["key"], pair.get("value") or {}) for pair in span.get("attributes") or [])
                yield fields, {tidy_name(key): next(iter(typed.values()), None) for key, typed in pairs}


def _camel(message: dict[str, Any]) -> dict[str, Any]:
    """Protobuf's own writer may keep names such as span_id."""
    return {
        re.sub(r"_(.)", lambda found: found[1].upper(), key) if "_" in key else key: value
        for key, value in message.items()
    }


def _hex(text: str) -> str:
    """OTLP asks for hex, but protobuf's own writer gives base64 and the console puts 0x in front."""
    return base64.b64decode(text).hex() if BASE64_ID.fullmatch(text) else text.lower().removeprefix("0x")


def _describe(attributes: dict[str, Any], scope: str) -> dict[str, str]:
    """The fields of a `Span` that say what it is. `scope` names the instrumentation that recorded it."""
    metadata = _metadata(attributes)
    model, tool = _first(attributes, *MODEL_NAMES), _first(attributes, *TOOL_NAMES)
    stated = [values.get(_first(attributes, name).lower()) for name, values in KINDS.items()]
    implied = Kind.TOOL if tool else Kind.MODEL if model else None  # all that older instrumentations give
    work = [x for x in stated if x and x is not Kind.PLUMBING]
    kind: Kind | None = work[0] if work else Kind.PLUMBING if any(stated) else implied
    # OpenInference calls any part of LangChain an agent if its name has that word in it, even a parser.
    langchain = scope == "openinference.instrumentation.langchain" or "langgraph_node" in metadata
    if kind is Kind.AGENT and langchain:
        kind = implied or Kind.GRAPH
    return {
        "kind": Kind.PLUMBING if tool == MERGED else kind or "",
        "agent": _first(attributes, *AGENT_NAMES) or _first(metadata, "lc_agent_name"),
        "callee": model if kind is Kind.MODEL else tool,
        "usage": "+".join(filter(None, (_first(attributes, *INPUT), _first(attributes, *OUTPUT))))
        or _first(attributes, *TOTAL),
        "node": _first(metadata, "langgraph_checkpoint_ns"),
    }


def _tokens(line: int, attributes: dict[str, Any]) -> str:
    """Input plus output, or else the total. Empty if the span reports none."""

    def reported(names: tuple[str, ...]) -> str:
        return next(filter(None, (json_text(line, name, attributes.get(name)) for name in names)), "")

    parts = [text for text in (reported(INPUT), reported(OUTPUT)) if text]
    if len(parts) < 2 and reported(TOTAL):
        return reported(TOTAL)
    return str(sum(parse_counts(parts, [line] * len(parts), None, NOUNS["tokens"]))) if parts else ""


def _first(attributes: dict[str, Any], *names: str) -> str:
    return next((x for name in names if isinstance(x := attributes.get(name), str) and x), "")


def _metadata(attributes: dict[str, Any]) -> dict[str, Any]:
    """OpenInference keeps a framework's own notes on a span as JSON, in one attribute."""
    try:
        metadata = json.loads(_first(attributes, "metadata") or "{}")
    except (ValueError, RecursionError):  # an exporter may cut a long attribute short
        return {}
    return metadata if isinstance(metadata, dict) else {}
