import asyncio
import gc
import os
import re
import textwrap
import weakref

import pytest

from tests.recorder.tools import (
    BUY,
    X,
    audited,
    codes,
    eventually,
    fits,
    locked,
    records,
    script,
    state,
)
from tests.support import Trace, desk
from tracestore import CommitRefused, Recorder, Store
from tracestore.recorder import answers, call_registry, past_states, tally


def run_script(path, body):
    """Runs `body` in a process of its own, with a recorder `rec` that it never closes."""
    return script(
        path, "rec = tracestore.Recorder(sys.argv[1], 'desk-1')\n" + textwrap.dedent(body)
    )


def test_records_are_written_without_being_asked(rec, path):
    eventually(lambda: len(records(path)) == 2)


def test_an_exit_writes_what_is_queued_and_waits_for_no_tool(path):
    body = """
        import time
        rec.set("/X", 1)
        rec.decision().ask_sync(time.sleep, 3600, timeout=0)
        raise SystemExit(3)
    """
    done = run_script(path, body)
    assert (done.returncode, done.stderr) == (3, "")
    assert [record.kind for record in records(path)][1:4] == ["state", "decision", "request"]
    assert records(path)[-1].phase == "abandoned"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_leaves_its_parents_recording_alone(target):
    body = """
        rec.set("/X", 1)
        with rec.decision() as d:
            if os.fork() == 0:
                try:
                    rec.set("/X", 99)
                except tracestore.TracestoreError as error:
                    print(error)
                with tracestore.Recorder(sys.argv[1], "child") as own:
                    own.set("/Y", 1)
                sys.exit()
            os.wait()
            rec.set("/X", 2)
            assert d.commit_sync("hold", effects={}, timeout=60).durable
    """
    done = run_script(target, body)
    assert done.returncode == 0 and "this is a fork" in done.stdout, done.stderr
    assert (state(target), state(target, "child")) == ({"X": 2}, {"Y": 1})
    assert [step.phase for step in records(target, "decision")] == ["opened", "committed"]


def test_a_full_disk_is_ridden_out(path):
    body = """
        import logging, resource, signal, threading
        warned = threading.Event()
        logging.getLogger("tracestore").addFilter(lambda record: warned.set() or True)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        rec.flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, unlimited[1]))
        for number in range(50):
            rec.set("/X", number)
        assert not rec.decision().commit_sync("hold", effects={}, timeout=0.05).durable
        assert warned.wait(60)
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    """
    done = run_script(path, body)
    assert done.returncode == 0 and "will try again" in done.stderr, done.stderr
    assert (len(records(path)), state(path)) == (53, {"X": 49})


def test_a_server_outage_is_ridden_out_with_nothing_twice(postgres_server, postgres_url, caplog):
    with Recorder(postgres_url, "desk-1") as rec:
        rec.state(desk())
        assert rec.flush()
        postgres_server.stop()
        try:
            with rec.decision() as d:
                d.ask_sync(fits)
                with pytest.raises(CommitRefused):
                    d.commit_sync("buy", effects={X: 1}, timeout=0.05, enforce=True)
                commit = d.commit_sync("buy", effects=BUY, timeout=0.05)
            assert not commit.durable
            assert rec.fill(commit.id, fill_id="F1") and not rec.fill(commit.id, fill_id="F1")
            eventually(lambda: "will try again" in caplog.text)
        finally:
            postgres_server.start()
        assert rec.flush(60)
    kinds = "run state decision request response validation decision validation outcome state"
    assert [record.kind for record in records(postgres_url)] == kinds.split()
    assert state(postgres_url) == desk(15)
    assert audited(postgres_url) == []


def test_a_locked_store_blocks_no_loop(rec, path):
    async def main():
        with rec.decision() as d:
            with locked(path):
                commit = asyncio.create_task(d.commit("buy", effects=BUY, timeout=60))
                await asyncio.sleep(0.05)
                rec.fill(effects={"/cash": 1}, fill_id="F1")
                assert not commit.done()
            return await commit

    assert asyncio.run(main()).durable


@pytest.mark.parametrize("then", ["set", "commit", "close"])
def test_a_loss_is_logged_and_marked_and_the_next_state_is_whole(path, caplog, then):
    with Recorder(path, "desk-1", max_queued=5) as rec:
        rec.state(desk(0))
        assert rec.flush()
        with locked(path):
            for position in range(1, 18):
                rec.set(X, position)
        assert "desk-1 is losing records" in caplog.text
        assert rec.flush()
        if then == "set":
            rec.set("/halted", False)
        if then == "commit":
            with rec.decision() as d:
                assert codes(d.commit_sync("buy", effects=BUY).findings) == ["limit_breached"]
    [marked] = [record for record in records(path) if record.lost_before]
    assert (marked.lost_before, marked.snapshot["portfolio"]) == (12, {"X": 17})
    assert "lost 12 records" in caplog.text
    assert codes(audited(path)) == (["limit_breached"] if then == "commit" else [])


def test_what_a_close_cannot_write_is_logged(path, caplog):
    rec = Recorder(path, "desk-1")
    assert rec.flush()
    with locked(path):
        rec.set(X, 1)
        rec.close(timeout=0.02)
    assert "lost its last 1 record" in caplog.text
    rec.set(X, 2)
    assert "its recorder is closed" in caplog.text


def test_no_patch_lands_on_another_writers_state(rec, path, caplog):
    assert rec.flush()
    with Store(path) as store:
        store.append(Trace().snapshot(2, desk(3, other=True)).data)
    with locked(path):
        rec.set(X, 11)
        rec.set(X, 12)
    with rec.decision() as d:
        assert d.commit_sync("hold", effects={}, timeout=60).durable
    rec.close()
    assert "another writer" in caplog.text
    assert state(path) == {**rec.current, "market": state(path)["market"]}
    assert sum(record.lost_before for record in records(path)) == 2


def scrubbed(value):
    if isinstance(value, dict):
        return {key: "*" if key == "token" else scrubbed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    return re.sub(r"sk-\w+|\d{4}", "*", value) if isinstance(value, str) else value


def test_redaction_runs_before_anything_is_stored(path):
    def leaky(question):
        raise ValueError("bad key sk-hunter")

    with Recorder(path, "desk-1", redact=scrubbed, meta={"token": "hunter"}) as rec:
        rec.state(desk(account={"token": "hunter"}))
        assert rec.set("/account/token", "hunter2") == 1
        rec.set("/backup/token", "hunter3")
        with rec.decision(expires_in=60) as d:
            assert d.state["account"]["token"] == "hunter2"
            answer = d.ask_sync(dict, {"token": "hunter"})
            assert "hunter" in d.context(answer)
            with pytest.raises(ValueError, match="sk-hunter"):
                d.ask_sync(leaky, "sk-hunter")
            with pytest.raises(CommitRefused):
                d.commit_sync("buy", effects=BUY, params={"token": "hunter"}, enforce=True)
            commit = d.commit_sync("hold", effects={}, rationale="sk-hunter")
        rec.fill(commit, BUY, details={"token": "hunter"})
    assert not any(b"hunter" in file.read_bytes() for file in path.parent.iterdir())
    assert state(path) == desk(15, account={"token": "*"}, backup={"token": "*"})
    assert len(records(path)) == 13 and codes(audited(path)) == ["unanswered_treated_as_resolved"]


def test_a_record_that_the_hook_fails_on_is_lost_and_marked(path, caplog):
    def hook(record):
        if "hunter" in str(record):
            raise KeyError(str(record))

    with Recorder(path, "desk-1", redact=hook) as rec:
        rec.state({"key": "hunter"})
        rec.set("/key", None)
        with rec.decision() as d:
            assert d.ask_sync(lambda: "hunter").output == "hunter"
    assert "raised KeyError" in caplog.text and "hunter" not in caplog.text + str(records(path))
    assert [record.lost_before for record in records(path)] == [0, 1, 0, 0, 1]


def test_a_long_run_holds_no_more_objects_than_a_short_one(path, monkeypatch):
    for module in (answers, call_registry):
        monkeypatch.setattr(module, "WINDOW", 10)
    monkeypatch.setattr(tally, "RECENT", 10)
    monkeypatch.setattr(past_states, "_MOST_RECENT", 10)
    monkeypatch.setattr(past_states, "_LEAST_CHAIN_WEIGHT", 1000)

    def objects_after(turns):
        for _ in range(turns):
            with rec.decision() as d:
                d.context(*d.inbox(), d.ask_sync(fits))
                slow = d.request("slow")
                commit = d.commit_sync("buy", effects={"/cash": 1}, timeout=0)
            slow.deliver(True)
            rec.fill(commit)
        assert rec.flush(60)
        rec.set("/turns", turns)  # The writer may still hold its last batch, so keep that small.
        assert rec.flush(60)
        gc.collect()
        # sqlite3 keeps a dead reference to each cursor, until it has 200 of them.
        return sum(type(one) is not weakref.ref or one() is not None for one in gc.get_objects())

    with Recorder(path, "desk-1") as rec:
        short = objects_after(30)
        assert objects_after(300) - short < 100
