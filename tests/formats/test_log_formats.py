"""Stores, exports and places that a release wrote. Add one for each format; never remake one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tracestore import Store, to_json
from tracestore.log import schema, sealed
from tracestore.replay.values.codec import encode, loads
from tracestore.watching.place import read_place

HERE = Path(__file__).parent
HEADS = {
    1: "10:59a199866b7658ce41f3abd72501b6f35c96a939e306261f4e79604ccd755db9",
    2: "11:8e23ca23abc4bdd9227c9b7aed5811df8f6434b057ff8a3c8c3d21d0ab9c7da4",
}
RECORDS_2_HEAD = "49:4b8e0a9dd753e51a87929e26be681c772d91efe2cf11799afdf802d1643578e4"


def assert_whole(store, version):
    assert store.verify(HEADS[version], deep=True).problems == []
    records = list(store.records())
    assert len(records) == 10 and len({record.kind for record in records}) == 7
    assert records[3].meta == {"text": "é \0 \ud83d", "exact": 10**24}
    errors = {finding.code for finding in store.audit().findings if finding.severity == "error"}
    assert errors == {"obsolete_claim_used", "limit_breached"}
    assert store.append([*records, records[0].model_copy(update={"id": "new"})]).appended == 1
    assert store.verify(HEADS[version]).ok


@pytest.mark.parametrize("version", range(1, len(schema.REVISIONS) + 1))
def test_a_store_of_each_revision_opens_whole(version, tmp_path):
    with Store(shutil.copy(HERE / f"store-{version}.sqlite", tmp_path), create=False) as store:
        assert_whole(store, version)


@pytest.mark.parametrize("version", range(1, sealed.FORMAT + 1))
def test_a_sealed_export_of_each_format_restores_whole(version, target):
    assert str(Store.restore(HERE / f"sealed-{version}.jsonl", target)) == HEADS[version]
    with Store(target) as store:
        assert_whole(store, version)
        assert store.verify(HEADS[1], allow_erased=True).erased == {1: 0, 2: 1}[version]


def test_records_of_format_2_open_whole(tmp_path):
    """The store holds a LangChain agent's incident, and a trace for each other newer member."""
    with Store(shutil.copy(HERE / "records-2.sqlite", tmp_path), create=False) as store:
        assert store.verify(RECORDS_2_HEAD, deep=True).problems == []
        records = list(store.records())
        with closing(sqlite3.connect(tmp_path / "records-2.sqlite")) as database:
            bodies = database.execute("SELECT body FROM records ORDER BY seq").fetchall()
        assert [loads(to_json(one)) for one in records] == [loads(body) for (body,) in bodies]
        assert store.append(records).appended == 0
        *_, shared = (one for one in records if one.kind == "request" and one.shares)
        roles = [one["role"] for one in store.show("desk-1", shared.id).record.input["messages"]]
        assert roles == ["system", "user", "assistant", "tool", "assistant", "tool"]
        errors = {one.code for one in store.audit("desk-1").findings if one.severity == "error"}
        assert errors == {"obsolete_claim_used", "limit_breached"}


def test_the_place_of_a_watch_opens_whole():
    stored = HERE / "watch-1.json"
    place = read_place(stored)
    assert loads(encode(place)) == loads(stored.read_bytes())
    assert f"{place.seq}:{place.hash}" == RECORDS_2_HEAD
    assert [(alert.agent, alert.status) for alert in place.unposted] == [("desk-1", "new")]
