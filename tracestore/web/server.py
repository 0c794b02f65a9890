"""`serve`: the pages of a live store, and its OTLP endpoint."""

import os
import re
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.applications import Starlette

from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError
from tracestore.web.connections import ImpatientProtocol
from tracestore.web.guards import Guards, is_loopback
from tracestore.web.otlp import logs_route, traces_route
from tracestore.web.routes import not_found, page_routes

_TOKEN = re.compile(r"[!-~]{16,}").fullmatch
_MAKE_TOKEN = "Make one with: python -c 'import secrets; print(secrets.token_urlsafe())'"
_GRACE_SECONDS = 10
_LOCK_SECONDS = 8
"""How long a request's thread waits for a stuck store, before it is freed for the next."""


def serve(
    target: str, *, host: str, port: int, token: str | None, ready: Callable[[str], object]
) -> None:
    """Serve the store at `target` until interrupted. `ready` is told the URL once it listens."""
    if token == "":
        raise TracestoreError(
            "The token is set, but empty, so anyone who reaches the server could use it. Give "
            f"TRACESTORE_TOKEN a value, or unset it to serve on loopback with none. {_MAKE_TOKEN}"
        )
    if token is not None and not _TOKEN(token):
        raise TracestoreError(
            f"The token must be 16 or more ASCII characters, with no space. {_MAKE_TOKEN}"
        )
    with _listen(host, port, token) as listener, Log(target, lock_timeout=_LOCK_SECONDS) as log:
        log.close()  # Each request opens the file that is there by then.
        address, port = listener.getsockname()[:2]
        routes = [*page_routes(log), traces_route(log), logs_route()]
        app = Starlette(routes=routes, exception_handlers={404: not_found})
        config = uvicorn.Config(
            Guards(app, local=host.lower() if is_loopback(address) else None, token=token),
            http=ImpatientProtocol,
            lifespan="off",
            ws="none",
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        with suppress(KeyboardInterrupt):
            ready(f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}")
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int, token: str | None) -> socket.socket:
    """The address is judged once resolved, and before anything listens on it."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda item: item[0] != socket.AF_INET)
        if token is None and not is_loopback(str(address[0])):
            raise TracestoreError(
                f"Other machines can reach {host}, so it needs a token: set TRACESTORE_TOKEN. "
                f"{_MAKE_TOKEN}"
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0  # The resolver's numbers are its own.
        of_system = number and not isinstance(error, socket.gaierror)
        reason = os.strerror(number) if of_system else getattr(error, "strerror", error)
        raise TracestoreError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port "
            "(0 picks a free one)."
        ) from None
