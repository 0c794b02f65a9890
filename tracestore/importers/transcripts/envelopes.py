"""What loggers put around a message or an exchange: a name, a time, headers and other fields."""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from tracestore.importers.transcripts.messages import Data, as_object, as_text, first_of
from tracestore.replay.errors import Fault, InvalidRecord
from tracestore.replay.values.codec import Json, decoded
from tracestore.replay.values.times import parse_time

NAMES = ("conversation_id", "conversationId", "session_id", "sessionId", "thread_id", "chat_id")
_TIMES = ("timestamp", "created_at", "createdAt", "created", "time")


def conversation_name(holder: Data) -> str:
    return as_text(first_of(holder, *NAMES))


def time_of(item: Data, timezone: tzinfo | None) -> datetime | None:
    """Raises InvalidRecord for a time that needs a zone and has none."""
    for name in _TIMES:
        if item.get(name) is None:
            continue
        try:
            parse_time(item[name], UTC)
        except ValueError:
            continue  # Such as a duration, or a mock's `"created": 0`.
        try:
            return parse_time(item[name], timezone)
        except ValueError as error:
            raise InvalidRecord(Fault.of(error, f"`{name}`")) from None
    return None


def about(holder: Data, names: Iterable[str]) -> Data:
    """Those of these fields that are short, such as a task's id or its reward."""
    return {
        name: value
        for name in sorted(names)
        if not isinstance(value := holder.get(name), dict | list | None)
        and len(as_text(value)) <= 200
    }


def pair_in(holder: Data) -> Data:
    """An entry of Bedrock's invocation log as a pair. Any other object stays as it is."""
    if (request := as_object(holder.get("input")).get("inputBodyJson")) is None:
        return holder
    response = as_object(holder.get("output")).get("outputBodyJson")
    return {**about(holder, holder), "request": request, "response": response}


def body_of(logged: Json) -> Json:
    """A request or response as loggers keep it: itself, as text, or as a `body` beside headers."""
    logged = decoded(logged)
    return decoded(logged["body"]) if type(logged) is dict and "body" in logged else logged
