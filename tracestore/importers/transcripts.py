"""The shapes that transcripts come in: messages, objects that hold them, and logged exchanges."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from hashlib import sha256
from itertools import accumulate
from typing import ClassVar

from tracestore.importers.conversations import Conversation
from tracestore.importers.documents import Bad, Document
from tracestore.importers.formats import Format, Found, Options, OtherFormat, format_named
from tracestore.importers.messages import (
    ASIDE,
    ASSISTANT,
    ROLES,
    SYSTEM,
    Data,
    Message,
    ToolCall,
    ToolResult,
    as_object,
    as_text,
    decoded,
    first_of,
    is_message,
    message_lists,
    objects,
    type_of,
    unwrapped,
)
from tracestore.replay.errors import Fault, InvalidRecord, Option, located
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import fingerprint
from tracestore.replay.values.pointers import value_at
from tracestore.replay.values.times import parse_time

_NAMES = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "chat_id")
_TIMES = ("timestamp", "created_at", "createdAt", "created", "time")
_REMEMBERED = 10_000
"""How many recent places in conversations a later line can go on from."""
_UNREPLIED = "messages that no reply follows yet"


class Transcript(Format):
    """What the providers share. A subclass reads single messages and whole responses."""

    rival: ClassVar[str]
    """The format that is easily taken for this one."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._rival: type[Transcript] = format_named(self.rival)  # type: ignore[assignment]
        self._loose: OrderedDict[bytes | str, Conversation] = OrderedDict()
        self._places: OrderedDict[bytes | str, Conversation] = OrderedDict()
        self._understood = False
        self._stray: Bad | None = None

    @staticmethod
    @abstractmethod
    def marks(item: Data) -> bool:
        """Whether only this provider writes such a message or response."""

    @abstractmethod
    def message(self, item: Data) -> Message:
        """One member of a list of messages."""

    @abstractmethod
    def reply(self, response: Json) -> tuple[Data, list[Data]]:
        """A logged response, streamed or not: its own fields, and the messages in it."""

    def turn(
        self,
        texts: list[str | None],
        calls: list[ToolCall],
        results: list[ToolResult],
        reasoning: Json,
        other: list[Json],
    ) -> Message:
        """An assistant's message. `other` holds the blocks that are none of the rest."""
        self.passed_over["blocks of unknown type (kept in `meta`)"] += len(other)
        notes = {name: note for name, note in [("reasoning", reasoning), ("other", other)] if note}
        return Message(ASSISTANT, "".join(filter(None, texts)), calls, results, notes)

    @classmethod
    def recognises(cls, value: Json) -> bool:
        item = as_object(value)
        lists = [value] if type(value) is list else [found for _, found in message_lists(item)]
        parts = [unwrapped(item), as_object(_body(item.get("response")))]
        return any(map(cls.marks, parts + [one for found in lists for one in objects(found)]))

    def records(self, document: Document) -> Iterable[Found]:
        line, item, value = document
        if item == 1:
            self._end_loose()
        try:
            records = list(self._convert(value, document))
        except OverflowError:
            raise InvalidRecord("a time is too near the end of the year 9999.") from None
        return [Found(line, item, record) for record in records]

    def held_back(self) -> Iterable[Bad]:
        self._end_loose()
        return [self._stray] if self._stray and not self._understood else []

    def _end_loose(self) -> None:
        while self._loose:
            self.passed_over[_UNREPLIED] += len(self._loose.popitem()[1].waiting)

    def _convert(self, value: Json, document: Document) -> Iterator[Data]:
        holder = as_object(value)
        request = as_object(_body(holder.get("request"))) or holder
        items = value if type(value) is list else self._held(holder, request)
        if items is not None:
            yield from self._exchange(holder, request, items)
        elif is_message(inner := unwrapped(holder)):
            name = as_text(first_of(holder, *_NAMES))
            message = self._message(inner, holder)
            conversation = self._loose.get(name) or Conversation(name, _about(holder, _NAMES))
            yield from _remember(self._loose, name, conversation).add(message)
        else:
            reason = self._no_messages(holder)
            if not type_of(holder) or any(message_lists(holder)):
                raise InvalidRecord(reason)
            # Logs of sessions hold events of many types between their messages.
            self.passed_over["events that are no message"] += 1
            self._stray = self._stray or Bad(document.line, document.item, reason, value)
            return
        self._understood = True

    def _held(self, holder: Data, request: Data) -> list[Json] | None:
        """The list of messages in an object, if it has one."""
        pointer = self.options.messages
        if pointer is None and (is_message(holder) or type_of(holder).endswith("_call")):
            return None
        for place in ["/messages", "/input"] if pointer is None else [pointer]:
            for found in (value_at(holder, place), value_at(request, place)):
                if type(found) is str and place == "/input" and "response" in holder:
                    return [{"role": "user", "content": found}]
                if type(found := decoded(found)) is list:
                    return found
        return None

    def _no_messages(self, holder: Data) -> str:
        pointer = "/messages" if self.options.messages is None else self.options.messages
        spell = self.options.edge.spell
        for found, _ in message_lists(holder):
            option = spell(Option("messages", found))
            return f"there are no messages at {pointer}, but at {found}. Pass {option}."
        return (
            f"this is no message, and holds no list of messages at {pointer}. Give messages, "
            f"{{request, response}} pairs, or objects with {spell(Option('messages', 'POINTER'))}."
        )

    def _message(self, item: Json, wrapper: Data | None = None) -> Message:
        if type(item) is not dict:
            raise InvalidRecord("a message must be an object.")
        wrapper, item = wrapper or item, unwrapped(item)
        self._refuse_rival(item)
        message = self.message(item)
        message.at = self._time(wrapper) or self._time(item)
        if message.role not in ROLES:
            self.passed_over["messages of unknown role (kept in `meta`)"] += 1
        if message.role == ASSISTANT and not (message.content or message.calls or message.results):
            return Message(ASIDE, message.notes.get("reasoning") or message.notes.get("other"))
        return message

    def _refuse_rival(self, item: Data) -> None:
        if self._rival.marks(item) and not self.marks(item):
            raise OtherFormat.named(self.rival, type(self))

    def _time(self, item: Data) -> datetime | None:
        for name in _TIMES:
            if item.get(name) is None:
                continue
            try:
                parse_time(item[name], UTC)
            except ValueError:
                continue  # Such as a duration, or a mock's `"created": 0`.
            try:
                return parse_time(item[name], self.options.timezone)
            except ValueError as error:
                raise InvalidRecord(Fault.of(error, f"`{name}`")) from None
        return None

    def _exchange(self, holder: Data, request: Data, items: list[Json]) -> Iterator[Data]:
        """A list of messages, and the response to them if it was logged."""
        history = []
        if system := first_of(request, "system", "instructions"):
            history.append(Message(SYSTEM, system))
        for number, item in enumerate(items, 1):
            try:
                history.append(self._message(item))
            except InvalidRecord as error:
                raise located(error, f"message {number}") from None
        fields, replies = self._replies(holder)
        name = as_text(first_of(holder, *_NAMES))
        trail = _trail(name, history + replies) if "response" in holder else []
        conversation, start = self._resume(request, history, trail)
        if conversation is None:
            conversation = Conversation(name, _about(holder, holder.keys() - {"response"}))
            if replies and replies[0].replied_at and not any(one.at for one in history):
                conversation.start_before(replies[0].replied_at, len(history))
        for message in history[start:] + replies:
            yield from conversation.add(message)
        self.passed_over[_UNREPLIED] += len(conversation.waiting)
        if replies:
            keys = [trail[-1], _call_key(replies[-1]), fields.get("id"), _server_side(request)]
            for key in filter(None, keys):
                _remember(self._places, key if type(key) is bytes else as_text(key), conversation)

    def _replies(self, holder: Data) -> tuple[Data, list[Message]]:
        if (response := _body(holder.get("response"))) is None:
            return {}, []
        self._refuse_rival(as_object(response))
        fields, items = self.reply(response)
        if not items and is_message(as_object(response)):
            items = [response]
        replies = [self._message(item) for item in items]
        spoken = [message for message in replies if message.role == ASSISTANT]
        if not spoken:
            self.passed_over["responses with no reply, such as errors"] += 1
            return {}, []
        at = self._time(fields) or self._time(holder)
        for message in replies:
            message.at, message.replied_at = None, at
        kept = ("id", "model", "usage", "stop_reason", "finish_reason")
        spoken[0].notes |= {name: fields.get(name) for name in kept}
        return fields, replies

    def _resume(
        self, request: Data, history: list[Message], trail: list[bytes]
    ) -> tuple[Conversation | None, int]:
        """The conversation as an earlier response left it, and the first message that is new.

        Clients trim and edit the history that they repeat, so a call with a random id also serves
        to find the place.
        """
        earlier = as_text(request.get("previous_response_id")) or _server_side(request)
        if earlier in self._places:
            repeated = 1 if request.get("instructions") else 0
            return self._places[earlier].branch(), repeated
        for index in reversed(range(len(history) if trail else 0)):
            if history[index].role == ASSISTANT:
                for key in (trail[index], _call_key(history[index])):
                    if key in self._places:
                        return self._places[key].branch(), index + 1
        return None, 0


def _trail(name: str, messages: list[Message]) -> list[bytes]:
    """A digest of the conversation at each message, without what clients change or drop."""

    def step(digest: bytes, message: Message) -> bytes:
        counts = message.role not in (SYSTEM, ASIDE)
        return sha256(digest + message.identity()).digest() if counts else digest

    return list(accumulate(messages, step, initial=fingerprint(name)))[1:]


def _call_key(message: Message) -> bytes:
    calls = [[call.id, call.tool, call.input] for call in message.calls if call.random_id]
    return fingerprint(calls) if calls else b""


def _server_side(request: Data) -> str:
    """The id of a conversation that the provider keeps, so that no request repeats it."""
    kept = request.get("conversation")
    return as_text(kept.get("id") if type(kept) is dict else kept if type(kept) is str else None)


def _remember(
    recent: OrderedDict[bytes | str, Conversation], key: bytes | str, conversation: Conversation
) -> Conversation:
    recent[key] = conversation
    recent.move_to_end(key)
    if len(recent) > _REMEMBERED:
        recent.popitem(last=False)
    return conversation


def _about(holder: Data, names: Iterable[str]) -> Data:
    """Those of these fields that are short, such as a task's id or its reward."""
    return {
        name: value
        for name in sorted(names)
        if not isinstance(value := holder.get(name), dict | list | None)
        and len(as_text(value)) <= 200
    }


def _body(logged: Json) -> Json:
    """A request or response as loggers keep it: itself, as text, or as a `body` beside headers."""
    logged = decoded(logged)
    return decoded(logged["body"]) if type(logged) is dict and "body" in logged else logged
