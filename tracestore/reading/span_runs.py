"""Regroups the records of imported spans by run, as an agent's history is read.

A span's records are made from that span alone, so a call names its direct parent as its decision,
and every chain is a decision. Parents arrive late or never, so only a reader can tell the runs.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

import msgspec

from tracestore.reading.span_roles import SpanRole, role_in
from tracestore.reading.span_tree import SpanNode, find_runs
from tracestore.replay.records.base import Model
from tracestore.replay.records.models import Decision, Record, Request

_OF_SPAN = re.compile(r"([0-9a-f]{32}:[0-9a-f]{16}):(request|response|opened|closed)").fullmatch
_IS_KEY = re.compile(r"[0-9a-f]{32}:[0-9a-f]{16}").match
_MARK = b'"span_id":"'
_KEY_LENGTH = 49


def trace_in(id: str) -> str | None:
    """The trace, if `id` is that of a span, or of a record that was made from one."""
    return id[:32] if _IS_KEY(id) else None


class SpanRuns:
    """One agent's runs. The attributes are whole once `read` has been gone through."""

    def __init__(self) -> None:
        self.folded: set[str] = set()
        """The ids that `read` leaves out: steps, wrappers, and second spans of one call."""
        self.stripped: list[str] = []
        """The ids of the records from whose span the SDK dropped attributes."""
        self._moved: dict[str, tuple[str, str]] = {}
        self._nodes: dict[str, SpanNode] = {}
        self._named: set[str] = set()
        self._cited: set[str] = set()

    def read(self, stored: Iterable[tuple[int, Record, bytes]]) -> Iterator[tuple[int, Record]]:
        """Positions and outlines in the agent's order, given those with their bodies.

        They pass straight through until the first that came from a span. From there on they are
        held, without their bodies, until the last has been seen.
        """
        held: deque[tuple[int, Record]] = deque()
        for seq, record, body in stored:
            if held or _MARK in body:
                self._see(record, body)
                held.append((seq, record))
            else:
                yield seq, record
        self._settle()
        while held:
            seq, record = held.popleft()
            if record.id not in self.folded:
                yield seq, self.regrouped(record)

    def regrouped(self, record: Record) -> Record:
        """A record or an outline, in the decision of its run."""
        if record.id not in self._moved:
            return record
        place = dict(zip(("decision_id", "thread"), self._moved[record.id], strict=True))
        if isinstance(record, Model):
            return record.model_copy(update=place)
        return msgspec.structs.replace(record, **place)

    def _see(self, record: Record, body: bytes) -> None:
        match = _OF_SPAN(record.id)
        key, step = match.groups() if match else ("", "")
        role = role_in(body) if step in ("", "request", "opened") and _MARK in body else None
        if role and role.dropped_attributes:
            self.stripped.append(record.id)
        if role and key.endswith(role.span_id or "?") and record.kind in ("request", "decision"):
            self._nodes[key] = self._node(key, record, role)
        elif node := self._nodes.get(key):
            self._see_end(node, record)
        elif decision_id := getattr(record, "decision_id", None):
            self._named.add(decision_id)
        if commit_id := getattr(record, "commit_id", None):
            self._cited.add(commit_id[:_KEY_LENGTH])
        for use in getattr(record, "uses", None) or ():
            self._cited.add((use.response_id or use.request_id)[:_KEY_LENGTH])

    def _node(self, key: str, record: Request | Decision, role: SpanRole) -> SpanNode:
        trace = key[:33]
        node = SpanNode(
            key,
            role.parent_id and trace + role.parent_id,
            record.type if record.kind == "request" else role.part,
            record.tool if record.kind == "request" else role.name,
            record.at,
            record.decision_id,
            record.thread,
            role.is_graph_node,
            role.is_mcp,
        )
        if record.kind == "decision":
            own_name = record.decision_id != key or record.thread != key
            node.stated = bool(own_name or role.is_decision or record.plan or record.expires_at)
            return node
        node.stated = record.depends_on is not None or record.deadline is not None
        if record.decision_id != trace + (role.direct_parent_id or role.span_id):
            self._named.add(record.decision_id)
        return node

    def _see_end(self, node: SpanNode, record: Record) -> None:
        node.end = record.at
        if record.kind == "response":
            node.failed = record.status == "error"
            node.stated |= bool(record.claims)
        elif record.kind == "decision":
            node.failed = record.phase == "abandoned"
            node.stated |= (record.action, record.uses, record.rationale) != (None, None, None)

    def _settle(self) -> None:
        nodes, self._nodes = self._nodes, {}
        for key, node in nodes.items():
            node.stated |= key in self._cited or (key in self._named and not node.is_call)
            node.keeps_decision = node.is_call and node.decision_id in self._named
        find_runs(nodes, self._named)
        for key, node in nodes.items():
            run = node.owner or node
            if node.folded:
                steps = ("request", "response") if node.is_call else ("opened", "closed")
                self.folded.update(f"{key}:{step}" for step in steps[: 2 if node.end else 1])
            elif node.is_call and run.decision_id != node.decision_id:
                self._moved[f"{key}:request"] = run.decision_id, run.thread
        self._named, self._cited = set(), set()
