"""Spans that say what they are, in shapes small enough to count by hand."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl_lite.traces.trace import read_trace, summarise
from parl_lite.viz.gantt import gantt

OPERATION, KIND = "gen_ai.operation.name", "openinference.span.kind"


def span(start, end, *children, name="span", scope="app", **attributes):
    return dict(start=start, end=end, children=children, name=name, scope=scope, attributes=attributes)


def usage(tokens):
    return {"gen_ai.usage.input_tokens": tokens - 1, "gen_ai.usage.output_tokens": 1} if tokens else {}


def chat(start, end, tokens, *children, **more):
    return span(start, end, *children, **{OPERATION: "chat"} | usage(tokens) | more)


def tool(start, end, *children, **more):
    return span(start, end, *children, **{OPERATION: "execute_tool"} | more)


def agent(name, start, end, *children, total=0):
    return span(
        start, end, *children, **{OPERATION: "invoke_agent", "gen_ai.agent.name": name} | usage(total)
    )


def inference(kind, start, end, *children, tokens=0, **more):
    counts = {"llm.token_count.prompt": tokens - 1, "llm.token_count.completion": 1} if tokens else {}
    return span(start, end, *children, **{KIND: kind} | counts | more)


def graph(name, start, end, *children):
    return inference("CHAIN", start, end, *children, metadata=json.dumps({"lc_agent_name": name}))


def otlp(*roots):
    """Each root is a trace."""
    scopes, ids = [], itertools.count(1)

    def write(node, trace, parent):
        own = f"{next(ids):016x}"
        typed = {
            k: {"intValue" if isinstance(x, int) else "stringValue": str(x)}
            for k, x in node["attributes"].items()
        }
        fields = dict(traceId=f"{trace:032x}", spanId=own, parentSpanId=parent, name=node["name"])
        fields |= dict(startTimeUnixNano=str(node["start"] * 10**9), endTimeUnixNano=str(node["end"] * 10**9))
        fields["attributes"] = [{"key": key, "value": value} for key, value in typed.items()]
        scopes.append({"scope": {"name": node["scope"]}, "spans": [fields]})
        for child in node["children"]:
            write(child, trace, own)

    for trace, root in enumerate(roots, 1):
        write(root, trace, "")
    return json.dumps({"resourceSpans": [{"scopeSpans": scopes}]})


def http(start, end):
    return span(start, end, name="POST", **{"http.request.method": "POST"})


OLD = {"gen_ai.request.model": "m", "gen_ai.usage.prompt_tokens": 9, "gen_ai.usage.completion_tokens": 1}
MODEL = {"gen_ai.request.model": "m"}
NODE = {"metadata": json.dumps({"langgraph_checkpoint_ns": "tools:1"})}

SHAPES = {  # the root; critical steps, total steps and subagents; critical and total tokens
    "calls inside chains": (
        inference(
            "CHAIN",
            0,
            9,
            inference("CHAIN", 0, 3, inference("PROMPT", 0, 1), inference("LLM", 1, 3, tokens=10)),
            inference("CHAIN", 3, 5, inference("TOOL", 3, 5)),
            inference("CHAIN", 5, 9, inference("LLM", 5, 8, tokens=20), inference("GUARDRAIL", 5, 9)),
        ),
        (3, 3, 0),
        (30, 30),
    ),
    "a call and its requests": (chat(0, 9, 10, http(0, 4), http(4, 9)), (1, 1, 0), (10, 10)),
    "a call recorded inside itself": (
        agent("a", 0, 9, span(0, 9, span(0, 5, http(0, 5), **OLD), tool(5, 9), **MODEL | usage(10))),
        (2, 2, 0),
        (10, 10),
    ),
    "only the outer record has tokens": (chat(0, 9, 10, chat(1, 8, 0)), (1, 1, 0), (10, 10)),
    "a call recorded beside itself": (
        agent("a", 0, 9, chat(0, 9, 10), inference("LLM", 1, 8, tokens=10, scope="sdk")),
        (1, 1, 0),
        (10, 10),
    ),
    "only the second record has tokens": (
        agent("a", 0, 9, chat(0, 9, 0, **MODEL), span(1, 8, scope="sdk", **OLD)),
        (1, 1, 0),
        (10, 10),
    ),
    "two equal calls at once": (agent("a", 0, 9, chat(0, 9, 10), chat(1, 8, 10)), (1, 2, 0), (10, 20)),
    "equal calls of two frameworks' subagents": (
        agent("a", 0, 9, agent("b", 0, 9, chat(0, 9, 10)), agent("c", 0, 9, chat(1, 8, 10, scope="other"))),
        (1, 2, 2),
        (10, 20),
    ),
    "a tool recorded by client and server": (
        tool(0, 9, http(0, 9), tool(1, 8, chat(2, 3, 5))),
        (2, 2, 0),
        (5, 5),
    ),
    "a running total": (agent("a", 0, 9, chat(0, 4, 10), chat(4, 9, 20), total=500), (2, 2, 0), (30, 30)),
    "a total for calls that have none": (
        agent("a", 0, 9, chat(0, 1, 0), agent("b", 1, 9, chat(1, 9, 10)), total=10),
        (2, 2, 1),
        (20, 20),
    ),
    "a true count that equals those below": (
        agent("a", 0, 9, chat(0, 9, 10, tool(2, 9, agent("b", 2, 9, chat(2, 9, 10))))),
        (2, 2, 1),
        (20, 20),
    ),
    "a total on an unlabelled root": (
        span(0, 9, agent("a", 0, 9, chat(0, 9, 10)), **usage(10)),
        (1, 1, 0),
        (10, 10),
    ),
    "a subagent with its caller's name": (
        agent("a", 0, 9, chat(0, 1, 5), tool(1, 9, agent("a", 1, 9, chat(1, 9, 10)))),
        (2, 2, 1),
        (15, 15),
    ),
    "an agent recorded twice": (
        agent("a", 0, 9, agent("a", 0, 9, chat(0, 9, 10), total=10), total=10),
        (1, 1, 0),
        (10, 10),
    ),
    "an agent that only starts others": (
        agent("fan", 0, 9, agent("a", 0, 9, chat(0, 9, 10)), agent("b", 0, 9, chat(0, 9, 20))),
        (1, 2, 2),
        (20, 30),
    ),
    "an orchestrator with no span": (
        span(0, 9, chat(0, 1, 5), agent("a", 1, 9, chat(1, 9, 10)), agent("b", 1, 9, chat(1, 9, 20))),
        (2, 3, 2),
        (25, 35),
    ),
    "a call before the only agent": (
        span(0, 9, chat(0, 1, 5), agent("a", 1, 9, chat(1, 9, 10))),
        (2, 2, 0),
        (15, 15),
    ),
    "creating an agent": (
        agent(
            "a",
            0,
            9,
            span(0, 1, http(0, 1), **{OPERATION: "create_agent", "gen_ai.agent.name": "b"} | MODEL),
            chat(1, 9, 10),
        ),
        (1, 1, 0),
        (10, 10),
    ),
    "graphs that are only named": (
        graph(
            "a",
            0,
            9,
            graph("a", 0, 1, chat(0, 1, 5)),
            tool(1, 9, graph("b", 1, 9, graph("b", 1, 9, chat(1, 9, 10)))),
        ),
        (2, 2, 1),
        (15, 15),
    ),
    "calls that name their agents": (
        span(0, 9, *(chat(i, i + 1, 5, **{"gen_ai.agent.name": x}) for i, x in enumerate("abbca"))),
        (5, 5, 2),
        (25, 25),
    ),
    "turns that overlap, and calls that do not": (
        agent("a", 0, 9, span(0, 6, chat(0, 4, 10)), span(4, 9, chat(5, 9, 20))),
        (2, 2, 0),
        (30, 30),
    ),
    "no chain from one branch to another": (
        span(0, 9, span(0, 9, chat(0, 4, 90), chat(4, 9, 5)), span(0, 9, chat(0, 4, 5), chat(4, 9, 90))),
        (2, 4, 0),
        (95, 190),
    ),
    "a retrieval and its parts": (
        inference("RETRIEVER", 0, 9, inference("EMBEDDING", 0, 1, tokens=4), inference("RERANKER", 1, 9)),
        (1, 1, 0),
        (4, 4),
    ),
    "ADK's span for merged calls": (
        agent(
            "a",
            0,
            9,
            chat(0, 1, 5),
            tool(1, 5),
            tool(1, 5),
            tool(5, 6, **{"gen_ai.tool.name": "(merged tools)"}),
        ),
        (2, 3, 0),
        (5, 5),
    ),
    "a failed request recorded beside itself": (
        agent("a", 0, 9, chat(0, 4, 0, **MODEL), inference("LLM", 1, 3, scope="sdk"), chat(4, 9, 10)),
        (2, 2, 0),
        (10, 10),
    ),
    "agents that a LangGraph tool starts, recorded under the root": (
        span(
            0,
            9,
            graph("a", 0, 9, chat(0, 1, 5), tool(1, 9, **NODE), tool(1, 9, **NODE)),
            *(agent(x, 2, 8, chat(2, 8, 10)) | {"scope": "other"} for x in "bc"),
        ),
        (2, 3, 2),
        (15, 25),
    ),
    "a handoff inside a subagent": (
        agent(
            "a",
            0,
            9,
            chat(0, 1, 5),
            tool(
                1,
                9,
                agent("b", 1, 4, chat(1, 3, 5), tool(3, 4, name="handoff to c")),
                agent("c", 4, 9, chat(4, 9, 5)),
            ),
        ),
        (4, 4, 1),
        (15, 15),
    ),
    "no span says what it is": (
        span(0, 9, span(0, 9, span(0, 4, **usage(5)), http(4, 9), **usage(5)), http(0, 9)),
        (2, 3, 2),
        (5, 5),
    ),
}


@pytest.mark.parametrize(("root", "in_steps", "in_tokens"), SHAPES.values(), ids=SHAPES)
def test_shapes_worked_by_hand(counted, steps, tmp_path, root, in_steps, in_tokens):
    assert [*counted(otlp(root)).values()] == [in_steps]
    assert [*counted(otlp(root), "tokens").values()] == [(*in_tokens, in_steps[2])]
    assert steps(otlp(root), "--count", "seconds", "--plot", tmp_path / "chart.svg").returncode == 0


def test_each_trace_of_a_file_has_its_own_rule(counted):
    plain = span(0, 9, http(0, 9), http(0, 9))
    assert [*counted(otlp(plain, agent("a", 0, 9, http(0, 9), chat(0, 9, 5)))).values()] == [
        (1, 2, 2),
        (1, 1, 0),
    ]


def test_a_call_in_a_trace_of_its_own_is_kept_unless_it_is_a_second_record(counted):
    framework = agent("a", 0, 9, chat(0, 9, 10))
    assert len(counted(otlp(framework, chat(1, 8, 10, scope="sdk")))) == 1
    assert len(counted(otlp(framework, chat(1, 8, 11, scope="sdk")))) == 2
    assert len(counted(otlp(framework, chat(1, 8, 10, scope="sdk"), chat(2, 7, 10, scope="sdk")))) == 2


def test_work_that_was_not_recorded_gets_a_warning(steps, tmp_path):
    for root in (
        agent("a", 0, 9, chat(0, 1, 5), agent("remote", 1, 9)),
        inference("CHAIN", 0, 9, http(0, 9)),
    ):
        result = steps(otlp(root), "--plot", tmp_path / "chart.png")
        assert result.returncode == 0 and "has no recorded calls" in result.stderr


def test_calls_that_one_agent_makes_at_once_do_not_hide_each_other(tmp_path):
    (tmp_path / "trace.json").write_text(
        otlp(agent("a", 0, 9, chat(0, 1, 5), tool(1, 9), tool(1, 9), tool(1, 9)))
    )
    axes = gantt(read_trace(tmp_path / "trace.json")).axes[0]
    boxes = [x.get_extents() for part in axes.collections if part.get_hatch() for x in part.get_paths()]
    assert len({round(box.y0, 6) for box in boxes}) == 3 and len(axes.get_yticklabels()) == 1


@given(team=st.lists(st.integers(1, 4), max_size=4), random=st.randoms(use_true_random=False))
def test_no_plumbing_changes_a_count(tmp_path_factory, team, random):
    """Each subagent makes its number of model calls, one after another."""

    def wrapped(node):
        start, end = node["start"], node["end"]
        node["children"] = [*map(wrapped, node["children"]), *[http(start, end)] * random.randrange(2)]
        return inference("CHAIN", start, end, node) if random.random() < 0.5 else node

    helpers = [
        tool(1, 8, agent(f"s{n}", 1, 8, *(chat(1 + i, 2 + i, 7) for i in range(n)), total=99)) for n in team
    ]
    path = tmp_path_factory.getbasetemp() / "plumbing.json"
    path.write_text(otlp(wrapped(agent("lead", 0, 9, chat(0, 1, 7), *helpers, chat(8, 9, 7)))))
    for count, each in (("steps", 1), ("tokens", 7)):
        expected = [each * (2 + max(team, default=0)), each * (2 + sum(team)), len(team)]
        assert summarise(read_trace(path, count)).iloc[0].tolist()[1:] == expected
