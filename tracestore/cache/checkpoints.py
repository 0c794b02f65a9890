"""Rebuilt states, kept in a SQLite file of the cache so that a read replays only a few patches."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from zlib import crc32

from tracestore.cache.folder import cache_folder, cache_path, is_current
from tracestore.log.log import Log
from tracestore.replay.rules.findings import RULES_VERSION
from tracestore.replay.values.codec import Json, encode, loads

_FILE = "checkpoints.db"
_SET_UP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS checkpoints (
    agent TEXT, state_version INTEGER, seq INTEGER, state BLOB, sequel BLOB, hash TEXT,
    rules INTEGER, checksum INTEGER, UNIQUE (agent, state_version)
);
"""
_NEAREST = """
SELECT * FROM checkpoints WHERE agent = ? AND state_version <= ? AND seq <= ?
ORDER BY state_version DESC LIMIT 1
"""
_FOLLOWING = """
SELECT * FROM checkpoints WHERE (agent, state_version) > (?, ?)
ORDER BY agent, state_version LIMIT 1
"""
_KEEP = """
INSERT INTO checkpoints AS kept VALUES (?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (agent, state_version) DO UPDATE SET
    seq = excluded.seq, state = excluded.state, sequel = excluded.sequel, hash = excluded.hash,
    rules = excluded.rules, checksum = excluded.checksum
WHERE length(excluded.sequel) >= length(kept.sequel)
"""


class Checkpoint(NamedTuple):
    agent: str
    version: int
    seq: int
    """The last log position that it rests on."""
    state: bytes
    sequel: bytes = b""
    """The patches that follow it, each made by `step`, so that most reads need nothing else."""

    @staticmethod
    def step(version: int, patch: Json) -> bytes:
        return b"\n" + encode([version, patch])

    def steps(self, version: int | None = None) -> list[tuple[int, Json]] | None:
        """The versions and patches of the sequel up to `version`. None if it does not get there."""
        end = -1
        if version is not None:
            if (start := self.sequel.find(b"\n[%d," % version)) < 0:
                return None
            end = self.sequel.find(b"\n", start + 1)
        lines = self.sequel[1:] if end < 0 else self.sequel[1:end]
        steps: list[tuple[int, Json]] = loads(b"[%b]" % lines.replace(b"\n", b","))
        return steps


class Checkpoints:
    """One store's checkpoints. One that is damaged, stale or out of reach is just not found."""

    def __init__(self, log: Log) -> None:
        self._log, self._folder = log, cache_path(log)
        self._lock = threading.Lock()
        self._connections: dict[int, sqlite3.Connection] = {}
        """By process, as a connection does not survive `fork`."""

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def nearest(self, agent: str, version: int, upto: int) -> Checkpoint | None:
        """The highest one at or below `version` that rests on nothing past `upto`."""
        return self._sound(self._row(_NEAREST, agent, version, upto))

    def all(self) -> Iterator[Checkpoint]:
        """Every one that a read would trust."""
        key = "", -1
        while row := self._row(_FOLLOWING, *key):
            key = row[:2]
            if checkpoint := self._sound(row):
                yield checkpoint

    def keep(self, checkpoints: Sequence[Checkpoint]) -> None:
        if not checkpoints or cache_folder(self._log) is None:
            return
        rows = [(*one, self._log.hash_at(one.seq), RULES_VERSION) for one in checkpoints]
        self._write(_KEEP, [(*row, _checksum(row)) for row in rows])

    def _row(self, query: str, *values: object) -> Any:
        if self._connections or self._is_there():
            with self._lock:
                try:
                    return self._connection().execute(query, values).fetchone()
                except sqlite3.Error as error:
                    self._recover(error)
        return None

    def _is_there(self) -> bool:
        folder = self._folder
        if folder is None or not os.path.exists(folder / _FILE):
            return False
        return is_current(folder, self._log)

    def _write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._lock:
            try:
                with self._connection() as connection:
                    connection.executemany(statement, rows)
            except sqlite3.Error as error:
                self._recover(error)

    def _sound(self, row: Any) -> Checkpoint | None:
        if row is None:
            return None
        agent, _, seq, state, sequel, hash, rules, checksum = row
        intact = type(state) is type(sequel) is bytes and checksum == _checksum(row)
        if intact and rules == RULES_VERSION and hash == self._log.hash_at(seq):
            return Checkpoint._make(row[:5])
        self._write("DELETE FROM checkpoints WHERE agent = ?", [[agent]])
        return None

    def _connection(self) -> sqlite3.Connection:
        assert self._folder is not None
        if (process := os.getpid()) not in self._connections:
            path = self._folder / _FILE
            self._connections[process] = sqlite3.connect(path, timeout=1, check_same_thread=False)
            self._connections[process].executescript(_SET_UP)
        return self._connections[process]

    def _disconnect(self) -> None:
        if connection := self._connections.pop(os.getpid(), None):
            connection.close()

    def _recover(self, error: sqlite3.Error) -> None:
        """Anything but a busy, full or read-only file is damage: start the file anew."""
        self._disconnect()
        if self._folder and not isinstance(error, sqlite3.OperationalError):
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    (self._folder / (_FILE + suffix)).unlink()


def _checksum(row: Sequence[Any]) -> int:
    return crc32(row[4], crc32(row[3], crc32(ascii(row[:3]).encode())))
