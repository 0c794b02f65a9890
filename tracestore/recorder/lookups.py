"""Work that needs the store, on a thread of its own, so that a stall does not stall the agent."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from tracestore.log.errors import StoreUnavailable
from tracestore.recorder.waiting import Signal, Waiter

PATIENCE_S, PATIENCE_ON_A_LOOP_S = 5.0, 0.2
"""How long a plain call waits for a read: in a thread, and where it holds up an event loop."""
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.02, 0.5

logger = logging.getLogger("tracestore")


class Lookup:
    """`work` is tried again for as long as it raises StoreUnavailable.

    `purpose` completes the words "It could not", for the message if that never succeeds.
    """

    def __init__(self, work: Callable[[], object], purpose: str) -> None:
        self.work, self.purpose = work, purpose
        self.since = time.monotonic()
        self.done = False
        self.error: Exception | None = None
        self.attended = False
        """Whether its caller is waiting, and will raise `error`. If not, that is logged."""


class Lookups:
    """Runs look-ups in turn. With `inline`, where there is no store, the caller runs each."""

    def __init__(self, agent: str, *, inline: bool) -> None:
        self._agent, self._inline = agent, inline
        self._queue: deque[Lookup] = deque()
        self._running = threading.Lock()
        self._watchers: dict[Signal, None] = {}
        self._stopped = False
        self.trouble: str | None = None
        """Why the last try failed, until one succeeds."""

    def __len__(self) -> int:
        """How many are not done."""
        return len(self._queue)

    def start(self, lookup: Lookup) -> None:
        if self._inline or self._stopped:
            if not self._try(lookup):
                self._fail(lookup, StoreUnavailable(str(self.trouble)))
        else:
            self._queue.append(lookup)
            self._nudge()

    def attend(self, lookup: Lookup) -> None:
        """Start a look-up, and wait briefly. If it fails in that time, raise its error."""
        try:
            lookup.attended = True
            self.start(lookup)
            self.wait_briefly(lookup)
        finally:
            lookup.attended = False
        if lookup.error is not None:
            raise lookup.error

    def wait_briefly(self, lookup: Lookup | None = None) -> None:
        """Block for as long as a sound store would need for one look-up, or else for all.

        The time counts from the oldest that is waiting, so a stall is waited for only once.
        """
        with suppress(IndexError):
            on_loop = asyncio._get_running_loop() is not None  # noqa: SLF001 (in asyncio.__all__)
            end = self._queue[0].since + (PATIENCE_ON_A_LOOP_S if on_loop else PATIENCE_S)
            self.wait_sync(end - time.monotonic(), lookup, through_outage=False)

    def wait_sync(
        self, timeout: float | None, lookup: Lookup | None = None, *, through_outage: bool = True
    ) -> float | None:
        """Block until one look-up, or else all, are done. Returns what is left of `timeout`."""
        woken: SimpleQueue[None] = SimpleQueue()
        wake, start = partial(woken.put, None), time.monotonic()
        try:
            while self._pending(wake, lookup, through_outage) and _left(timeout, start) != 0:
                with suppress(Empty):
                    woken.get(timeout=_left(timeout, start))
        finally:
            self._watchers.pop(wake, None)
        return _left(timeout, start)

    async def wait(self, timeout: float | None, *, through_outage: bool) -> float | None:
        """`wait_sync` for all, in a task."""
        start = time.monotonic()
        while True:
            waiter = Waiter()
            try:
                left = _left(timeout, start)
                if not self._pending(waiter.wake, None, through_outage) or left == 0:
                    return left
                await waiter.wait(left)
            finally:
                self._watchers.pop(waiter.wake, None)

    def stop(self) -> bool:
        """Give up whatever still waits, and log each piece. Returns whether anything did."""
        self._stopped = True
        left = [lookup for lookup in self._queue.copy() if not lookup.done]
        for lookup in left:
            self._fail(lookup, StoreUnavailable("The recorder closed before the store answered."))
        return bool(left)

    def _pending(self, wake: Signal, lookup: Lookup | None, through_outage: bool) -> bool:
        self._watchers[wake] = None
        self._nudge()
        if not self._queue or (lookup and lookup.done):
            return False
        return through_outage or self.trouble is None

    def _nudge(self) -> None:
        """See that a thread is at work, as an exception may have kept `start` from making one."""
        if self._queue and not self._running.locked():
            # An interpreter that is exiting starts no thread, and the wait then times out.
            with suppress(RuntimeError):
                threading.Thread(target=self._serve, name="tracestore reads", daemon=True).start()

    def _serve(self) -> None:
        delay = _FIRST_RETRY_S
        while self._queue and self._running.acquire(blocking=False):
            try:
                while self._queue:
                    if done := self._queue[0].done or self._try(self._queue[0]):
                        self._queue.popleft()
                    for wake in self._watchers.copy():
                        wake()
                    if not done:
                        time.sleep(delay := min(delay * 2, _LONGEST_RETRY_S))
            finally:
                self._running.release()

    def _try(self, lookup: Lookup) -> bool:
        try:
            lookup.work()
        except StoreUnavailable as error:
            if self.trouble is None:
                said = "Agent %s cannot yet %s, and will try again: %s"
                logger.warning(said, self._agent, lookup.purpose, error)
            self.trouble = str(error)
            return False
        except Exception as error:
            self._fail(lookup, error)
        lookup.done, self.trouble = True, None
        return True

    def _fail(self, lookup: Lookup, error: Exception) -> None:
        lookup.error, lookup.done = error, True
        if not lookup.attended:
            logger.error("Agent %s could not %s: %s", self._agent, lookup.purpose, error)


def _left(timeout: float | None, start: float) -> float | None:
    return None if timeout is None else max(timeout - (time.monotonic() - start), 0)
