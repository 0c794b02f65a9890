"""Each agent's audit, stretch by stretch, in a SQLite file of the cache.

This knows where things are kept, and not what they mean. Every blob has a checksum, and anything
that is wrong with the file is raised as `CacheFault`.
"""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, Literal, NamedTuple
from zlib import crc32

from tracestore.cache.folder import cache_folder
from tracestore.log.log import Log
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.rules.findings import RULES_VERSION

_FORMAT = 2
_SET_UP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS agents (agent TEXT PRIMARY KEY, upto INTEGER, hash TEXT, summary BLOB);
CREATE TABLE IF NOT EXISTS stretches (
    agent TEXT, number INTEGER, ts INTEGER, seq INTEGER, follows INTEGER, version INTEGER,
    version_ts INTEGER, nameless INTEGER, found BLOB, places BLOB, start BLOB
);
CREATE UNIQUE INDEX IF NOT EXISTS stretches_in_order ON stretches (agent, number);
CREATE INDEX IF NOT EXISTS stretches_by_time ON stretches (agent, ts, seq, number);
CREATE INDEX IF NOT EXISTS with_findings ON stretches (agent, number) WHERE found IS NOT NULL;
CREATE TABLE IF NOT EXISTS names (
    agent TEXT, name BLOB, number INTEGER, PRIMARY KEY (agent, name)
) WITHOUT ROWID;
"""
_LAST_BEFORE = """
SELECT number, ts FROM stretches
WHERE agent = ? AND number <= ? AND follows <= ? AND version <= ? AND version_ts <= ?
AND nameless <= ? ORDER BY number DESC LIMIT 1
"""
_HOLDING = """
SELECT number FROM stretches WHERE agent = ? AND (ts, seq) <= (?, ?)
ORDER BY ts DESC, seq DESC LIMIT 1
"""
_NAMES_AT_ONCE = 500

Part = Literal["found", "places", "start"]


class CacheFault(Exception):
    """The file is damaged or out of reach."""


class Mark(NamedTuple):
    """An agent's stretches hold all its records up to the position `upto`, which has `hash`."""

    upto: int
    hash: str
    summary: bytes


class Stretch(NamedTuple):
    number: int
    ts: int
    seq: int
    """With `ts`, the place of its first record in the agent's order."""
    follows: int
    """The highest log position in the stretches before it."""
    version: int
    version_ts: int
    """The state that it opens with, and its time. With none, both are lower than any."""
    nameless: bool
    found: bytes | None
    places: bytes
    start: bytes


class StretchCache:
    """One store's file. Threads may share this, and other processes the file."""

    def __init__(self, log: Log) -> None:
        self._log, folder = log, cache_folder(log)
        self._path = folder and folder / f"audits-{RULES_VERSION}-{_FORMAT}.db"
        self._connections: dict[tuple[int, int], sqlite3.Connection] = {}
        self._hashes: dict[int, str | None] = {}
        weakref.finalize(self, _close, self._connections)

    def close(self) -> None:
        _close(self._connections)

    def __reduce__(self) -> tuple[Any, ...]:
        return StretchCache, (self._log,)

    @contextmanager
    def snapshot(self, how: Literal["DEFERRED", "IMMEDIATE"] = "DEFERRED") -> Iterator[None]:
        """Within it the file stands still. Every other method must be called within one."""
        try:
            with self._connection() as connection:
                connection.execute(f"BEGIN {how}")
                yield
        except sqlite3.OperationalError as error:  # It is busy, full or read-only.
            raise CacheFault from error
        except (sqlite3.Error, _Damaged) as error:
            self._start_anew()
            raise CacheFault from error

    def mark(self, agent: str) -> Mark | None:
        """The agent's mark, unless it has none or that is of another log."""
        row = self._run("SELECT upto, hash, summary FROM agents WHERE agent = ?", agent).fetchone()
        if row is None or type(row[0]) is not int or row[1] != self._hash_at(row[0]):
            return None
        return Mark(row[0], row[1], _opened(row[2]))

    def last_before(
        self,
        agent: str,
        number: int,
        *,
        upto: int | None = None,
        version: int | None = None,
        ts: int | None = None,
        nameless: bool = True,
    ) -> tuple[int, int]:
        """The number and time of the last stretch up to `number` that opens within these bounds."""
        bounds = (MAX_INTEGER if bound is None else bound for bound in (upto, version, ts))
        found = self._run(_LAST_BEFORE, agent, number, *bounds, nameless).fetchone()
        if found is None:
            raise _Damaged
        return found[0], found[1]

    def holding(self, agent: str, ts: int, seq: int) -> int:
        """The number of the stretch in which a record of this time and position belongs."""
        found = self._run(_HOLDING, agent, ts, seq).fetchone()
        return found[0] if found else 0

    def first_with(self, agent: str, names: Iterable[str]) -> int | None:
        """The number of the first stretch that has one of `names`. The last one's are not kept."""
        keys, numbers = map(_key, names), list[int | None]()
        while some := list(islice(keys, _NAMES_AT_ONCE)):
            wanted = f"agent = ? AND name IN ({','.join('?' * len(some))})"
            rows = self._run(f"SELECT min(number) FROM names WHERE {wanted}", agent, *some)
            numbers += rows.fetchone()
        return min((number for number in numbers if number is not None), default=None)

    def parts(self, agent: str, part: Part, first: int, last: int) -> list[bytes]:
        """One part of each stretch from `first` to `last` that has it."""
        wanted = f"agent = ? AND number BETWEEN ? AND ? AND {part} IS NOT NULL"
        query = f"SELECT {part} FROM stretches WHERE {wanted} ORDER BY number"
        blobs = [_opened(blob) for (blob,) in self._run(query, agent, first, last)]
        if part != "found" and len(blobs) != last - first + 1:
            raise _Damaged
        return blobs

    def keep(
        self,
        agent: str,
        read: Mark | None,
        upto: int,
        summary: bytes,
        stretches: Sequence[Stretch],
        names: Iterable[tuple[str, int]],
    ) -> None:
        """Replace the agent's last stretches, unless its mark is no longer the one `read`."""
        with suppress(CacheFault), self.snapshot("IMMEDIATE"):
            if self.mark(agent) != read:
                return
            first, write = stretches[0].number, self._connection().executemany
            self._run("DELETE FROM stretches WHERE agent = ? AND number >= ?", agent, first)
            if not first:
                self._run("DELETE FROM names WHERE agent = ?", agent)
            rows = ((agent, *one[:-3], *map(_sealed, one[-3:])) for one in stretches)
            write("INSERT INTO stretches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            keys = ((agent, _key(name), number) for name, number in names)
            write("INSERT OR REPLACE INTO names VALUES (?, ?, ?)", keys)
            mark = agent, upto, self._hash_at(upto), _sealed(summary)
            self._run("INSERT OR REPLACE INTO agents VALUES (?, ?, ?, ?)", *mark)

    def advance(self, idle: Iterable[tuple[str, Mark]], upto: int) -> None:
        """Note that these agents have no record between their marks and `upto`."""
        if rows := [(upto, self._hash_at(upto), name, mark.hash) for name, mark in idle]:
            with suppress(CacheFault), self.snapshot("IMMEDIATE"):
                statement = "UPDATE agents SET upto = ?, hash = ? WHERE agent = ? AND hash = ?"
                self._connection().executemany(statement, rows)

    def _hash_at(self, seq: int) -> str | None:
        if self._hashes.get(seq) is None:
            self._hashes[seq] = self._log.hash_at(seq)
        return self._hashes[seq]

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection().execute(statement, values)

    def _connection(self) -> sqlite3.Connection:
        if self._path is None:
            raise CacheFault
        if (user := (os.getpid(), threading.get_ident())) not in self._connections:
            connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            try:
                connection.executescript(_SET_UP)
            except sqlite3.Error:
                connection.close()
                raise
            self._connections[user] = connection
        return self._connections[user]

    def _start_anew(self) -> None:
        if connection := self._connections.pop((os.getpid(), threading.get_ident()), None):
            connection.close()
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                os.unlink(f"{self._path}{suffix}")


class _Damaged(Exception):
    pass


def _close(connections: dict[tuple[int, int], sqlite3.Connection]) -> None:
    for user in [user for user in connections if user[0] == os.getpid()]:
        connections.pop(user).close()


def _key(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _sealed(blob: bytes | None) -> bytes | None:
    return None if blob is None else crc32(blob).to_bytes(4) + blob


def _opened(sealed: object) -> bytes:
    if type(sealed) is not bytes or sealed[:4] != crc32(blob := sealed[4:]).to_bytes(4):
        raise _Damaged
    return blob
