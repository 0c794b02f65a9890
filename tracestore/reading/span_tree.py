"""The spans of one agent as a tree, and the runs in it.

A call belongs to the nearest agent's span above it, or else to the outermost chain. Steps, and
wrappers around runs, are no decisions.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter

from tracestore.reading.span_roles import Part

_MOST_OPEN = 64
"""With more decisions than this open at once in one trace, times tell nothing of parents."""


@dataclass(slots=True, eq=False)
class SpanNode:
    """Keys are `TRACE_ID:SPAN_ID`."""

    key: str
    parent_key: str
    """Empty for the root of a trace."""
    part: Part
    name: str
    start: datetime
    decision_id: str
    thread: str
    is_graph_node: bool = False
    is_mcp: bool = False
    end: datetime | None = None
    failed: bool = False
    stated: bool = False
    """The user's own attributes or records speak of it, so it is read as it was stored."""
    keeps_decision: bool = False
    """It is a call in a decision that the user named."""
    up: "SpanNode | None" = None
    owner: "SpanNode | None" = None
    """The span whose decision a call in this one belongs to. It may be this span itself."""
    folded: bool = False

    @property
    def is_call(self) -> bool:
        return self.part in ("tool", "model")

    def ancestors(self) -> Iterator["SpanNode"]:
        node = self.up
        while node is not None:
            yield node
            node = node.up


def find_runs(nodes: dict[str, SpanNode], named: set[str]) -> None:
    """Set `owner` and `folded` on each node. `named` holds the decisions that users refer to."""
    for node in nodes.values():
        node.up = nodes.get(node.parent_key)
    _cut_cycles(nodes)
    traces: defaultdict[str, list[SpanNode]] = defaultdict(list)
    for node in nodes.values():
        traces[node.key[:32]].append(node)
    for trace in traces.values():
        _adopt_orphans(trace, named)
        ordered = _parents_first(trace)
        for node in ordered:
            node.owner = _owner(node)
        _fold_steps(ordered)
        _fold_doubles(ordered)


def _cut_cycles(nodes: dict[str, SpanNode]) -> None:
    """No SDK makes a span its own ancestor, but a file can say anything."""
    reached_from: dict[SpanNode, SpanNode] = {}
    for first in nodes.values():
        node = first
        while node not in reached_from:
            reached_from[node] = first
            if node.up is None or reached_from.get(node.up) is first:
                node.up = None
                break
            node = node.up


def _parents_first(trace: list[SpanNode]) -> list[SpanNode]:
    children: defaultdict[SpanNode | None, list[SpanNode]] = defaultdict(list)
    for node in trace:
        children[node.up].append(node)
    ordered = list(children[None])
    for node in ordered:
        ordered += children.get(node, ())
    return ordered


def _adopt_orphans(trace: list[SpanNode], named: set[str]) -> None:
    """Place the spans whose parent has no record, such as an HTTP span or one of the user's.

    The children of one such parent go under the innermost decision that certainly lasted from the
    start of the first to the end of the last, or else under the trace's root. Neither can make a
    call late that was not.
    """
    families: defaultdict[str, list[SpanNode]] = defaultdict(list)
    for node in sorted(trace, key=attrgetter("start")):
        if node.up is None and node.parent_key and node.parent_key not in named:
            families[node.parent_key].append(node)
    if not families:
        return
    waiting = sorted((one for one in trace if not one.is_call), key=attrgetter("start"))[::-1]
    roots = [node for node in waiting if not node.parent_key]
    running: list[SpanNode] = []
    for family in families.values():
        start, end = family[0].start, max(node.end or node.start for node in family)
        while waiting and waiting[-1].start <= start:
            running.append(waiting.pop())
        running = [node for node in running if node.end is None or node.end >= start]
        around = running if len(running) <= _MOST_OPEN else []
        around = [node for node in around if node.end is None or node.end >= end]
        adopter = _innermost(around, set(family)) or (roots[0] if len(roots) == 1 else None)
        for node in family:
            node.up = adopter


def _innermost(around: list[SpanNode], family: set[SpanNode]) -> SpanNode | None:
    """The deepest span that each of the others lies above or below, outside the family."""
    lines = {node: {node, *node.ancestors()} for node in around}
    lines = {node: line for node, line in lines.items() if line.isdisjoint(family)}
    sure = [
        node
        for node, line in lines.items()
        if all(other in line or node in its_line for other, its_line in lines.items())
    ]
    return max(sure, key=lambda node: len(lines[node]), default=None)


def _owner(node: SpanNode) -> SpanNode:
    """With no decision above it, the outermost call stands for one."""
    above = node.up.owner if node.up else None
    if node.keeps_decision or (node.stated and not node.is_call):
        return node
    if above is None or (above.is_call and not node.is_call):
        return node
    if node.is_graph_node and node.up and node.up.name != node.name:
        return above
    return node if node.part in ("agent", "named_agent") else above


def _fold_steps(ordered: list[SpanNode]) -> None:
    """Of the spans that could be runs, one with no call of its own may only wrap the others."""
    with_calls = {node.owner for node in ordered if node.is_call}
    around_run: set[SpanNode | None] = set()
    around_failure: set[SpanNode | None] = set()
    for node in reversed(ordered):
        if not (node.is_call or node.stated or node in with_calls):
            if node.owner is not node or (node.part == "named_agent" and node.up):
                node.folded = True
            elif node in around_run:
                # A wrapper that alone knows of a crash stays, to tell of it.
                node.folded = not node.failed or node in around_failure
        is_run = not (node.is_call or node.folded)
        if is_run or node in around_run:
            around_run.add(node.up)
        if (is_run and node.failed) or node in around_failure:
            around_failure.add(node.up)


def _fold_doubles(ordered: list[SpanNode]) -> None:
    """Keep one span of a call that two instrumentations both traced."""
    inner: defaultdict[SpanNode, list[SpanNode]] = defaultdict(list)
    for node in ordered:
        outer = node.up
        if outer is None or not node.is_call or outer.part != node.part:
            continue
        if node.part == "model" or (node.is_mcp and outer.name.endswith(node.name)):
            inner[outer].append(node)
    for outer, calls in inner.items():
        # Several inner spans are the attempts or the batches of the outer one.
        one_call = len(calls) == 1 and (outer.failed or not calls[0].failed)
        extra = calls[0] if one_call else outer
        extra.folded = not extra.stated
