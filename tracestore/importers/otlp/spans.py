"""Spans out of an export request in OTLP's JSON shape, in one form whoever wrote it."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from tracestore.replay.errors import InvalidRecord
from tracestore.replay.text.wording import shown
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json, exact

Attributes = dict[str, Json]

MAX_NESTING = 100
"""How deep an attribute's arrays and maps may lie. Protobuf's own parser stops sooner."""

_RESOURCE_KEYS = ("resourceSpans", "batches", "resource_spans")
_ENVELOPES = ("trace", "result", "data")
_DOUBLE_DIGITS = 17
_HEX = re.compile(r"[0-9a-fA-F]+").fullmatch
_SNAKE = re.compile(r"_([a-z])")


class Origin(NamedTuple):
    """What the spans of one scope share."""

    resource: Attributes
    scope: Json
    raw_resource: Json

    def request_of(self, span: Json) -> Json:
        """An export request that holds this span alone."""
        scoped = {"scope": {"name": self.scope}, "spans": [span]}
        return {"resourceSpans": [{"resource": self.raw_resource, "scopeSpans": [scoped]}]}


class SpanEvent(NamedTuple):
    name: str
    nanos: int
    attributes: Attributes


class LogEvent(NamedTuple):
    span_key: str
    """Empty if it names no span."""
    name: str
    nanos: int
    attributes: Attributes
    body: Json


class Span(NamedTuple):
    """Ids are lower-case hex. `parent` and `end` are empty and 0 where there is none."""

    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    error: str | None
    """The status message, perhaps empty, of a span that failed."""
    attributes: Attributes
    events: list[SpanEvent]
    dropped_attributes: int
    dropped_events: int
    links: list[Json]
    origin: Origin

    @property
    def key(self) -> str:
        return f"{self.trace}:{self.id}"


def request_in(value: Json) -> dict[str, Json] | None:
    """The export request that `value` is, or that a query API has wrapped in it."""
    if type(value) is dict:
        for inner in (value, *map(value.get, _ENVELOPES)):
            if type(inner) is dict and not inner.keys().isdisjoint(_RESOURCE_KEYS):
                return inner
    return None


def raw_spans(request: dict[str, Json]) -> Iterator[tuple[Json, Origin]]:
    """Each span as it was written. Raises InvalidRecord if what lies around them is malformed."""
    if "resource_spans" in request:
        request = _camel_case(request)
    for group in _objects(request, "resourceSpans") + _objects(request, "batches"):
        resource = _object(group, "resource")
        attributes = attributes_of(resource)
        for scoped in _objects(group, "scopeSpans") + _objects(
            group, "instrumentationLibrarySpans"
        ):
            scope = _object(scoped, "scope") or _object(scoped, "instrumentationLibrary")
            origin = Origin(attributes, _text(scope, "name"), resource)
            for span in _objects(scoped, "spans"):
                yield span, origin


def span_of(raw: Json, attributes: Attributes, events: list[SpanEvent], origin: Origin) -> Span:
    status = _object(raw, "status")
    failed = str(status.get("code")).upper() in ("2", "STATUS_CODE_ERROR", "ERROR")
    trace, id = _id(raw, "traceId", 32), _id(raw, "spanId", 16)
    start = _count(raw, "startTimeUnixNano")
    if not (trace and id and start):
        missing = "startTimeUnixNano" if trace and id else "spanId" if trace else "traceId"
        raise InvalidRecord(f"`{missing}` is missing or zero. Every span needs one.")
    return Span(
        trace,
        id,
        _id(raw, "parentSpanId", 16),
        _text(raw, "name"),
        start,
        _count(raw, "endTimeUnixNano"),
        _text(status, "message") if failed else None,
        attributes,
        events,
        dropped_attributes(raw),
        _count(raw, "droppedEventsCount"),
        [_link(link) for link in _objects(raw, "links")],
        origin,
    )


def log_events(request: dict[str, Json]) -> Iterator[LogEvent]:
    """The records in an export request of logs. Raises InvalidRecord if it is malformed."""
    if "resource_logs" in request:
        request = _camel_case(request)
    for group in _objects(request, "resourceLogs"):
        for scoped in _objects(group, "scopeLogs"):
            for raw in _objects(scoped, "logRecords"):
                attributes = attributes_of(raw)
                trace, id = _id(raw, "traceId", 32), _id(raw, "spanId", 16)
                yield LogEvent(
                    trace and id and f"{trace}:{id}",
                    _text(raw, "eventName") or str(attributes.pop("event.name", "")),
                    _count(raw, "timeUnixNano") or _count(raw, "observedTimeUnixNano"),
                    attributes,
                    _value("body", raw.get("body"), MAX_NESTING),
                )


def dropped_attributes(raw: Json) -> int:
    """How many attributes the SDK says that it dropped, from the span and from our events."""
    ours = [one for one in _objects(raw, "events") if _text(one, "name").startswith("tracestore.")]
    return sum(_count(owner, "droppedAttributesCount") for owner in [raw, *ours])


def link_of(raw: Json) -> tuple[str, str] | None:
    """The keys of a span and of its parent, unless an id is malformed."""
    with suppress(InvalidRecord):
        trace = _id(raw, "traceId", 32)
        return f"{trace}:{_id(raw, 'spanId', 16)}", f"{trace}:{_id(raw, 'parentSpanId', 16)}"
    return None


def label_of(raw: Json) -> str:
    """How a message names a span, however malformed."""
    try:
        id = _id(raw, "spanId", 16)
    except InvalidRecord:
        id = ""
    return " ".join(filter(None, ["span", id, f"({shown(raw.get('name') or '')})"]))


def events_of(raw: Json) -> list[SpanEvent]:
    return [
        SpanEvent(_text(event, "name"), _count(event, "timeUnixNano"), attributes_of(event))
        for event in _objects(raw, "events")
    ]


def attributes_of(owner: Json, key: str = "attributes", room: int = MAX_NESTING) -> Attributes:
    """A list of keys and typed values, as a plain object."""
    plain = {}
    for pair in _objects(owner, key):
        name, typed = pair.get("key", ""), pair.get("value")
        if type(name) is not str:
            raise InvalidRecord(f"an attribute's `key` must be text, not {shown(name)}.")
        if type(typed) is dict and type(text := typed.get("stringValue")) is str:
            plain[name] = text
        else:
            plain[name] = _value(name, typed, room)
    return plain


def _value(name: str, typed: Json, room: int) -> Json:
    try:
        return _plain(typed, room)
    except (ValueError, ArithmeticError):
        raise InvalidRecord(
            f"attribute {shown(name)} holds {shown(typed)}, which is no OTLP value. "
            'Write it like {"stringValue": "ACME"} or {"intValue": "5"}.'
        ) from None


def _plain(typed: Json, room: int) -> Json:
    """The value in an AnyValue. Bytes stay base64. Raises ValueError if it is malformed."""
    if typed is None:
        return None
    if type(typed) is not dict:
        raise ValueError
    if not room:
        raise InvalidRecord(f"an attribute is nested more than {MAX_NESTING} levels deep.")
    for form, value in typed.items():
        if value is None:
            continue
        match form, value:
            case ("stringValue" | "bytesValue", str()) | ("boolValue", bool()):
                return value
            case "intValue", _:
                return _whole(value)
            case "doubleValue", str() | int() | Decimal():
                return _double(value)
            case "arrayValue", dict():
                return [_plain(item, room - 1) for item in _objects(value, "values")]
            case "kvlistValue", dict():
                return attributes_of(value, "values", room - 1)
        # A form that OTLP adds later is to be ignored, but not a known one with the wrong content.
        if re.fullmatch("(string|bytes|bool|double|array|kvlist)Value", form):
            raise ValueError
    return None


def _whole(value: Json) -> int:
    if type(value) is int:
        return value
    if type(value) is str and value.isdigit() and len(value) <= 20:
        return int(value)
    number = amount(value)
    if number is None or number != int(number):
        raise ValueError
    return int(number)


def _double(value: str | int | Decimal) -> Json:
    """The shortest spelling, as protobuf gives, unless it has more digits than a double holds."""
    number = Decimal(value)
    if number.is_finite() and len(number.as_tuple().digits) > _DOUBLE_DIGITS:
        return number
    return exact(float(number))


def _count(owner: Json, key: str) -> int:
    value = owner.get(key)
    try:
        number = _whole(value) if value else 0
    except ValueError:
        number = -1
    if not 0 <= number < 2**64:
        raise InvalidRecord(f"`{key}` must be a whole number from 0 to 2^64, not {shown(value)}.")
    return number


def _id(owner: Json, key: str, digits: int) -> str:
    """An id in hex, or in the base64 of protobuf's JSON writer. Empty if absent or all zeros."""
    text = written = _text(owner, key)
    if text.endswith("="):
        try:
            text = b64decode(text, b"-_").hex()
        except ValueError:
            text = "?"
    if text and not (len(text) <= digits and _HEX(text)):
        raise InvalidRecord(f"`{key}` must be {digits} hex digits, not {shown(written)}.")
    return text.lower().zfill(digits) if text.strip("0") else ""


def _link(link: Json) -> Json:
    ids = {"trace_id": _id(link, "traceId", 32), "span_id": _id(link, "spanId", 16)}
    return {**ids, "attributes": attributes_of(link)}


def _text(owner: Json, key: str) -> str:
    value = owner.get(key)
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise InvalidRecord(f"`{key}` must be text, not {shown(value)}.")


def _object(owner: Json, key: str) -> dict[str, Json]:
    value = owner.get(key)
    if type(value) is dict:
        return value
    if value is None:
        return {}
    raise InvalidRecord(f"`{key}` must be an object, not {shown(value)}.")


def _objects(owner: Json, key: str) -> list[dict[str, Json]]:
    value = owner.get(key)
    if value is None:
        return []
    if type(value) is list and {dict}.issuperset(map(type, value)):
        return value
    raise InvalidRecord(f"`{key}` must be a list of objects, not {shown(value)}.")


def _camel_case(value: Json) -> Json:
    """Users' names are never keys in OTLP's JSON, so every key can be respelt."""
    if type(value) is dict:
        return {
            _SNAKE.sub(lambda match: match[1].upper(), key): _camel_case(member)
            for key, member in value.items()
        }
    return [_camel_case(item) for item in value] if type(value) is list else value
