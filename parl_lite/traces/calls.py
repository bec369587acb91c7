"""From all that a framework recorded to what was done: agents, and their calls to models and tools.

Plumbing costs nothing. It stays in the tree only where it holds calls, since it shows which of them belong
to one branch of the work.
"""

import re
from collections import Counter
from itertools import pairwise
from operator import attrgetter

from parl_lite.traces.spans import Kind, Span
from parl_lite.traces.tree import Doubts, walk

CALLS = (Kind.MODEL, Kind.TOOL)
NAMED = {"execute_tool": Kind.TOOL, "invoke_agent": Kind.AGENT}  # by the first word of a span's name
HANDOFF = re.compile(r"(execute_tool )?(handoff|transfer_to_)")  # another agent carries on
MODEL_NODES = ("model", "agent")  # where LangGraph's ready-made agents call their model


def says_what_it_is(root: Span) -> bool:
    return any(span.kind for span in walk(root))


def keep_the_work(root: Span, count: str, doubts: Doubts) -> set[Span]:
    """Leave only the calls, the agents and what holds them, each with its own `count`.

    Returns the subagents: the agents that run inside another agent, or inside a tool call.
    """
    callers = _read_downwards(root)
    tools = {span for span in callers if span.kind is Kind.TOOL}
    _settle_kinds(root, callers)
    if count == "tokens":
        _own_tokens(root)

    for span in reversed(walk(root)):
        if count == "steps" and span.count is None:
            span.count = float(span.kind in CALLS)
        span.children = [x for x in span.children if x.kind is not Kind.PLUMBING or x.count or x.children]
        span.children.sort(key=attrgetter("start", "end", "id"))
        if span.children and span.kind is Kind.PLUMBING and span is not root:
            # A turn that is still tidying up when the next begins does not run in parallel with it.
            span.start, span.end = span.children[0].start, max(child.end for child in span.children)
        elif not span.children and (span.kind is Kind.AGENT or (span is root and span.kind not in CALLS)):
            doubts.setdefault("no calls", f"On {span} has no recorded calls, so no steps are counted for it.")

    inside: set[Span] = set()
    for span in walk(root):
        if span in inside or span.kind is Kind.AGENT or span in tools:
            inside.update(span.children)
    pairs = (pair for span in walk(root) for pair in pairwise(span.children))
    heirs = {
        span for before, span in pairs if before.kind is Kind.AGENT and HANDOFF.match(walk(before)[-1].name)
    }
    return {span for span in inside - heirs if span.kind is Kind.AGENT}


def _read_downwards(root: Span) -> dict[Span, Span | None]:
    """Give each span the kind that it and those above it suggest, and each agent its name.

    Returns each span's caller, which is the nearest span above it that is not plumbing.
    """
    callers: dict[Span, Span | None] = {root: None}
    agent = {root: ""}  # the name in force above each span
    for span in walk(root):
        caller = callers[span]
        span.kind = span.kind or NAMED.get(span.name.partition(" ")[0])
        if span.kind is Kind.LOOKUP:  # what a tool or a retrieval looks up is part of that call
            span.kind = Kind.PLUMBING if caller and caller.kind is Kind.TOOL else Kind.TOOL
        elif span.kind in (None, Kind.PLUMBING, Kind.GRAPH):
            nodes = {child.name for child in span.children if child.node not in ("", span.node)}
            renamed = span.agent and span.agent.casefold() != agent[span].casefold()
            if nodes.intersection(MODEL_NODES):
                span.kind = Kind.AGENT
            elif nodes or (renamed and span.children):
                span.kind = Kind.GRAPH
        for child in span.children:
            callers[child] = caller if span.kind in (None, Kind.PLUMBING) else span
            agent[child] = span.agent or agent[span]
        if span.kind in (Kind.AGENT, Kind.GRAPH):
            tool = caller.callee if caller and caller.kind is Kind.TOOL else ""
            span.callee = tool if span.agent in ("", agent[span]) else span.agent
    return callers


def _settle_kinds(root: Span, callers: dict[Span, Span | None]) -> None:
    """Whatever only wraps a call or an agent becomes plumbing."""
    shows: dict[Span, Counter[Kind | None]] = {}  # what its parent sees of each span, through any plumbing
    for span in reversed(walk(root)):
        holds: Counter[Kind | None] = Counter()
        for child in span.children:
            holds.update(shows.pop(child))
        said, span.kind = span.kind, _kind(span, holds, callers[span])
        if span is root and span.kind is Kind.PLUMBING and holds[Kind.MODEL] and holds[Kind.AGENT] > 1:
            span.kind = Kind.AGENT  # an orchestrator that was written by hand, and has no span of its own
        if said is Kind.TOOL:
            holds[Kind.TOOL] += 1  # even one that only wraps a subagent shows that its caller acts
        shows[span] = holds if span.kind is Kind.PLUMBING else Counter([span.kind])


def _kind(span: Span, holds: Counter[Kind | None], caller: Span | None) -> Kind:
    models, tools, agents = holds[Kind.MODEL], holds[Kind.TOOL], holds[Kind.AGENT]
    match span.kind:
        case Kind.MODEL if not models:  # else the provider's client has recorded it again
            return Kind.MODEL
        case Kind.TOOL if not tools and (models or not agents):
            return Kind.TOOL
        case Kind.AGENT if models or tools or not agents or (span.agent and agents > 1):
            return Kind.AGENT
        case Kind.GRAPH if span.agent and span.agent == span.callee and (models or tools or agents > 1):
            return Kind.AGENT  # it has a name of its own
        case Kind.GRAPH if models and (tools or agents or (caller and caller.kind is Kind.TOOL)):
            return Kind.AGENT
        case None if span.usage and not holds:
            return Kind.MODEL
    return Kind.PLUMBING


def _own_tokens(root: Span) -> None:
    """A model call's tokens are its own. Any other span's are a total, of use only if its calls lack them."""
    total: dict[Span, float] = {}
    shows: dict[Span, list[Span]] = {}  # the model calls that its parent sees, through any plumbing
    for span in reversed(walk(root)):
        reported, below = span.count or 0.0, sum(total[child] for child in span.children)
        calls = [call for child in span.children for call in shows.pop(child)]
        if span.kind is Kind.MODEL:
            span.count = reported
        elif any(call.count for call in calls):
            span.count = 0.0
        elif calls or (span.kind is Kind.AGENT and reported < below):
            span.count = reported  # frameworks leave subagents out of such a total
        else:
            span.count = max(reported - below, 0.0)
        total[span] = span.count + below
        if span.kind is Kind.PLUMBING:  # one call is enough to tell, if it has tokens
            shows[span] = [span] if span.count else sorted(calls, key=lambda call: not call.count)[:1]
        else:
            shows[span] = [span] if span.kind is Kind.MODEL else []
