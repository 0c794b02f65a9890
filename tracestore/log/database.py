"""What the log needs of a database, and the handling of connections that both kinds share."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, ClassVar, TypeAlias

from tracestore.log.chain import Sealed
from tracestore.log.errors import StoreUnavailable
from tracestore.log.locks import AgentLock
from tracestore.log.queries import Query, Syntax
from tracestore.replay.errors import TracestoreError

Connection: TypeAlias = Any
"""The driver's own connection, in autocommit mode: the log begins its transactions itself."""

LOCK_TIMEOUT_S = 60.0
"""How long a writer waits for its turn before it gives up."""


class Line:
    """One connection, opened when it is needed. Hold `lock` while using it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.connection: Connection = None

    def close(self) -> None:
        with self.lock:
            connection, self.connection = self.connection, None
            if connection is not None:
                connection.close()


class Database(ABC):
    """One store. Reads share one connection and appends another, so neither waits for the other.

    No statement outlives the call that runs it. The log never changes below its head, so a
    position does the work of a snapshot, and a slow reader holds nothing that a writer needs.
    """

    syntax: ClassVar[Syntax]
    engine_url: ClassVar[str]
    driver_errors: ClassVar[tuple[type[Exception], ...]]
    triggers: ClassVar[Mapping[str, str]]
    """The triggers that keep the table append-only, with their definitions."""

    name: str
    target: str
    identity: str

    def __init__(self) -> None:
        self.lock_timeout = LOCK_TIMEOUT_S
        self._reader, self._writer = Line(), Line()
        # SQLite tidies its WAL away only if the connection that may write is the last to close.
        weakref.finalize(self, _close_unused, self._reader, self._writer)
        with _registry_lock:
            _registry.add(self)

    @abstractmethod
    def connect(self, *, write: bool) -> Connection: ...

    @abstractmethod
    def translate(self, error: Exception) -> TracestoreError:
        """Our error for one of `driver_errors`."""

    @abstractmethod
    def tables(self, connection: Connection) -> dict[str, set[str]]:
        """The tables that are already there, with their columns."""

    @abstractmethod
    def missing(self) -> TracestoreError:
        """The error that says there is no store here, and what there is."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Connection]:
        """A durable transaction under the append lock, for which writers queue."""

    @abstractmethod
    def insert(self, connection: Connection, rows: Iterable[Sealed]) -> None: ...

    @abstractmethod
    def lock_agent(self, agent: str) -> AgentLock: ...

    @abstractmethod
    def trigger_definitions(self) -> dict[str, str]:
        """By name, each trigger that is on, and can refuse, change or drop a write."""

    def exists(self) -> bool:
        """False if connecting would have to create something."""
        return True

    def damage(self) -> list[str]:
        """What the database's own slow check finds wrong with its files and indexes."""
        return []

    def run(self, connection: Connection, query: Query, values: Mapping[str, Any]) -> Any:
        """A cursor over the rows of `query`."""
        return connection.execute(compiled(type(self), query), values)

    def read(self, query: Query, **values: Any) -> list[Any]:
        """The rows of `query`."""
        rows: list[Any] = self.reading(lambda opened: self.run(opened, query, values).fetchall())
        return rows

    def read_damaged(self, query: Query, **values: Any) -> list[Any]:
        """`read` again, taking whatever can be had of rows that the driver could not decode."""
        return self.read(query, **values)

    def reading(self, work: Callable[[Connection], Any]) -> Any:
        """What `work` makes of the connection for reads."""
        line = self._reader
        with line.lock:
            try:
                if line.connection is None:
                    line.connection = self.connect(write=False)
                return work(line.connection)
            except self.driver_errors as error:
                raise self.translate(error) from None

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except self.driver_errors as error:
            raise self.translate(error) from None

    def close(self) -> None:
        """Close both connections. A later call opens them again."""
        _close(self._reader, self._writer)

    def lines_to_close_at_fork(self) -> list[Line]:
        """The connections that must be closed during a fork, in the order to lock them.

        To reconnect in the child is not enough. SQLite would believe that the child holds the
        parent's file locks, and the parent could then delete the WAL that the child is writing to.
        """
        return [self._writer, self._reader]

    def forked(self) -> None:  # noqa: B027
        """Called in the child of a fork, before any other use."""

    def timed_out(self) -> StoreUnavailable:
        return StoreUnavailable(
            f"Waited {self.lock_timeout:g} s for the turn to write to {self.name}. Another writer "
            "holds it, and may be suspended. Nothing was written: try again."
        )

    def taken(self, agent: str) -> TracestoreError:
        return TracestoreError(
            f"Agent {agent!r} is already being recorded into {self.name}. Close that recorder "
            "first, or give this one another agent name."
        )


@cache
def compiled(kind: type[Database], query: Query) -> str:
    """The SQL of `query` for one kind of database."""
    return str(query(kind.syntax).compile(dialect=kind.syntax.dialect))


def _close(*lines: Line) -> None:
    for line in lines:
        line.close()


def _close_unused(*lines: Line) -> None:
    """At exit a writer's thread may be stuck in the database, and must not be waited for."""
    for line in lines:
        if line.lock.acquire(blocking=False):
            try:
                line.close()
            finally:
                line.lock.release()


_registry: weakref.WeakSet[Database] = weakref.WeakSet()
_registry_lock = threading.RLock()
_held_over_fork: list[Line] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for database in list(_registry):
        lines = database.lines_to_close_at_fork()
        for line in lines:
            line.lock.acquire()
            _held_over_fork.append(line)
        _close(*reversed(lines))


def _after_fork() -> None:
    while _held_over_fork:
        _held_over_fork.pop().lock.release()
    _registry_lock.release()


def _in_child() -> None:
    _after_fork()
    for database in list(_registry):
        database.forked()


# Registered after the hook in `locks`, so it runs before it: closing may take a file lock.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
