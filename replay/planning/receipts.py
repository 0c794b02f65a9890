"""Past requests with when each status first came, in under 60 bytes a request."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from tracestore.replay.planning.plans import deciding
from tracestore.replay.planning.scenario import STATUSES, Status
from tracestore.replay.records.models import Record, Request
from tracestore.replay.values.times import to_micros

_NEVER = 2**62
_RECEIVED = STATUSES[:-1]
_MOST_DEADLINES = 1000


class Ended(NamedTuple):
    """A request whose wait is over. Requests of one decision share an `occasion`."""

    at: int
    occasion: int
    status: Status


@dataclass(slots=True)
class Past:
    """One tool's requests, as columns."""

    asked: "array[int]" = field(default_factory=lambda: array("q"))
    occasions: "array[int]" = field(default_factory=lambda: array("q"))
    watched_until: "array[int]" = field(default_factory=lambda: array("q"))
    """The time of the asking agent's last record, or never if it gave the request up."""
    arrivals: "array[int]" = field(default_factory=lambda: array("q"))
    """For each request and each status that can be received, when it first was."""
    deadlines: Counter[int] = field(default_factory=Counter)
    """How many requests allowed each wait, in milliseconds."""
    upstreams: Counter[str] = field(default_factory=Counter)
    spent: Fraction = Fraction(0)
    priced: int = 0
    untimed: int = 0
    """Requests whose time, or whose response's, was made up on import."""

    def ended(self, wait: int, now: int) -> tuple[list[Ended], int, int]:
        """The requests that have a status at this wait, oldest first; how many have not; and how
        many of those are older than the wait, so that only their agent's silence hides their end.

        While any is in flight, none that is younger than the wait counts: among those only the
        quick ones have come back, and they would flatter the tool.
        """
        ended, young, in_flight, unwatched = [], [], 0, 0
        for row, at in enumerate(self.asked):
            arrivals = self.arrivals[row * len(_RECEIVED) : (row + 1) * len(_RECEIVED)]
            if -_NEVER in arrivals:
                continue
            came = zip(_RECEIVED, arrivals, strict=True)
            status = deciding(status for status, when in came if when <= min(at + wait, now))
            if status == "late" and min(self.watched_until[row], now) < at + wait:
                in_flight += 1
                unwatched += at + wait <= now
            elif now < at + wait:
                young.append(Ended(at, self.occasions[row], status))
            else:
                ended.append(Ended(at, self.occasions[row], status))
        if in_flight:
            return sorted(ended), in_flight + len(young), unwatched
        return sorted(ended + young), 0, 0


class PastReceipts:
    """Every tool's past, gathered one agent at a time."""

    def __init__(self) -> None:
        self.tools: dict[str, Past] = {}
        self.now = -_NEVER
        self._occasions = 0
        self._draws: dict[str, tuple[int, set[str]]] = {}

    def add(self, records: Iterable[Record], watched_until: int, *, simulated: bool) -> None:
        """Take in one agent's requests, responses and decisions, in any order."""
        self.now = max(self.now, watched_until)
        rows: dict[str, tuple[Past, int]] = {}
        decisions: dict[str, int] = {}
        replies: list[tuple[str, int, int]] = []
        timed_out: set[str] = set()
        closed: set[str] = set()
        for record in records:
            if record.kind == "request":
                occasion = self._draw(record) if simulated else self._decision(record, decisions)
                if occasion is not None and (row := self._ask(record, occasion, watched_until)):
                    rows[record.id] = row
            elif record.kind == "decision" and record.phase not in ("opened", "proposed"):
                closed.add(record.decision_id)
            elif record.kind == "response" and record.status == "timeout":
                timed_out.add(record.request_id)
            elif record.kind == "response":
                at = -_NEVER if record.at_inferred else to_micros(record.at)
                replies.append((record.request_id, _RECEIVED.index(record.status), at))
        over = {decisions[name] for name in closed & decisions.keys()}
        for request_id, (past, place) in rows.items():
            if request_id in timed_out or past.occasions[place] in over:
                past.watched_until[place] = _NEVER
        for past, index, at in _matched(replies, rows):
            start = index - index % len(_RECEIVED)
            past.untimed += (
                at == -_NEVER and at not in past.arrivals[start : start + len(_RECEIVED)]
            )
            past.arrivals[index] = min(past.arrivals[index], at)

    def _decision(self, request: Request, decisions: dict[str, int]) -> int:
        self._occasions += 1
        return decisions.setdefault(request.decision_id, self._occasions)

    def _draw(self, request: Request) -> int | None:
        """Policies on one schedule meet the same luck, which is evidence only once."""
        self._occasions += 1
        occasion, tools = self._draws.setdefault(str(request.input), (self._occasions, set()))
        if request.tool in tools:
            return None
        tools.add(request.tool)
        return occasion

    def _ask(self, request: Request, occasion: int, watched_until: int) -> tuple[Past, int] | None:
        past = self.tools.get(request.tool) or self.tools.setdefault(request.tool, Past())
        if request.at_inferred:
            past.untimed += 1
            return None
        past.asked.append(at := to_micros(request.at))
        past.occasions.append(occasion)
        past.watched_until.append(watched_until)
        past.arrivals.extend([_NEVER] * len(_RECEIVED))
        if request.deadline is not None:
            allowed = (to_micros(request.deadline) - at + 500) // 1000
            if allowed > 0 and (allowed in past.deadlines or len(past.deadlines) < _MOST_DEADLINES):
                past.deadlines[allowed] += 1
        if request.upstream:
            past.upstreams[request.upstream] += 1
        if request.cost is not None:
            past.spent += Fraction(request.cost)
            past.priced += 1
        return past, len(past.asked) - 1


def _matched(
    replies: list[tuple[str, int, int]], rows: dict[str, tuple[Past, int]]
) -> Iterator[tuple[Past, int, int]]:
    """Each reply's place in `arrivals`, with its time."""
    for request_id, status, at in replies:
        if request_id in rows:
            past, row = rows[request_id]
            yield past, row * len(_RECEIVED) + status, at
