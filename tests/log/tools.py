"""Rows for tests of the log, and the owner's own way into its database."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

from tests.support import ROOT, Trace, at
from tracestore.log.log import Log
from tracestore.log.rows import row_of
from tracestore.replay.records.parsing import parse_record


def row(id, agent="a", t=0, kind="run", **fields):
    return row_of(parse_record({"kind": kind, "agent": agent, "id": id, "at": at(t), **fields}))


def state(version, agent="a", t=0, id=None):
    return row(id or f"s{version}", agent, t, "state", version=version, snapshot={"n": version})


def story():
    """A record of each kind."""
    trace = Trace().run().snapshot(0).ask().answer(output="ja \N{EURO SIGN}").commit(buy=5)
    return [row_of(record) for record in trace.validate().fill().records()]


def filled(target, rows=None):
    """A closed log that holds `rows`, or else the story."""
    with Log(target) as log:
        log.append(story() if rows is None else rows)
    return log


def is_postgres(target):
    return str(target).startswith("postgresql:")


@contextmanager
def owner(target):
    """Runs SQL, with `?` for each value, past the log and in autocommit mode."""
    if is_postgres(target):
        import psycopg

        connection, mark = psycopg.connect(target, autocommit=True), "%s"
    else:
        connection, mark = sqlite3.connect(target, isolation_level=None), "?"
    with closing(connection):
        yield lambda sql, *values: connection.execute(sql.replace("?", mark), values)


@contextmanager
def unguarded(target):
    """`owner`, with the triggers out of the way and put back afterwards, so as to leave no sign."""
    with owner(target) as sql:
        if is_postgres(target):
            sql("ALTER TABLE records DISABLE TRIGGER USER")
            again = ["ALTER TABLE records ENABLE TRIGGER USER"]
        else:
            triggers = sql("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
            again = [definition for _, definition in triggers]
            for name, _ in triggers:
                sql(f"DROP TRIGGER {name}")
        yield sql
        for statement in again:
            sql(statement)


def python(code, *args, under=()):
    """Start a script in a process of its own, with pipes of text to and from it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    return subprocess.Popen([*under, sys.executable, "-c", code, *map(str, args)], **pipes)


def crashed_copy(folder, tmp_path, ends=("", "-wal", "-shm")):
    """The story as a killed writer leaves it: in the WAL, and not yet in the main file."""
    folder.mkdir()
    Log(tmp_path / "live.db").close()
    with Log(tmp_path / "live.db") as log:
        log.append(story())
        for end in ends:
            shutil.copy(tmp_path / f"live.db{end}", folder / f"store.db{end}")
    return folder / "store.db"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
