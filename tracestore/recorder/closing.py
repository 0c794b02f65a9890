"""Closing a recorder, on request or when the process exits."""

import atexit
import logging
from collections.abc import Callable
from functools import partial

from tracestore.recorder.core import Core
from tracestore.recorder.waiting import seconds

CLOSE_TIMEOUT_S = 10.0

_at_exit: dict[Core, Callable[[], None]] = {}

logger = logging.getLogger("tracestore")


def close_at_exit(core: Core) -> None:
    _at_exit[core] = atexit.register(partial(close, core, CLOSE_TIMEOUT_S))


def close(core: Core, timeout: float) -> None:
    """Abandon the open decisions, write what is queued, and give up the agent's name."""
    journal = core.journal
    if journal.inherited or journal.closed:
        return
    if registered := _at_exit.pop(core, None):
        atexit.unregister(registered)
    core.abandon_all()
    flushed = journal.sink.wait(None, seconds(timeout, "timeout"))
    if lost := core.end(flushed=flushed):
        logger.error("Agent %s lost %d records before it closed.", core.agent, lost)
    journal.sink.close(timeout if flushed else 0)
