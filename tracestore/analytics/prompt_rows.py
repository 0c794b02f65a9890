"""The rows of `prompts` and `messages`, which together hold each prompt whole.

A message has one row for the whole stretch of calls in which it stood in the prompt, so the views
grow with what is stored, and not with the sum of the prompts. `whole_input` joins them again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from tracestore.analytics.columns import JsonText, MessageRow, PromptRow, json_text
from tracestore.analytics.replayed import Replayed
from tracestore.replay.history.facts import RequestFact
from tracestore.replay.records.models import Request
from tracestore.replay.records.prompts import edits, is_missing, own_members, own_messages
from tracestore.replay.records.shares import messages_in
from tracestore.replay.values.codec import Json


@dataclass(eq=False, slots=True)
class _Stay:
    """A message or a member, from the call that brought it to the last that held it."""

    request: RequestFact
    member: str | None
    text: JsonText
    missing: bool
    first: int
    last: int | None = None
    following: "_Stay | None" = None
    """The next in an order of all the conversation's messages with which every prompt agrees."""


@dataclass(slots=True)
class _Conversation:
    id: str
    calls: int = 0
    missing: int = 0
    """How many of the messages and members now in the prompt could not be found."""
    first: _Stay | None = None
    messages: list[_Stay] = field(default_factory=list)
    members: dict[str, _Stay] = field(default_factory=dict)

    def can_take(self, request: Request) -> bool:
        """Whether it holds all that `request` shares."""
        shares = request.shares
        assert shares is not None
        has_members = all(name in self.members for name in shares.members or ())
        return has_members and shares.reach <= len(self.messages)

    def take(self, fact: RequestFact, request: Request) -> None:
        self.calls += 1
        shares, own = request.shares, own_messages(request)
        everything = [(slice(0, 0), slice(None))]
        for old, new in edits(shares, len(self.messages)) if shares else everything:
            self._end(self.messages[old])
            before = self.messages[old.start - 1] if old.start else None
            added = []
            for message in own[new]:
                added.append(before := self._add(fact, None, message, before))
            self.messages[old] = added
        shared = shares.members or () if shares else ()
        kept = {name: self.members.pop(name) for name in dict.fromkeys(shared)}
        self._end(list(self.members.values()))
        stated = own_members(request).items()
        self.members = kept | {name: self._add(fact, name, value, None) for name, value in stated}

    def _add(
        self, fact: RequestFact, member: str | None, value: Json, before: _Stay | None
    ) -> _Stay:
        stay = _Stay(fact, member, json_text(value), is_missing(value), self.calls)
        self.missing += stay.missing
        if before is None:
            stay.following, self.first = self.first, stay
        else:
            stay.following, before.following = before.following, stay
        return stay

    def _end(self, stays: list[_Stay]) -> None:
        for stay in stays:
            stay.last = self.calls - 1
            self.missing -= stay.missing


def _calls(agent: Replayed) -> Iterator[tuple[RequestFact, Request, _Conversation]]:
    """Each call that has a prompt, with its conversation as it stands at that call."""
    history, whole = agent.history, agent.history.prompts().whole
    latest: dict[str, _Conversation] = {}
    for fact in agent.each(RequestFact):
        if fact.id not in agent.prompted and fact.id not in agent.continued:
            continue
        request = cast(Request, history.record(fact.id))
        conversation = latest.pop(request.shares.request_id, None) if request.shares else None
        if conversation is None or not conversation.can_take(request):
            request, conversation = whole(request), _Conversation(fact.id)
            if messages_in(request.input) is None:
                continue
        conversation.take(fact, request)
        yield fact, request, conversation
        if fact.id in agent.continued:
            latest[fact.id] = conversation


def prompts(agent: Replayed) -> Iterator[PromptRow]:
    for fact, request, conversation in _calls(agent):
        yield PromptRow(
            *agent.place(fact),
            request_id=fact.id,
            conversation_id=conversation.id,
            call_number=conversation.calls,
            message_count=len(conversation.messages),
            missing=conversation.missing,
            is_list=type(request.input) is list,
        )


def messages(agent: Replayed) -> Iterator[MessageRow]:
    unfinished: dict[str, _Conversation] = {}
    for fact, _, conversation in _calls(agent):
        unfinished[conversation.id] = conversation
        if fact.id not in agent.continued:
            yield from _rows(agent, unfinished.pop(conversation.id))
    for conversation in unfinished.values():
        yield from _rows(agent, conversation)


def _rows(agent: Replayed, conversation: _Conversation) -> Iterator[MessageRow]:
    stay, place = conversation.first, 0
    while stay:
        yield MessageRow(
            *agent.place(stay.request),
            request_id=stay.request.id,
            conversation_id=conversation.id,
            first_call=stay.first,
            last_call=stay.last or conversation.calls,
            place=(place := place + 1),
            member_name=stay.member,
            message=stay.text,
        )
        stay = stay.following
