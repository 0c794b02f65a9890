"""The server's pages, each at its address."""

import asyncio
from collections.abc import Callable
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from tracestore.log.errors import StoreDamaged, StoreUnavailable
from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError
from tracestore.replay.text.wording import shown
from tracestore.web.address import Address, BadAddress
from tracestore.web.agent_page import agent_page
from tracestore.web.conversation_page import conversation_page
from tracestore.web.conversations.catalogue import Catalogues
from tracestore.web.index import Index
from tracestore.web.pages import policy, render
from tracestore.web.record_page import record_page
from tracestore.web.report import report_page
from tracestore.web.state_page import state_page

_AT_ONCE = 2
"""Pages in the making. Each holds an agent's history, and a thread that spans may need."""


def page_routes(log: Log) -> list[Route]:
    index, catalogues, turn = Index(log), Catalogues(log), asyncio.Semaphore(_AT_ONCE)

    def report(address: Address) -> bytes:
        around = address.parameters.get("around") or None
        return report_page(log, address.required("agent"), around=around, live=True)

    def route(name: str, make: Callable[[Address], bytes], failure: int = 404) -> Route:
        def made(request: Request) -> bytes:
            with log.in_use():
                return make(Address(name or "./", dict(request.query_params)))

        async def endpoint(request: Request) -> Response:
            try:
                async with turn:
                    return _html(await run_in_threadpool(made, request), 200)
            except BadAddress as error:
                return _error(str(error), 400)
            except TracestoreError as error:
                is_down = isinstance(error, StoreUnavailable | StoreDamaged)
                return _error(str(error), 503 if is_down else failure)

        return Route(f"/{name}", endpoint)

    return [
        route("", index.page, 503),
        route("stats", index.stats_page, 503),
        route("agent", partial(agent_page, log, catalogues)),
        route("conversation", partial(conversation_page, log, catalogues)),
        route("record", partial(record_page, log)),
        route("state", partial(state_page, log)),
        route("report", report),
    ]


def not_found(request: Request, error: Exception) -> Response:
    """The answer for a path that leads nowhere. Under `/v1/` it is for an exporter's log."""
    path = request.scope["path"]
    if path.startswith("/v1/"):
        message = "This server takes spans at /v1/traces, and nothing at this path.\n"
        return PlainTextResponse(message, 404)
    depth = request.scope["raw_path"].count(b"/") - 1
    return _error(f"This server has no page at {shown(path)}.", 404, "../" * depth or "./")


def _error(message: str, status: int, home: str = "./") -> Response:
    return _html(render("error.html", message=message, home=home), status)


def _html(page: bytes, status: int) -> Response:
    headers = {
        "Content-Security-Policy": f"{policy()}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(page, status, headers)
