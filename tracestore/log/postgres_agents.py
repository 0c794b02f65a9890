"""Agents' names on PostgreSQL: advisory locks, which last only as long as their session."""

import os
import time
from contextlib import AbstractContextManager, suppress
from hashlib import sha256
from typing import Protocol

import psycopg

from tracestore.log.database import Connection, Line
from tracestore.log.locks import AgentLock
from tracestore.replay.errors import TracestoreError

_GRACE_S, _POLL_S = 0.5, 0.02
"""How long the server gets to notice that an earlier holder has just died."""


class Server(Protocol):
    """What the locks need of a store."""

    def connect(self, *, write: bool) -> Connection: ...
    def pin(self, connection: Connection) -> None: ...
    def translating(self) -> AbstractContextManager[None]: ...
    def taken(self, agent: str) -> TracestoreError: ...


class LockSession:
    """The one connection that holds all of a store's names. Hold `line.lock` around every call."""

    def __init__(self) -> None:
        self.line = Line()
        self.term = 0
        """How many connections it has had."""
        self.agents: set[str] = set()
        """The names that have a `SessionLock`, whether or not the server has dropped them."""

    def probe(self) -> None:
        """Close the connection if its session has ended."""
        if self.line.connection is not None:
            try:
                self.line.connection.execute("SELECT", prepare=False)
            except psycopg.Error:
                self.line.close()

    def open(self, server: Server) -> None:
        self.probe()
        if self.line.connection is None:
            self.term += 1
            self.line.connection = server.connect(write=False)
            server.pin(self.line.connection)

    def call(self, function: str, agent: str) -> bool:
        key = int.from_bytes(sha256(agent.encode(errors="replace")).digest()[:7])
        statement = f"SELECT {function}({key} # hashtext(current_schema()))"
        with self.line.connection.transaction():
            return bool(self.line.connection.execute(statement, prepare=False).fetchone()[0])


class SessionLock(AgentLock):
    def __init__(self, server: Server, session: LockSession, agent: str) -> None:
        self._server, self._session, self._agent = server, session, agent
        self._process = os.getpid()
        self._term: int | None = None
        with session.line.lock:
            if agent in session.agents:
                raise server.taken(agent)
            session.agents.add(agent)
        try:
            # It polls, as a wait in the server would hold up every other name of the session.
            end = time.monotonic() + _GRACE_S
            while not self._take():
                if time.monotonic() > end:
                    raise server.taken(agent)
                time.sleep(_POLL_S)
        except BaseException:
            self.release()
            raise

    @property
    def term(self) -> int | None:
        session = self._session
        connected = session.line.connection is not None
        return self._term if connected and self._term == session.term else None

    def probe(self) -> None:
        with self._session.line.lock:
            self._session.probe()

    def renew(self) -> None:
        if self._process == os.getpid() and not self._take():
            raise self._server.taken(self._agent)

    def _take(self) -> bool:
        session = self._session
        with session.line.lock, self._server.translating():
            session.open(self._server)
            if self.term is None and session.call("pg_try_advisory_lock", self._agent):
                self._term = session.term
            return self.term is not None

    def release(self) -> None:
        session = self._session
        with session.line.lock:
            if self._process != os.getpid():
                return
            if self.term is not None:
                with suppress(psycopg.Error):  # A session that has ended holds nothing.
                    session.call("pg_advisory_unlock", self._agent)
            self._process, self._term = 0, None
            session.agents.discard(self._agent)
            if not session.agents:
                session.line.close()
