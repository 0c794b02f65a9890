"""The limits on one request of spans. All are checked before the memory is spent.

A parser takes a hundred times the bytes of an empty span to hold it, so the size of a body says
little. Its spans and values are counted first, with nothing built.
"""

import re
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracestore.web.otlp_replies import PROTOBUF, Refusal

MAX_BODY_BYTES = 64 * 2**20
"""Of a request, as sent and again once decompressed."""
MAX_STORED_BYTES = 128 * 2**20
"""Of one request's records, which repeat the resource that their spans share."""
MAX_SPANS = 20_000
"""The SDKs send 512 at a time, and a Collector 8,192."""
MAX_VALUES = 1_000_000
"""Of protobuf's fields. A short attribute counts as one."""
MAX_JSON_VALUES = 4_000_000
"""In a JSON body, where an attribute takes four, or in the text of attributes."""

_STARTS_OF_VALUES = (b",", b"[", b"{")
_ESCAPED_STARTS = (rb"\u002c", rb"\u002C", rb"\u005b", rb"\u005B", rb"\u007b", rb"\u007B")
_FIXED_SIZES = {0: 0, 1: 8, 5: 4}
"""By wire type, the bytes to skip after a tag and any varint. OTLP uses no other types but 2."""
_DEEPEST = 1000
"""Protobuf's parser refuses a body long before this depth."""

_SHORT_TEXT = rb"\n(?:%b)" % b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(128))
_SCALAR = rb"(?:%b|[\x10\x18][\x80-\xff]*[\x00-\x7f]|\x21.{8})" % _SHORT_TEXT
_is_plain = re.compile(rb"(?s)(?:%b\x12[\x00-\x7f])?%b" % (_SHORT_TEXT, _SCALAR)).fullmatch
"""Whether a KeyValue or an AnyValue holds one short scalar, and so need not be looked into."""

_Layout: TypeAlias = dict[int, tuple["_Layout", str]]
"""By tag, each field that holds a message: that message's layout and name."""


def limit_body(size: int) -> None:
    _limit(size, MAX_BODY_BYTES, f"The body is over {MAX_BODY_BYTES // 2**20} MiB, uncompressed")


def limit_records(size: int) -> None:
    if size > MAX_STORED_BYTES:
        raise _too_large(f"The spans come to over {MAX_STORED_BYTES // 2**20} MiB of records")


def limit_spans(spans: int) -> None:
    _limit(spans, MAX_SPANS, f"The request holds over {MAX_SPANS:,} spans")


def limit_contents(body: bytes, media: str) -> None:
    """Refuse too many spans or values."""
    starts = _STARTS_OF_VALUES + (_ESCAPED_STARTS if rb"\u00" in body else ())
    values = sum(map(body.count, starts))
    _limit(values, MAX_JSON_VALUES, f"The request holds over {MAX_JSON_VALUES:,} values of JSON")
    if media != PROTOBUF:
        with suppress(ValueError, RecursionError):  # The parser will say what is wrong.
            limit_spans(_outline(body).spans())
        return
    try:
        _walk(body)
    except LookupError:
        raise Refusal(400, "The body is malformed: the protobuf is damaged or cut off.") from None


def _limit(found: int, most: int, fault: str) -> None:
    if found > most:
        raise _too_large(fault)


def _too_large(fault: str) -> Refusal:
    return Refusal(413, f"{fault}. Send smaller batches.")


class _Span(msgspec.Struct, gc=False):
    """Nothing of a span is kept."""


class _Scope(msgspec.Struct, gc=False):
    spans: tuple[_Span, ...] = ()


class _Group(msgspec.Struct, gc=False, rename="camel"):
    scope_spans: tuple[_Scope, ...] = ()


class _Outline(msgspec.Struct, rename="camel"):
    """A request in the spelling of the specification. Others are counted once they are parsed."""

    resource_spans: tuple[_Group, ...] = ()

    def spans(self) -> int:
        return sum(len(scope.spans) for group in self.resource_spans for scope in group.scope_spans)


_outline = msgspec.json.Decoder(_Outline).decode


@cache
def _request_layout() -> _Layout:
    layouts: dict[str, _Layout] = {}

    def layout_of(message: Any) -> _Layout:
        if message.full_name not in layouts:
            layout = layouts[message.full_name] = {}
            for field in message.fields:
                if (inner := field.message_type) is not None:
                    layout[field.number << 3 | 2] = layout_of(inner), inner.name
        return layouts[message.full_name]

    return layout_of(ExportTraceServiceRequest.DESCRIPTOR)


def _walk(data: bytes) -> None:
    """Count the fields and spans in protobuf's wire format. Raises LookupError if it is bad."""
    layout, place, end = _request_layout(), 0, len(data)
    outer: list[tuple[_Layout, int]] = []
    spans = values = 0
    while values <= MAX_VALUES and spans <= MAX_SPANS and len(outer) <= _DEEPEST:
        while place >= end:
            if not outer:
                return
            layout, end = outer.pop()
        tag, size, place = data[place], 0, place + 1
        if tag > 127:
            tag, place = _varint(data, place - 1)
        if (wire := tag & 7) in (0, 2):
            size, place = data[place], place + 1
            if size > 127:
                size, place = _varint(data, place - 1)
        values += 1
        if tag not in layout:
            place += size if wire == 2 else _FIXED_SIZES[wire]
            continue
        inner, name = layout[tag]
        if name in ("KeyValue", "AnyValue") and _is_plain(data, place, place + size):
            place += size
        else:
            outer.append((layout, end))
            layout, end, spans = inner, place + size, spans + (name == "Span")
    limit_spans(spans)
    _limit(values, MAX_VALUES, f"The request holds over {MAX_VALUES:,} values")


def _varint(data: bytes, place: int) -> tuple[int, int]:
    """The number that starts at `place`, and where it ends. Raises IndexError if it does not."""
    number = 0
    for length, byte in enumerate(data[place : place + 10]):
        number |= (byte & 127) << 7 * length
        if byte < 128:
            return number, place + length + 1
    raise IndexError
