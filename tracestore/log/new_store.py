"""Filling a new store with a whole chain, so that it appears complete or not at all."""

import glob
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tracestore.log import queries, revisions
from tracestore.log.chain import Sealed
from tracestore.log.database import Database
from tracestore.log.sqlite import MEMORY, Sqlite
from tracestore.replay.errors import TracestoreError
from tracestore.replay.text.wording import counted

_BULK_PRAGMAS = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000"
_GUARDS = "SELECT type, name, sql FROM sqlite_master WHERE tbl_name = 'records' AND type != 'table'"


def not_empty(name: str, records: int, advice: str) -> TracestoreError:
    return TracestoreError(f"{name} already holds {counted(records, 'record')}, and {advice}")


def refuse_used(database: Database, advice: str) -> None:
    if revisions.revision_of(database) and (last := database.read(queries.head)):
        raise not_empty(database.name, last[0][0], advice)


def fill(
    database: Database,
    rows: Iterable[Sealed],
    advice: str,
    mode: int | None,
    check: Callable[[], object],
) -> None:
    """Make the store from `rows`, whose keys are known to be distinct.

    `check` is called at the last moment. It and `rows` may raise. A new file gets `mode`.
    """
    if isinstance(database, Sqlite) and database.target != MEMORY and not database.exists():
        with database.translating(), _draft_of(database, advice, mode) as draft:
            _load(database, draft, rows)
            check()
        return
    with database.writing() as connection:
        revisions.upgrade_within(database, connection)
        if last := database.run(connection, queries.head, {}).fetchall():
            raise not_empty(database.name, last[0][0], advice)
        database.insert(connection, rows)
        check()


@contextmanager
def _draft_of(database: Sqlite, advice: str, mode: int | None) -> Iterator[Path]:
    """A hidden file that becomes the store if the block ends well."""
    path = Path(database.target)
    if not path.parent.is_dir():
        raise TracestoreError(f"Cannot make {database.name}: {path.parent} is not a folder.")
    for left_by_a_kill in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.part"):
        left_by_a_kill.unlink(missing_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        draft.touch(0o666 if mode is None else mode)
        if mode is not None:
            draft.chmod(mode)
        yield draft
        if path.exists():
            raise TracestoreError(f"{database.name} was made by another program, and {advice}")
        for end in ("-wal", "-shm"):  # Those of a deleted store would be taken for this one's.
            Path(f"{path}{end}").unlink(missing_ok=True)
        draft.replace(path)
        with suppress(OSError):  # Windows cannot open a folder.
            _sync(path.parent, os.O_RDONLY)
    finally:
        draft.unlink(missing_ok=True)


def _load(database: Sqlite, draft: Path, rows: Iterable[Sealed]) -> None:
    """Nothing else knows the draft, so it needs no journal, and gets its indexes at the end."""
    with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
        connection.executescript(f"{_BULK_PRAGMAS}; BEGIN")
        revisions.upgrade_within(database, connection)
        guards = connection.execute(_GUARDS).fetchall()
        for kind, name, _ in guards:
            connection.execute(f"DROP {kind} {name}")
        database.insert(connection, rows)
        for _, _, definition in guards:
            connection.execute(definition)
        connection.commit()
        connection.executescript(
            "PRAGMA fullfsync = ON; PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL"
        )
    _sync(draft, os.O_RDWR)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
