"""Waiting, in a task or a thread, for a signal that may come from any thread."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from queue import Empty, SimpleQueue
from typing import TypeAlias

from tracestore.replay.errors import TracestoreError

Signal: TypeAlias = Callable[[], object]
Seconds: TypeAlias = float | timedelta
Wait: TypeAlias = Callable[[float | None], bool]
"""Blocks for at most so many seconds, and says whether what it waits for has happened."""

_FOR_EVER_S = 10**9


def seconds(span: Seconds | None, name: str) -> float | None:
    """A length of time as the user gave it. None, like infinity, is no limit."""
    if span is None:
        return None
    try:
        value = span.total_seconds() if isinstance(span, timedelta) else float(span)
    except (TypeError, ValueError):
        value = float("nan")
    if value != value:
        raise TracestoreError(f"`{name}` must be a number of seconds or a timedelta, not {span!r}.")
    return None if value >= _FOR_EVER_S else max(value, -_FOR_EVER_S)


class Waiter:
    """One wait. It ends at `wake` or at its timeout, and raises for neither."""

    __slots__ = ("_future", "_thread", "_wakes", "woken")

    def __init__(self, *, threaded: bool = False) -> None:
        self.woken = False
        # An exception can leave the lock inside a `threading.Event` held, and block the waker.
        self._wakes: SimpleQueue[None] | None = SimpleQueue() if threaded else None
        if not threaded:
            self._future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._thread = threading.get_ident()

    def wake(self) -> None:
        self.woken = True
        if self._wakes is not None:
            self._wakes.put(None)
            return
        with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
            if threading.get_ident() == self._thread:
                self._finish()
            else:
                self._future.get_loop().call_soon_threadsafe(self._finish)

    def _finish(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    async def wait(self, timeout: float | None) -> None:
        if timeout is None or self._future.done():
            await self._future
            return
        timer = self._future.get_loop().call_later(timeout, self._finish)
        try:
            await self._future
        finally:
            timer.cancel()

    def wait_sync(self, timeout: float | None) -> None:
        assert self._wakes is not None
        with suppress(Empty):
            self._wakes.get(timeout=timeout and max(timeout, 0))
