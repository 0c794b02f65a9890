"""Closing a recorder, on request or when the process exits."""

import atexit
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from tracestore.recorder.core import Core
from tracestore.recorder.waiting import Seconds, seconds

CLOSE_TIMEOUT_S = 10.0

_open: dict[Core, None] = {}
"""A core stays here until it is wholly closed, so the exit finishes a close that was cut short."""

logger = logging.getLogger("tracestore")


def close_at_exit(core: Core) -> None:
    _register_exit()
    _open[core] = None


def close(core: Core, timeout: Seconds | None) -> None:
    """Abandon the open decisions, write what is queued, and give up the agent's name."""
    if core.journal.inherited or (core.journal.closed and core not in _open):
        return
    wait = seconds(timeout, "timeout")
    core.abandon_all()

    def reads_done(within: float | None) -> bool:
        core.lookups.wait_sync(within)
        return not core.lookups

    _finish({core: core.journal.sink.drain(reads_done, wait)}, wait)


def _finish(flushed: dict[Core, bool], timeout: float | None) -> None:
    """End each run, and wait once for the last records of those whose store is taking any."""
    for core, done in flushed.items():
        if not core.journal.closed and (lost := core.end(flushed=done)):
            logger.error("Agent %s lost %d records before it closed.", core.agent, lost)
    start = time.monotonic()
    for core, done in flushed.items():
        left = timeout and timeout - (time.monotonic() - start)
        core.journal.sink.close(left if done else 0)
        _open.pop(core, None)


@cache
def _register_exit() -> None:
    atexit.register(_close_all)


def _close_all() -> None:
    """Close every recorder of this process, with one wait for them all."""
    while cores := [core for core in _open.copy() if not core.journal.inherited]:
        # A SIGTERM handler that calls `sys.exit` asks only for what is already under way.
        with suppress(SystemExit):
            for core in cores:
                core.abandon_all()
            _finish(_flush_all(cores), CLOSE_TIMEOUT_S)


def _flush_all(cores: Sequence[Core]) -> dict[Core, bool]:
    """Which are flushed. It gives up after CLOSE_TIMEOUT_S in which no backlog shrank."""
    sinks = {core: core.journal.sink for core in cores}
    while True:
        before = {core: sink.waiting() for core, sink in sinks.items()}
        end = time.monotonic() + CLOSE_TIMEOUT_S
        flushed = {core: core.flush(end - time.monotonic()) for core in cores}
        late = [core for core in cores if not flushed[core]]
        if not any(0 < sinks[core].waiting() < before[core] for core in late):
            return flushed
