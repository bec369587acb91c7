"""Spans joined into one tree for each episode."""

import re
from collections import defaultdict
from operator import attrgetter

from parl_lite.traces.spans import Span

NO_PARENT = re.compile(r"(?i)|0+|-1?|null|none|nan|n/?a")  # unless a span has that id
WHOLE = re.compile(r"(-?\d+)[.,]0+")  # pandas writes parent 1 as 1.0, because a root's is empty
CONTENT = attrgetter("parent", "start", "end", "name", "agent", "count")

Doubts = dict[str, str]  # the first warning of each kind


def episodes(spans: list[Span], doubts: Doubts) -> dict[str, Span]:
    """Each episode's root. Every span covers its children, and they are in order of time."""
    by_id = _by_id(spans, doubts)
    tops = defaultdict(list)
    for span in by_id.values():
        if (span.episode, span.parent) not in by_id and (whole := WHOLE.fullmatch(span.parent)):
            span.parent = whole[1]
        if parent := by_id.get((span.episode, span.parent)):
            parent.children.append(span)
        elif NO_PARENT.fullmatch(span.parent):
            tops[span.episode or span.id].append(span)
        else:
            doubts.setdefault(
                "orphan", f"On {span} has the parent {span.parent[:40]!r}, which is not in the file."
            )
            tops[span.episode or span.parent].append(span)
    roots = {name: _one_root(group) for name, group in tops.items()}
    alone = [root for root in roots.values() if not root.children and not root.episode]
    if 0 < len(alone) < len(roots):  # such as a parent left empty
        doubts["alone"] = f"On {alone[0]} has no parent and no children, and is an episode of its own."

    reached = [span for root in roots.values() for span in walk(root)]
    if lost := set(by_id.values()).difference(reached):
        raise ValueError(f"{min(lost, key=attrgetter('line', 'id'))} has parents that go round in a cycle")
    for span in reversed(reached):  # children before their parents
        _cover_children(span, doubts)
    return roots


def walk(root: Span) -> list[Span]:
    """Parents before their children. It is a loop, because a trace can be deeper than Python's stack."""
    order, waiting = [], [root]
    while waiting:
        order.append(waiting.pop())
        waiting += reversed(order[-1].children)
    return order


def stages(spans: list[Span]) -> list[list[Span]]:
    """Spans in order of time, in groups. A new stage opens when one starts and no other is still running."""
    groups: list[list[Span]] = []
    busy_until = spans[0].start if spans else 0
    for span in spans:
        if span.start >= busy_until:
            groups.append([])
        groups[-1].append(span)
        busy_until = max(busy_until, span.end)
    return groups


def _by_id(spans: list[Span], doubts: Doubts) -> dict[tuple[str, str], Span]:
    by_id: dict[tuple[str, str], Span] = {}
    for span in spans:
        first = by_id.setdefault((span.episode, span.id), span)
        if CONTENT(first) != CONTENT(span):
            advice = "" if span.episode else "; if ids repeat between episodes, give --column episode=NAME"
            raise ValueError(f"{span} has the same id as another on line {first.line}{advice}")
        if first is not span:  # an exporter that retries sends a span again
            doubts.setdefault("repeat", f"On {span} is an exact repeat, and counts once.")
    return by_id


def _one_root(tops: list[Span]) -> Span:
    """The episode's only root adopts spans whose parent is missing. With no such root, one is made."""
    roots = tops if len(tops) == 1 else [span for span in tops if NO_PARENT.fullmatch(span.parent)]
    if len(roots) == 1:
        root = roots[0]
    else:
        root = Span(tops[0].line, "", "", "", min(s.start for s in tops), max(s.end for s in tops))
    root.children += [span for span in tops if span is not root]
    return root


def _cover_children(span: Span, doubts: Doubts) -> None:
    span.children.sort(key=attrgetter("start", "end", "id"))
    for child in span.children:
        if child.start < span.start or child.end > span.end:
            doubts.setdefault(
                "outside", f"On {child} runs outside its parent, which is stretched to cover it."
            )
            span.start, span.end = min(span.start, child.start), max(span.end, child.end)
