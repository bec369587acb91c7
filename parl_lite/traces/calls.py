"""From all that a framework recorded to what was done: agents, and their calls to models and tools.

First, misplaced spans are mended. Then plumbing is pruned: it costs nothing, and stays in the tree only where
it holds calls, since it shows which of them belong to one branch of the work.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter

from parl_lite.traces.spans import Kind, Span, Warnings, walk

CALLS = (Kind.MODEL, Kind.TOOL)
NAMED = {"execute_tool": Kind.TOOL, "invoke_agent": Kind.AGENT}  # by the first word of a span's name
HANDOFF = re.compile(r"(execute_tool )?(handoff|transfer_to_)")  # another agent carries on
MODEL_NODES = ("model", "agent")  # where LangGraph's ready-made agents call their model


def mend_misplaced(roots: dict[str, Span]) -> None:
    """Where a framework does not pass its context on, as LangChain does not, spans end up in the wrong place.

    Another instrumentation then puts its spans higher in the tree, or in a trace of their own. One may be a
    second record of a call, or work that was done inside a tool.
    """
    _drop_second_records(roots)
    for root in roots.values():
        _move_into_tools(root)


def _drop_second_records(roots: dict[str, Span]) -> None:
    parent = {child: span for root in roots.values() for span in walk(root) for child in span.children}
    calls = [span for root in roots.values() for span in walk(root) if span.kind in (*CALLS, Kind.LOOKUP)]
    if len({call.source for call in calls}) < 2:
        return
    dropped, running = set(), list[Span]()
    for call in sorted(calls, key=lambda call: (call.start, -call.end)):
        running = [first for first in running if first.end >= call.start]
        same = (x for x in running if _same_call(x, call) and parent.get(call) in _ancestors(x, parent))
        if first := min(same, key=attrgetter("end"), default=None):
            first.count = first.count or call.count
            running.remove(first)
            dropped.add(call)
        else:
            running.append(call)
    for span in {parent[call] for call in dropped if call in parent}:
        span.children = [child for child in span.children if child not in dropped]
    for name in [name for name, root in roots.items() if root in dropped]:
        del roots[name]


def _same_call(first: Span, second: Span) -> bool:
    """The second began while the first ran. It must end with it too, to within a tenth of its length."""
    if first.kind is not second.kind or first.source == second.source:
        return False
    if second.end - first.end > (second.end - second.start) // 10:
        return False
    if first.usage and second.usage:
        return first.usage == second.usage
    if first.kind is Kind.MODEL and not (first.usage or second.usage or (first.callee and second.callee)):
        return True  # a request that failed may leave neither its tokens nor its model's name
    short, long = sorted((first.callee, second.callee), key=len)
    dated = first.kind is Kind.MODEL and long.startswith(f"{short}-2")  # as in gpt-4o-2024-08-06
    return bool(short) and (short == long or dated)


def _move_into_tools(root: Span) -> None:
    """What another instrumentation recorded above a LangGraph tool, and within its time, is its work."""
    tools = [span for span in walk(root) if span.kind is Kind.TOOL and span.node]
    parent = {child: span for span in walk(root) for child in span.children} if tools else {}
    foreign = (span for span in parent if not span.node and span.source != tools[0].source)
    for span in sorted(foreign, key=attrgetter("start")):
        above = {x: set(_ancestors(x, parent)) for x in tools if x.start <= span.start and span.end <= x.end}
        if around := [x for x in above if parent[span] in above[x] and span not in above[x]]:
            # Of tools that run together, one that is not yet at work, and then the one that ends first.
            tool = min(around, key=lambda x: (any(child.end > span.start for child in x.children), x.end))
            parent[span].children.remove(span)
            tool.children.append(span)


def _ancestors(span: Span, parent: dict[Span, Span]) -> Iterator[Span | None]:
    """The last is None, which is the parent of every root."""
    while span in parent:
        span = parent[span]
        yield span
    yield None


def prune_to_calls(root: Span, count: str, warnings: Warnings) -> set[Span]:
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
            warnings.setdefault(
                "no calls", f"On {span} has no recorded calls, so no steps are counted for it."
            )

    inside: set[Span] = set()
    for span in walk(root):
        if span in inside or span.kind is Kind.AGENT or span in tools:
            inside.update(span.children)
    pairs = (pair for span in walk(root) for pair in pairwise(span.children))
    handed_to = {
        span for before, span in pairs if before.kind is Kind.AGENT and HANDOFF.match(walk(before)[-1].name)
    }
    return {span for span in inside - handed_to if span.kind is Kind.AGENT}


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
