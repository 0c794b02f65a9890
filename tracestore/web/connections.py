"""Connections that never finish a request's headers, which uvicorn would keep open for ever."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

from tracestore.web import otlp_bodies


class ImpatientProtocol(H11Protocol):
    """Closes a connection on which no request was under way for a whole period of silence."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _watch(self) -> None:
        last = self.cycle
        was_idle = last is None or last.response_complete

        def check() -> None:
            if was_idle and self.cycle is last:
                self.transport.close()
            else:
                self._watch()

        self._timer = self.loop.call_later(otlp_bodies.SILENCE_S, check)
