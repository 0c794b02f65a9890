"""The log: opening it, and appending to it."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

from tracestore.log import chain, queries, revisions
from tracestore.log.database import Connection
from tracestore.log.errors import Conflict, KeyTaken, StoreDamaged
from tracestore.log.locks import AgentLock
from tracestore.log.reader import Reader
from tracestore.log.rows import Entry, Head, Row
from tracestore.log.targets import database_at
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.parsing import difference

__all__ = ["Appended", "Head", "Log", "clash"]


@dataclass(frozen=True)
class Appended:
    """How many records were new, and how many the log already had."""

    appended: int
    already_present: int


class Log(Reader):
    """One store's log. Threads may share it, and it survives `fork`, pickling and `close`.

    With `create=False`, a missing store is an error and opening changes nothing. `lock_timeout`
    is how many seconds an append waits for its turn, if not the usual minute.
    """

    def __init__(
        self, target: str | PathLike[str], *, create: bool = True, lock_timeout: float | None = None
    ) -> None:
        super().__init__(database_at(target))
        if lock_timeout is not None:
            self.database.lock_timeout = lock_timeout
        self.name = self.database.name
        """For messages: it holds no password."""
        self.target = self.database.target
        self.identity = self.database.identity
        """The same however the store was named, and with no password."""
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

    def upgrade(self) -> list[str]:
        """Bring the schema up to date, as the first append does. Returns the revisions applied."""
        applied = revisions.upgrade(self.database)
        self._behind = False
        return applied

    def lock_agent(self, agent: str) -> AgentLock:
        """Hold the agent's name against all others, from now until `release` or death."""
        return self.database.lock_agent(agent)

    def append(
        self, rows: Iterable[Row], on_difference: Callable[[Row, str], object] | None = None
    ) -> Appended:
        """Append durably, all rows or none. A row that is already there adds nothing.

        Raises Conflict if an id or a state version is taken by other content. With
        `on_difference`, a taken id counts as already present, and the callback is told how it
        differs. After StoreUnavailable, the same call is safe whether or not it took effect.
        """
        batch = chain.salted(list(rows))
        if not batch:
            return Appended(0, 0)
        if self._behind:
            self.upgrade()
        try:
            # Nearly every batch is all new, and the database's own checks prove it for nothing.
            with self.database.writing() as connection:
                self._extend(connection, batch)
            return Appended(len(batch), 0)
        except KeyTaken:
            pass
        differences: list[tuple[Row, str]] = []
        with self.database.writing() as connection:
            fresh = self._sift(batch, differences if on_difference else None)
            self._extend(connection, fresh)
        if on_difference:
            for row, message in differences:
                on_difference(row, message)
        return Appended(len(fresh), len(batch) - len(fresh))

    def _extend(self, connection: Connection, batch: Sequence[chain.Salted]) -> None:
        last = self.database.run(connection, queries.head, {}).fetchall()
        seq, previous = last[0] if last else (0, chain.GENESIS)
        if type(previous) is not bytes:
            raise StoreDamaged(f"The last hash in {self.name} is damaged. Run `tracestore verify`.")
        self.database.insert(connection, chain.extend(seq, previous, time.time_ns() // 1000, batch))

    def _sift(
        self, batch: list[chain.Salted], differences: list[tuple[Row, str]] | None
    ) -> list[chain.Salted]:
        """The rows that are new. Call it under the append lock, so that they stay so."""
        stored = self.stored([row for row, _, _ in batch])
        taken: dict[tuple[str, str | int | None], Row] = {}
        fresh = []
        for index, item in enumerate(batch):
            row = item[0]
            holder = (
                taken.get((row.agent, row.id))
                or stored.get(index)
                or taken.get((row.agent, row.state_version))
            )
            if holder is None:
                fresh.append(item)
                taken[row.agent, row.id] = row
                if row.state_version is not None:
                    taken[row.agent, row.state_version] = row
            elif message := clash(holder, row):
                if differences is None or holder.id != row.id:
                    raise Conflict(message, index)
                differences.append((row, message))
        return fresh


def clash(holder: Row | Entry, row: Row) -> str | None:
    """Why `row` conflicts with the holder of its id or state version. None if it repeats it."""
    where = f"at position {holder.seq}" if isinstance(holder, Entry) else "earlier in this input"
    if holder.id != row.id:
        return (
            f"state `version` {row.state_version} of agent {row.agent!r} is already {where}, and "
            f"its `id` was {holder.id!r} and is now {row.id!r}. Give this state another version."
        )
    change = None if holder.body == row.body else difference(holder.body, row.body)
    return change and (
        f"record {row.id!r} of agent {row.agent!r} is already {where}, with other content: "
        f"{change}. A record never changes, so give this one another id."
    )


def _reopen(target: str) -> Log:
    return Log(target, create=False)
