"""Opening a store for one agent: taking its name, and reading where its last run stopped."""

import os
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from weakref import WeakValueDictionary

from tracestore.log.database import Database
from tracestore.log.log import Log
from tracestore.log.targets import database_at
from tracestore.recorder.agent_name import AgentName, id_prefix
from tracestore.recorder.clock import Clock
from tracestore.recorder.resume import Resumed, resume
from tracestore.recorder.sink import Sink
from tracestore.recorder.store_sink import StoreSink
from tracestore.recorder.writer import Writer
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import KINDS

_writers: WeakValueDictionary[tuple[object, ...], Writer] = WeakValueDictionary()
_opening: "WeakValueDictionary[str, threading.RLock]" = WeakValueDictionary()
_guard = threading.RLock()


@dataclass(frozen=True, slots=True)
class OpenedStore:
    """What a `Core` needs to go on with an agent's history in a store."""

    sink: Sink
    clock: Clock
    prefix: str
    resumed: Resumed


def open_store(
    path_or_url: str | PathLike[str], agent: str, max_queued: int, *, orders: bool = False
) -> OpenedStore:
    """Raises if the store cannot be read, or if another recorder has the agent's name."""
    if max_queued < 1:
        raise TracestoreError(f"`max_queued` must be at least 1, not {max_queued}.")
    for model_class in KINDS.values():
        model_class.model_rebuild()  # Now, or the first record of each kind would stall a loop.
    with ExitStack() as undo:
        writer = _writer_of(path_or_url)
        undo.callback(writer.leave)
        lock = undo.enter_context(writer.log.lock_agent(agent))
        clock = Clock(not_before=(writer.log.last_time(agent) or 0) + 1)
        prefix = id_prefix(clock())
        name = AgentName(writer.log, agent, lock, prefix)
        resumed = resume(writer.log, agent, orders=orders)
        sink = StoreSink(writer, agent, name, max_queued)
        undo.pop_all()
    return OpenedStore(sink, clock, prefix, resumed)


def _writer_of(path_or_url: str | PathLike[str]) -> Writer:
    """Join this process's writer for a store, or start it. Other stores do not wait for that."""
    database = database_at(path_or_url)
    with _guard:
        opening = _opening.setdefault(database.target, threading.RLock())
    with opening:
        writer = _writers.get(_key(database))
        if writer is None or not writer.join():
            writer = Writer(Log(path_or_url))
            _writers[_key(writer.log.database)] = writer
        return writer


def _key(database: Database) -> tuple[object, ...]:
    """Recorders share a writer if they use the same URL, and so role, or the very same file."""
    inode = os.stat(database.target).st_ino if os.path.isfile(database.target) else None
    return database.target, database.identity, inode


def _forget_writers() -> None:
    """A forked child has none of its parent's threads."""
    global _guard
    _guard = threading.RLock()
    _writers.clear()
    _opening.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_writers)
