"""Which alerts a watch gives, as records arrive."""

import random

import pytest

from tests.reading.long_traces import long_trace
from tests.reading.test_resuming import short_stretches  # noqa: F401
from tests.support import SAMPLES, Trace, desk, read_lines
from tracestore import Store, TracestoreError
from tracestore.log.errors import StoreUnavailable
from tracestore.store import log_of
from tracestore.watching import watcher as watching
from tracestore.watching.place import Place
from tracestore.watching.watcher import Watcher


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "traces.db") as opened:
        yield opened


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    fake = type("Time", (), {"monotonic": staticmethod(lambda: now[0])})
    monkeypatch.setattr(watching, "time", fake)
    return now


def watch(store, grace=5, said=None):
    return Watcher(log_of(store), Place.at(log_of(store), None), grace, said)


def polled(watcher):
    return [(alert.status, alert.record_id) for alert in watcher.poll()]


def early_commit():
    """A commit that cites an answer, and that answer, which is logged after it."""
    trace = Trace().snapshot(0).ask().answer().commit(buy=1, uses=[{"response_id": "r1"}])
    return trace.data, trace.data.pop(2)


def test_it_tells_only_of_new_incidents_and_as_the_audit_does(store):
    trace = Trace().snapshot(0, desk(17)).commit("old", buy=5)
    store.append(trace.data)
    alerts = store.watch()
    store.append(trace.commit("new", "d2", buy=6).data)
    alert, incident = next(alerts), store.audit().incidents[1]
    assert (alert.status, alert.record_id, alert.cause) == ("new", "new", incident.cause)
    assert next(store.watch(after=0)).record_id == "old"


def test_an_incident_is_told_once_however_it_goes_on(store):
    watcher, alerts = watch(store), []
    for record in read_lines(SAMPLES / "late_answer.jsonl"):
        store.append(record)
        alerts += polled(watcher)
    assert alerts == [("new", "add-acme.commit")]


def test_an_answer_that_comes_within_the_grace_raises_no_alert(store, clock):
    watcher, (records, answer) = watch(store), early_commit()
    store.append(records)
    assert polled(watcher) == []
    store.append(answer)
    clock[0] += 6
    assert polled(watcher) == []
    assert watcher.place([]).held == []


def test_one_that_comes_later_withdraws_the_alert_even_after_restarts(store, clock):
    watcher, (records, answer) = watch(store), early_commit()
    store.append(records)
    assert polled(watcher) == []
    watcher = Watcher(log_of(store), watcher.place([]), 5, None)
    clock[0] += 6
    [alert] = watcher.poll()
    store.append(answer)
    [withdrawal] = Watcher(log_of(store), watcher.place([]), 5, None).poll()
    assert (withdrawal.id, withdrawal.status) == (alert.id, "withdrawn")


def test_a_later_record_can_make_an_incident_of_an_old_one(store):
    trace = Trace().snapshot(0, desk(10)).commit(buy=5, t=10)
    store.append(trace.data)
    watcher = watch(store)
    store.append(trace.set(1, "/portfolio/X", 16, t=5).data)
    assert polled(watcher) == [("new", "c1")]


@pytest.mark.usefixtures("short_stretches")
def test_it_misses_nothing_when_an_audit_has_cut_the_history_first(store):
    """A fill excuses an earlier change, until a state books it as a change of its own."""
    trace = Trace().run(ledger=[{"path": "/portfolio/*"}]).snapshot(0, desk(10))
    trace.set(1, "/portfolio/X", 13)
    for version in range(2, 9):
        trace.set(version, "/market", version)
    store.append(trace.add("outcome", "x", status="executed", effects={"/portfolio/X": 3}).data)
    watcher, query = watch(store, grace=0), "SELECT record_id FROM findings"
    assert store.query(query) == []
    store.append(trace.set(9, "/portfolio/X", 16, outcome_ids=["x"]).data)
    assert [one.record_id for one in store.audit().incidents] == ["s1"]
    assert polled(watcher) == [("new", "s1")]
    assert len(store.query(query)) == 1


@pytest.mark.usefixtures("short_stretches")
@pytest.mark.parametrize("seed", range(3))
def test_what_stands_of_the_alerts_is_always_what_the_audit_finds(store, seed):
    watcher, standing, records = watch(store, grace=0), set(), long_trace(random.Random(seed))
    with Store(":memory:") as plain:
        for start in range(0, len(records), 13):
            for one in (store, plain):
                one.append(records[start : start + 13])
            if start % 2:
                store.audit()
            for status, id in polled(watcher):
                assert (id in standing) == (status == "withdrawn")
                standing ^= {id}
            assert standing == {one.record_id for one in plain.audit().incidents}


def test_it_outlives_an_outage_and_misses_nothing(store, monkeypatch):
    said = []
    watcher = watch(store, said=said.append)
    store.append(Trace().snapshot(0, desk(17)).commit(buy=5).data)

    def down(*arguments, **options):
        raise StoreUnavailable("The store is down.")

    with monkeypatch.context() as patch:
        patch.setattr(log_of(store), "ordered", down)
        assert polled(watcher) == polled(watcher) == []
    assert polled(watcher) == [("new", "c1")]
    assert said == ["The store is down. Waiting.", "The store is back."]


def test_it_waits_for_a_file_that_is_away(store, tmp_path):
    said, path = [], tmp_path / "traces.db"
    watcher = watch(store, said=said.append)
    store.append(Trace().snapshot(0, desk(17)).commit(buy=5).data)
    store.close()
    away = path.rename(tmp_path / "away.db")
    assert polled(watcher) == polled(watcher) == []
    away.rename(path)
    assert polled(watcher) == [("new", "c1")]
    assert said == [f"{path} is gone. Waiting.", "The store is back."]


def test_it_outlives_a_crash_of_postgresql(postgres_server, postgres_url):
    said, trace = [], Trace().snapshot(0, desk(17))
    with Store(postgres_url) as store:
        watcher = watch(store, said=said.append)
        store.append(trace.commit(buy=5).data)
        postgres_server.stop()
        try:
            assert polled(watcher) == polled(watcher) == []
        finally:
            postgres_server.start()
        assert polled(watcher) == [("new", "c1")]
    assert len(said) == 2


def test_an_erasure_that_hides_an_incident_is_no_all_clear(store, tmp_path):
    watcher, trace = watch(store), Trace().snapshot(0, desk(17))
    trace.set(1, "/portfolio/X", 1717).set(2, "/portfolio/X", 17)
    store.append(trace.data)
    assert polled(watcher) == [("new", "s1")]
    store.erase(tmp_path / "clean.db", containing="1717", reason="leak")
    with Store(tmp_path / "clean.db") as clean:
        clean.append(trace.set(3, "/market", 1).data[-1])
        [alert] = Watcher(log_of(clean), watcher.place([]), 5, None).poll()
    assert alert.status == "withdrawn" and "facts were erased" in alert.cause


def test_the_place_of_another_log_is_refused(store):
    store.append(Trace().snapshot(0).data)
    with pytest.raises(TracestoreError, match="is not the log that was watched up to position 1"):
        polled(Watcher(log_of(store), Place(1, "0" * 64), 5, None))
