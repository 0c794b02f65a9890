"""OTLP/HTTP: `POST /v1/traces`. A 200 is sent only once the records are durably in the log."""

import asyncio
import gzip
import logging
import zlib
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from operator import itemgetter

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from tracestore.importers.formats import Loose
from tracestore.importers.otlp import protobuf
from tracestore.importers.otlp.export_requests import converted_spans
from tracestore.importers.otlp.joining import Joiner
from tracestore.importers.otlp.spans import label_of, request_in
from tracestore.log.conflicts import Clash, Holder, take_keys
from tracestore.log.errors import Conflict
from tracestore.log.log import Log
from tracestore.log.rows import Row, row_of
from tracestore.replay.errors import InvalidRecord, TracestoreError
from tracestore.replay.text.escaping import safe
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import TOO_DEEP, InvalidJson, Json, encode, loads

MAX_BODY_BYTES = 64 * 2**20
"""Of a request, as sent and again once decompressed."""
MAX_STORED_BYTES = 256 * 2**20
"""Of one request's records, which repeat the resource that their spans share."""

JSON, PROTOBUF = "application/json", "application/x-protobuf"

_AT_ONCE = 2
"""Requests in worker threads. More would only wait for the append lock, and keep pages waiting."""
_TURN_TIMEOUT_S = 7.0
"""Exporters give up after 10 seconds, and a stuck store must not pile their bodies up in memory."""
_MOST_MESSAGES = 5
_RPC_CODES = {400: 3, 404: 12, 405: 12, 413: 8, 415: 3, 503: 14}
_HEADERS = {405: {"Allow": "POST"}, 503: {"Retry-After": "1"}}
_NO_LOGS = (
    "Log events are not stored, so prompts and replies in them are lost. Put them on the spans: "
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental. Or write the spans and the logs to "
    "files, and give both to one `tracestore ingest`."
)

logger = logging.getLogger("tracestore")


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class _Receipt:
    """What `partialSuccess` reports. Messages with nothing rejected are warnings."""

    rejected: int = 0
    messages: list[str] = field(default_factory=list)

    def reject(self, label: str, reason: object) -> None:
        self.rejected += 1
        self.warn(f"{label}: {reason}")

    def warn(self, message: str) -> None:
        if len(self.messages) < _MOST_MESSAGES:
            self.messages.append(message)


@dataclass
class _Converted:
    label: str
    rows: list[tuple[tuple[int, int, int, str], Row]]


def traces_route(log: Log) -> Route:
    """The route that receives spans into `log`."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def traces(request: Request) -> Response:
        media = _media(request)
        encoding = request.headers.get("content-encoding", "").strip().lower()
        try:
            _check(request.method, media, encoding)
            body = await _body(request)
            await _take_turn(turns)
            try:
                receipt = await run_in_threadpool(_receive, log, body, media, encoding)
            finally:
                turns.release()
        except _Refusal as refusal:
            return _failure(refusal, media)
        return _success(receipt, media)

    return Route("/v1/traces", traces, methods=["POST", "GET", "PUT", "PATCH", "DELETE"])


def logs_route() -> Route:
    """The route that tells an exporter of log events how to send their content instead."""

    async def logs(request: Request) -> Response:
        return _failure(_Refusal(404, _NO_LOGS), _media(request))

    return Route("/v1/logs", logs, methods=["POST"])


def _media(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _take_turn(turns: asyncio.Semaphore) -> None:
    try:
        async with asyncio.timeout(_TURN_TIMEOUT_S):
            await turns.acquire()
    except TimeoutError:
        raise _Refusal(503, "The spans were not stored: the store is busy.") from None


def _check(method: str, media: str, encoding: str) -> None:
    if method != "POST":
        raise _Refusal(405, "Send spans with POST.")
    if media not in (JSON, PROTOBUF):
        raise _Refusal(415, f"Content-Type is {shown(media)}. Send {PROTOBUF} or {JSON}.")
    if encoding not in ("", "identity", "none", "gzip", "deflate"):
        raise _Refusal(415, f"Content-Encoding is {shown(encoding)}. Send gzip, deflate or none.")


def _within_limit(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = f"{MAX_BODY_BYTES // 2**20} MiB"
        raise _Refusal(413, f"The body is over {limit}, uncompressed. Send smaller batches.")


async def _body(request: Request) -> bytes:
    if (declared := request.headers.get("content-length", "")).isdecimal():
        _within_limit(int(declared[:20]))
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _within_limit(len(body))
    except ClientDisconnect:
        raise _Refusal(400, "The connection closed before the body ended.") from None
    return bytes(body)


def _decompressed(body: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(MAX_BODY_BYTES + 1)
        elif encoding == "deflate":
            stream = zlib.decompressobj()
            body = stream.decompress(body, MAX_BODY_BYTES + 1)
            if len(body) <= MAX_BODY_BYTES and not stream.eof:
                raise EOFError("it is cut off")
    except (OSError, EOFError, zlib.error) as error:
        raise _Refusal(400, f"The body is not valid {encoding}: {error}.") from None
    _within_limit(len(body))
    return body


def _receive(log: Log, body: bytes, media: str, encoding: str) -> _Receipt:
    receipt, body = _Receipt(), _decompressed(body, encoding)
    try:
        value = protobuf.decode(body) if media == PROTOBUF else loads(body or b"{}")
        spans = _converted(value, receipt)
    except InvalidJson as error:
        raise _Refusal(400, f"The body {error}.") from None
    except InvalidRecord as error:
        raise _Refusal(400, f"The body is malformed: {error}") from None
    except RecursionError:
        raise _Refusal(400, f"The body {TOO_DEEP}.") from None
    try:
        _append(log, spans, receipt)
    except (TracestoreError, OSError) as error:
        raise _Refusal(503, f"The spans were not stored: {error}") from None
    return receipt


def _converted(value: Json, receipt: _Receipt) -> list[_Converted]:
    if type(value) is not dict:
        raise InvalidRecord("it must be an object with `resourceSpans`.")
    request = request_in(value)
    if value and request is None:
        # The specification has unknown fields ignored, so this is an empty request.
        receipt.warn("The body has no `resourceSpans`, so nothing was stored.")
    spans, loose, size = [], [], 0
    for span in converted_spans(request or {}):
        if span.error is not None:
            receipt.reject(label_of(span.raw), str(span.error))
            continue
        if rows := [(order, row_of(record)) for order, record in span.placed]:
            spans.append(_Converted(label_of(span.raw), rows))
        if span.loose:
            loose.append(span.loose)
        size += sum(len(row.body) for _, row in rows)
        if size > MAX_STORED_BYTES:
            limit = f"{MAX_STORED_BYTES // 2**20} MiB"
            raise _Refusal(413, f"The spans come to over {limit} of records. Send smaller batches.")
    if loose:
        _join(spans, loose, receipt)
    return spans


def _join(spans: list[_Converted], loose: list[Loose], receipt: _Receipt) -> None:
    with Joiner() as joiner:
        joiner.add(loose)
        for span in spans:
            span.rows = [(order, joiner.joined(row)) for order, row in span.rows]
        if any(joiner.unjoined().values()):
            receipt.warn(
                "A streamed reply was not stored, as its span came in an earlier request. To keep "
                "such replies, import a file of the spans."
            )


def _append(log: Log, spans: list[_Converted], receipt: _Receipt) -> None:
    def differs(clash: Clash) -> None:
        receipt.warn(f"Kept the earlier record: {clash.error()}")

    while True:
        spans = _without_taken_versions(log, spans, receipt, differs)
        ordered = sorted((pair for span in spans for pair in span.rows), key=itemgetter(0))
        with suppress(Conflict):  # Another writer has just taken a state version.
            log.append([row for _, row in ordered], differs)
            return


def _without_taken_versions(
    log: Log, spans: list[_Converted], receipt: _Receipt, differs: Callable[[Clash], None]
) -> list[_Converted]:
    """Reject each span with a state whose version another record has, and drop repeated states.

    The states that are left have keys of their own, so only a later writer can conflict with them.
    """
    states = [row for span in spans for _, row in span.rows if row.state_version is not None]
    stored = {states[place]: entry for place, entry in log.stored(states).items()}
    held: dict[str, Holder] = {}
    kept = []
    for span in spans:
        with_span, rows = ChainMap({}, held), []
        for order, row in span.rows:
            is_state = row.state_version is not None
            if not is_state or not (clash := take_keys(row, stored.get(row), with_span)):
                rows.append((order, row))
            elif clash.takes_version:
                receipt.reject(span.label, clash.error())
                break
            elif clash.change:
                differs(clash)
        else:
            held |= with_span.maps[0]
            kept.append(_Converted(span.label, rows))
    return kept


def _success(receipt: _Receipt, media: str) -> Response:
    message = safe(" ".join(receipt.messages))
    if message:
        # Several SDKs never show a partial success, so the operator is told here too.
        logger.warning("OTLP: rejected %d spans. %s", receipt.rejected, message)
    if media == PROTOBUF:
        partial = ExportTracePartialSuccess(rejected_spans=receipt.rejected, error_message=message)
        reply = ExportTraceServiceResponse(partial_success=partial if message else None)
        return Response(reply.SerializeToString(), media_type=PROTOBUF)
    told = {"rejectedSpans": str(receipt.rejected), "errorMessage": message}
    return Response(encode({"partialSuccess": told} if message else {}), media_type=JSON)


def _failure(refusal: _Refusal, media: str) -> Response:
    """A `google.rpc.Status`, in the encoding of the request."""
    code, message = _RPC_CODES[refusal.status], safe(str(refusal))
    logger.warning("OTLP: answered %d. %s", refusal.status, message)
    if media == PROTOBUF:
        # On the wire this is a Status (1: code, 2: message), which opentelemetry-proto lacks.
        status = ExportTracePartialSuccess(rejected_spans=code, error_message=message)
        body = status.SerializeToString()
    else:
        body, media = encode({"code": code, "message": message}), JSON
    return Response(body, refusal.status, _HEADERS.get(refusal.status), media)
