"""Opening a store for one agent: taking its name, and reading where its last run stopped."""

from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from os import PathLike

from tracestore.log.log import Log
from tracestore.recorder.clock import Clock
from tracestore.recorder.resume import Resumed, resume
from tracestore.recorder.sink import Sink
from tracestore.recorder.writer import Writer
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import KINDS
from tracestore.replay.values.times import to_micros


@dataclass(frozen=True, slots=True)
class OpenedStore:
    """What a `Core` needs to go on with an agent's history in a store."""

    sink: Sink
    clock: Clock
    prefix: str
    resumed: Resumed


def open_store(path_or_url: str | PathLike[str], agent: str, max_queued: int) -> OpenedStore:
    """Raises if the store cannot be read, or if another recorder has the agent's name."""
    if max_queued < 1:
        raise TracestoreError(f"`max_queued` must be at least 1, not {max_queued}.")
    for model_class in KINDS.values():
        model_class.model_rebuild()  # Now, or the first record of each kind would stall a loop.
    with ExitStack() as undo:
        log = undo.enter_context(Log(path_or_url))
        claim = undo.enter_context(log.lock_agent(agent))
        clock = Clock(not_before=(log.last_time(agent) or 0) + 1)
        resumed = resume(log, agent)
        writer = Writer(log, agent, claim, max_queued)
        undo.pop_all()
    return OpenedStore(writer, clock, _id_prefix(clock()), resumed)


def _id_prefix(start: datetime) -> str:
    """A run's start in base 36. No two runs of an agent share it, and it sorts by time."""
    number = to_micros(start)
    digits = "0123456789abcdefghijklmnopqrstuvwxyz"
    return "".join(digits[number // 36**place % 36] for place in reversed(range(11))) + "-"
