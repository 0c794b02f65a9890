"""The calls of a conversation that wait for a result, and which of them a result answers."""

from copy import copy
from datetime import datetime
from typing import NamedTuple, Self

from tracestore.importers.transcripts.messages import ToolResult

_ANSWERED_KEPT = 32


class Asked(NamedTuple):
    request_id: str
    decision_id: str
    call_id: str
    tool: str
    hosted: bool
    at: datetime | None
    """The time of the request, unless that was made up."""


class OpenCalls:
    def __init__(self) -> None:
        self.unanswered = self.hosted = 0
        """How many of the current decision's calls are open, and how many of those are hosted."""
        self._decision = ""
        self._open: dict[str, tuple[Asked, ...]] = {}
        self._answered: dict[str, Asked] = {}

    def copy(self) -> Self:
        other = copy(self)
        other._open, other._answered = dict(self._open), dict(self._answered)
        return other

    def start_decision(self, id: str) -> None:
        self._decision, self.unanswered, self.hosted = id, 0, 0

    def add(self, asked: Asked) -> None:
        # A new turn that takes an id again has given up on the calls that had it.
        peers = self._open.get(asked.call_id, ())
        same_turn = peers and peers[0].decision_id == self._decision
        self._open[asked.call_id] = (*peers, asked) if same_turn else (asked,)
        self.unanswered += 1
        self.hosted += asked.hosted

    def is_open(self, call_id: str) -> bool:
        return call_id in self._open

    def answer(self, result: ToolResult) -> Asked | None:
        """The open call that a result answers, or else one that was just answered."""
        candidates = self._candidates(result)
        if not candidates:
            return self._answered.get(result.call_id)
        asked = next((one for one in candidates if one.tool == result.tool), candidates[0])
        if not result.running:
            self._close(asked)
        return asked

    def _candidates(self, result: ToolResult) -> tuple[Asked, ...]:
        candidates = self._open.get(result.call_id, ())
        every = (asked for calls in self._open.values() for asked in calls)
        if not candidates and result.by_tool:
            candidates = tuple(asked for asked in every if asked.tool == result.tool)
        elif not candidates and not result.call_id:
            candidates = tuple(asked for asked in every if asked.decision_id == self._decision)
        return candidates or self._open.get("", ())

    def _close(self, asked: Asked) -> None:
        if rest := tuple(one for one in self._open.pop(asked.call_id) if one is not asked):
            self._open[asked.call_id] = rest
        if asked.decision_id == self._decision:
            self.unanswered -= 1
            self.hosted -= asked.hosted
        self._answered.pop(asked.call_id, None)
        self._answered[asked.call_id] = asked
        if len(self._answered) > _ANSWERED_KEPT:
            del self._answered[next(iter(self._answered))]
