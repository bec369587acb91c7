"""Spans that are in the wrong place, because a framework did not pass its context on, as LangChain does not.

Another instrumentation then puts its spans higher in the tree, or in a trace of their own. One may be a
second record of a call, or work that was done inside a tool.
"""

from collections.abc import Iterable
from operator import attrgetter

from parl_lite.traces.spans import Kind, Span
from parl_lite.traces.tree import walk

CALLS = (Kind.MODEL, Kind.TOOL, Kind.LOOKUP)


def mend_strays(roots: dict[str, Span]) -> None:
    _drop_second_records(roots)
    for root in roots.values():
        _move_into_tools(root)


def _drop_second_records(roots: dict[str, Span]) -> None:
    parent = {child: span for root in roots.values() for span in walk(root) for child in span.children}
    calls = [span for root in roots.values() for span in walk(root) if span.kind in CALLS]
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


def _move_into_tools(root: Span) -> None:
    """What another instrumentation recorded above a LangGraph tool, and within its time, is its work."""
    tools = [span for span in walk(root) if span.kind is Kind.TOOL and span.node]
    parent = {child: span for span in walk(root) for child in span.children} if tools else {}
    for span in sorted(
        (x for x in parent if not x.node and x.source != tools[0].source), key=attrgetter("start")
    ):
        around = [x for x in tools if x.start <= span.start and span.end <= x.end]
        if around := [
            x for x in around if parent[span] in _ancestors(x, parent) and span not in _ancestors(x, parent)
        ]:
            # Of tools that run together, one that is not yet at work, and then the one that ends first.
            tool = min(around, key=lambda x: (any(child.end > span.start for child in x.children), x.end))
            parent[span].children.remove(span)
            tool.children.append(span)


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


def _ancestors(span: Span, parent: dict[Span, Span]) -> Iterable[Span | None]:
    """The last is None, which is the parent of every root."""
    while span in parent:
        span = parent[span]
        yield span
    yield None
