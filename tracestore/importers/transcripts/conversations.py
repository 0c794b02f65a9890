"""One conversation, message by message, as records.

A record's id is a digest of the conversation up to its message. So a turn that is said twice gets
two ids, a history that is repeated or has grown keeps the ids it had, and no id depends on
anything that comes after it.

One reply of the model is one decision, however many messages it comes in. Its records are held
until it is known to be over, as only then can its last text be told from a remark on the way.
"""

from copy import copy
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Self

from tracestore.importers.transcripts.messages import (
    ASIDE,
    ASSISTANT,
    SYSTEM,
    Data,
    Message,
    ToolCall,
)
from tracestore.importers.transcripts.open_calls import Asked, OpenCalls
from tracestore.replay.values.codec import Json, encode

AGENT = "assistant"

_DAWN = datetime(2000, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_HOUR, _SLOTS = timedelta(hours=1), 36_000_000
_WRITTEN_TOGETHER = timedelta(milliseconds=5)
"""A log of items stamps each as it writes it, so a call and its result may differ by this."""
_ROUNDING = timedelta(milliseconds=100)
"""Tools round the durations that they state."""


class Conversation:
    """`name` is the transcript's own name for it, if any. `about` goes into its first decision."""

    def __init__(self, name: str = "", about: Data | None = None) -> None:
        self.waiting: list[Data] = []
        """Messages to the model, which the next decision will hold."""
        self.no_calls: list[str] = []
        """The ids of what looks like a request or a response and is none."""
        self._digest = sha256(encode(name)).digest()
        self._system = self._lineage = b""
        self._about = about or {}
        self._thread = self._decision = ""
        self._reply: object = None
        self._adjacent = self._greeted = self._unfinished = self._over = False
        self._calls = OpenCalls()
        self._unrun: dict[str, tuple[str, ToolCall]] = {}
        self._held: list[Data] = []
        self._ending: Data | None = None
        """The held record that ends the decision, unless its reply goes on."""
        self._clock, self._anchored, self._turns = _DAWN, False, 0
        self._before_decision = _DAWN

    def branch(self) -> Self:
        """A copy of a settled conversation, which goes on by itself."""
        other = copy(self)
        other.waiting, other.no_calls, other._held = list(self.waiting), [], []
        other._calls, other._unrun = self._calls.copy(), dict(self._unrun)
        return other

    def with_ids_of(self, other: Self) -> Self:
        """A branch whose calls get the ids that they would get in `other`.

        A response with no text and no call is no part of any id, and nor is the request for it.
        Decisions still rest on both, so that two conversations that go on alike stay apart.
        """
        both = self.branch()
        both._lineage = sha256(self._lineage + self._digest).digest()
        both._digest, both._system, both._greeted = other._digest, other._system, other._greeted
        return both

    def start_before(self, moment: datetime, messages: int) -> None:
        """Let made-up times run up to a real one that follows this many messages."""
        if moment > _DAWN:
            self._clock, self._anchored = moment - 100 * messages * _TICK, True

    def add(self, message: Message) -> list[Data]:
        """Take the next message. Returns the records that nothing later can change."""
        if message.role == ASIDE:
            self._hold(message)
            return []
        if message.role == ASSISTANT and not self._is_greeting(message):
            return self._turn(message)
        if message.role == SYSTEM:
            self._system = sha256(self._system + message.identity()).digest()
        else:
            self._advance(message.identity())
            self._greeted = True
            # The result of a tool that the provider runs lies in the middle of a reply.
            self._adjacent &= message.unfinished
            self._unfinished |= message.unfinished
            self._results(message, self._id())
        self._hold(message)
        if message.results or message.void_results:
            return []
        if message.role != SYSTEM and not self._calls.unanswered:
            self._reply = None
        return self.settle()

    def pass_over(self, message: Message) -> None:
        """Take a reply that is in no id, and whose records an earlier exchange has given."""
        self._thread = self._thread or f"chat-{self._names(message)[0][:16]}"
        self._about, self.waiting = {}, []

    def settle(self) -> list[Data]:
        """The records that are held. The reply that they belong to is taken to be over."""
        held, self._held = self._held, []
        self._over |= self._ending is not None
        self._ending = None
        return held

    def _is_greeting(self, message: Message) -> bool:
        """A fixed first line would put every conversation of a product into one thread."""
        said_more = message.calls or message.results or message.notes or not message.in_ids
        return not (self._greeted or said_more)

    def _hold(self, message: Message) -> None:
        if message.content not in (None, "", []):
            role = {} if message.role == ASIDE else {"role": message.role}
            self.waiting.append({**role, "content": message.content})
        if message.at is not None:
            self._time(message)

    def _advance(self, identity: bytes) -> None:
        self._digest = sha256(self._digest + identity).digest()

    def _id(self, salt: bytes = b"") -> str:
        return (sha256(self._digest + salt).digest() if salt else self._digest).hex()[:20]

    def _names(self, message: Message) -> tuple[str, str]:
        """Move on to an assistant's message. Returns what its steps and its calls are named by."""
        own = b""
        if message.in_ids:
            # Clients rewrite system prompts between requests, so those tell turns apart only where
            # no random id does.
            system = b"" if any(call.random_id for call in message.calls) else self._system
            self._advance(system + message.identity())
            self._system, self._greeted = b"", True
        else:
            own = encode(message.own_key)
        return self._id(own + self._lineage), self._id(own)

    def _goes_on(self, message: Message) -> bool:
        """Whether an assistant's message belongs to the current decision."""
        if self._over or not self._decision:
            return False
        if message.reply is not None and message.reply == self._reply:
            return True
        if self._calls.unanswered:
            return self._adjacent or bool(self._calls.hosted)
        return self._adjacent and (self._unfinished or message.is_item)

    def _turn(self, message: Message) -> list[Data]:
        step_id, name = self._names(message)
        self._thread = self._thread or f"chat-{step_id[:16]}"
        joins, settled = self._goes_on(message), []
        if not joins:
            settled = self.settle()
            self._start_decision(step_id)
        elif self._ending is not None:
            self._ending["phase"], self._ending = "opened", None
        self._reply, self._adjacent, self._unfinished = message.reply, True, message.unfinished
        unrun = [
            {"tool": call.tool, "input": call.input, "call_id": call.id}
            for call in message.calls
            if call.unrun
        ]
        why = {"cut_off": message.cut, "error": message.error}
        notes = message.notes | why | {"unrun_calls": unrun}
        step = None
        if not joins or message.content or any(notes.values()) or message.notes or self.waiting:
            step = self._step(step_id, message, notes)
        for number, call in enumerate(message.calls, 1):
            if call.unrun:
                self._unrun[call.id] = f"{name}.call{number}", call
                self.no_calls.append(f"{name}.call{number}")
            else:
                self._request(f"{name}.call{number}", call, message)
        self._results(message, name)
        if phase := self._last_phase(message):
            if step is None or step is not self._held[-1]:
                step = self._step(f"{step_id}.commit", Message(ASSISTANT), why)
            step["phase"], self._ending = phase, step
        return settled

    def _last_phase(self, message: Message) -> str | None:
        """How the decision ends if this message is its last. With a call open, it does not end."""
        calls = self._calls
        if message.error or (message.cut and calls.unanswered == calls.hosted):
            return "abandoned"
        if message.content and not (calls.unanswered or message.unfinished):
            return "committed"
        return None

    def _start_decision(self, id: str) -> None:
        self._decision, self._over = id, False
        self._calls.start_decision(id)
        self._before_decision = self._clock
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

    def _record(self, kind: str, id: str, timed: Message, meta: Data, **fields: Json) -> Data:
        present = {name: value for name, value in meta.items() if value}
        record = {"kind": kind, "agent": AGENT, "id": id, **self._time(timed), **fields}
        record["meta"] = present or None
        self._held.append(record)
        return record

    def _step(self, id: str, message: Message, notes: Data) -> Data:
        meta = {"source": self._about, "messages": self.waiting, **notes}
        self._about, self.waiting = {}, []
        place = {"decision_id": self._decision, "thread": self._thread}
        text = message.content or None
        return self._record("decision", id, message, meta, **place, phase="opened", rationale=text)

    def _request(self, id: str, call: ToolCall, message: Message) -> None:
        record = self._record(
            "request",
            id,
            message,
            {"call_id": call.id, "server": call.server},
            decision_id=self._decision,
            thread=self._thread,
            tool=f"{call.namespace}.{call.tool}" if call.namespace else call.tool,
            input=call.input,
        )
        at = None if "at_inferred" in record else record["at"]
        self._calls.add(Asked(id, self._decision, call.id, call.tool, call.hosted, at))

    def _results(self, message: Message, name: str) -> None:
        if message.void_results:
            self.no_calls.append(f"{name}.result1")
        # A hosted call and its result share their message's time, which says nothing of latency.
        timed = Message(ASIDE) if message.calls else message
        for number, result in enumerate(message.results, 1):
            if result.call_id in self._unrun and not self._calls.is_open(result.call_id):
                self._ran_after_all(*self._unrun.pop(result.call_id))
            asked = self._calls.answer(result)
            response = self._record(
                "response",
                f"{name}.result{number}",
                timed,
                {"status_inferred": result.guessed},
                request_id=asked.request_id if asked else f"{name}.missing:{result.call_id}",
                status=result.status,
                output=result.output,
            )
            if asked and asked.at and "at_inferred" not in response:
                self._check_latency(asked, response, result.took, message.is_item)

    def _ran_after_all(self, id: str, call: ToolCall) -> None:
        if id in self.no_calls:
            self.no_calls.remove(id)
        if self._ending is not None:
            self._ending["phase"], self._ending = "opened", None
        elif self._over:
            self._start_decision(f"{id}.run")
        self._request(id, call, Message(ASIDE))

    def _check_latency(
        self, asked: Asked, response: Data, took: timedelta | None, is_item: bool
    ) -> None:
        """Some logs stamp a call together with its result, when both are over.

        The request then moves back by the duration that the tool states. Where it states none, or
        that would pass an earlier record, the response's time is marked as made up.
        """
        gap = response["at"] - asked.at
        together = gap <= (_WRITTEN_TOGETHER if is_item else timedelta())
        if not (together or (took and gap + _ROUNDING < took)):
            return
        ids = [record["id"] for record in self._held] if took else []
        if took and asked.request_id in ids and took <= response["at"] - self._before_decision:
            *earlier, request = self._held[: ids.index(asked.request_id) + 1]
            request["at"] = response["at"] - took
            for step in earlier:
                if step["kind"] == "decision":
                    step["at"] = min(step["at"], request["at"])
        else:
            response["at_inferred"] = True
