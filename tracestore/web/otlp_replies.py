"""What the OTLP endpoint answers, in the encoding of the request."""

import logging
from dataclasses import dataclass, field

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.datastructures import Headers
from starlette.responses import Response

from tracestore.replay.text.escaping import safe
from tracestore.replay.values.codec import encode

JSON, PROTOBUF = "application/json", "application/x-protobuf"

_MOST_MESSAGES = 5
_RPC_CODES = {400: 3, 401: 16, 403: 7, 404: 12, 405: 12, 408: 4, 413: 8, 415: 3, 503: 14}
_HEADERS = {
    401: {"WWW-Authenticate": 'Bearer realm="tracestore"'},
    405: {"Allow": "POST"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}

logger = logging.getLogger("tracestore")


class Refusal(Exception):
    """A request is answered with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Receipt:
    """What `partialSuccess` reports. Messages with nothing rejected are warnings."""

    rejected: int = 0
    messages: list[str] = field(default_factory=list)

    def reject(self, label: str, reason: object) -> None:
        self.rejected += 1
        self.warn(f"{label}: {reason}")

    def warn(self, message: str) -> None:
        if len(self.messages) < _MOST_MESSAGES:
            self.messages.append(message)


def media_of(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def success(receipt: Receipt, media: str) -> Response:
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


def failure(refusal: Refusal, media: str, to_whom: str = "") -> Response:
    """A `google.rpc.Status`, which is also printed."""
    code, message = _RPC_CODES[refusal.status], safe(str(refusal))
    logger.warning("OTLP: answered %d%s. %s", refusal.status, to_whom, message)
    if media == PROTOBUF:
        # On the wire this is a Status (1: code, 2: message), which opentelemetry-proto lacks.
        status = ExportTracePartialSuccess(rejected_spans=code, error_message=message)
        body = status.SerializeToString()
    else:
        body, media = encode({"code": code, "message": message}), JSON
    return Response(body, refusal.status, _HEADERS.get(refusal.status), media)
