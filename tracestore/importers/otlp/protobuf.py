"""OTLP's binary form, read into the shape of its JSON so that both take one path from there."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from tracestore.importers.documents import Bad, Document
from tracestore.importers.sources import Source
from tracestore.replay.errors import InvalidRecord, TracestoreError
from tracestore.replay.records.parsing import MAX_RECORD_BYTES
from tracestore.replay.values.codec import Json

# A request starts with field 1 and its length, then field 1 or 2. Blank lines before JSON can look
# the same, but only protobuf goes on to hold the byte 0x12, which tags every value and span.
_REQUEST = rb"\n[\x80-\xff]{0,4}[\x00-\x7f](?=[\n\x12])[^\x12]*+\x12"
_ZSTD = b"\x28\xb5\x2f\xfd"
_is_request = re.compile(_REQUEST).match
_is_stream = re.compile(
    rb"(?s)(?:\0{4})*[\x00-\x07]...(?:%b|%b)" % (_REQUEST, re.escape(_ZSTD))
).match


def is_protobuf(start: bytes) -> bool:
    return bool(_is_request(start) or _is_stream(start))


def documents(source: Source) -> Iterator[Document | Bad]:
    """One request, or a stream of them as the Collector writes it: each after its 4-byte length."""
    if _is_request(source.peek()):
        yield _document(0, source.read_all())
        return
    for item in count(1):
        if not (prefix := _read(source, 4)):
            return
        size = int.from_bytes(prefix)
        if size > MAX_RECORD_BYTES:
            raise TracestoreError(
                f"{source.name} (item {item}): this request claims {size:,} bytes, and the limit "
                f"is {MAX_RECORD_BYTES:,}. The file is damaged, or needs smaller batches."
            )
        data = _read(source, size)
        if data.startswith(_ZSTD):
            raise TracestoreError(
                f"{source.name}: its requests are compressed with zstd. Turn off `compression` in "
                "the Collector's file exporter."
            )
        if len(prefix) < 4 or len(data) < size:
            reason = "the last request is cut off: the file ends in it, as after a crash."
            yield Bad(0, item, reason, prefix + data)
        else:
            yield _document(item, data)


def _read(source: Source, size: int) -> bytes:
    """All `size` bytes, unless the file ends first."""
    return source.read(len(source.peek(size)))


def _document(item: int, data: bytes) -> Document | Bad:
    """A request does not say what signal it holds, and may even parse as another's."""
    try:
        request = decode(data)
    except InvalidRecord as error:
        other = _other_signal(data)
        return Bad(0, item, str(error), data) if other is None else Document(0, item, other)
    ids = (
        (len(span["traceId"]), len(span["spanId"]))
        for group in request["resourceSpans"]
        for scoped in group["scopeSpans"]
        for span in scoped["spans"]
    )
    return Document(0, item, request if (32, 16) in ids else _other_signal(data) or request)


def decode(data: bytes) -> Json:
    """An ExportTraceServiceRequest. Protobuf's own JSON writer is several times slower."""
    try:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
            ExportTraceServiceRequest,
        )
    except ImportError:
        raise TracestoreError(
            "Reading OTLP protobuf needs the extra `serve`. Install tracestore with it "
            '(pip install ".[serve]" in its folder), or export the spans as JSON.'
        ) from None
    try:
        request = ExportTraceServiceRequest.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise InvalidRecord(
            "the protobuf is damaged or cut off, or is no export request of spans."
        ) from None
    groups = [
        {
            "resource": {"attributes": _pairs(group.resource.attributes)},
            "scopeSpans": [
                {"scope": {"name": scoped.scope.name}, "spans": list(map(_span, scoped.spans))}
                for scoped in group.scope_spans
            ],
        }
        for group in request.resource_spans
    ]
    return {"resourceSpans": groups}


def _other_signal(data: bytes) -> Json:
    """A request of logs in the shape of its JSON, an empty one of metrics, or None for neither."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
        ExportMetricsServiceRequest,
    )

    with suppress(DecodeError, UnicodeDecodeError):
        groups = ExportLogsServiceRequest.FromString(data).resource_logs
        logs = [
            one for group in groups for scoped in group.scope_logs for one in scoped.log_records
        ]
        if any(one.time_unix_nano or one.observed_time_unix_nano or one.span_id for one in logs):
            return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(map(_log, logs))}]}]}
    with suppress(DecodeError, UnicodeDecodeError):
        for owner in ExportMetricsServiceRequest.FromString(data).resource_metrics:
            if any(one.WhichOneof("data") for some in owner.scope_metrics for one in some.metrics):
                return {"resourceMetrics": []}
    return None


def _log(record: Any) -> Json:
    return {
        **_context(record),
        "timeUnixNano": record.time_unix_nano,
        "observedTimeUnixNano": record.observed_time_unix_nano,
        "eventName": record.event_name,
        "body": _typed(record.body),
    }


def _span(span: Any) -> Json:
    return {
        **_context(span),
        "parentSpanId": span.parent_span_id.hex(),
        "name": span.name,
        "startTimeUnixNano": span.start_time_unix_nano,
        "endTimeUnixNano": span.end_time_unix_nano,
        "status": {"code": span.status.code, "message": span.status.message},
        "events": list(map(_event, span.events)),
        "droppedAttributesCount": span.dropped_attributes_count,
        "droppedEventsCount": span.dropped_events_count,
        "links": list(map(_context, span.links)),
    }


def _context(owner: Any) -> dict[str, Json]:
    return {
        "traceId": owner.trace_id.hex(),
        "spanId": owner.span_id.hex(),
        "attributes": _pairs(owner.attributes),
    }


def _event(event: Any) -> Json:
    return {
        "name": event.name,
        "timeUnixNano": event.time_unix_nano,
        "attributes": _pairs(event.attributes),
        "droppedAttributesCount": event.dropped_attributes_count,
    }


def _pairs(pairs: Iterable[Any]) -> Json:
    return [{"key": pair.key, "value": _typed(pair.value)} for pair in pairs]


def _typed(value: Any) -> Json:
    match value.WhichOneof("value"):
        case "string_value":
            return {"stringValue": value.string_value}
        case "int_value":
            return {"intValue": value.int_value}
        case "bool_value":
            return {"boolValue": value.bool_value}
        case "double_value":
            return {"doubleValue": repr(value.double_value)}
        case "bytes_value":
            return {"bytesValue": b64encode(value.bytes_value).decode()}
        case "array_value":
            return {"arrayValue": {"values": list(map(_typed, value.array_value.values))}}
        case "kvlist_value":
            return {"kvlistValue": {"values": _pairs(value.kvlist_value.values)}}
    return {}
