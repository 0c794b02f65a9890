"""The log: opening it, and appending to it."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from tracestore.log import chain, queries, revisions
from tracestore.log.conflicts import Clash, Holder, take_keys
from tracestore.log.database import Connection
from tracestore.log.errors import KeyTaken, StoreDamaged
from tracestore.log.locks import AgentLock
from tracestore.log.reader import Reader
from tracestore.log.rows import Head, Row
from tracestore.log.targets import database_at
from tracestore.replay.errors import TracestoreError

__all__ = ["Appended", "Head", "Log"]


@dataclass(frozen=True)
class Appended:
    """How many records were new, and how many the log already had."""

    appended: int
    already_present: int


@dataclass(frozen=True)
class StoreStatus:
    """A store's name, its size, and how far its schema is up to date."""

    store: str
    records: int
    revision: str
    pending: list[str]
    """The revisions that the next append, or `tracestore db upgrade`, will apply."""
    cache: str | None = None
    """The folder of its derived files, for this user on this machine."""
    cache_bytes: int = 0


class Log(Reader):
    """One store's log. Threads may share it, and it survives `fork`, pickling and `close`.

    With `create=False`, a missing store is an error and opening changes nothing. `lock_timeout`
    is how many seconds an append waits for its turn, if not the usual minute.
    """

    def __init__(
        self,
        target: str | os.PathLike[str],
        *,
        create: bool = True,
        lock_timeout: float | None = None,
    ) -> None:
        super().__init__(database_at(target))
        if lock_timeout is not None:
            self.database.lock_timeout = lock_timeout
        self.name = self.database.name
        """For messages: it holds no password."""
        self.target = self.database.target
        self.is_file = os.path.isabs(self.target)
        self._users, self._users_lock = 0, threading.Lock()
        try:
            revision = revisions.revision_of(self.database)
            self._behind = bool(revisions.pending(revision))
            if revision is None and not create:
                raise self.database.missing()
            if revision is None:
                self.upgrade()
        except BaseException:
            self.database.close()
            raise
        self.identity = self.database.identity
        """The same however the store was named, and with no password."""

    def __repr__(self) -> str:
        return f"Log({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.target == ":memory:":
            raise TracestoreError("A :memory: store cannot be shared with another process.")
        return _reopen, (self.target,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connections. A later call opens them again."""
        self._timetables.clear()
        self.database.close()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """A stretch of work, for a program that must not keep a store's file open between them.

        The file is closed as the last stretch ends, so the next one opens the file that is there.
        """
        with self._users_lock:
            self._users += 1
        try:
            yield
        finally:
            with self._users_lock:
                self._users -= 1
                if not self._users and self.is_file:
                    self.close()

    def status(self) -> StoreStatus:
        if (revision := revisions.revision_of(self.database)) is None:
            raise self.database.missing()
        return StoreStatus(self.name, self.head().seq, revision, revisions.pending(revision))

    def upgrade(self) -> list[str]:
        """Bring the schema up to date, as the first append does. Returns the revisions applied."""
        applied = revisions.upgrade(self.database)
        self._behind = False
        return applied

    def lock_agent(self, agent: str) -> AgentLock:
        """Hold the agent's name against all others, from now until `release` or death."""
        return self.database.lock_agent(agent)

    def append(
        self,
        rows: Iterable[Row],
        on_difference: Callable[[Clash], object] | None = None,
        *,
        late: Callable[[], Sequence[Row]] = tuple,
        check: Callable[[], object] = lambda: None,
    ) -> Appended:
        """Append durably, all rows or none. A row that is already there adds nothing.

        Raises Conflict if an id or a state version is taken by other content. With
        `on_difference`, a taken id counts as already present, and the callback is told how it
        differs. After StoreUnavailable, the same call is safe whether or not it took effect.
        Once the append lock is held, `late` gives rows to add to the batch. Then `check` is called
        before anything is written, and may raise.
        """
        batch = chain.salted(list(rows))
        if not batch:
            return Appended(0, 0)
        if self._behind:
            self.upgrade()
        try:
            # Nearly every batch is all new, and the database's own checks prove it for nothing.
            with self.database.writing() as connection:
                batch += chain.salted(late())
                check()
                self._extend(connection, batch)
            return Appended(len(batch), 0)
        except KeyTaken:
            pass
        with self.database.writing() as connection:
            check()
            fresh, differences = self._sift(batch, tolerant=on_difference is not None)
            self._extend(connection, fresh)
        if on_difference:
            for clash in differences:
                on_difference(clash)
        return Appended(len(fresh), len(batch) - len(fresh))

    def _extend(self, connection: Connection, batch: Sequence[chain.Salted]) -> None:
        last = self.database.run(connection, queries.head, {}).fetchall()
        seq, previous = last[0] if last else (0, chain.GENESIS)
        if type(previous) is not bytes:
            message = f"The last hash in {self.name} is damaged. Run `tracestore verify`."
            raise StoreDamaged(message, seq=seq)
        self.database.insert(connection, chain.extend(seq, previous, time.time_ns() // 1000, batch))

    def _sift(
        self, batch: list[chain.Salted], *, tolerant: bool
    ) -> tuple[list[chain.Salted], list[Clash]]:
        """The new rows and the differing ones. Call it under the append lock, so they stay so."""
        stored = self.stored([row for row, _, _ in batch])
        earlier: dict[str, Holder] = {}
        fresh, differences = [], []
        for index, item in enumerate(batch):
            clash = take_keys(item[0], stored.get(index), earlier)
            if clash is None:
                fresh.append(item)
            elif tolerant and clash.change:
                differences.append(clash)
            elif not clash.repeats:
                raise clash.error(index)
        return fresh, differences


def _reopen(target: str) -> Log:
    return Log(target, create=False)
