"""An episode of spans as the bars of a Gantt chart: who did each piece of work, and in which stage."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from parl_lite.traces.calls import CALLS, keep_the_work, says_what_it_is
from parl_lite.traces.critical import by_chain, by_clock, own_steps, own_tokens
from parl_lite.traces.spans import Kind, Span
from parl_lite.traces.tree import Doubts, stages, walk

MAIN = "main"


class Bar(NamedTuple):
    stage: int  # of the orchestrator, whose own work is stage 0
    agent: str  # its row in the chart
    start: float
    steps: float
    critical: bool
    opens_subagent: bool  # true on one bar of each subagent
    kind: str  # of its span; empty in an episode whose spans do not say


class Place(NamedTuple):
    stage: int
    agent: str
    subagent: bool = False  # whether this span is one


class Rows(Counter[str]):
    def add(self, name: str) -> str:
        """A name for a new row, with a number if another row has it already."""
        self[name] += 1
        return name if self[name] == 1 else f"{name} ({self[name]})"


def bars(root: Span, count: str, doubts: Doubts) -> Iterator[Bar]:
    if says_what_it_is(root):
        subagents = keep_the_work(root, count, doubts)
        own, places = {span: span.count or 0.0 for span in walk(root)}, _by_kind(root, subagents)
    else:
        own, places = own_tokens(root, doubts) if count == "tokens" else own_steps(root), _by_shape(root)
    if count == "tokens" and not any(own.values()):
        doubts.setdefault("no tokens", f"The episode whose root is on line {root.line} reports no tokens.")
    for span, pieces in (by_clock(root) if count == "seconds" else by_chain(root, own)).items():
        stage, agent, subagent = places[span]
        for i, piece in enumerate(pieces):
            yield Bar(stage, agent, *piece, subagent and i == 0, str(span.kind or ""))


def _by_kind(root: Span, subagents: set[Span]) -> dict[Span, Place]:
    """A row for each agent, with its calls on it."""
    spans = walk(root)
    if not any(span.kind is Kind.AGENT for span in spans):
        return _by_calls(spans)
    deeper = {child for span in spans if span in subagents for child in span.children}
    for span in spans:
        if span in deeper:
            deeper.update(span.children)
    team = sorted(subagents - deeper, key=lambda span: (span.start, span.end))  # the orchestrator's own
    stage = {span: number for number, group in enumerate(stages(team), 1) for span in group}

    places, rows, free_from = {root: Place(0, MAIN)}, Rows(), dict[str, int]()
    for span in spans:
        if span.kind is Kind.AGENT:
            name = span.callee or span.name.removeprefix("invoke_agent ").removesuffix(".run") or MAIN
            again = span not in subagents and name in free_from and free_from[name] <= span.start
            row = name if again else rows.add(name)
            free_from[row] = span.end
            places[span] = Place(stage.get(span, places[span].stage), row, span in subagents)
        places |= dict.fromkeys(span.children, places[span]._replace(subagent=False))
    return places


def _by_calls(spans: list[Span]) -> dict[Span, Place]:
    """With no spans for agents, the calls may name theirs. The first to call is the orchestrator."""
    places = dict.fromkeys(spans, Place(0, MAIN))
    named = sorted((span for span in spans if span.kind in CALLS and span.agent), key=lambda x: x.start)
    seen = {MAIN, *(span.agent for span in named[:1])}
    for span in named:
        places[span] = Place(0, span.agent, span.agent not in seen)
        seen.add(span.agent)
    return places


def _by_shape(root: Span) -> dict[Span, Place]:
    """For spans that do not say what they are."""
    lead = _orchestrator(root)
    subagents, places, rows = _subagents(lead), dict.fromkeys(walk(root), Place(0, MAIN)), Rows([MAIN])
    for parent in walk(lead):
        for number, group in enumerate(stages(parent.children), 1):
            for span in group:
                stage, row = number if parent is lead else places[parent].stage, places[parent].agent
                if span in subagents or len(group) > 1:  # bars that overlap need rows of their own
                    row = rows.add((span.agent if span in subagents else "") or span.name or span.id)
                places[span] = Place(stage, row, span in subagents)
    return places


def _orchestrator(span: Span) -> Span:
    """The root, or the span that it merely wraps, as a web request wraps the agent that answers it."""
    while not span.agent and len(span.children) == 1:
        span = span.children[0]
    return span


def _subagents(lead: Span) -> set[Span]:
    """Spans that name another agent than their parent's. With no names, the shape of the tree must tell."""
    spans = walk(lead)
    if not any(span.agent for span in spans):
        groups = (group for parent in spans for group in stages(parent.children))
        return {span for group in groups for span in group if span.children or len(group) > 1}
    found, agent = set(), {lead: lead.agent.casefold()}
    for parent in spans:
        for span in parent.children:
            agent[span] = span.agent.casefold() or agent[parent]
            if agent[span] not in (agent[parent], MAIN):
                found.add(span)
    return found
