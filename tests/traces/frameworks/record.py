"""Writes the traces in this folder, by running real frameworks against a stand-in for a model.

In an environment of its own, from the repository's root:

    pip install -r tests/traces/frameworks/requirements.txt
    python -m tests.traces.frameworks.record

The stand-in decides every call, so the truth is known: `test_frameworks.py` works it out. Each model call
reads 100 tokens and writes 10. A planner has four subagents, which look something up 0, 1, 1 and 2 times.

    parallel   the planner calls all four in one reply, and then answers
    series     it calls one in each reply
    alone      it has no subagents, and looks three things up in turn
    twice      `parallel`, with the OpenAI client's own instrumentation as well
    unnamed    `parallel`, with agents that were given no names
    nodes      the subagents are nodes of the planner's graph, and no tool starts them
    prebuilt   `parallel`, with LangGraph's older `create_react_agent`, and tools with "agent" in their names
    handoff    `alone`, after a guardrail and a first agent that hands the conversation over

Prompts, replies and schemas are left out of the files, to keep them small.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tools.stand_in import completion, stand_in

LOOKUPS = {"tides": 0, "winds": 1, "ferries": 1, "harbours": 2}
BULKY = re.compile(r"messages|^input\.|^output\.|tools|schema|parameters|definitions|instructions|^logfire")


def lookup(task: str) -> str:
    """Look something up.

    Args:
        task: What to look up.
    """
    time.sleep(0.02)
    return "found"


def model(shape):
    """The stand-in. It tells the agents apart by the model that they ask for, and counts their replies."""
    replies = dict.fromkeys(["planner", "desk", *LOOKUPS], 0)
    tasks = [(f"{name}_agent" if shape == "prebuilt" else name, {"task": name}) for name in LOOKUPS]
    look = [("lookup", {"task": "x"})]
    scripts = {name: [look] * count for name, count in LOOKUPS.items()}
    scripts["desk"] = [[("transfer_to_planner", {})]]
    scripts["planner"] = {
        "series": [[task] for task in tasks],
        "alone": [look] * 3,
        "handoff": [look] * 3,
        "nodes": [],
    }.get(shape, [tasks])

    def answer(request):
        time.sleep(0.3)  # long enough for subagents that start together to overlap
        name = request["model"]
        turn, replies[name] = replies[name], replies[name] + 1
        offered = {x["function"]["name"]: x["function"] for x in request.get("tools", [])}
        if turn < len(scripts[name]):
            calls = scripts[name][turn]
            if "input" in offered[calls[0][0]].get("parameters", {}).get("properties", {}):
                calls = [(tool, {"input": x["task"]}) for tool, x in calls]
            reply = completion(None, *calls)
        elif "final_answer" in offered:  # smolagents answers through a tool
            reply = completion(None, ("final_answer", {"answer": "done"}))
        else:
            reply = completion("done")
        for call in reply["choices"][0]["message"].get("tool_calls", []):
            call["id"] += f"_{name}_{turn}"
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        return reply | {"id": f"{name}-{turn}", "model": name, "usage": usage}

    return answer


def agents_sdk(endpoint, shape):
    import agents
    from openai import AsyncOpenAI
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)  # in place of the SDK's own upload
    client = AsyncOpenAI(base_url=endpoint, api_key="none")

    def agent(name, tools, **more):
        return agents.Agent(name, model=agents.OpenAIChatCompletionsModel(name, client), tools=tools, **more)

    @agents.input_guardrail
    async def polite(context, agent, text):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    own = [agents.function_tool(lookup)]
    team = [agent(name, own).as_tool(name, "A subagent.") for name in LOOKUPS]
    first = agent("planner", own if shape in ("alone", "handoff") else team)
    if shape == "handoff":
        first = agent("desk", [], handoffs=[first], input_guardrails=[polite])
    asyncio.run(agents.Runner.run(first, "Plan a crossing."))


def langgraph(endpoint, shape):
    from langchain.agents import create_agent
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import create_react_agent
    from openinference.instrumentation.langchain import LangChainInstrumentor

    os.environ["LANGSMITH_TRACING"] = "false"  # its own upload
    LangChainInstrumentor().instrument()

    def chat(name):
        return ChatOpenAI(model=name, base_url=endpoint, api_key="none")

    def agent(name, tools):
        if shape == "prebuilt":
            return create_react_agent(chat(name), tools)
        return create_agent(chat(name), tools, name=None if shape == "unnamed" else name)

    def as_tool(name):
        subagent = agent(name, [lookup])

        @tool(f"{name}_agent" if shape == "prebuilt" else name, description="A subagent.")
        def call(task: str) -> str:
            return subagent.invoke({"messages": [("user", task)]})["messages"][-1].content

        return call

    if shape == "nodes":
        graph = StateGraph(MessagesState)
        for node in ("plan", "write"):
            graph.add_node(node, lambda state: {"messages": [chat("planner").invoke(state["messages"])]})
        for name in LOOKUPS:
            graph.add_node(name, agent(name, [lookup])).add_edge("plan", name)
        planner = graph.add_edge(START, "plan").add_edge(list(LOOKUPS), "write").compile()
    else:
        planner = agent("planner", [lookup] if shape == "alone" else [as_tool(name) for name in LOOKUPS])
    planner.invoke({"messages": [("user", "Plan a crossing.")]})


def pydantic_ai(endpoint, shape):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    Agent.instrument_all()
    provider = OpenAIProvider(base_url=endpoint, api_key="none")

    def agent(name, tools):
        named = "agent" if shape == "unnamed" else name  # its own fallback
        return Agent(OpenAIChatModel(name, provider=provider), name=named, tools=tools)

    def as_tool(name):
        async def call(task: str) -> str:
            return (await agent(name, [lookup]).run(task)).output

        return Tool(call, name=name)

    planner = agent("planner", [lookup] if shape == "alone" else [as_tool(name) for name in LOOKUPS])
    asyncio.run(planner.run("Plan a crossing."))


def smolagents(endpoint, shape):
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor
    from smolagents import OpenAIServerModel, ToolCallingAgent, tool

    SmolagentsInstrumentor().instrument()

    def agent(name, tools, team=()):
        served = OpenAIServerModel(name, api_base=endpoint, api_key="none")
        described = {"name": name, "description": "An agent.", "verbosity_level": -1}
        return ToolCallingAgent(tools, served, managed_agents=list(team), **described)

    own = [tool(lookup)]
    team = [agent(name, own) for name in LOOKUPS]
    (agent("planner", own) if shape == "alone" else agent("planner", [], team)).run("Plan a crossing.")


SHAPES = {
    agents_sdk: ["parallel", "series", "alone", "twice", "handoff"],
    langgraph: ["parallel", "series", "alone", "twice", "unnamed", "nodes", "prebuilt"],
    pydantic_ai: ["parallel", "series", "alone", "twice", "unnamed"],
    smolagents: ["parallel", "series", "alone", "twice"],
}


def record(framework, shape):
    provider, exporter = TracerProvider(resource=Resource({})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    if shape == "twice":
        from openinference.instrumentation.openai import OpenAIInstrumentor

        OpenAIInstrumentor().instrument()
    with stand_in(model(shape)) as endpoint:
        framework(endpoint, shape)

    export = MessageToDict(encode_spans(exporter.get_finished_spans()))
    for scope in export["resourceSpans"][0]["scopeSpans"]:
        for span in scope["spans"]:
            span["attributes"] = [x for x in span.get("attributes", []) if not BULKY.search(x["key"])]
    path = Path(__file__).with_name(f"{framework.__name__}-{shape}.json")
    path.write_text(json.dumps(export, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        record(globals()[sys.argv[1]], sys.argv[2])
    else:  # a process for each, since instrumenting cannot be wholly undone
        for framework, shapes in SHAPES.items():
            for shape in shapes:
                subprocess.run([sys.executable, "-m", __spec__.name, framework.__name__, shape], check=True)
