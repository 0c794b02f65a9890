"""Who may reach the server: the checks that stand before every route."""

from base64 import b64decode
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tracestore.replay.text.escaping import safe
from tracestore.replay.text.wording import shown
from tracestore.web.otlp_replies import Refusal, failure, logger, media_of


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guards:
    """Checks `Host` if the server is bound to the loopback name `local`, and `token` if given.

    Any web page can point a name of its own at 127.0.0.1 and then read what is served there,
    but the browser sends that name as `Host`.
    """

    def __init__(self, app: ASGIApp, *, local: str | None, token: str | None) -> None:
        self._app, self._local, self._token = app, local, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        await (self._app if refusal is None else _answer(refusal, scope))(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host = _host_name(headers.get("host", ""))
        if self._local is not None and host != self._local and not is_loopback(host):
            return Refusal(
                403, f"The host is {shown(host)}. Open this server as localhost or 127.0.0.1."
            )
        if scope["method"] not in ("GET", "HEAD") and "origin" in headers:
            return Refusal(403, "A web page may not write to this store.")
        if self._token and not compare_digest(_offered(headers), self._token.encode()):
            given = "another was given" if "authorization" in headers else "none was given"
            return Refusal(
                401,
                f"This server needs its token, and {given}. In a browser, give it as the "
                "password, with any user name. From a program, send the header "
                "`Authorization: Bearer TOKEN`.",
            )
        return None


def _answer(refusal: Refusal, scope: Scope) -> Response:
    """Every refusal is printed, with its sender, as an exporter may drop its spans in silence."""
    sender = (scope.get("client") or ["an unknown address"])[0]
    if scope["path"].startswith("/v1/"):
        return failure(refusal, media_of(Headers(scope=scope)), f" to {sender}")
    logger.warning("Answered %d to %s. %s", refusal.status, sender, safe(str(refusal)))
    challenge = {"WWW-Authenticate": 'Basic realm="tracestore"'} if refusal.status == 401 else {}
    sniffing = {"X-Content-Type-Options": "nosniff"}
    return PlainTextResponse(f"{refusal}\n", refusal.status, challenge | sniffing)


def _host_name(header: str) -> str:
    """The name without its port, which an SSH tunnel may change."""
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _offered(headers: Headers) -> bytes:
    """The token as a bearer's, or as a browser's password. So no URL ever holds it."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
