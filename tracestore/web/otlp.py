"""OTLP/HTTP: `POST /v1/traces`. A 200 is sent only once the records are durably in the log."""

import asyncio
from hashlib import blake2b

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracestore.log.log import Log
from tracestore.replay.text.wording import shown
from tracestore.web.otlp_bodies import read_body
from tracestore.web.otlp_replies import JSON, PROTOBUF, Receipt, Refusal, failure, media_of, success
from tracestore.web.otlp_storing import store_spans

_AT_ONCE = 2
"""Requests in worker threads. More would only wait for the append lock, and keep pages waiting."""
_ANSWER_S = 8.0
"""Exporters give up 10 seconds after they begin, and should hear by then that they may retry."""
_SHORTEST_WAIT_S = 1.0
"""What a request is given after a slow upload has used up its time."""
_KEPT_S = 60.0
"""How long the result of a request that outlasted its sender waits for the retry."""
_MOST_WAITING_BYTES = 256 * 2**20
"""Of all the bodies that are arriving, or waiting for their turn."""
_BUSY = "The spans were not stored: the store is busy."
_NO_LOGS = (
    "Log events are not stored, so prompts and replies in them are lost. Put them on the spans: "
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental. Or write the spans and the logs to "
    "files, and give both to one `tracestore ingest`."
)


def traces_route(log: Log) -> Route:
    """The route that receives spans into `log`."""
    receiver = _Receiver(log)

    async def traces(request: Request) -> Response:
        media = media_of(request.headers)
        encoding = request.headers.get("content-encoding", "").strip().lower()
        try:
            _check(request.method, media, encoding)
            return success(await receiver.receive(request, media, encoding), media)
        except Refusal as refusal:
            return failure(refusal, media)

    return Route("/v1/traces", traces, methods=["POST", "GET", "PUT", "PATCH", "DELETE"])


def logs_route() -> Route:
    """The route that tells an exporter of log events how to send their content instead."""

    async def logs(request: Request) -> Response:
        return failure(Refusal(404, _NO_LOGS), media_of(request.headers))

    return Route("/v1/logs", logs, methods=["POST"])


def _check(method: str, media: str, encoding: str) -> None:
    if method != "POST":
        raise Refusal(405, "Send spans with POST.")
    if media not in (JSON, PROTOBUF):
        raise Refusal(415, f"Content-Type is {shown(media)}. Send {PROTOBUF} or {JSON}.")
    if encoding not in ("", "identity", "none", "gzip", "deflate"):
        raise Refusal(415, f"Content-Encoding is {shown(encoding)}. Send gzip, deflate or none.")


class _Receiver:
    """Gives requests their turns, and answers each in time.

    Work that has begun goes on after a 503, and a retry of the same bytes waits for that work. So a
    request that needs longer than an exporter waits still succeeds, and is converted only once.
    """

    def __init__(self, log: Log) -> None:
        self._log, self._turns = log, asyncio.Semaphore(_AT_ONCE)
        self._waiting_bytes = 0
        self._unanswered: dict[bytes, asyncio.Task[Receipt]] = {}

    async def receive(self, request: Request, media: str, encoding: str) -> Receipt:
        now = asyncio.get_running_loop().time
        deadline, size, work = now() + _ANSWER_S, 0, None
        digest = blake2b(f"{media} {encoding} ".encode())

        def on_chunk(chunk: bytes) -> None:
            nonlocal size
            if self._waiting_bytes + len(chunk) > _MOST_WAITING_BYTES:
                raise Refusal(503, _BUSY)
            self._waiting_bytes += len(chunk)
            size += len(chunk)
            digest.update(chunk)

        try:
            body = await read_body(request, on_chunk)
            async with asyncio.timeout_at(max(deadline, now() + _SHORTEST_WAIT_S)):
                work = self._earlier(digest.digest()) or await self._begin(body, media, encoding)
                return await asyncio.shield(work)
        except TimeoutError:
            if work is None:
                raise Refusal(503, _BUSY) from None
            self._keep(digest.digest(), work)
            raise Refusal(503, "The spans are not all stored yet. Send them again.") from None
        finally:
            self._waiting_bytes -= size

    async def _begin(self, body: bytes, media: str, encoding: str) -> asyncio.Task[Receipt]:
        await self._turns.acquire()
        work = asyncio.create_task(run_in_threadpool(store_spans, self._log, body, media, encoding))
        work.add_done_callback(lambda _: self._turns.release())
        return work

    def _earlier(self, digest: bytes) -> asyncio.Task[Receipt] | None:
        return self._unanswered.pop(digest, None)

    def _keep(self, digest: bytes, work: asyncio.Task[Receipt]) -> None:
        def forget() -> None:
            if self._unanswered.get(digest) is work:
                del self._unanswered[digest]

        def when_done(_: object) -> None:
            if work.cancelled() or work.exception():
                forget()  # The retry starts afresh, as the store may be back by then.
            else:
                work.get_loop().call_later(_KEPT_S, forget)

        self._unanswered[digest] = work
        work.add_done_callback(when_done)
