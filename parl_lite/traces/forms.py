"""Which form of trace a file holds: stages, spans or OpenTelemetry's JSON."""

import re
from collections.abc import Mapping
from typing import Literal

from parl_lite.traces.rows import possible_names, tidy_name

STAGED = ("episode", "stage", "agent")  # and what is counted
SPANS = ("id", "parent", "start", "end")
FIELDS = (*STAGED, *SPANS, "name", "steps", "tokens", "seconds")
OTLP = re.compile(r'\s*\{\s*"resource_?(?i:spans|metrics|logs|profiles)"')
OTEL = re.compile(
    r'"(?i:resource_?(spans|metrics|logs)|severity_number)"\s*:|"context"\s*:\s*\{\s*"trace_id"'
)


def check_columns(columns: Mapping[str, str]) -> dict[str, str]:
    for field in columns:
        if field not in FIELDS:
            raise ValueError(
                f"--column has no field {field!r}; write FIELD=NAME with one of {', '.join(FIELDS)}"
            )
    return {field: tidy_name(name) for field, name in columns.items()}


def tell_form(head: list[str], count: str, columns: Mapping[str, str]) -> Literal["staged", "spans", "otel"]:
    """A file that has no form gets the nearest, so that its error names the columns that it lacks."""
    if head and OTLP.match(head[0]):  # a line that may be the whole file, too long to parse twice
        return "otel"
    staged = spans = 0
    for names in possible_names(head):
        fields = {field for field in FIELDS if columns.get(field, field) in names}
        if fields.issuperset(STAGED) and fields & {"steps", count}:
            return "staged"
        if fields >= {"id", "start", "end"}:  # in JSON a root may leave its parent out
            return "spans"
        staged = max(staged, len(fields & {*STAGED, "steps"}))
        spans = max(spans, len(fields & {*SPANS}))
    if OTEL.search("".join(head)):
        return "otel"
    if not staged and not spans and "".join(head).strip() and not "".join(head).lstrip().startswith("["):
        raise ValueError(
            f"found neither stages ({', '.join(STAGED)}, {count}), spans ({', '.join(SPANS)}) "
            "nor OpenTelemetry's JSON; --column FIELD=NAME maps other names"
        )
    return "spans" if spans > staged else "staged"
