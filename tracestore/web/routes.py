"""The server's pages: `/`, and `/report?agent=NAME&around=ID`."""

import asyncio
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from tracestore.log.errors import StoreDamaged, StoreUnavailable
from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError
from tracestore.web.index import Index
from tracestore.web.pages import policy, render
from tracestore.web.report import report_page

_AT_ONCE = 2
"""Pages in the making. Each holds an agent's history, and a thread that spans may need."""


def page_routes(log: Log) -> list[Route]:
    index, turn = Index(log), asyncio.Semaphore(_AT_ONCE)

    def front(asked: QueryParams) -> bytes:
        search = asked.get("search", "").strip()
        return index.page(search, _number(asked, "incidents"), _number(asked, "agents"))

    def report(asked: QueryParams) -> bytes:
        if not (agent := asked.get("agent")):
            raise TracestoreError("The address names no agent. Write it like /report?agent=NAME.")
        return report_page(log, agent, around=asked.get("around") or None, live=True)

    def route(path: str, make: Callable[[QueryParams], bytes], failure: int) -> Route:
        def made(asked: QueryParams) -> bytes:
            with log.in_use():
                return make(asked)

        async def endpoint(request: Request) -> Response:
            try:
                async with turn:
                    return _html(await run_in_threadpool(made, request.query_params), 200)
            except TracestoreError as error:
                status = 503 if isinstance(error, StoreUnavailable | StoreDamaged) else failure
                return _html(render("error.html", message=str(error)), status)

        return Route(path, endpoint)

    return [route("/", front, 503), route("/report", report, 404)]


def _number(asked: QueryParams, name: str) -> int:
    try:
        return int(asked.get(name, "1"))
    except ValueError:
        return 1


def _html(page: bytes, status: int) -> Response:
    headers = {
        "Content-Security-Policy": f"{policy()}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(page, status, headers)
