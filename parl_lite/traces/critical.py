"""The critical path through a tree of spans: the heaviest chain, or for seconds the wall clock."""

from bisect import bisect_right

from parl_lite.traces.spans import Span
from parl_lite.traces.times import SECOND
from parl_lite.traces.tree import Doubts, stages, walk

Piece = tuple[float, float, bool]  # of a span's own work: its start, its length, and whether it is critical


def own_steps(root: Span) -> dict[Span, float]:
    """A span with no children is one call to a model or a tool. The others only hold calls together."""
    return {span: float(not span.children) if span.count is None else span.count for span in walk(root)}


def own_tokens(root: Span, doubts: Doubts) -> dict[Span, float]:
    """What each span reports, less any part that only repeats the spans below it."""
    own: dict[Span, float] = {}
    total: dict[Span, float] = {}
    for span in reversed(walk(root)):
        reported, below = span.count or 0.0, sum(total[child] for child in span.children)
        own[span] = 0.0 if reported == below else reported
        total[span] = own[span] + below
        if reported and below:
            verdict = "are added to" if own[span] else "are left out, because they equal"
            doubts.setdefault(verdict, f"On {span} has tokens that {verdict} those of the spans below it.")
    return own


def by_chain(root: Span, own: dict[Span, float]) -> dict[Span, list[Piece]]:
    """A span costs its own work, and then the heaviest chain of children that ran one after another."""
    order = walk(root)
    cost: dict[Span, float] = {}
    waits: dict[Span, float] = {}
    chained: set[Span] = set()
    for span in reversed(order):
        chain, before = _heaviest_chain(span.children, cost)
        cost[span] = own[span] + sum(cost[child] for child in chain)
        chained.update(chain)
        waits |= before

    start, critical = {root: 0.0}, {root: True}
    for span in order:
        for child in span.children:
            start[child] = start[span] + own[span] + waits[child]
            critical[child] = critical[span] and child in chained
    return {span: [(start[span], own[span], critical[span])] for span in order}


def _heaviest_chain(siblings: list[Span], cost: dict[Span, float]) -> tuple[list[Span], dict[Span, float]]:
    """Weighted interval scheduling. Also gives the weight of the heaviest chain before each span."""
    spans = sorted(siblings, key=lambda span: (span.end, span.start))
    ends = [span.end for span in spans]
    done = [bisect_right(ends, span.start, hi=i) for i, span in enumerate(spans)]  # how many had ended
    best = [0.0]  # best[n] is the heaviest chain among the first n spans
    for span, n in zip(spans, done, strict=True):
        best.append(max(best[-1], best[n] + cost[span]))
    chain, left = [], len(spans)
    while left:
        if best[left] > best[left - 1]:
            chain.append(spans[left - 1])
            left = done[left - 1]
        else:
            left -= 1
    return chain, {span: best[n] for span, n in zip(spans, done, strict=True)}


def by_clock(root: Span) -> dict[Span, list[Piece]]:
    """A span works while none of its children runs. Of those that run, the one that ends last is critical.

    So exactly one span is critical at each moment, and the critical pieces add up to the wall clock.
    """
    pieces: dict[Span, list[Piece]] = {}
    critical_until = {root: root.end}
    for span in walk(root):
        until = unclaimed = critical_until[span]
        for child in sorted(span.children, key=lambda child: (-child.end, child.start)):
            critical_until[child] = min(unclaimed, child.end)
            unclaimed = min(unclaimed, child.start)
        pieces[span] = []
        for start, end in _alone(span):
            cut = min(max(until, start), end)
            for left, right, critical in ((start, cut, True), (cut, end, False)):
                if left < right:
                    pieces[span].append(((left - root.start) / SECOND, (right - left) / SECOND, critical))
        if not pieces[span]:  # it may still be a subagent, which needs a bar to be counted
            pieces[span].append(((span.start - root.start) / SECOND, 0.0, False))
    return pieces


def _alone(span: Span) -> list[tuple[int, int]]:
    """The times before, between and after its stages."""
    groups = stages(span.children)
    starts = [span.start] + [max(child.end for child in stage) for stage in groups]
    ends = [stage[0].start for stage in groups] + [span.end]
    return list(zip(starts, ends, strict=True))
