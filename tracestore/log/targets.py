"""From what a user names as the store to its database."""

import os
import re
from importlib.util import find_spec

from tracestore.log.database import Database
from tracestore.replay.errors import TracestoreError

_URL = re.compile(r"\s*([a-z][a-z0-9]+)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
# A mistyped URL or a libpq connection string would become a file with a password in its name.
_MEANT_FOR_POSTGRES = re.compile(r"^\W*postgres(ql)?(\+\w+)?:|\b(password|dbname)\s*=", re.I)
# Options, and SQLite's own URIs, would likewise become part of the name of a new, empty store.
_MEANT_FOR_SQLITE = re.compile(r"^(file|sqlite3?):|\?\w+=[^/]*$", re.IGNORECASE)
_FORMS = "Give the path of a SQLite file, or a URL like postgresql://user@host/database."


def database_at(target: str | os.PathLike[str]) -> Database:
    """The database for a path, a `sqlite:///` or `postgresql://` URL, or ":memory:"."""
    path = os.fspath(target)
    if url := _URL.fullmatch(path):
        scheme, rest = url[1].lower(), url[2]
        if scheme in ("postgresql", "postgres"):
            return _postgres(f"postgresql://{rest.rstrip()}")
        if scheme != "sqlite":
            raise TracestoreError(f"A store cannot be kept at a {scheme}:// URL. {_FORMS}")
        if rest and not rest.startswith("/"):
            raise TracestoreError("A SQLite URL has three slashes, as in sqlite:///traces.db.")
        path = rest[1:] or ":memory:"
    elif not path.strip() or "\0" in path or _MEANT_FOR_POSTGRES.search(path):
        raise TracestoreError(f"The store's name is neither a path nor a URL. {_FORMS}")
    if _MEANT_FOR_SQLITE.search(path) and not os.path.isfile(os.path.expanduser(path)):
        raise TracestoreError(
            "A SQLite store is named by its path, as in traces.db or sqlite:///traces.db, with no "
            "`file:` before it and no `?options` after it. tracestore sets the options itself."
        )

    from tracestore.log.sqlite import MEMORY, Memory, Sqlite

    return Memory() if path == MEMORY else Sqlite(path)


def _postgres(url: str) -> Database:
    if find_spec("psycopg") is None:
        raise TracestoreError(
            "A PostgreSQL store needs psycopg. Install tracestore with the extra `postgres`, or "
            "run: pip install 'psycopg[binary]'"
        )
    from tracestore.log.postgres import Postgres

    return Postgres(url)
