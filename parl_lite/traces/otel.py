"""Spans from OpenTelemetry: OTLP/JSON, and what the Python SDK's ConsoleSpanExporter prints."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from parl_lite.traces import conventions
from parl_lite.traces.rows import DECODER, json_text, tidy_name
from parl_lite.traces.spans import Record, Span, gather, make_spans

LIMIT_MB = 100  # parsed JSON takes several times the memory of its text
OBJECT = re.compile(r'\{\s*"')
BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
# The Collector and the console exporters write these to the same place as spans. Each has one of these keys.
OTHER_SIGNALS = {"resourceMetrics", "resourceLogs", "resourceProfiles", "severityNumber"}

Raw = tuple[dict[str, Any], dict[str, Any]]  # a span's fields under our names, and its attributes


def otel_spans(file: TextIO, count: str, columns: Mapping[str, str]) -> list[Span]:
    if not set(columns) <= {"steps", "tokens", "agent"}:
        raise ValueError(
            "in OpenTelemetry's JSON, --column can name an attribute only for steps, tokens or agent"
        )
    text = file.read(LIMIT_MB * 10**6 + 1)
    if len(text) > LIMIT_MB * 10**6:
        raise ValueError(f"this is larger than the limit of {LIMIT_MB} MB for OpenTelemetry's JSON")
    records = gather(_records(text, count, columns))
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
            fields |= conventions.describe(attributes, fields["source"])
            if "agent" in columns:
                fields["agent"] = attributes.get(columns["agent"])
            if count in columns and count != "seconds":
                fields[count] = attributes.get(columns[count])
            elif count == "tokens":
                fields[count] = conventions.tokens(line, attributes)
            record = {field: json_text(line, field, given) for field, given in fields.items()}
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
