"""Kills, full disks and restarts."""

import subprocess
import sys
import threading

import pytest

from tests.benchmarks.fleet import Fleet
from tests.log.faults import wait_for
from tests.log.tools import crashed_copy, filled, owner, python, row
from tests.support import ROOT, read_lines
from tracestore.log.errors import StoreDamaged, StoreUnavailable
from tracestore.log.log import Appended, Log
from tracestore.log.verify import verify
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import loads


def test_killed_writers_lose_nothing(target):
    options = ["--db", target, "--seed=7", "--kills=12", "--writers=4"]
    done = subprocess.run(
        [sys.executable, "-m", "tests.log.faults", *options], cwd=ROOT, capture_output=True
    )
    print(done.stdout.decode())
    assert done.returncode == 0, done.stderr.decode()
    assert b"seed 7" in done.stdout and b"12 kills" in done.stdout


KILLED_INGEST = """
import os, signal, sys
from tracestore.cli.main import main
from tracestore.log.log import Log

extend = Log._extend

def die_in_the_second_batch(log, connection, batch):
    earlier = log.head().seq
    extend(log, connection, batch)
    if earlier:
        os.kill(os.getpid(), signal.SIGKILL)

Log._extend = die_in_the_second_batch
main(sys.argv[1:])
"""


def test_an_interrupted_ingest_finishes_when_run_again(cli, target, tmp_path):
    trace = Fleet(3).write(tmp_path / "fleet.jsonl", 3000)
    ids = [(record["agent"], record["id"]) for record in read_lines(trace)]
    with python(KILLED_INGEST, "--db", target, "ingest", trace) as ingest:
        assert ingest.wait() == -9
    part = loads(cli("--db", target, "verify", "--json").stdout)["records"]
    assert 0 < part < len(ids)
    counts = loads(cli("--db", target, "ingest", trace, "--json").stdout)
    assert (counts["appended"], counts["already_present"]) == (len(ids) - part, part)
    with Log(target) as log:
        assert [(entry.agent, entry.id) for entry in log.scan()] == ids
        assert verify(log).ok


def test_a_full_database_refuses_a_whole_batch_and_takes_it_later(tmp_path):
    rows = [row(f"r{n}", build="x" * 2000) for n in range(100)]
    with filled(tmp_path / "store.db") as log:
        with log.database.writing() as connection:
            connection.execute("PRAGMA max_page_count = 30")
        with pytest.raises(StoreUnavailable, match="disk is full"):
            log.append(rows)
        assert log.head().seq == 7
        connection.execute("PRAGMA max_page_count = 100000")
        assert log.append(rows) == Appended(100, 0)
        assert verify(log, deep=True).ok


FAILING_WRITES = """
import resource, sys
from tests.log.tools import row
from tracestore.log.errors import StoreUnavailable
from tracestore.log.log import Log

log, rows = Log(sys.argv[1]), [row(f"r{n}", build="x" * 2000) for n in range(100)]
room = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, room[1]))
try:
    log.append(rows)
except StoreUnavailable as error:
    print("full" in str(error), log.head().seq)
resource.setrlimit(resource.RLIMIT_FSIZE, room)
print(log.append(rows).appended)
"""


def test_a_write_that_the_system_cuts_short_leaves_no_trace(tmp_path):
    with filled(tmp_path / "store.db") as log:
        output, _ = python(FAILING_WRITES, log.target).communicate()
        assert output.splitlines() == ["True 7", "100"]
        assert verify(log, deep=True).ok


NO_ROOM = """
import io, resource, sys
from tests.log.tools import row
from tracestore.cli.main import main
from tracestore.log.errors import StoreUnavailable
from tracestore.log.log import Log

sys.stderr = io.StringIO()  # Under pytest it is a file, which could not grow either.
room = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, room[1]))
for command in ("verify", "audit", "state desk-1", "export --sealed"):
    main(["--db", sys.argv[1], *command.split()], standalone_mode=False)
log = Log(sys.argv[1])
try:
    log.append([row("new")])
except StoreUnavailable as error:
    print("full" in str(error), log.head().seq)
resource.setrlimit(resource.RLIMIT_FSIZE, room)
print(log.append([row("new")]).appended, log.head().seq)
"""


@pytest.mark.parametrize("crashed", [False, True])
def test_a_store_that_nothing_has_open_is_read_and_backed_up_with_no_room(cli, tmp_path, crashed):
    path = (
        crashed_copy(tmp_path / "full", tmp_path) if crashed else filled(tmp_path / "a.db").target
    )
    output, _ = python(NO_ROOM, path).communicate()
    *printed, refused, later = output.splitlines()
    assert (refused, later) == ("True 7", "1 8")
    assert printed[0].startswith("OK: the chain of 7 records")
    assert "Restored 7" in cli("restore", "-", stdin="\n".join(printed[-8:])).stdout


@pytest.mark.parametrize("replaced", [True, False], ids=["replaced", "deleted"])
def test_nothing_is_acknowledged_into_a_file_that_is_no_longer_the_store(tmp_path, replaced):
    path = tmp_path / "store.db"
    with filled(path) as log:
        log.append([row("before")])
        for part in tmp_path.glob("store.db*"):
            part.unlink()
        if replaced:
            filled(path, [row("theirs")])
        for call in (log.head, lambda: log.append([row("lost")])):
            with pytest.raises(TracestoreError, match="replaced, moved or deleted"):
                call()
        log.close()
        if replaced:
            log.append([row("after")])
            assert [entry.id for entry in log.scan()] == ["theirs", "after"]
        else:
            with pytest.raises(TracestoreError, match="There is no store"):
                log.append([row("after")])
            assert not path.exists()


def test_a_failing_trigger_of_someone_elses_is_no_damage(tmp_path):
    with filled(tmp_path / "store.db") as log, owner(log.target) as sql:
        sql("CREATE TRIGGER t AFTER INSERT ON records BEGIN INSERT INTO absent VALUES (1); END")
        with pytest.raises(StoreUnavailable, match=r"no such table: main\.absent"):
            log.append([row("x")])
        sql("DROP TABLE records")
        with pytest.raises(StoreDamaged):
            log.head()


def test_a_server_restart_is_an_outage_and_no_more(postgres_server, postgres_url):
    with filled(postgres_url) as log, Log(postgres_url) as idle, log.lock_agent("a") as claim:
        idle.append([row("before")])
        seen, outages = [], []
        follower = log.follow(after=8, on_outage=outages.append)
        following = threading.Thread(target=lambda: seen.append(next(follower).id), daemon=True)
        following.start()
        postgres_server.stop()
        try:
            for call in (log.head, lambda: log.append([row("during")]), claim.renew):
                with pytest.raises(StoreUnavailable, match="Cannot use postgresql://"):
                    call()
            wait_for(lambda: outages, "word of the outage")
        finally:
            postgres_server.start()
        assert idle.append([row("after")]) == Appended(1, 0), "its dead connection is replaced"
        assert log.append([row("during")]) == Appended(1, 0)
        assert wait_for(lambda: seen, "the follower") == ["after"]
        assert len(outages) == 1
        assert verify(log).ok
        claim.renew()
        with pytest.raises(TracestoreError, match="already being recorded"):
            Log(postgres_url + "?application_name=another_session").lock_agent("a")


def test_a_commit_whose_answer_is_lost_is_not_written_twice(postgres_url, monkeypatch):
    import psycopg

    commit = psycopg.Connection.commit

    def unanswered(connection):
        commit(connection)
        connection.close()
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    with Log(postgres_url) as log:
        with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
            patch.setattr(psycopg.Connection, "commit", unanswered)
            log.append([row("x")])
        assert log.append([row("x")]) == Appended(0, 1)
