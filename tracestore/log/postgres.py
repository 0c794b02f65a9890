"""What is particular to PostgreSQL: sessions, advisory locks, COPY, and hiding the password."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.sql import SQL
from sqlalchemy import BigInteger, Text, bindparam, cast, func, literal_column, select
from sqlalchemy.dialects.postgresql import JSON
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from tracestore.log.chain import Sealed
from tracestore.log.database import Connection, Database, Line, compiled
from tracestore.log.errors import KeyTaken, StoreDamaged, StoreUnavailable, dropped_record
from tracestore.log.locks import AgentLock
from tracestore.log.postgres_agents import LockSession, SessionLock
from tracestore.log.queries import Query, Syntax
from tracestore.log.schema import COLUMNS, POSTGRES_TRIGGERS, records
from tracestore.replay.errors import TracestoreError

_DEFAULTS = {
    "fallback_application_name": "tracestore",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "tcp_user_timeout": "40000",
}
# Every query here is meant for an index, even if it was first planned while the table was empty.
# The server ends the session of a writer that has frozen or vanished, which frees its locks.
_SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
    "idle_in_transaction_session_timeout": "30s",
    "tcp_keepalives_idle": "20",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "4",
}
# The schema is that of the store which the role sees, or else the one in which it would make one.
_ABOUT_SESSION = """
    SELECT pg_backend_pid(), current_setting('synchronous_commit'), setting, source,
           (SELECT relnamespace::regnamespace::text FROM pg_class c
            JOIN pg_attribute ON attrelid = c.oid AND attname = 'state_version'
            WHERE c.oid = to_regclass('records')),
           quote_ident(current_schema())
    FROM pg_settings WHERE name = 'search_path'
"""
_APPEND_LOCK = int.from_bytes(b"trcs")
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; "
_TAKE_TURN = f"SELECT pg_advisory_xact_lock({_APPEND_LOCK}, hashtext(current_schema()))"
_COPY = f"COPY records ({', '.join(COLUMNS)}) FROM STDIN (FORMAT BINARY)"
# Text travels as its UTF-8 bytes, so the body can go as `bytea` with no decoding.
_COPY_TYPES = ["int8", "text", "text", "text", "int8", "int8", "bytea", "int8", "bytea", "bytea"]
# A schema that the URL names is the store's alone. Without one, so is the whole database.
_TABLES = """
    SELECT CASE WHEN n.nspname = current_schema() THEN c.relname::text
                ELSE n.nspname || '.' || c.relname END,
           ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
      AND (n.nspname = current_schema() OR current_schema() = 'public'
           AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_')
      AND NOT EXISTS (SELECT FROM pg_depend
                      WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
"""
# Only a BEFORE trigger can change a row. A condition or a list of columns makes it another one.
_TRIGGERS = """
    SELECT t.tgname::text, concat(t.tgtype, ' ', p.prosrc, t.tgqual, t.tgattr)
    FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
    WHERE t.tgrelid = 'records'::regclass AND t.tgenabled IN ('O', 'A') AND t.tgtype & 2 = 2
"""
_DAMAGE = ("XX001", "XX002")
_MISSING_PART = ("42P01", "42703")
_NO_OPTIONS = (
    "a connection pooler, such as PgBouncer, does not pass on the URL's `options`. Leave them out, "
    "and choose the schema with ALTER ROLE ... SET search_path."
)
_BAD_URL = (
    "The PostgreSQL URL cannot be read. Write it like postgresql://user:password@host:5432/name, "
    "with @ / ? % and spaces in a password as %40 %2F %3F %25 and %20."
)


def _syntax() -> Syntax:
    def array(name: str) -> Any:
        return cast(bindparam(name, type_=Text), JSON)

    positions = func.json_array_elements_text(array("positions")).table_valued("value")
    keys = func.json_array_elements(array("keys")).table_valued("value", with_ordinality="place")
    keys = keys.render_derived()
    agent, id, version = (keys.c.value.op("->>")(literal_column(str(n))) for n in range(3))
    return Syntax(
        dialect=PGDialect_psycopg(paramstyle="pyformat"),
        body=func.convert_to(records.c.body, literal_column("'UTF8'")),
        body_size=func.octet_length(records.c.body),
        listed_positions=select(cast(positions.c.value, BigInteger)),
        listed_keys=select(
            (keys.c.place - literal_column("1")).label("place"),
            agent.label("agent"),
            id.label("id"),
            cast(version, BigInteger).label("state_version"),
        ),
    )


class _Connection(psycopg.Connection[Any]):
    local_settings = ""
    """Behind a pooler, the SQL with which each transaction starts. Otherwise empty."""

    def begin(self, then: str = "") -> None:
        self.execute(_BEGIN + self.local_settings + then, prepare=False)


class Postgres(Database):
    """A store in a database, or in one schema of it.

    Each connection puts the store's schema first on its search path, so `current_schema()` names
    it, in lock keys too. A pooler may hand the session to another client after any transaction, so
    behind one nothing is prepared, and each setting lasts for one transaction.
    """

    syntax = _syntax()
    engine_url = "postgresql+psycopg://"
    driver_errors = (psycopg.Error,)
    triggers = POSTGRES_TRIGGERS

    def __init__(self, url: str) -> None:
        self._names = LockSession()
        super().__init__()
        # libpq's complaints quote the URL, and it reads the rest of a password that holds a bare
        # @ or / as the host or the database, which every message would then show.
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except (psycopg.Error, ValueError):
            raise TracestoreError(_BAD_URL) from None
        host, port, dbname = (given.get(key, "") for key in ("host", "port", "dbname"))
        if "@" in host[1:] + dbname or "password=" in host + dbname or port.strip("0123456789,"):
            raise TracestoreError(_BAD_URL)
        place = f"{host}{':' if port else ''}{port}/{dbname}"
        self.name = f"postgresql://{given['user'] + '@' if 'user' in given else ''}{place}"
        self.identity = self._address = f"postgresql://{place} {given.get('options', '')}".rstrip()
        self.target = url
        timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10")}
        self._parameters: dict[str, Any] = _DEFAULTS | timeout | given | {"client_encoding": "UTF8"}
        self._search_path: str | None = None
        """Fixed by the first connection, so that all later ones use the same table."""
        self._writing_thread: int | None = None

    def missing(self) -> TracestoreError:
        return TracestoreError(
            f"There is no store at {self.name}: the database is empty. Name another with --db or "
            "TRACESTORE_DB, or make one with `tracestore ingest FILE`."
        )

    def connect(self, *, write: bool) -> Connection:
        connection = _Connection.connect(autocommit=True, **self._parameters)
        try:
            encoding = connection.info.parameter_status("server_encoding")
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise TracestoreError(
                    f"{self.name} is in {encoding}, which cannot hold every record. Use a database "
                    "made with ENCODING 'UTF8'."
                )
            self._configure(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _configure(self, connection: _Connection) -> None:
        [(pid, synchronous, path, source, found, own)] = connection.execute(_ABOUT_SESSION)
        # A pooler gives its clients a process id of its own making, for cancelling queries.
        pooled = pid != connection.info.backend_pid
        options = self._parameters.get("options", "")
        if pooled and "search_path" in options and source not in ("client", "session"):
            raise TracestoreError(f"Cannot use {self.name}: {_NO_OPTIONS}")
        if self._search_path is None and (schema := found or own):
            # A new store must not take another program's `alembic_version` for its own.
            self._search_path = f"{schema}, {path}" if found else schema
            if schema != "public" and "search_path" not in options:
                self.identity = f"{self._address} {schema}"
        settings = _SETTINGS | {
            "lock_timeout": f"{round(self.lock_timeout * 1000)}ms",
            "synchronous_commit": "on" if synchronous == "off" else synchronous,
            "search_path": self._search_path or path,
        }
        calls = (
            SQL("set_config({}, {}, {})").format(name, value, pooled)
            for name, value in settings.items()
        )
        statement = f"SELECT {SQL(', ').join(calls).as_string(connection)}; "
        if pooled:
            connection.prepare_threshold, connection.local_settings = None, statement
        else:
            connection.execute(statement)

    def translate(self, error: Exception) -> TracestoreError:
        state = getattr(error, "sqlstate", None) or ""
        said = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
        if state == "23505":
            return KeyTaken(f"{self.name} refused a record: {said}.")
        if state == "55P03":
            return self.timed_out()
        if state == "42501":
            return TracestoreError(
                f"{self.name}: {said}. To read, a role needs SELECT on records and "
                "alembic_version; to append, INSERT on records; to create or upgrade, ownership."
            )
        if state == "3F000":
            return TracestoreError(f"{self.name}: {said}. Make it first, with CREATE SCHEMA.")
        if advice := _pooler_advice(state, said):
            return TracestoreError(f"Cannot use {self.name}: {said}. It seems that {advice}")
        # An error that has a context arose in other code, such as a trigger that someone added.
        context = error.diag.context if isinstance(error, psycopg.Error) else None
        if state in _DAMAGE or (state in _MISSING_PART and not context):
            return StoreDamaged(f"{self.name} is damaged: {said}. Restore it from a sealed export.")
        within = f" ({context.splitlines()[0]})" if context else ""
        return StoreUnavailable(f"Cannot use {self.name}: {said}{within}.")

    def pin(self, connection: Connection) -> None:
        """Keep the connection on one session, so that it can hold session locks behind a pooler.

        That takes a transaction which never ends. It holds no snapshot, so it delays no vacuum.
        The pooler ends the session when the connection closes. Run each later statement within
        `connection.transaction()`, so that an error leaves this transaction usable.
        """
        if (
            connection.local_settings
            and connection.info.transaction_status == TransactionStatus.IDLE
        ):
            connection.begin("SET LOCAL idle_in_transaction_session_timeout = 0")

    def on_line(self, line: Line, work: Callable[[Connection], Any]) -> Any:
        """Do `work`, and once more on a new connection if the old one turns out to have died."""
        if line.connection is not None:
            try:
                return work(line.connection)
            except psycopg.Error:
                if not line.connection.closed:
                    raise
                line.close()
        line.connection = self.connect(write=line is self._writer)
        return work(line.connection)

    def run(self, connection: Connection, query: Query, values: Mapping[str, Any]) -> Any:
        return connection.execute(compiled(Postgres, query), values, binary=True)

    def reading(self, work: Callable[[Connection], Any]) -> Any:
        with self.translating():
            # The writers that wait for this one may hold every other session of a pooler.
            if self._writing_thread == threading.get_ident():
                return work(self._writer.connection)
            with self._reader.lock:
                return self.on_line(self._reader, partial(_read, work))

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        line = self._writer
        if not line.lock.acquire(timeout=self.lock_timeout):
            raise self.timed_out()
        try:
            with self.translating():
                self.on_line(line, lambda connection: connection.begin(_TAKE_TURN))
                self._writing_thread = threading.get_ident()
                yield line.connection
                line.connection.commit()
        except BaseException:
            try:
                if line.connection is not None:
                    line.connection.rollback()
            except psycopg.Error:
                line.close()
            raise
        finally:
            self._writing_thread = None
            line.lock.release()

    def insert(self, connection: Connection, rows: Iterable[Sealed]) -> None:
        cursor, sent = connection.cursor(), 0
        with cursor.copy(_COPY) as copy:
            copy.set_types(_COPY_TYPES)
            for row in rows:
                copy.write_row(row)
                sent += 1
        if cursor.rowcount != sent:
            raise dropped_record()

    def tables(self, connection: Connection) -> dict[str, set[str]]:
        return {name: set(columns) for name, columns in connection.execute(_TABLES)}

    def trigger_definitions(self) -> dict[str, str]:
        return dict(self.reading(lambda connection: connection.execute(_TRIGGERS).fetchall()))

    def lock_agent(self, agent: str) -> AgentLock:
        return SessionLock(self, self._names, agent)

    def lines_to_close_at_fork(self) -> list[Line]:
        """None, as that would wait for the server. The child lets go of its copies instead."""
        return []

    def forked(self) -> None:
        """Cut the copied sockets without a word to the server. They would keep the locks alive."""
        for line in (self._reader, self._writer, self._names.line):
            line.lock, connection, line.connection = threading.RLock(), line.connection, None
            if connection is not None:
                with suppress(psycopg.Error), open(os.devnull) as nothing:
                    os.dup2(nothing.fileno(), connection.fileno())
                    connection.close()
        self._writing_thread = None
        self._names.agents.clear()


def _read(work: Callable[[Connection], Any], connection: _Connection) -> Any:
    if not connection.local_settings:
        return work(connection)
    try:
        connection.begin()
        return work(connection)
    finally:
        if not connection.closed:
            connection.rollback()


def _pooler_advice(state: str, said: str) -> str | None:
    """What to do, if the error is one that only a connection pooler causes."""
    if "statement pooling" in said:
        return "the pooler is in statement mode. Set its pool_mode to transaction or session."
    if "unsupported startup parameter" in said:
        return _NO_OPTIONS
    if state in ("42P05", "26000"):
        return (
            "a connection pooler shares this session with other clients. Use PgBouncer, put the "
            "pooler in session mode, or connect to the server itself."
        )
    return None
