"""The calls that a recorder's models have asked for, and their results, by tool-call id."""

from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from tracestore.recorder.answers import Delivery
from tracestore.recorder.journal import Noted
from tracestore.recorder.values import json_text, stored
from tracestore.replay.desk.evidence import PromptEvidence, Result
from tracestore.replay.desk.outputs import readings
from tracestore.replay.values.codec import loads
from tracestore.replay.values.comparison import fingerprint

MOST_CALLS, MOST_CONVERSATIONS = 10_000, 1000
"""What is older is read from the log again when a prompt holds it."""
_MOST_ALIKE = _LONGEST_KEPT = 2000

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Recent(Generic[_Key, _Value]):
    """A mapping that keeps the entries which were used last."""

    def __init__(self, most: int) -> None:
        self._most, self._items = most, OrderedDict[_Key, _Value]()

    def get(self, key: _Key) -> _Value | None:
        if (value := self._items.get(key)) is not None:
            self._items.move_to_end(key)
        return value

    def put(self, key: _Key, value: _Value) -> _Value:
        self._items[key] = value
        self._items.move_to_end(key)
        if len(self._items) > self._most:
            self._items.popitem(last=False)
        return value


@dataclass(eq=False, slots=True)
class Recorded(Result):
    """A result, with what the gate needs to judge it. Its `run` is its decision's id."""

    delivery: Delivery | None = None
    """Without its output, and only if it can be evidence."""
    receipt: str | None = None
    """What an order's tool returned, if that acknowledged it."""
    marked: bool = False
    """Whether a prompt has had it marked as stale."""


@dataclass(slots=True)
class Reading:
    """What stands in one prompt."""

    evidence: PromptEvidence
    replies: list[list[Recorded]]
    unrecorded: list[str]


@dataclass(eq=False, slots=True)
class Reply:
    """One reply of a model. `id` is its request's."""

    id: str | None
    reading: Reading | None
    """None once every order that it asked for has been dealt with, or if that was never known."""
    waiting: int = 0
    """How many of those are left."""
    orders: list[str] = field(default_factory=list)
    """The commits of those that were made."""

    @property
    def key(self) -> object:
        """What tells it from other replies, in any process if it was recorded."""
        return self.id or id(self)


@dataclass(eq=False, slots=True)
class Asked:
    """One call in a reply."""

    tool: str
    reply: Reply
    result: Recorded | None = None


@dataclass(eq=False, slots=True)
class CallsWithId:
    """Some providers number the calls of each reply anew, so one id may stand for many."""

    asked: Asked | None = None
    _first: tuple[Recorded, bytes] | None = None
    """Its only result so far, with that one's output as JSON. Most ids never get a second."""
    _results: dict[tuple[str, bytes, bytes], Recorded] | None = None

    def add(self, result: Recorded, output: Any) -> None:
        if self._results is None:
            if self._first is None and len(text := json_text(output)) <= _LONGEST_KEPT:
                self._first = result, bytes(memoryview(text))  # The encoder leaves room to spare.
                return
            first, self._first, self._results = self._first, None, {}
            if first is not None:
                self.add(first[0], loads(first[1]))
        key = _key(result.tool, result.arguments, output)
        self._results.pop(key, None)
        self._results[key] = result
        if len(self._results) > _MOST_ALIKE:
            del self._results[next(iter(self._results))]

    def match(self, call: dict[str, Any] | None, content: Any) -> Recorded | None:
        """The result that a prompt holds: the one with the same call and content, or the last."""
        if self._first is not None:
            only = self._first[0]
            return only if call is None or call["name"] == only.tool else None
        results = self._results or {}
        if len(results) > 1 and call:
            key = _key(call["name"], stored(call["arguments"]), content)
            if found := results.get(key):
                return found
            alike = [one for each, one in results.items() if each[::2] == key[::2]]
            alike = alike or [one for each, one in results.items() if each[:2] == key[:2]]
            if alike:
                return alike[-1]
        latest = reversed(results.values())
        return next((one for one in latest if call is None or one.tool == call["name"]), None)


class CallMemory:
    """All adapters of one recorder share it. Hold the journal's lock around every use."""

    def __init__(self) -> None:
        self.calls = Recent[str, CallsWithId](MOST_CALLS)
        self.held = Recent[str, Reading](MOST_CONVERSATIONS)
        """What stands in a conversation whose messages the provider holds, by its name there."""
        self.decisions = Recent[int, str](MOST_CONVERSATIONS)
        """By the hash of a conversation that has no name and no tool calls, its last decision."""
        self.endings: deque[Callable[[], object]] = deque()
        """Each ends a run that is over. A finalizer may add one without the lock."""
        self.warned: set[str] = set()
        """The tools that have been logged as not fitting the desk. This too needs no lock."""

    def with_id(self, call_id: str) -> CallsWithId:
        return self.calls.get(call_id) or self.calls.put(call_id, CallsWithId())


def slim(delivery: Delivery) -> Delivery:
    """A delivery without its output, which may be large and which the gate never reads."""
    record = delivery.stored.model_copy(update={"output": None})
    return replace(delivery, noted=Noted(pair=(record, record)))


def _key(tool: str, arguments: Any, output: Any) -> tuple[str, bytes, bytes]:
    return tool, fingerprint(arguments), fingerprint(next(readings(stored(output))))
