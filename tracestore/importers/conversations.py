"""One conversation, message by message, as records.

A record's id is a digest of the conversation up to its message. So a turn that is said twice gets
two ids, a history that is repeated or has grown keeps the ids it had, and no record depends on
anything that comes after it.
"""

from collections.abc import Iterator
from copy import copy
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import NamedTuple, Self

from tracestore.importers.messages import (
    ASIDE,
    ASSISTANT,
    SYSTEM,
    Data,
    Message,
    ToolCall,
    ToolResult,
)
from tracestore.replay.values.codec import Json, encode

AGENT = "assistant"

_DAWN = datetime(2000, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_HOUR, _SLOTS = timedelta(hours=1), 36_000_000
_ANSWERED_KEPT = 32


class _Asked(NamedTuple):
    request_id: str
    decision_id: str
    call_id: str
    tool: str
    hosted: bool


class Conversation:
    """`name` is the transcript's own name for it, if any. `about` goes into its first decision."""

    def __init__(self, name: str = "", about: Data | None = None) -> None:
        self.waiting: list[Data] = []
        """Messages to the model, which the next decision will hold."""
        self._digest = sha256(encode(name)).digest()
        self._system = b""
        self._about = about or {}
        self._thread = self._decision = ""
        self._reply_id: Json = None
        self._adjacent = self._greeted = False
        self._open: dict[str, tuple[_Asked, ...]] = {}
        self._unanswered = self._hosted = 0
        """Of the current decision's calls."""
        self._answered: dict[str, str] = {}
        self._clock, self._anchored, self._turns = _DAWN, False, 0

    def branch(self) -> Self:
        """A copy that goes on by itself."""
        other = copy(self)
        other.waiting, other._open = list(self.waiting), dict(self._open)
        other._answered = dict(self._answered)
        return other

    def start_before(self, moment: datetime, messages: int) -> None:
        """Let made-up times run up to a real one that follows this many messages."""
        if moment > _DAWN:
            self._clock, self._anchored = moment - 100 * messages * _TICK, True

    def add(self, message: Message) -> Iterator[Data]:
        if message.role == ASIDE:
            self._hold(message)
        elif message.role == SYSTEM:
            self._system = sha256(self._system + message.identity()).digest()
            self._hold(message)
        elif message.role == ASSISTANT and not self._is_greeting(message):
            yield from self._turn(message)
        else:
            self._advance(message.identity())
            self._greeted, self._adjacent = True, False
            for number, result in enumerate(message.results, 1):
                yield self._response(result, number, message)
            self._hold(message)

    def _is_greeting(self, message: Message) -> bool:
        """A fixed first line would put every conversation of a product into one thread."""
        return not (self._greeted or message.calls or message.results or message.notes)

    def _hold(self, message: Message) -> None:
        if message.content not in (None, "", []):
            role = {} if message.role == ASIDE else {"role": message.role}
            self.waiting.append({**role, "content": message.content})
        if message.at is not None:
            self._time(message)

    def _advance(self, identity: bytes) -> None:
        self._digest = sha256(self._digest + identity).digest()

    def _id(self, suffix: str = "") -> str:
        return self._digest.hex()[:20] + suffix

    def _turn(self, message: Message) -> Iterator[Data]:
        # Clients rewrite system prompts between requests, so those tell turns apart only where no
        # random id does.
        system = b"" if any(call.random_id for call in message.calls) else self._system
        self._advance(system + message.identity())
        self._system, self._greeted = b"", True
        self._thread = self._thread or f"chat-{self._id()[:16]}"
        reply_id = message.notes.get("id")
        same_reply = reply_id is not None and reply_id == self._reply_id
        joins = self._unanswered and (self._adjacent or self._hosted or same_reply)
        self._reply_id, self._adjacent = reply_id, True
        if not joins:
            self._start_decision()
        if not joins or message.content or message.notes or self.waiting:
            answers = not (joins or message.calls)
            yield self._step("committed" if answers else "opened", message)
        for number, call in enumerate(message.calls, 1):
            yield self._request(call, number, message)
        for number, result in enumerate(message.results, 1):
            yield self._response(result, number, message)
        if (
            message.content
            and message.results
            and not self._unanswered
            and (joins or message.calls)
        ):
            # The provider ran every call itself, and the text is the model's answer.
            yield self._step("committed", Message(ASSISTANT)) | {"id": self._id(".commit")}

    def _start_decision(self) -> None:
        self._decision, self._unanswered, self._hosted = self._id(), 0, 0
        if not self._anchored:
            # Branches of one conversation share a thread. Each turn takes a short slot of its own
            # in its hour, so that one branch does not end another's decision before its results.
            slot = int.from_bytes(self._digest[:8]) % _SLOTS
            self._clock = max(self._clock, _DAWN + self._turns * _HOUR + slot * (_HOUR / _SLOTS))
        self._turns += 1

    def _time(self, message: Message) -> Data:
        """The stated time, unless it would put this record before the last."""
        stated = message.at or message.replied_at
        if stated is not None and (stated >= self._clock or not self._anchored):
            self._clock, self._anchored = stated, True
            return {"at": stated}
        self._clock += _TICK
        return {"at": self._clock, "at_inferred": True}

    def _step(self, phase: str, message: Message) -> Data:
        meta = {"source": self._about, "messages": self.waiting, **message.notes}
        self._about, self.waiting = {}, []
        return {
            "kind": "decision",
            "agent": AGENT,
            "id": self._id(),
            **self._time(message),
            "decision_id": self._decision,
            "phase": phase,
            "thread": self._thread,
            "rationale": message.content or None,
            "meta": {name: value for name, value in meta.items() if value} or None,
        }

    def _request(self, call: ToolCall, number: int, message: Message) -> Data:
        asked = _Asked(self._id(f".call{number}"), self._decision, call.id, call.tool, call.hosted)
        # A new turn that takes an id again has given up on the calls that had it.
        peers = self._open.get(call.id, ())
        same_turn = peers and peers[0].decision_id == self._decision
        self._open[call.id] = (*peers, asked) if same_turn else (asked,)
        self._unanswered += 1
        self._hosted += call.hosted
        return {
            "kind": "request",
            "agent": AGENT,
            "id": asked.request_id,
            **self._time(message),
            "decision_id": self._decision,
            "thread": self._thread,
            "tool": call.tool,
            "input": call.input,
            "meta": {"call_id": call.id} if call.id else None,
        }

    def _response(self, result: ToolResult, number: int, message: Message) -> Data:
        # A hosted call and its result share their message's time, which says nothing of latency.
        timed = Message(ASIDE) if message.calls else message
        return {
            "kind": "response",
            "agent": AGENT,
            "id": self._id(f".result{number}"),
            **self._time(timed),
            "request_id": self._request_for(result),
            "status": "error" if result.failed else "complete",
            "output": result.output,
            "meta": {"status_inferred": True} if result.guessed else None,
        }

    def _request_for(self, result: ToolResult) -> str:
        """The open call that a result answers; else one just answered; else an id of no record."""
        candidates = self._open.get(result.call_id, ())
        if not candidates and not result.call_id:
            every = (asked for calls in self._open.values() for asked in calls)
            candidates = tuple(asked for asked in every if asked.decision_id == self._decision)
        candidates = candidates or self._open.get("", ())
        if not candidates:
            return self._answered.get(result.call_id) or self._id(f".missing:{result.call_id}")
        asked = next((one for one in candidates if one.tool == result.tool), candidates[0])
        if rest := tuple(one for one in self._open.pop(asked.call_id) if one is not asked):
            self._open[asked.call_id] = rest
        if asked.decision_id == self._decision:
            self._unanswered -= 1
            self._hosted -= asked.hosted
        self._answered.pop(asked.call_id, None)
        self._answered[asked.call_id] = asked.request_id
        if len(self._answered) > _ANSWERED_KEPT:
            del self._answered[next(iter(self._answered))]
        return asked.request_id
