"""What `Store` itself adds to the log: taking Python values, and passing between processes."""

import pickle
import sqlite3
from contextlib import closing

import pytest

from tests.support import SAMPLES, Trace
from tracestore import Appended, Store, TracestoreError


def test_one_append_is_atomic_and_names_the_bad_record(target):
    good = Trace().snapshot(1).ask().data
    with Store(target) as store:
        with pytest.raises(TracestoreError, match="Record 3: `tool` is missing"):
            store.append([*good, {**good[1], "id": "q2", "tool": None}])
        assert store.head().seq == 0
        assert store.append(good[0]) == Appended(1, 0)
        assert store.append(iter(good)) == Appended(1, 1)


def test_records_come_back_as_they_went_in_and_can_be_appended_elsewhere(tmp_path):
    with Store(tmp_path / "a.db") as first, Store(tmp_path / "b.db") as second:
        first.ingest(SAMPLES / "late_answer.jsonl")
        second.append(first.records())
        assert list(second.records("desk-7")) == list(first.records())
        assert [record.id for record in second.records(known_at=2)] == ["run-1", "state-1"]


def test_a_store_pickles_and_restores(tmp_path):
    with Store(tmp_path / "a.db") as store:
        store.append(Trace().run().data)
        with pickle.loads(pickle.dumps(store)) as copy:
            assert copy.head() == store.head()
        store.export_sealed(tmp_path / "sealed.jsonl")
        assert Store.restore(tmp_path / "sealed.jsonl", tmp_path / "b.db") == store.head()


def test_a_state_is_the_callers_own_to_change():
    with Store(":memory:") as store:
        store.append(Trace().snapshot(1, {"held": {"X": 1}}).data)
        store.state("desk-1").state["held"]["X"] = 2
        assert store.state("desk-1").state == {"held": {"X": 1}}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("substr(body, 1, 50)", "The record at position 1 is damaged"),
        ("json_set(body, '$.format', 2)", "position 1: `format` is 2.*Upgrade"),
    ],
)
def test_a_stored_body_that_cannot_be_read_is_named_by_position(tmp_path, body, message):
    with Store(tmp_path / "a.db") as store:
        store.append(Trace().snapshot(1).data)
        with closing(sqlite3.connect(tmp_path / "a.db")) as raw:
            raw.executescript(f"DROP TRIGGER records_no_update; UPDATE records SET body = {body}")
        for read in (store.audit, lambda: store.state("desk-1"), lambda: list(store.records())):
            with pytest.raises(TracestoreError, match=message):
                read()


def test_an_append_that_a_foreign_trigger_swallows_is_not_acknowledged(tmp_path):
    with Store(tmp_path / "a.db") as store:
        with closing(sqlite3.connect(tmp_path / "a.db")) as raw:
            raw.execute("CREATE TRIGGER t BEFORE INSERT ON records BEGIN SELECT RAISE(IGNORE); END")
        with pytest.raises(TracestoreError, match="dropped"):
            store.append(Trace().run().data)
