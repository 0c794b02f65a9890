"""What `Store` itself adds to the log: taking Python values, and passing between processes."""

import ast
import io
import pickle
import sqlite3
from contextlib import closing
from dataclasses import asdict

import pytest

from tests.support import ROOT, SAMPLES, Trace
from tracestore import Appended, Store, TracestoreError
from tracestore.replay.values.codec import loads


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
        ("json_set(body, '$.format', 3)", "position 1: `format` is 3.*Upgrade"),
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


def test_export_tail_and_status_give_what_their_commands_print(cli, target):
    def printed(*command):
        return cli("--db", target, *command).stdout_bytes

    with Store(target) as store:
        store.ingest(SAMPLES / "late_answer.jsonl")
        out = io.BytesIO()
        assert store.export(out, agent="desk-7") == store.head().seq
        assert out.getvalue() == printed("export")
        entries = [asdict(entry) for entry in store.tail(lines=3)]
        assert len(entries) == 3 and entries == loads(printed("tail", "-n3", "--json"))
        assert asdict(store.status()) == loads(printed("db", "status", "--json"))
        for unknown in (lambda: store.export(out, agent="desk7"), lambda: store.tail("desk7")):
            with pytest.raises(TracestoreError, match="include desk-7"):
                unknown()
        with pytest.raises(TracestoreError, match="`lines` must be 0 or more"):
            store.tail(lines=-1)


def test_a_follower_starts_where_the_log_was_when_it_was_made():
    with Store(":memory:") as store:
        told = []
        follower = store.tail("desk-1", lines=0, follow=True, on_wait=told.append)
        store.append(Trace().run().snapshot(1).data)
        assert [next(follower).record["kind"] for _ in range(2)] == ["run", "state"]
        assert told == ["Waiting for the first record of 'desk-1'."]


def test_no_other_module_reaches_for_the_log_of_a_store():
    reaches = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "tracestore").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr == "_log"
        if ast.unparse(node.value) != "self"
    }
    assert reaches == {"tracestore/store.py"}
