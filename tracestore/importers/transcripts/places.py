"""Where logged responses left their conversations, so that a later request goes on from there."""

from collections import OrderedDict
from hashlib import sha256
from itertools import accumulate
from typing import NamedTuple, Self

from tracestore.importers.transcripts.conversations import Conversation
from tracestore.importers.transcripts.messages import ASSISTANT, SYSTEM, Data, Message, as_text
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import fingerprint

REMEMBERED = 10_000
"""How many recent places in conversations a later line can go on from."""


class Exchange(NamedTuple):
    """A request's messages, and those of its response if that was logged."""

    request: Data
    history: list[Message]
    replies: list[Message]
    trail: list[bytes]
    """A digest of the conversation at each message. Empty unless a response was logged."""

    @classmethod
    def of(
        cls, name: str, request: Data, history: list[Message], replies: list[Message] | None
    ) -> Self:
        trail = [] if replies is None else _trail(name, history + replies)
        return cls(request, history, replies or [], trail)


class _Recent(OrderedDict[bytes | str, Conversation]):
    def keep(self, key: bytes | str, conversation: Conversation) -> None:
        if key:
            self[key] = conversation
            self.move_to_end(key)
        if len(self) > REMEMBERED:
            self.popitem(last=False)


class Places:
    def __init__(self) -> None:
        self._places = _Recent()
        self._pauses = _Recent()
        """The places after responses that no id rests on, such as a request for approval."""
        self._replied = _Recent()
        """By the `own_key` of each reply that has one."""

    def resume(self, exchange: Exchange, fresh: Conversation) -> tuple[Conversation, int]:
        """The conversation as an earlier response left it, and the first message that is new."""
        request = exchange.request
        earlier = as_text(request.get("previous_response_id")) or _server_side(request)
        if earlier in self._places:
            found = self._places[earlier].branch(), 1 if request.get("instructions") else 0
        else:
            found = self._by_history(exchange) or (fresh, 0)
        pause = self._pauses.get(earlier)
        if pause is None and found[0] is fresh:
            pause = self._by_result(exchange.history)
        return found if pause is None else (pause.with_ids_of(found[0]), found[1])

    def _by_history(self, exchange: Exchange) -> tuple[Conversation, int] | None:
        """Clients trim and edit the history that they repeat, so a random call id serves too."""
        history, trail = exchange.history, exchange.trail
        for index in reversed(range(len(history) if trail else 0)):
            if history[index].role == ASSISTANT and history[index].in_ids:
                for key in (trail[index], _call_key(history[index])):
                    if key in self._places:
                        return self._places[key].branch(), index + 1
        return None

    def _by_result(self, history: list[Message]) -> Conversation | None:
        """A request may hold only references to earlier items, and the results of their calls."""
        if any(message.role == ASSISTANT for message in history):
            return None
        ids = (result.call_id for message in history for result in message.results)
        return next(filter(None, map(self._pauses.get, ids)), None)

    def was_replied(self, message: Message) -> bool:
        """Whether a message with an `own_key` came in an earlier response."""
        return message.own_key is not None and fingerprint(message.own_key) in self._replied

    def remember(self, exchange: Exchange, reply_id: Json, conversation: Conversation) -> None:
        replies, names = exchange.replies, [as_text(reply_id), _server_side(exchange.request)]
        if any(message.role == ASSISTANT and message.in_ids for message in replies):
            last = next(one for one in reversed(replies) if one.own_key is None)
            keys: list[bytes | str] = [exchange.trail[-1], _call_key(last), *names]
            for key in keys:
                self._places.keep(key, conversation)
                self._pauses.pop(key, None)
        elif replies or reply_id:
            for key in names:
                self._pauses.keep(key, conversation)
        for message in replies:
            if message.own_key is not None:
                self._replied.keep(fingerprint(message.own_key), conversation)
            for call in message.calls:
                if call.random_id and message.is_item:
                    self._pauses.keep(call.id, conversation)


def _trail(name: str, messages: list[Message]) -> list[bytes]:
    """A digest of the conversation at each message, without what clients change or drop."""

    def step(digest: bytes, message: Message) -> bytes:
        counts = message.in_ids and message.role != SYSTEM
        return sha256(digest + message.identity()).digest() if counts else digest

    return list(accumulate(messages, step, initial=fingerprint(name)))[1:]


def _call_key(message: Message) -> bytes:
    calls = [[call.id, call.tool, call.input] for call in message.calls if call.random_id]
    return fingerprint(calls) if calls else b""


def _server_side(request: Data) -> str:
    """The id of a conversation that the provider keeps, so that no request repeats it."""
    kept = request.get("conversation")
    return as_text(kept.get("id") if type(kept) is dict else kept if type(kept) is str else None)
