"""Prompts that are stored in parts, and put together again.

A request with `shares` holds only what the request before it did not. Every message is stored in
one record of the chain, so a prompt is never larger than the records that it is made of.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from tracestore.replay.records.models import Record, Request
from tracestore.replay.records.shares import MESSAGES, Shares, messages_in
from tracestore.replay.values.codec import Json

_Kind = TypeVar("_Kind", bound=Record)
_MISSING = "$missing"


def missing(request_id: str) -> Json:
    """What stands in place of a message or a member that this request should have supplied."""
    return {_MISSING: request_id}


def is_missing(value: Json) -> bool:
    return type(value) is dict and len(value) == 1 and _MISSING in value


def length_of(request: Request) -> int | None:
    """How many messages its whole prompt has. None if its input is no prompt."""
    if request.shares:
        return request.shares.length
    messages = messages_in(request.input)
    return None if messages is None else len(messages)


def edits(shares: Shares, held: int) -> Iterator[tuple[slice, slice]]:
    """What turns the earlier prompt, of `held` messages, into this one.

    Each edit is a stretch of the earlier messages, and the stretch of this request's own that takes
    its place. The last comes first, so that making one edit does not move the next.
    """
    old_end, new_end, own_end = held, shares.length, shares.own
    stretches = [(run.start + run.count, run.at + run.count, run.count) for run in shares.runs]
    for old_start, new_start, count in reversed([(0, 0, 0), *stretches]):
        own_start = own_end - (new_end - new_start)
        if old_start < old_end or own_start < own_end:
            yield slice(old_start, old_end), slice(own_start, own_end)
        old_end, new_end, own_end = old_start - count, new_start - count, own_start


def own_messages(request: Request) -> list[Json]:
    """The messages that `request` should hold itself. Its input may have been erased since."""
    messages = messages_in(request.input)
    if messages is None and request.shares:
        return [missing(request.id)] * request.shares.own
    return messages or []


def own_members(request: Request) -> dict[str, Json]:
    """The members of its input beside the messages, less those that it shares."""
    if type(request.input) is not dict:
        return {}
    others = {MESSAGES, *(request.shares.members or () if request.shares else ())}
    return {name: value for name, value in request.input.items() if name not in others}


@dataclass(slots=True)
class _Prompt:
    messages: list[Json] = field(default_factory=list)
    members: dict[str, Json] = field(default_factory=dict)

    def advance(self, request: Request) -> None:
        """Become the prompt of `request`, from that of the request which it shares with."""
        shares, own = request.shares, own_messages(request)
        if shares is None:
            self.messages, self.members = list(own), own_members(request)
            return
        absent = missing(shares.request_id)
        self.messages += [absent] * (shares.reach - len(self.messages))
        for old, new in edits(shares, len(self.messages)):
            self.messages[old] = own[new]
        kept = {name: self.members.get(name, absent) for name in shares.members or ()}
        self.members = kept | own_members(request)


class Prompts:
    """Gives requests their whole input back. `find` gives a record by its id, or None.

    One prompt costs a read of each record in its chain. The latest prompt of each chain is kept, so
    that going through a conversation in order reads no record a second time.
    """

    def __init__(self, find: Callable[[str], Record | None]) -> None:
        self._find = find
        self._latest: dict[str, _Prompt] = {}

    def whole(self, record: _Kind) -> _Kind:
        """`record` as it would be if it shared nothing. Its messages are not the caller's own."""
        if not isinstance(record, Request) or record.shares is None:
            return record
        prompt = self._prompt(record)
        input: Any = list(prompt.messages)
        if type(record.input) is not list:
            order = record.input if type(record.input) is dict else {}
            input = order | {MESSAGES: input} | prompt.members
        # Whether it still needs a newer format is worked out again when it is written.
        return cast(_Kind, record.model_copy(update={"input": input, "shares": None, "format": 1}))

    def _prompt(self, request: Request) -> _Prompt:
        chain, prompt, earliest = {request.id: request}, _Prompt(), request
        while earliest.shares and (id := earliest.shares.request_id) not in chain:
            if id in self._latest:
                prompt = self._latest.pop(id)
                break
            if not isinstance(found := self._find(id), Request):
                break
            chain[id] = earliest = found
        for link in reversed(chain.values()):
            prompt.advance(link)
        self._latest[request.id] = prompt
        return prompt
