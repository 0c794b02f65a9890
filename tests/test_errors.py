"""The errors that a caller must tell apart: the public calls raise them, whole, in any process."""

import io
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from tests.log.tools import unguarded
from tests.support import at
from tracestore import CannotRebuild, Conflict, Store, StoreDamaged, StoreUnavailable
from tracestore.log.log import Log
from tracestore.replay.values.codec import encode


def fields_of(error):
    return {name: value for name, value in vars(error).items() if name != "parts"}


def record(id, kind="run", agent="a", **fields):
    return {"kind": kind, "agent": agent, "id": id, "at": at(0), **fields}


def as_file(*records):
    return io.BytesIO(b"\n".join(map(encode, records)))


def raised(kind, call):
    """The fields of the error of exactly this class that `call` raises, once it was pickled."""
    with pytest.raises(kind) as caught:
        call()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), fields_of(copy)) == (
        kind,
        str(caught.value),
        fields_of(caught.value),
    )
    return fields_of(copy)


@pytest.mark.parametrize(
    ("offer", "seq"),
    [
        (record("r", build="other"), 1),
        (record("again", "state", version=1, snapshot={}), 2),
        (record("new", build="other"), None),
    ],
)
def test_a_conflict_names_the_record_and_its_holder(target, offer, seq):
    with Store(target) as store:
        store.append([record("r"), record("s", "state", version=1, snapshot={})])
        fields = {"agent": "a", "id": offer["id"], "seq": seq}
        batch = [record("new"), offer]
        assert raised(Conflict, lambda: store.append(batch)) == fields | {"index": 1}
        assert raised(Conflict, lambda: store.ingest(as_file(*batch))).items() >= fields.items()
        assert store.head().seq == 2


def test_a_damaged_record_is_named_by_every_read(target):
    with Store(target) as store:
        store.append([record("s", "state", agent, version=1, snapshot={}) for agent in "ab"])
        with unguarded(target) as sql:
            sql("UPDATE records SET body = '{' WHERE seq = 2")
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            reads = [
                lambda: list(store.records()),
                lambda: list(store.tail()),
                lambda: store.state("b"),
                lambda: store.show("b", "s"),
                lambda: store.audit(executor=pool),
                lambda: store.query("FROM records"),
                lambda: store.export_sealed(io.BytesIO()),
            ]
            assert [raised(StoreDamaged, read) for read in reads] == [{"seq": 2}] * len(reads)


def test_a_state_whose_base_is_missing_cannot_be_rebuilt():
    with Store(":memory:") as store:
        store.append(record("s1", "state", version=1, snapshot={}))
        store.append([record(f"s{n}", "state", version=n, patch=[]) for n in (3, 4)])
        for read in (lambda: store.state("a"), lambda: store.diff("a", 1, 4)):
            assert raised(CannotRebuild, read) == {"agent": "a", "version": 4}


def test_a_server_that_is_down_means_try_again(postgres_server, postgres_url):
    with Store(postgres_url) as store:
        calls = [
            lambda: Store(postgres_url).close(),
            lambda: store.append(record("r")),
            lambda: store.ingest(as_file(record("r"))),
            lambda: store.query("FROM calls"),
            store.audit,
            store.status,
            store.verify,
        ]
        postgres_server.stop()
        try:
            for call in calls:
                raised(StoreUnavailable, call)
        finally:
            postgres_server.start()
        for call in calls:
            call()
        assert store.head().seq == 1


def test_an_outage_in_the_middle_of_an_import_still_means_try_again(monkeypatch):
    def append_once(log, *args):
        monkeypatch.setattr(Log, "append", down)
        return append(log, *args)

    def down(log, *args):
        raise StoreUnavailable("The server is down.")

    append = Log.append
    monkeypatch.setattr(Log, "append", append_once)
    large = as_file(*(record(f"r{n}", meta={"text": "x" * 2**20}) for n in range(2)))
    with Store(":memory:") as store, pytest.raises(StoreUnavailable, match="1 record had been"):
        store.ingest(large)
