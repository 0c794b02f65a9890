import pytest

from tests.support import desk
from tracestore import Recorder, Store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "traces.db"


@pytest.fixture
def rec(path):
    """A recorder that holds 10 units of X, against a limit of 18."""
    with Recorder(path, agent="desk-1", volatile=["/market"], ledger=["/cash"]) as recorder:
        recorder.state(desk(market={"X": 101.2}))
        yield recorder


@pytest.fixture
def logged(rec, path):
    """Gives the records of one kind that `rec` has made so far."""

    def read(kind):
        assert rec.flush()
        with Store(path) as store:
            return [record for record in store.records() if record.kind == kind]

    return read
