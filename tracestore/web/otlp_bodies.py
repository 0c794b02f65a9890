"""From the bytes on the wire to an export request, within the limits of size and time."""

import asyncio
import gzip
import zlib
from collections.abc import Callable
from io import BytesIO
from itertools import islice

from starlette.requests import ClientDisconnect, Request

from tracestore.importers.otlp import protobuf
from tracestore.importers.otlp.spans import raw_spans, request_in
from tracestore.replay.errors import InvalidRecord
from tracestore.replay.values.codec import Json, loads
from tracestore.web.otlp_limits import (
    MAX_BODY_BYTES,
    MAX_SPANS,
    limit_body,
    limit_contents,
    limit_spans,
)
from tracestore.web.otlp_replies import PROTOBUF, Receipt, Refusal

SILENCE_S = 10.0
"""How long a sender may send nothing in the middle of a request."""
_WHOLE_BODY_S = 60.0


async def read_body(request: Request, on_chunk: Callable[[bytes], object]) -> bytes:
    if (declared := request.headers.get("content-length", "")).isdecimal():
        limit_body(int(declared[:20]))
    body, now = BytesIO(), asyncio.get_running_loop().time
    latest = now() + _WHOLE_BODY_S
    try:
        async with asyncio.timeout(SILENCE_S) as patience:
            async for chunk in request.stream():
                limit_body(body.tell() + len(chunk))
                on_chunk(chunk)
                body.write(chunk)
                patience.reschedule(min(now() + SILENCE_S, latest))
    except ClientDisconnect:
        raise Refusal(400, "The connection closed before the body ended.") from None
    except TimeoutError:
        raise Refusal(
            408,
            f"The body stopped for {SILENCE_S:g} s, or took over {_WHOLE_BODY_S:g} s in all. "
            "Nothing was stored.",
        ) from None
    return body.getvalue()


def export_request(body: bytes, media: str, encoding: str, receipt: Receipt) -> dict[str, Json]:
    """Raises Refusal, or what the parsers raise."""
    body = _decompressed(body, encoding)
    limit_contents(body, media)
    value = protobuf.decode(body) if media == PROTOBUF else loads(body or b"{}")
    if type(value) is not dict:
        raise InvalidRecord("it must be an object with `resourceSpans`.")
    request = request_in(value)
    if value and request is None:
        # The specification has unknown fields ignored, so this is an empty request.
        receipt.warn("The body has no `resourceSpans`, so nothing was stored.")
    limit_spans(sum(1 for _ in islice(raw_spans(request or {}), MAX_SPANS + 1)))
    return request or {}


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
        raise Refusal(400, f"The body is not valid {encoding}: {error}.") from None
    limit_body(len(body))
    return body
