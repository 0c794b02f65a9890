"""What is particular to SQLite: files, pragmas and the file lock."""

import os
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import LargeBinary, bindparam, cast, func, literal_column, select
from sqlalchemy.dialects import sqlite

from tracestore.log import database
from tracestore.log.chain import Sealed
from tracestore.log.database import Claim, Connection, Database
from tracestore.log.errors import KeyTaken, StoreDamaged, StoreUnavailable
from tracestore.log.locks import FileClaim, append_lock
from tracestore.log.queries import Syntax
from tracestore.log.schema import COLUMNS, records
from tracestore.replay.errors import TracestoreError
from tracestore.replay.wording import listed

MEMORY = ":memory:"

# OR FAIL spares SQLite a statement journal for each row. The transaction is what rolls back.
_INSERT = (
    f"INSERT OR FAIL INTO records ({', '.join(COLUMNS)}) VALUES "
    f"({', '.join('CAST(? AS TEXT)' if name == 'body' else '?' for name in COLUMNS)})"
)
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
    triggers = frozenset(["records_no_update", "records_no_delete", "records_no_replace"])

    def __init__(self, path: str) -> None:
        super().__init__()
        self.name = path
        self.target = self.identity = os.path.realpath(os.path.expanduser(path))

    def exists(self) -> bool:
        if os.path.isdir(self.target):
            raise TracestoreError(f"{self.name} is a folder. Name a file in it, such as traces.db.")
        return os.path.exists(self.target)

    def missing(self) -> TracestoreError:
        folder = Path(self.target).parent
        if not folder.is_dir():
            return TracestoreError(f"there is no store at {self.name}: {folder} is not a folder.")
        others = sorted(
            path.name
            for path in folder.iterdir()
            if path.suffix in (".db", ".sqlite", ".sqlite3") and str(path) != self.target
        )
        beside = f" Its folder holds {listed(others)}." if others else ""
        return TracestoreError(
            f"there is no store at {self.name}.{beside} Name one with --db or TRACESTORE_DB, or "
            "make one with `tracestore ingest FILE`."
        )

    def connect(self, *, write: bool) -> Connection:
        options = "mode=rwc" if write else self._reading_options()
        connection = _connect(f"{Path(self.target).as_uri()}?{options}")
        try:
            if write:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA synchronous = FULL")
                connection.execute("PRAGMA cache_size = -32000")
                connection.execute("PRAGMA journal_size_limit = 67108864")
            else:
                connection.execute("PRAGMA query_only = ON")
                connection.execute("PRAGMA cache_size = -8000")
        except BaseException:
            connection.close()
            raise
        return connection

    def _reading_options(self) -> str:
        """How to read so that no byte changes and no file is left behind."""
        if os.path.exists(f"{self.target}-wal"):
            return "mode=ro"  # Closing would otherwise fold a crashed writer's WAL into the file.
        if self._writable():
            return "mode=rw"  # Only such a connection removes the empty WAL that it makes.
        return "immutable=1&mode=ro"

    def _writable(self) -> bool:
        return os.access(os.path.dirname(self.target), os.W_OK) and (
            os.access(self.target, os.W_OK) or not os.path.exists(self.target)
        )

    def translate(self, error: Exception) -> TracestoreError:
        if isinstance(error, TimeoutError):
            return StoreUnavailable(self.lock_timeout())
        if isinstance(error, OSError):
            return StoreUnavailable(f"cannot use {error.filename or self.name}: {error.strerror}.")
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_CONSTRAINT:
            return KeyTaken(f"{self.name} refused a record: {error}.")
        if code == sqlite3.SQLITE_NOTADB:
            return TracestoreError(
                f"{self.name} is not a tracestore database, and was left as it is. If it is a "
                "trace, load it with `tracestore ingest`; --db names the store to load it into."
            )
        if code in _ADVICE:
            return StoreUnavailable(f"cannot use {self.name}: {error}. {_ADVICE[code]}")
        return StoreDamaged(f"{self.name} is damaged: {error}. Restore it from a sealed export.")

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
            raise StoreUnavailable(f"cannot write to {self.name}. {advice}")
        return append_lock(self.target, database.LOCK_TIMEOUT_S)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        # The file lock also covers the checkpoint that a commit may run.
        line = self._writer
        try:
            with self._turn(), line.lock:
                if line.connection is None:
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
        connection.executemany(_INSERT, rows)

    def claim(self, agent: str) -> Claim:
        with self.translating():
            return FileClaim(self.target, agent, self.taken)

    def working_triggers(self) -> set[str]:
        listing = (
            "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'records' "
            "AND sql LIKE '%RAISE(%'"
        )
        return {name for (name,) in self.reading(lambda c: c.execute(listing).fetchall())}

    def damage(self) -> list[str]:
        found = self.reading(lambda c: c.execute("PRAGMA integrity_check(5)").fetchall())
        return [message for (message,) in found if message != "ok"]


def _connect(uri: str, factory: type[sqlite3.Connection] = sqlite3.Connection) -> Connection:
    return sqlite3.connect(
        uri,
        uri=True,
        timeout=database.LOCK_TIMEOUT_S,
        isolation_level=None,
        check_same_thread=False,
        factory=factory,
    )


class _Lasting(sqlite3.Connection):
    def close(self) -> None:
        """The records live in the connection, so it lasts as long as its store."""


class _HeldName(Claim):
    def __init__(self, names: dict[str, Claim], agent: str) -> None:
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
        self._connection = _connect(MEMORY, _Lasting)
        self._reader.lock = self._writer.lock
        self._names: dict[str, Claim] = {}

    def exists(self) -> bool:
        return True

    def missing(self) -> TracestoreError:
        return TracestoreError(f"a {MEMORY} store starts empty, so there is nothing to read.")

    def connect(self, *, write: bool) -> Connection:
        return self._connection

    def _turn(self) -> AbstractContextManager[None]:
        return nullcontext()

    def claim(self, agent: str) -> Claim:
        claim = _HeldName(self._names, agent)
        if self._names.setdefault(agent, claim) is not claim:
            raise self.taken(agent)
        return claim
