"""Posting alerts in order, each until it is accepted, without holding up the watch."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import encode
from tracestore.watching.place import Alert
from tracestore.watching.slack import message

_TIMEOUT_S = 10
_FIRST_RETRY_S, _LAST_RETRY_S, _MOST_RETRY_AFTER_S = 0.5, 30.0, 3600


class _Failure(NamedTuple):
    reason: str
    retry_after: float = 0


class _NoRedirects(HTTPRedirectHandler):
    """A redirected POST would become a GET, whose success would pass for a delivery."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


def checked_url(url: str, name: str) -> str:
    """The message leaves the address out, as a webhook's is its secret."""
    try:
        parts = urlsplit(url := url.strip())
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not all("!" <= one <= "~" and one not in "<>|" for one in url):
        raise TracestoreError(f"{name} must be an address that starts with https:// or http://.")
    if parts.username is not None:
        raise TracestoreError(f"{name} cannot hold a user name or a password.")
    return url


class Webhook:
    def __init__(
        self,
        url: str,
        base_url: str | None,
        unposted: Iterable[Alert],
        say: Callable[[str], object],
    ) -> None:
        self.unposted = deque(unposted)
        self._url, self._base_url, self._say = url, base_url, say
        self._thread = ThreadPoolExecutor(1)
        self._posts: Future[tuple[int, _Failure | None]] | None = None
        self._failure: str | None = None
        self._next_try, self._delay = 0.0, _FIRST_RETRY_S

    def close(self) -> None:
        """Wait for the post that is under way, if there is one."""
        self._thread.shutdown()
        self._collect()

    def step(self) -> bool:
        """Start the next posts, if they are due. Says whether any have left `unposted`."""
        posted = self._collect()
        if self.unposted and self._posts is None and time.monotonic() >= self._next_try:
            self._posts = self._thread.submit(self._post_some, list(self.unposted))
        return posted

    def _collect(self) -> bool:
        if self._posts is None or not self._posts.done():
            return False
        (posted, failure), self._posts = self._posts.result(), None
        for _ in range(posted):
            self.unposted.popleft()
        if failure is None:
            if self._failure:
                self._say("The webhook is back.")
            self._failure, self._delay = None, _FIRST_RETRY_S
        else:
            if failure.reason != self._failure:
                self._say(f"The webhook {failure.reason}. Its alerts are kept, and tried again.")
            self._next_try = time.monotonic() + max(self._delay, failure.retry_after)
            self._failure, self._delay = failure.reason, min(2 * self._delay, _LAST_RETRY_S)
        return posted > 0

    def _post_some(self, alerts: list[Alert]) -> tuple[int, _Failure | None]:
        """As many as go through in about a second, so that the place is never far behind."""
        end = time.monotonic() + 1
        for posted, alert in enumerate(alerts):
            if time.monotonic() > end and posted:
                return posted, None
            if failure := self._post(alert):
                return posted, failure
        return len(alerts), None

    def _post(self, alert: Alert) -> _Failure | None:
        key = f"{alert.id}-{alert.status}"
        headers = {"Content-Type": "application/json", "Idempotency-Key": key}
        request = Request(self._url, encode(message(alert, self._base_url)), headers)
        try:
            build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S).close()
        except HTTPError as error:
            with error:
                wait = error.headers.get("Retry-After", "")
            seconds = min(float(wait), _MOST_RETRY_AFTER_S) if wait.isdecimal() else 0
            return _Failure(f"answered {error.code}", seconds)
        except (OSError, HTTPException, UnicodeError) as error:
            reason = error.reason if isinstance(error, URLError) else error
            return _Failure(f"cannot be reached ({reason})")
        return None
