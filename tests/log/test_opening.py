"""Naming a store, and leaving alone what is not ours to change."""

import os
import shutil
import sqlite3
import subprocess

import pytest

from tests.log.tools import contents, crashed_copy, filled, owner, python, row
from tests.support import SAMPLES
from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError


def test_one_store_has_many_spellings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    name = "a b?#%41.db"
    first = filled(name)
    (tmp_path / "link.db").symlink_to(name)
    urls = [f"sqlite:///{name}", f"SQLite+pysqlite:///{tmp_path / name}"]
    for spelling in (tmp_path / name, f"~/{name}", "link.db", *urls):
        with Log(spelling, create=False) as log:
            assert (log.identity, log.head().seq) == (first.identity, 7)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("", "neither a path nor a URL"),
        (".", "is a folder"),
        ("no/such.db", "is not a folder"),
        ("mysql://me:secret@localhost/db", "mysql:// URL"),
        ("sqlite://traces.db", "three slashes"),
        ("sqlite:///a.db?timeout=30", "no `.options`"),
        ("sqlite:///file:a.db?mode=ro&uri=true", "no `.options`"),
        ("sqlite:///:memory:?cache=shared", "no `.options`"),
        ("a.db?timeout=30", "no `.options`"),
        ("file:a.db", "no `file:`"),
        ("sqlite:a.db", "sqlite:///traces.db"),
        ("postgresql:/me:secret@localhost/db", "neither a path nor a URL"),
        ("dbname=traces password=secret", "neither a path nor a URL"),
    ],
)
def test_a_bad_name_makes_no_file(name, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TracestoreError, match=message) as caught:
        Log(name)
    assert "secret" not in str(caught.value)
    assert contents(tmp_path) == {}


def test_a_store_that_was_made_under_a_name_with_options_still_opens(tmp_path):
    filled(tmp_path / "a.db")
    (tmp_path / "a.db").rename(tmp_path / "a.db?timeout=30")
    with Log(f"sqlite:///{tmp_path}/a.db?timeout=30") as log:
        assert log.head().seq == 7


def test_a_missing_store_says_what_exists(tmp_path):
    filled(tmp_path / "fleet.db")
    before = contents(tmp_path)
    with pytest.raises(TracestoreError, match=r"no store at .*traces\.db.*holds fleet\.db"):
        Log(tmp_path / "traces.db", create=False)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("tables", [["orders"], ["records"], ["records", "alembic_version"]])
def test_someone_elses_database_is_refused(target, tables):
    with owner(target) as sql:
        for table in tables:
            sql(f"CREATE TABLE {table} (version_num text)")
            sql(f"INSERT INTO {table} VALUES ('3adcc9a56557')")
    with pytest.raises(TracestoreError, match=f"not a tracestore database.*{tables[0]}"):
        Log(target)


@pytest.mark.parametrize("kind", ["delete", "wal", "crashed", "text"])
def test_someone_elses_file_keeps_every_byte(tmp_path, kind):
    folder, theirs = tmp_path / "theirs", tmp_path / "theirs" / "app.db"
    folder.mkdir()
    if kind == "text":
        shutil.copy(SAMPLES / "clean_run.jsonl", theirs)
    else:
        with owner(tmp_path / "app.db" if kind == "crashed" else theirs) as sql:
            sql(f"PRAGMA journal_mode = {'delete' if kind == 'delete' else 'wal'}")
            sql("CREATE TABLE orders (id)")
            for path in tmp_path.glob("app.db*"):
                shutil.copy(path, folder)
    before = contents(folder)
    with pytest.raises(TracestoreError, match="not a tracestore database"):
        Log(theirs)
    scratch = {"app.db-shm": None}
    assert contents(folder) | scratch == before | scratch


@pytest.mark.parametrize("revision", ["tracestore_0999", "9f8e7d"])
def test_a_newer_store_is_refused(target, revision):
    filled(target)
    with owner(target) as sql:
        sql("UPDATE alembic_version SET version_num = ?", revision)
    with pytest.raises(TracestoreError, match=f"newer release.*{revision}.*Upgrade tracestore"):
        Log(target)


def test_sqlite_syncs_every_commit_to_a_wal(tmp_path):
    with Log(tmp_path / "store.db") as log, log.database.writing() as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        assert connection.execute("PRAGMA synchronous").fetchone() == (2,)
        assert connection.execute("PRAGMA fullfsync").fetchone() == (1,)


def test_a_closed_writer_leaves_its_records_in_the_main_file(tmp_path):
    filled(tmp_path / "store.db")
    with Log(tmp_path / "store.db") as reader:
        filled(tmp_path / "store.db", [row("last")])
        subprocess.run(["cp", tmp_path / "store.db", tmp_path / "copy.db"], check=True)
        with Log(tmp_path / "copy.db") as copy:
            assert copy.head() == reader.head()


READS = ["head", "verify --deep", "export --sealed", "tail --no-follow", "db status", "audit"]


@pytest.mark.parametrize("crashed", [False, True])
def test_read_commands_change_no_byte(cli, tmp_path, crashed):
    path = crashed_copy(tmp_path / "evidence", tmp_path)
    if not crashed:
        sqlite3.connect(path).execute("PRAGMA wal_checkpoint").connection.close()
    before = contents(path.parent)
    assert ("store.db-wal" in before) == crashed
    for command in READS:
        cli("--db", path, *command.split())
    scratch = {"store.db-shm": None} if crashed else {}
    assert contents(path.parent) | scratch == before | scratch


def bound_by_modes():
    """A command under which file modes hold, even for root."""
    if os.geteuid() != 0:
        return []
    if not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be bound by file modes")
    return ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


INVESTIGATE = """
import sys
from tests.log.tools import row
from tracestore.log.errors import StoreUnavailable
from tracestore.log.log import Log
from tracestore.log.verify import verify

for path in sys.argv[1:]:
    with Log(path) as log:
        result = verify(log, deep=True)
        try:
            log.append([row("new")])
        except StoreUnavailable as error:
            print(result.ok, result.records, "read-only" in str(error))
"""


def test_read_only_media_can_be_investigated(tmp_path):
    paths = []
    for number, ends in enumerate([("", "-wal", "-shm"), ("", "-wal"), (), ()]):
        (scratch := tmp_path / f"scratch{number}").mkdir()
        paths.append(crashed_copy(tmp_path / f"medium{number}", scratch, ends))
        if not ends:
            shutil.copy(scratch / "live.db", paths[-1])
        for file in paths[-1].parent.iterdir():
            file.chmod(0o444)
    for path in paths[:-1]:  # The last is a read-only file in a folder that can be written.
        path.parent.chmod(0o555)
    before = [contents(path.parent) for path in paths]
    output, _ = python(INVESTIGATE, *paths, under=bound_by_modes()).communicate()
    assert output.splitlines() == ["True 7 True"] * 4
    assert [contents(path.parent) for path in paths] == before


WATCH = """
import sys
from tracestore.log.log import Log

log = Log(sys.argv[1])
for _ in sys.stdin:
    print(log.head().seq, flush=True)
"""


def test_a_reader_that_may_not_write_still_sees_new_records(tmp_path):
    path = tmp_path / "store.db"
    filled(path)
    with python(WATCH, path, under=bound_by_modes()) as watcher:
        for seq in (8, 9):
            tmp_path.chmod(0o755)
            filled(path, [row(f"r{seq}")])
            tmp_path.chmod(0o555)
            print(file=watcher.stdin, flush=True)
            assert watcher.stdout.readline() == f"{seq}\n"
