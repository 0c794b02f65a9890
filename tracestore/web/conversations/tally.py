"""What one conversation comes to: its span of time, its calls, its failures and its orders."""

from sys import intern

from tracestore.log.rows import Entry
from tracestore.replay.records.models import ANSWERS, Record

_NEVER = -(2**63)


class Tally:
    """Give it each request before its responses."""

    __slots__ = ("action", "calls", "end", "orders", "start", "tools", "unanswered")

    def __init__(self) -> None:
        self.start = self.end = _NEVER
        """The first and the last of its times that were not made up, in microseconds."""
        self.calls = self.orders = 0
        self.tools: tuple[str, ...] = ()
        self.unanswered: dict[str, int] = {}
        """The requests with no answer, each with the log position of its failure, or else 0."""
        self.action = 0
        """The log position of its first order, or else of its first action of any kind."""

    @property
    def is_timed(self) -> bool:
        return self.end != _NEVER

    @property
    def failures(self) -> list[int]:
        """The log position of each response that is the last word on a call, and no answer."""
        return [seq for seq in self.unanswered.values() if seq]

    def add(self, entry: Entry, record: Record) -> None:
        if not record.at_inferred:
            self.start = min(self.start, entry.ts) if self.is_timed else entry.ts
            self.end = max(self.end, entry.ts)
        if record.kind == "request":
            self.asked(record.id)
            if record.tool not in self.tools:
                self.tools += (intern(record.tool),)
        elif record.kind == "response" and record.request_id in self.unanswered:
            if record.status in ANSWERS:
                del self.unanswered[record.request_id]
            else:
                self.unanswered[record.request_id] = entry.seq
        elif record.kind == "decision" and record.action and record.phase == "committed":
            acts = record.action.effects != {}
            if not self.action or (acts and not self.orders):
                self.action = entry.seq
            self.orders += acts

    def asked(self, request_id: str) -> None:
        """Count a call. A response shows that there was one, even if its request is lost."""
        self.calls += 1
        self.unanswered[request_id] = 0
