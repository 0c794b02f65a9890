"""A fill or a reply that needs the store, while the store is down or stalled."""

import asyncio
import threading
from contextlib import contextmanager

import pytest

from tests.recorder.tools import (
    BUY,
    X,
    audited,
    codes,
    locked,
    order,
    position,
    records,
    state,
    trader,
)
from tracestore import CommitRefused, StoreUnavailable
from tracestore.log.reader import Reader
from tracestore.recorder import backlog, fill_ids, tally


@contextmanager
def reads(fail):
    """The store's reads raise, or else hang until the block ends."""
    over = threading.Event()

    def troubled(read):
        def instead(*arguments, **options):
            if fail and not over.is_set():
                raise StoreUnavailable("The store is down.")
            assert over.wait(60)
            return read(*arguments, **options)

        return instead

    with pytest.MonkeyPatch.context() as patch:
        for name in ("find", "ids_with_prefix"):
            patch.setattr(Reader, name, troubled(getattr(Reader, name)))
        try:
            yield
        finally:
            over.set()


@pytest.fixture
def restarted(path, monkeypatch):
    """A recorder that has just started again, and the id of a commit that only the store knows."""
    monkeypatch.setattr(tally, "RECENT", 1)
    with trader(path, orders=False) as rec:
        commit = order(rec)
        rec.set("/halted", False)
    with trader(path, orders=False) as rec:
        yield rec, commit.id


@pytest.mark.parametrize("remembered", [False, True])
def test_a_fill_by_commit_id_with_postgres_down(
    postgres_server, postgres_url, monkeypatch, remembered
):
    monkeypatch.setattr(tally, "RECENT", 100 if remembered else 1)
    with trader(postgres_url, orders=False) as rec:
        commit = order(rec)
        rec.set("/halted", False)
    with trader(postgres_url, orders=False) as rec:
        postgres_server.stop()
        try:
            id = rec.fill(commit.id, fill_id="F1")
            assert position(rec) == (15 if remembered else 10)
            with pytest.raises(CommitRefused):
                order(rec, timeout=0.05)
        finally:
            postgres_server.start()
        with pytest.raises(CommitRefused, match="limit_breached"):
            order(rec, timeout=60)
        assert rec.flush(60)
    assert [outcome.id for outcome in records(postgres_url, "outcome")] == [id]
    assert state(postgres_url)["portfolio"] == {"X": 15}


def test_orders_are_refused_while_a_fill_waits_though_the_store_takes_writes(restarted, path):
    rec, commit_id = restarted
    with reads(fail=True):
        assert rec.fill(commit_id, fill_id="F1") and rec.fill(commit_id, fill_id="F1")
        rec.fill(fill_id="F1", effects={X: 4}, status="corrected")
        rec.fill(effects={"/cash": 1}, fill_id="F2")
        assert (position(rec), rec.current["cash"], rec.flush(0.01)) == (10, 1, False)
        with pytest.raises(CommitRefused, match=r"waiting for the store\. The store is down"):
            order(rec, 1, timeout=0.01)
    assert rec.flush(60) and position(rec) == 14 and order(rec, 4).findings == []
    rec.close()
    assert audited(path) == [] and len(records(path, "outcome")) == 3


def test_a_value_that_is_set_while_its_fill_waits_is_not_added_to(restarted):
    rec, commit_id = restarted
    with reads(fail=True):
        rec.fill(commit_id)
        rec.set(X, 15)
    assert rec.flush(60) and position(rec) == 15


@pytest.mark.parametrize("commit", ["known", "unknown"])
def test_a_fill_that_waits_in_vain_is_logged(restarted, caplog, commit):
    rec, commit_id = restarted
    with reads(fail=True):
        rec.fill(commit_id if commit == "known" else "c9", fill_id="F1")
        if commit == "known":
            rec.close(timeout=0.01)
    rec.close()
    assert "could not book the outcome executed of" in caplog.text and "'F1'" in caplog.text


def test_a_fill_that_only_looks_like_a_repeat_is_never_dropped(path, monkeypatch):
    monkeypatch.setattr(fill_ids, "_place", lambda key: (0, b"alike!"))
    with trader(path, limit=100) as rec:
        rec.fill(effects={X: 1}, fill_id="old")
        with reads(fail=True):
            assert all(rec.fill(effects={X: 1}, fill_id=number) for number in range(20))
        assert rec.flush(60) and position(rec) == 31


def test_a_fill_waits_for_room_in_the_queue(path, monkeypatch):
    monkeypatch.setattr(backlog, "MIN_ESSENTIAL_ROOM", 4)
    with trader(path, limit=100, max_queued=4) as rec:
        assert rec.flush(60)
        with locked(path):
            for number in [*range(10), *range(10)]:
                rec.fill(effects={X: 1}, fill_id=number)
        assert rec.flush(60) and position(rec) == 20
    assert len(records(path, "outcome")) == 10 and audited(path) == []


def test_a_durable_fill_is_stored_or_says_that_it_is_not(path):
    with trader(path) as rec:
        assert rec.flush(60)
        with locked(path):
            for _ in ("first", "again"):
                with pytest.raises(StoreUnavailable, match="has not yet stored"):
                    rec.fill(effects=BUY, fill_id="F1", durable=True, timeout=0.02)
        assert rec.fill(effects=BUY, fill_id="F1", durable=True, timeout=60) is None
        assert state(path)["portfolio"] == {"X": 15}


def test_a_stalled_store_holds_up_no_event_loop_after_a_restart(path, monkeypatch):
    monkeypatch.setattr(tally, "RECENT", 1)
    with trader(path, orders=False) as rec:
        commit = order(rec, 1)
        with rec.decision() as d:
            call = d.request("risk", depends_on=[X])

    async def main():
        with reads(fail=False):  # This block ends only if nothing in it waits for a read.
            rec.fill(commit.id)
            answer = rec.deliver(call.id, True)
            d = rec.decision()
            assert d.inbox() == [answer]
            task = asyncio.create_task(d.commit("buy", effects=BUY, depends_on=[], timeout=60))
            await asyncio.sleep(0.01)
        await task

    with trader(path, orders=False) as rec, pytest.raises(CommitRefused) as refusal:
        asyncio.run(main())
    assert codes(refusal.value.findings) == ["obsolete_claim_used"]
