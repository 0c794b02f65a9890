"""Stores each message of a conversation once: a request holds what the one before it did not."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import msgspec

from tracestore.recorder.journal import Journal, Noted
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Request
from tracestore.replay.records.shares import MAX_MESSAGES, MESSAGES, SharedRun, Shares
from tracestore.replay.values.codec import Json, encode, loads

_ROOM = 64 * 2**20
"""Past this many bytes of prompts, the conversations that have been quiet longest are forgotten."""
_ITEM_BYTES = 100
"""About what it costs to keep one message or name, beside its text."""
_SHORT_MEMBER = 32
"""A member no longer than this is cheaper to store again than to name."""
_FEWEST_CALLS, _CALLS_A_MESSAGE = 100, 4
"""A prompt is stored whole again once its chain is longer than both of these allow.

That only happens where the history is trimmed. It keeps the cost of reading a prompt in proportion
to the prompt, however long the conversation has run.
"""

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def conversation_names(conversation: str | Iterable[str]) -> frozenset[str]:
    """The names that a caller gave for one conversation."""
    given = conversation if isinstance(conversation, Iterable) else [conversation]
    names = frozenset([given] if isinstance(given, str) else given)
    if not all(isinstance(name, str) for name in names):
        raise TracestoreError("`conversation` takes a name as text, such as str(thread_id).")
    return names - {""}


@dataclass(eq=False, slots=True)
class _Prompt:
    """A whole prompt as it was stored, with each message and member as its JSON text."""

    request_id: str
    messages: list[bytes]
    members: dict[str, bytes] | None
    """None where the input is the list itself."""
    names: frozenset[str] = field(default_factory=frozenset)
    calls: int = 1
    """The length of its chain."""
    size: int = 0


class Conversations:
    """The latest stored prompt of each conversation of one recorder. Hold the journal's lock."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._named: dict[str, _Prompt] = {}
        self._oldest_first: OrderedDict[_Prompt, None] = OrderedDict()
        self._size = self._displaced = 0

    def note(
        self, fields: dict[str, Any], text: bytes | None, names: frozenset[str]
    ) -> Noted[Request]:
        """Write a request whose whole input is the JSON `text`. The hook sees all of that."""
        journal = self._journal
        given = journal.make(Request, **fields)
        safe: Request | None = given
        if journal.redact:
            safe = journal.redacted(given.model_copy(update={"input": text and loads(text)}))
            text = None if safe is None or safe.input is None else encode(safe.input)
        if safe is None:
            journal.write(None)
            return Noted(pair=(given, given))
        prompt, earlier = _split(given.id, text), self._latest(names)
        shares = _shares(earlier, prompt) if earlier and prompt else None
        input = _rest(prompt, shares) if prompt and shares else text and loads(text)
        short = {"input": input, "shares": shares}
        safe = safe.model_copy(update=short)
        # After a request that was dropped, the next one goes on from the last that was not.
        if journal.write(safe) and prompt:
            prompt.calls += earlier.calls if earlier and shares else 0
            self._keep(prompt, names, earlier)
        return Noted(pair=(given.model_copy(update=short), safe))

    def _latest(self, names: frozenset[str]) -> _Prompt | None:
        self._journal.notice_discards()
        if self._displaced != self._journal.displaced:
            # Records were dropped after they had been queued, and any of these may be among them.
            self._displaced = self._journal.displaced
            for prompt in list(self._oldest_first):
                self._forget(prompt)
        found = {self._named[name] for name in names & self._named.keys()}
        if len(found) < 2:
            return next(iter(found), None)
        return next(prompt for prompt in reversed(self._oldest_first) if prompt in found)

    def _keep(self, prompt: _Prompt, names: frozenset[str], earlier: _Prompt | None) -> None:
        if earlier:
            self._forget(earlier)
        parts = [*prompt.messages, *(prompt.members or {}).values()]
        prompt.size = sum(map(len, parts)) + _ITEM_BYTES * (len(parts) + len(names) + 1)
        prompt.names = names
        while self._oldest_first and self._size + prompt.size > _ROOM:
            self._forget(next(iter(self._oldest_first)))
        self._named |= dict.fromkeys(names, prompt)
        self._oldest_first[prompt] = None
        self._size += prompt.size

    def _forget(self, prompt: _Prompt) -> None:
        del self._oldest_first[prompt]
        self._size -= prompt.size
        for name in prompt.names:
            if self._named.get(name) is prompt:
                del self._named[name]


def _split(request_id: str, text: bytes | None) -> _Prompt | None:
    """None if the input holds no list of messages."""
    members = None
    if text and text.startswith(b"{"):
        members = _members_of(text)
        text = members.get(MESSAGES)
        members[MESSAGES] = b""
    if not text or not text.startswith(b"["):
        return None
    try:
        messages = list(map(bytes, _items(text)))
    except ValueError:  # It holds half of a character.
        messages = list(map(encode, loads(text)))
    return _Prompt(request_id, messages, members) if len(messages) <= MAX_MESSAGES else None


def _members_of(text: bytes) -> dict[str, bytes]:
    try:
        return {name: bytes(value) for name, value in _members(text).items()}
    except ValueError:  # It holds half of a character.
        return {name: encode(value) for name, value in loads(text).items()}


def _shares(earlier: _Prompt, prompt: _Prompt) -> Shares | None:
    length = len(prompt.messages)
    if earlier.calls >= max(_FEWEST_CALLS, _CALLS_A_MESSAGE * length):
        return None
    runs, before = _runs(earlier.messages, prompt.messages), earlier.members or {}
    members = [
        name
        for name, value in (prompt.members or {}).items()
        if len(value) > _SHORT_MEMBER and before.get(name) == value and name.isprintable()
    ]
    if not runs and not members:
        return None
    return Shares(request_id=earlier.request_id, length=length, runs=runs, members=members or None)


def _runs(old: list[bytes], new: list[bytes]) -> list[SharedRun]:
    """The stretches that both hold, in order. Mostly the new list just goes on from the old."""
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    same = next(differing, min(len(old), len(new)))
    blocks = SequenceMatcher(None, old[same:], new[same:]).get_matching_blocks()
    found = [(0, 0, same), *((same + start, same + at, count) for start, at, count in blocks)]
    return [SharedRun(at=at, start=start, count=count) for start, at, count in found if count]


def _rest(prompt: _Prompt, shares: Shares) -> Json:
    """The input less what it shares. A shared member keeps its place, as a null."""
    own, end = [], 0
    for run in shares.runs:
        own += prompt.messages[end : run.at]
        end = run.at + run.count
    messages = list(map(loads, own + prompt.messages[end:]))
    if prompt.members is None:
        return messages
    elsewhere = {MESSAGES, *(shares.members or ())}
    members = {
        name: None if name in elsewhere else loads(value) for name, value in prompt.members.items()
    }
    return members | {MESSAGES: messages}
