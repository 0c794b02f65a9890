"""The shapes that transcripts come in: messages, objects that hold them, and logged exchanges."""

from abc import abstractmethod
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import ClassVar

from tracestore.importers.documents import Bad, Document
from tracestore.importers.formats import (
    TRANSCRIPTS,
    Format,
    Found,
    NoCall,
    Options,
    OtherFormat,
    format_named,
)
from tracestore.importers.transcripts.conversations import AGENT, Conversation
from tracestore.importers.transcripts.envelopes import (
    NAMES,
    about,
    body_of,
    conversation_name,
    pair_in,
    time_of,
)
from tracestore.importers.transcripts.messages import (
    ASIDE,
    ASSISTANT,
    SYSTEM,
    Data,
    Message,
    Reply,
    ToolCall,
    ToolResult,
    as_object,
    first_of,
    is_message,
    message_lists,
    objects,
    stream_events,
    type_of,
    unwrapped,
)
from tracestore.importers.transcripts.places import REMEMBERED, Exchange, Places
from tracestore.importers.transcripts.unread import Unread
from tracestore.replay.errors import InvalidRecord, Option, located
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.codec import Json, decoded
from tracestore.replay.values.pointers import value_at

_UNREPLIED = "messages that no reply follows yet"
_REPEATING_EVENTS = ("compacted", "progress")
"""Lines of Codex and Claude Code that hold copies of messages which the log has elsewhere."""
_BREAKING_EVENTS = ("turn_aborted", "error")
"""Codex's events that end a turn with no answer."""


class Transcript(Format):
    """What the providers share. A subclass reads single messages and whole responses."""

    lists: ClassVar[tuple[str, ...]] = ("/messages", "/input")
    """Where a request holds its messages."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._rivals: dict[str, type[Transcript]] = {
            name: rival
            for name in TRANSCRIPTS
            if issubclass(rival := format_named(name), Transcript) and rival is not type(self)
        }
        self._loose: OrderedDict[str, Conversation] = OrderedDict()
        self._places = Places()
        self._given: Counter[str] = Counter()
        """How many records of each kind the file has given."""
        self._stray: Bad | None = None
        self._unread = Unread(self.passed_over)

    @staticmethod
    @abstractmethod
    def marks(item: Data) -> bool:
        """Whether only this provider writes such a message, response or event of a stream."""

    @abstractmethod
    def message(self, item: Data) -> Message:
        """One member of a list of messages."""

    @abstractmethod
    def reply(self, response: Json) -> Reply:
        """A logged response, streamed or not."""

    def system(self, request: Data) -> Json:
        """The system prompt that a request holds beside its messages."""
        return first_of(request, "system", "instructions")

    def history(self, items: list[Json], response: Json) -> list[Json]:
        """The messages that came before a response, given those of its request."""
        return items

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
        self._unread.note_calls(other)
        notes = {name: note for name, note in [("reasoning", reasoning), ("other", other)] if note}
        return Message(ASSISTANT, "".join(filter(None, texts)), calls, results, notes)

    @classmethod
    def recognises(cls, value: Json) -> bool:
        item = pair_in(as_object(value))
        request, response = body_of(item.get("request")), body_of(item.get("response"))
        found = message_lists({**item, "request": request})
        lists = [value] if type(value) is list else [messages for _, messages in found]
        parts = [unwrapped(item), as_object(response), *(stream_events(response) or ())]
        return any(map(cls.marks, parts + [one for found in lists for one in objects(found)]))

    def records(self, document: Document) -> Iterable[Found | NoCall]:
        self._unread.place = document
        ended = self._end_loose() if document.item == 1 else []
        yield from self._found(ended)
        try:
            records = list(self._convert(document.value))
        except OverflowError:
            raise InvalidRecord("a time is too near the end of the year 9999.") from None
        yield from self._found(records)

    def held_back(self) -> Iterator[Found | NoCall | Bad]:
        """The last reply of a log, and a refusal if the file's meaning was missed."""
        yield from self._found(self._end_loose())
        if self._unread and not self._given:
            self.understood = False
        if refusal := self._unread.refusal(self._given, self.description):
            yield refusal
        elif self._stray and not self.understood:
            yield self._stray

    def _found(self, records: list[Data | NoCall]) -> Iterator[Found | NoCall]:
        for record in records:
            if isinstance(record, NoCall):
                yield record
            else:
                self._given[record["kind"]] += 1
                yield Found(self._unread.place.line, self._unread.place.item, record)

    def _end_loose(self) -> list[Data | NoCall]:
        ended = [record for one in self._loose.values() for record in self._end(one)]
        self._loose.clear()
        return ended

    def _end(self, conversation: Conversation) -> list[Data | NoCall]:
        self.passed_over[_UNREPLIED] += len(conversation.waiting)
        agent = self.options.agent or AGENT
        return [*conversation.settle(), *(NoCall(agent, id) for id in conversation.no_calls)]

    def _convert(self, value: Json) -> Iterator[Data | NoCall]:
        holder = pair_in(as_object(value))
        request = as_object(body_of(holder.get("request"))) or holder
        items = value if type(value) is list else self._held(holder, request)
        if items is not None:
            if not items and "response" not in holder:
                self._unread.note("an empty list of messages")
            yield from self._exchange(holder, request, items)
        elif is_message(inner := unwrapped(holder)):
            yield from self._line(holder, self._message(inner, holder))
        elif type_of(holder) == "event_msg" and type_of(holder.get("payload")) in _BREAKING_EVENTS:
            event, at = holder["payload"], self._time(holder)
            key = [event, at and at.isoformat()]
            yield from self._line(holder, Message(ASSISTANT, at=at, error=event, own_key=key))
        else:
            reason, kind = self._no_messages(holder), type_of(holder)
            if not kind or (kind not in _REPEATING_EVENTS and any(message_lists(holder))):
                raise InvalidRecord(reason)
            # Logs of sessions hold events of many types between their messages.
            self.passed_over["events that are no message"] += 1
            self._unread.note_calls([holder])
            line, item, _ = self._unread.place
            self._stray = self._stray or Bad(line, item, reason, value)
            return
        self.understood = True

    def _line(self, holder: Data, message: Message) -> Iterator[Data | NoCall]:
        """A message that stands by itself, in the conversation that its line names."""
        name = conversation_name(holder)
        if name not in self._loose:
            self._loose[name] = Conversation(name, about(holder, NAMES))
        self._loose.move_to_end(name)
        yield from self._loose[name].add(message)
        if len(self._loose) > REMEMBERED:
            yield from self._end(self._loose.popitem(last=False)[1])

    def _held(self, holder: Data, request: Data) -> list[Json] | None:
        """The list of messages in an object, if it has one."""
        pointer = self.options.messages
        if pointer is None and (is_message(holder) or type_of(holder).endswith("_call")):
            return None
        for place in self.lists if pointer is None else [pointer]:
            for found in (value_at(holder, place), value_at(request, place)):
                if "response" in holder and place in ("/input", "/contents"):
                    if type(found) is str:
                        return [{"role": "user", "content": found}]
                    if type(found) is dict and "parts" in found:
                        return [found]
                if type(found := decoded(found)) is list:
                    return found
        return None

    def _no_messages(self, holder: Data) -> str:
        pointer = self.lists[0] if self.options.messages is None else self.options.messages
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
        if message.role == ASSISTANT and wrapper.get("isApiErrorMessage") is True:
            # Claude Code writes a failed request as if the model had said the error.
            message.error = wrapper.get("error") or message.content
        self._unread.note_rest(message, item)
        if message.role == ASSISTANT and message.in_ids and not message.has_substance:
            if message.cut or message.error:
                message.own_key = [message.reply, message.cut, message.error]
            else:
                return Message(ASIDE, message.notes.get("reasoning") or message.notes.get("other"))
        return message

    def _refuse_rival(self, item: Data) -> None:
        if not self.marks(item):
            for name, rival in self._rivals.items():
                if rival.marks(item):
                    raise OtherFormat.named(name, type(self))

    def _time(self, item: Data) -> datetime | None:
        return time_of(item, self.options.timezone)

    def _exchange(self, holder: Data, request: Data, items: list[Json]) -> Iterator[Data | NoCall]:
        """A list of messages, and the response to them if it was logged."""
        history, response = [], body_of(holder.get("response"))
        if system := self.system(request):
            history.append(Message(SYSTEM, system))
        for number, item in enumerate(self.history(items, response), 1):
            try:
                history.append(self._message(item))
            except InvalidRecord as error:
                raise located(error, f"message {number}") from None
        reply_id, replies = self._replies(holder, response)
        name = conversation_name(holder)
        fresh = Conversation(name, about(holder, holder.keys() - {"response"}))
        if replies and replies[0].replied_at and not any(one.at for one in history):
            fresh.start_before(replies[0].replied_at, len(history))
        exchange = Exchange.of(name, request, history, replies if "response" in holder else None)
        conversation, start = self._places.resume(exchange, fresh)
        for message in history[start:]:
            if self._places.was_replied(message):
                conversation.pass_over(message)
            else:
                yield from conversation.add(message)
        for message in replies:
            yield from conversation.add(message)
        yield from self._end(conversation)
        self._places.remember(exchange, reply_id, conversation)

    def _replies(self, holder: Data, response: Json) -> tuple[Json, list[Message]]:
        """The id of a logged response, and its messages."""
        if response is None:
            return None, []
        self._refuse_rival(as_object(response))
        fields, items, cut, error = self.reply(response)
        if not items and not (cut or error) and is_message(as_object(response)):
            items = [response]
        replies = [self._message(item) for item in items]
        at, this_reply = self._time(fields) or self._time(holder), object()
        if cut or error:
            if not replies or replies[-1].role != ASSISTANT:
                key = [fields.get("id"), at and at.isoformat(), cut, error]
                replies.append(Message(ASSISTANT, own_key=key))
            _break_off(replies, cut, error)
        spoken = [message for message in replies if message.role == ASSISTANT]
        if not spoken:
            self.passed_over["responses with no reply, such as errors"] += 1
            keys = listed(map(shown, as_object(response))) or "text"
            self._unread.note(f"responses with no reply, but {keys}")
            return fields.get("id"), []
        for message in replies:
            message.at, message.replied_at, message.reply = None, at, this_reply
        kept = ("id", "model", "usage", "stop_reason", "finish_reason")
        first = next((message for message in spoken if message.in_ids), spoken[0])
        first.notes |= {name: fields.get(name) for name in kept}
        return fields.get("id"), replies


def _break_off(replies: list[Message], cut: Json, error: Json) -> None:
    """Mark a reply that stopped short, and the calls in it that the client cannot have run."""
    last = replies[-1]
    last.cut, last.error = cut or last.cut, error
    if error:
        for message in replies:
            answered = {result.call_id for result in message.results}
            message.calls = [
                call if call.hosted or call.id in answered else call._replace(unrun=True)
                for call in message.calls
            ]
    elif last.calls and not last.results and type(last.calls[-1].input) is str:
        # Arguments that stayed text are no valid JSON.
        last.calls[-1] = last.calls[-1]._replace(unrun=True)
