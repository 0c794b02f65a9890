"""The recorders of one process share a writer for each store, and so its connections and waits."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.recorder.tools import X, eventually, locked, records, script, state
from tests.support import Trace
from tracestore import Recorder, Store
from tracestore.log.log import Log
from tracestore.recorder import store_sink, writer
from tracestore.recorder.backlog import Backlog
from tracestore.recorder.lookups import Lookups
from tracestore.recorder.sink import Sink


def test_500_recorders_work_at_default_limits(target):
    body = """
        import asyncio, resource, threading
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        fleet = [tracestore.Recorder(sys.argv[1], f"a{n}", enforce=True) for n in range(500)]

        async def trade(rec):
            rec.set("/X", 0)
            with rec.decision() as d:
                commit = await d.commit("buy", effects={"/X": 5}, timeout=60)
            rec.fill(commit, fill_id="F1")
            return commit.durable

        async def main():
            return sum(await asyncio.gather(*map(trade, fleet)))

        print(asyncio.run(main()), threading.active_count() < 10, len(os.listdir("/dev/fd")) < 30)
        with tracestore.Store(sys.argv[1]) as store:  # Nobody else is locked out.
            print(store.state("a0", 1).state)
    """
    done = script(target, body)
    assert (done.stdout, done.stderr) == ("500 True True\n{'X': 0}\n", "")
    assert len(records(target, "outcome")) == 500 and state(target, "a499") == {"X": 5}


def test_commits_that_wait_together_share_a_transaction(path, monkeypatch):
    begun, append = [], Log.append

    def noted(log, rows, **options):
        begun.append(rows)
        return append(log, rows, **options)

    def commit(rec):
        rec.decision().commit_sync("hold", effects={}, timeout=0)

    with ExitStack() as stack:
        fleet = [stack.enter_context(Recorder(path, f"a{n}")) for n in range(8)]
        assert all(rec.flush(60) for rec in fleet)
        monkeypatch.setattr(Log, "append", noted)
        with locked(path), ThreadPoolExecutor(8) as pool:
            commit(fleet[0])
            eventually(lambda: begun)
            list(pool.map(commit, fleet))
    with Log(path) as log:
        times = [row[7] for row in log.sealed(log.head().seq) if row[2].endswith(".commit")]
    assert len(times) == 9 and len(set(times)) == 1


def test_a_commit_waits_for_a_caller_that_shared_the_last_transaction(path, monkeypatch):
    waiting, watch = [], store_sink.StoreSink.watch

    def noted(sink, parcel, wake):
        watch(sink, parcel, wake)
        waiting.append(parcel)

    def commit():
        return rec.decision().commit_sync("hold", effects={}, timeout=60)

    with Recorder(path, "desk-1") as rec, ThreadPoolExecutor(2) as pool:
        assert rec.flush(60)
        monkeypatch.setattr(store_sink.StoreSink, "watch", noted)
        monkeypatch.setattr(writer, "_GATHER_GAP_S", 60)
        monkeypatch.setattr(writer, "_LONGEST_GATHER_S", 60)
        with locked(path):
            first = [pool.submit(commit) for _ in range(2)]
            eventually(lambda: len(waiting) == 2)
        assert all(one.result().durable for one in first)
        quick = pool.submit(commit)
        eventually(lambda: len(waiting) == 3)
        time.sleep(0.1)
        assert not quick.done()
        # Only the wait that is under way stays long, or the close would have one too.
        monkeypatch.setattr(writer, "_GATHER_GAP_S", 0.002)
        rec.flush(0)
        assert quick.result().durable


def test_a_conflict_in_a_record_that_joined_late_falls_on_its_own_agent(path, monkeypatch):
    append = Log.append

    def joined(log, rows, **options):
        monkeypatch.setattr(Log, "append", append)
        with Store(path) as store:
            store.append(Trace().snapshot(1, {"theirs": 1}).data)
        late.state({"ours": 1})
        late.fill(effects={}, fill_id="F1")
        return append(log, rows, **options)

    with Recorder(path, "desk-1") as late, Recorder(path, "early") as early:
        assert late.flush(60) and early.flush(60)
        monkeypatch.setattr(Log, "append", joined)
        early.set(X, 1)
        assert early.flush(60)
    assert state(path, "early") == {"portfolio": {"X": 1}}
    assert state(path, version=1) == {"theirs": 1} and len(records(path, "outcome")) == 1


def test_records_that_the_store_refuses_hold_up_no_other_agent(path):
    with Recorder(path, "desk-1") as rec:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            connection.execute(
                "CREATE TRIGGER picky BEFORE INSERT ON records WHEN NEW.agent = 'banned' "
                "BEGIN SELECT RAISE(IGNORE); END"
            )
        banned = Recorder(path, "banned")
        assert rec.decision().commit_sync("hold", effects={}, timeout=60).durable
        assert not banned.decision().commit_sync("hold", effects={}, timeout=0.05).durable
        banned.close(timeout=0.3)
        rec.set(X, 1)
    assert state(path) == {"portfolio": {"X": 1}}


class Stopwatch:
    """Stands in for the clock and the waits of closing, so that a wait takes no real time."""

    def __init__(self, monkeypatch):
        self.now = 0
        monkeypatch.setattr(store_sink, "time", self)
        monkeypatch.setattr(writer.Writer, "note_vain_close", self._noting())
        monkeypatch.setattr(Sink, "wait", self._wait)
        monkeypatch.setattr(Lookups, "wait_sync", lambda _, timeout: self._wait(None, timeout))

    def monotonic(self):
        return self.now

    def _wait(self, parcel, timeout):
        self.now += timeout
        return False

    def _noting(self):
        return lambda shared, since: setattr(shared, "_vain_closes", (since, self.now))


def test_closes_in_an_outage_wait_once(postgres_server, postgres_url, monkeypatch, caplog):
    fleet = [Recorder(postgres_url, f"a{n}") for n in range(20)]
    assert all(rec.flush(60) for rec in fleet)
    postgres_server.stop()
    try:
        for rec in fleet:
            rec.set(X, 1)
            rec.fill("a commit of the last run", fill_id="F1")
        eventually(lambda: caplog.text.count("keeps its records in memory") == 20)
        stopwatch = Stopwatch(monkeypatch)
        for rec in fleet:
            rec.close()
    finally:
        postgres_server.start()
    assert stopwatch.now == pytest.approx(10)
    assert caplog.text.count("lost its last 1 record") == 20
    assert caplog.text.count("closed before the store answered") == 20


@pytest.mark.parametrize("how", ["exit", "with"])
def test_leaving_a_stalled_store_takes_one_wait(path, how):
    """A wait of 1.5 s for each of 90 recorders would pass the time limit of the script."""
    body = f"""
        import sqlite3
        from tracestore.recorder import closing
        closing.CLOSE_TIMEOUT_S = 1.5
        fleet = [tracestore.Recorder(sys.argv[1], f"a{{n}}") for n in range(100)]
        assert all(rec.flush(60) for rec in fleet)
        other_program = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
        other_program.execute("BEGIN IMMEDIATE")
        for rec in fleet[10:]:
            rec.set("/X", 1)
        if {how == "with"}:
            for rec in fleet:
                rec.close(1.5)
    """
    done = script(path, body)
    assert done.returncode == 0 and done.stderr.count("lost its last 1 record") == 90, done.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_does_not_wait_for_a_stalled_server(postgres_url):
    """The same thread ends the stall after the fork, so a fork that waited would never return."""
    body = """
        import psycopg, threading, time
        rec = tracestore.Recorder(sys.argv[1], "desk-1")
        assert rec.flush(60)
        with psycopg.connect(sys.argv[1]) as other_program:
            other_program.execute("LOCK TABLE records")
            rec.set("/X", 1)
            reader = threading.Thread(target=rec.validate, args=["unknown", True])
            reader.start()
            stalled = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            while other_program.execute(stalled).fetchone() < (2,):
                time.sleep(0.01)
            if os.fork() == 0:
                os._exit(0)
            os.wait()
        reader.join()
        assert rec.decision().commit_sync("hold", effects={}, timeout=60, enforce=True).durable
    """
    done = script(postgres_url, body)
    assert done.returncode == 0 and "will try again" not in done.stderr, done.stderr
    assert state(postgres_url) == {"X": 1}


def test_a_close_reports_no_loss_of_what_a_slow_writer_has_just_stored(path, monkeypatch, caplog):
    settle = Backlog.settle

    def slowly(backlog, oldest):
        time.sleep(0.2)
        return settle(backlog, oldest)

    monkeypatch.setattr(Backlog, "settle", slowly)
    with Recorder(path, "desk-1", orders=True) as rec:
        rec.fill(effects={X: 1}, fill_id="F-1")
    assert (caplog.text, records(path)[-1].closed) == ("", True)
    Recorder(path, "desk-1").close()
