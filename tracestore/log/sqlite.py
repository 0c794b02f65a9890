"""What is particular to SQLite: files, pragmas and the file lock."""

import os
import re
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import LargeBinary, bindparam, cast, func, literal_column, select
from sqlalchemy.dialects import sqlite

from tracestore.log.chain import Sealed
from tracestore.log.database import Connection, Database
from tracestore.log.errors import KeyTaken, StoreDamaged, StoreUnavailable, dropped_record
from tracestore.log.locks import AgentLock, AppendLock, FileClaim, close_idle
from tracestore.log.queries import Query, Syntax
from tracestore.log.schema import COLUMNS, SQLITE_TRIGGERS, records
from tracestore.replay.errors import TracestoreError
from tracestore.replay.text.wording import listed

MEMORY = ":memory:"

_MOST_ROWS, _MOST_BYTES = 256, 2**20
"""The most that one INSERT carries."""
# On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore `fullfsync`.
_WRITING_PRAGMAS = """
    PRAGMA fullfsync = ON; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY
"""
# A reader may checkpoint as it closes. The last statement makes it open the WAL and its index.
_READING_PRAGMAS = """
    PRAGMA fullfsync = ON; PRAGMA query_only = ON; PRAGMA cache_size = -8000; PRAGMA schema_version
"""
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_OUR_PART_IS_BAD = re.compile(
    r"no such table: (records|alembic_version)$|no such column|table records has no column"
    r"|Could not decode to UTF-8"
).match
_UNLOCKED_VFS = "win32-none" if os.name == "nt" else "unix-none"
_ADVICE = {
    sqlite3.SQLITE_FULL: "The disk is full. Free some space, and try again.",
    sqlite3.SQLITE_IOERR: "The disk may be full or failing. Check it, and try again.",
    sqlite3.SQLITE_READONLY: "It is read-only. Make it and its folder writable, or use a copy.",
    sqlite3.SQLITE_CANTOPEN: "Check that it is there, and that you may use it and its folder.",
    sqlite3.SQLITE_BUSY: "Another program holds a transaction open on it. End that, and try again.",
}


def _syntax() -> Syntax:
    body = cast(records.c.body, LargeBinary)
    positions = func.json_each(bindparam("positions")).table_valued("value")
    keys = func.json_each(bindparam("keys")).table_valued("key", "value")
    parts = [
        func.json_extract(keys.c.value, literal_column(f"'$[{place}]'")).label(name)
        for place, name in enumerate(["agent", "id", "state_version"])
    ]
    return Syntax(
        dialect=sqlite.dialect(paramstyle="named"),
        body=body,
        body_size=func.length(body),
        listed_positions=select(positions.c.value),
        listed_keys=select(keys.c.key.label("place"), *parts),
    )


class Sqlite(Database):
    """A store in a file, in WAL mode."""

    syntax = _syntax()
    engine_url = "sqlite://"
    driver_errors = (sqlite3.Error, OSError)
    triggers = SQLITE_TRIGGERS

    def __init__(self, path: str) -> None:
        super().__init__()
        self.name = path
        self.target = self.identity = os.path.realpath(os.path.expanduser(path))
        self._unlocked_view: list[object] | None = None
        """What the files looked like when they were opened for reading without locks."""
        self._file: tuple[int, int] | None = None
        """The device and inode of the file that the connections have open."""
        self._was_there = False

    def exists(self) -> bool:
        if os.path.isdir(self.target):
            raise TracestoreError(f"{self.name} is a folder. Name a file in it, such as traces.db.")
        return os.path.exists(self.target)

    def missing(self) -> TracestoreError:
        folder = Path(self.target).parent
        if not folder.is_dir():
            return TracestoreError(f"There is no store at {self.name}: {folder} is not a folder.")
        others = sorted(
            path.name
            for path in folder.iterdir()
            if path.suffix in (".db", ".sqlite", ".sqlite3") and str(path) != self.target
        )
        beside = f" Its folder holds {listed(others)}." if others else ""
        return TracestoreError(
            f"There is no store at {self.name}.{beside} Name one with --db or TRACESTORE_DB, or "
            "make one with `tracestore ingest FILE`."
        )

    def connect(self, *, write: bool) -> Connection:
        if self._was_there and not self.exists():
            raise self.missing()
        try:
            connection = self._connect("mode=rwc" if write else self._reading_options(), write)
        except sqlite3.OperationalError as error:
            if write or _code(error) not in _NO_ROOM:
                raise
            connection = self._connect(self._options_with_no_room(), write)
        self._file, self._was_there = self._file or _file_at(self.target), True
        return connection

    def _connect(self, options: str, write: bool) -> Connection:
        uri = f"{Path(self.target).as_uri()}?{options}"
        connection = _connect(uri, _Writing if write else sqlite3.Connection, self.lock_timeout)
        try:
            if write:
                connection.store = self.target
            elif "vfs=" in options:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.executescript(_WRITING_PRAGMAS if write else _READING_PRAGMAS)
        except BaseException:
            connection.close()
            raise
        return connection

    def _reading_options(self) -> str:
        """How to read so that no byte changes and no file is left behind."""
        has_wal = os.path.exists(f"{self.target}-wal")
        self._unlocked_view = None
        if os.path.exists(f"{self.target}-journal") and not os.path.exists(f"{self.target}-lock"):
            return "mode=ro"  # Another program's unfinished transaction is not ours to roll back.
        if self._writable() and not has_wal:
            return "mode=rw"  # Only such a connection removes the empty WAL that it makes.
        if self._writable() or (has_wal and os.path.exists(f"{self.target}-shm")):
            return "mode=ro"  # Closing would otherwise fold a crashed writer's WAL into the file.
        # SQLite cannot make its shared index here. It keeps a private one if it takes no locks.
        self._unlocked_view = self._view()
        return f"mode=ro&vfs={_UNLOCKED_VFS}" if has_wal else "mode=ro&immutable=1"

    def _options_with_no_room(self) -> str:
        """How to read on a full disk, where SQLite cannot make the shared index of the WAL."""
        self._unlocked_view = self._view()
        wal = f"{self.target}-wal"
        has_records = os.path.exists(wal) and os.path.getsize(wal)
        return "mode=ro&readonly_shm=1" if has_records else "mode=ro&immutable=1"

    def _require_same_file(self) -> None:
        """A connection follows its file anywhere, and would acknowledge what nobody can find."""
        if self._file is not None and self._file != _file_at(self.target):
            raise TracestoreError(
                f"{self.name} was replaced, moved or deleted while it was open here. Start this "
                "program again. To swap a store's file, first stop all that use it."
            )

    def close(self) -> None:
        super().close()
        self._file = None

    def _view(self) -> list[object]:
        paths = filter(os.path.exists, (self.target + end for end in ("", "-wal", "-shm")))
        return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]

    def reading(self, work: Callable[[Connection], Any]) -> Any:
        self._require_same_file()
        # What is read-only to this user may still be written by its owner.
        if self._unlocked_view is not None and self._unlocked_view != self._view():
            self._reader.close()
        return Database.reading(self, work)

    def read_damaged(self, query: Query, **values: Any) -> list[Any]:
        def leniently(connection: Connection) -> Any:
            connection.text_factory = lambda data: data.decode(errors="surrogateescape")
            try:
                return self.run(connection, query, values).fetchall()
            finally:
                connection.text_factory = str

        rows: list[Any] = self.reading(leniently)
        return rows

    def _writable(self) -> bool:
        return os.access(os.path.dirname(self.target), os.W_OK) and (
            os.access(self.target, os.W_OK) or not os.path.exists(self.target)
        )

    def translate(self, error: Exception) -> TracestoreError:
        if isinstance(error, TimeoutError):
            return self.timed_out()
        if isinstance(error, OSError):
            return StoreUnavailable(f"Cannot use {error.filename or self.name}: {error.strerror}.")
        code = _code(error)
        if code == sqlite3.SQLITE_CONSTRAINT:
            return KeyTaken(f"{self.name} refused a record: {error}.")
        if code == sqlite3.SQLITE_NOTADB:
            return TracestoreError(
                f"{self.name} is not a tracestore database, and was left as it is. If it is a "
                "trace, load it with `tracestore ingest`; --db names the store to load it into."
            )
        if code == sqlite3.SQLITE_CORRUPT or _OUR_PART_IS_BAD(str(error)):
            return StoreDamaged(f"{self.name} is damaged: {error}. Restore a sealed export of it.")
        advice = _ADVICE.get(code, "Try again.")
        return StoreUnavailable(f"Cannot use {self.name}: {error}. {advice}")

    def tables(self, connection: Connection) -> dict[str, set[str]]:
        names = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        found: dict[str, set[str]] = {name: set() for (name,) in connection.execute(names)}
        if "records" in found:
            found["records"] = {row[1] for row in connection.execute("PRAGMA table_info(records)")}
        return found

    def _turn(self) -> AbstractContextManager[None]:
        if self._writer.connection is None and not self._writable():
            if not os.path.isdir(os.path.dirname(self.target)):
                raise self.missing()
            advice = _ADVICE[sqlite3.SQLITE_READONLY]
            raise StoreUnavailable(f"Cannot write to {self.name}. {advice}")
        return AppendLock(self.target, self.lock_timeout)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        # The file lock also covers the checkpoint that a commit may run.
        line = self._writer
        try:
            with self._turn(), line.lock:
                self._require_same_file()
                if line.connection is None:
                    if self._unlocked_view is not None:
                        self._reader.close()  # The writer would share its read-only index.
                    line.connection = self.connect(write=True)
                connection = line.connection
                try:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
                    connection.commit()
                except BaseException:
                    connection.rollback()
                    raise
        except self.driver_errors as error:
            raise self.translate(error) from None

    def insert(self, connection: Connection, rows: Iterable[Sealed]) -> None:
        # `executemany` gives up the GIL at each row, and then waits for it behind a busy thread.
        room = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        most = min(_MOST_ROWS, room // len(COLUMNS))
        values: list[object] = []
        held = size = 0
        for row in rows:
            values += row
            held, size = held + 1, size + len(row[6])
            if held == most or size > _MOST_BYTES:
                _insert(connection, values)
                values, held, size = [], 0, 0
        _insert(connection, values)

    def lock_agent(self, agent: str) -> AgentLock:
        with self.translating():
            return FileClaim(self.target, agent, self.taken)

    def trigger_definitions(self) -> dict[str, str]:
        listing = (
            "SELECT name, sql FROM sqlite_master "
            "WHERE type = 'trigger' AND lower(tbl_name) = 'records'"
        )
        return dict(self.reading(lambda connection: connection.execute(listing).fetchall()))

    def damage(self) -> list[str]:
        found = self.reading(lambda c: c.execute("PRAGMA integrity_check(5)").fetchall())
        return [message for (message,) in found if message != "ok"]


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error of the driver's own."""
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF


def _file_at(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _insert(connection: Connection, values: list[object]) -> None:
    """Insert rows laid end to end, in powers of two so that few statements need preparing."""
    while values:
        rows = 1 << (len(values) // len(COLUMNS)).bit_length() - 1
        done = connection.execute(_insert_statement(rows), values[: rows * len(COLUMNS)])
        if done.rowcount != rows:
            raise dropped_record()
        values = values[rows * len(COLUMNS) :]


@cache
def _insert_statement(rows: int) -> str:
    marks = ", ".join("CAST(? AS TEXT)" if name == "body" else "?" for name in COLUMNS)
    # OR FAIL spares SQLite a statement journal. The transaction is what rolls back.
    return (
        f"INSERT OR FAIL INTO records ({', '.join(COLUMNS)}) VALUES ({'), ('.join([marks] * rows)})"
    )


def _connect(uri: str, factory: type[sqlite3.Connection], timeout: float) -> Connection:
    return sqlite3.connect(
        uri,
        uri=True,
        timeout=timeout,
        isolation_level=None,
        check_same_thread=False,
        factory=factory,
    )


class _Writing(sqlite3.Connection):
    store: str

    def close(self) -> None:
        """Move the WAL into the main file, which SQLite does only if nobody else has it open."""
        with suppress(OSError, sqlite3.Error):  # The WAL keeps the records safe either way.
            if os.path.exists(self.store):
                with AppendLock(self.store, 0):
                    self.execute("PRAGMA wal_checkpoint(PASSIVE)")
        close_idle(self.store)
        super().close()


class _Lasting(sqlite3.Connection):
    def close(self) -> None:
        """The records live in the connection, so it lasts as long as its store."""


class _HeldName(AgentLock):
    def __init__(self, names: dict[str, AgentLock], agent: str) -> None:
        self._names, self._agent = names, agent

    def renew(self) -> None:
        """Nothing can take the name away."""

    def release(self) -> None:
        if self._names.get(self._agent) is self:
            del self._names[self._agent]


class Memory(Sqlite):
    """A store that ends with its process. Reads and appends take turns on one connection."""

    def __init__(self) -> None:
        super().__init__(MEMORY)
        self.target, self.identity = MEMORY, f"memory:{uuid.uuid4()}"
        self._connection = _connect(MEMORY, _Lasting, self.lock_timeout)
        self._reader.lock = self._writer.lock
        self._names: dict[str, AgentLock] = {}

    def exists(self) -> bool:
        return True

    def missing(self) -> TracestoreError:
        return TracestoreError(f"A {MEMORY} store starts empty, so there is nothing to read.")

    def connect(self, *, write: bool) -> Connection:
        return self._connection

    def _turn(self) -> AbstractContextManager[None]:
        return nullcontext()

    def lock_agent(self, agent: str) -> AgentLock:
        claim = _HeldName(self._names, agent)
        if self._names.setdefault(agent, claim) is not claim:
            raise self.taken(agent)
        return claim
